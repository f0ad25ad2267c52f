"""`fit` on the host: the board's schedule, on a reference network and in lockstep on a board."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from pinceptron_device.core.formats import LOSS_BITS, WEIGHT_BITS
from pinceptron_device.regression.least_squares import uses_least_squares
from pinceptron_device.training.early_stopping import EarlyStoppingSchedule
from pinceptron_device.training.schedule import balance_class_weights

from ..errors import InputError, convert_to_input_error
from ..reference import EpochMetrics, FloatNetwork, Floats, Integers, Network
from ..reference.compiler import compiler
from ..reference.network import Numbers, iter_blocks
from ..reference.order import compute_epoch_key, compute_epoch_rate, shuffle_rows
from .calibration_fit import add_replayed_residual, calibrate, solve_in_float
from .scale_fitting import fit_model_scaling
from .stages import Pipeline

_EXPECTED_EPOCHS = (
    40  # with early stopping: a small table's limit is far higher, but seldom reached
)
_MAX_MONITORED_ROWS = 2000
_MAX_TRAJECTORY_VALUES = 200_000  # weights x epochs that a history keeps
_MAX_TRACED_ROWS, _MAX_TRACED_WEIGHTS = 256, 64


class Step(NamedTuple):
    """One traced weight update."""

    epoch: int  # counted from 1
    row: int  # counted from 0
    wrong: bool  # whether the prediction before the update was
    weights: Floats  # on the scaled inputs, after the update


class LockstepBoard(Protocol):
    """A board that runs the same epochs as the fit's `network`, and must end with its weights."""

    on_sample: Callable[[int, EpochMetrics], None] | None

    def run_epoch(self, count: int, rate: int, key: int, when: str, /) -> EpochMetrics: ...

    def sync_weights(self) -> None: ...


@dataclass
class History:
    """Each epoch's errors and mean loss during training, and on the monitored rows after it.

    A loss is cross-entropy in bits where the model gives probabilities, else squared error.
    """

    row_count: int  # in the latest epoch; an MLP holds out validation rows at first
    monitored_row_count: int
    errors: list[int] = field(default_factory=list)
    error_rates: list[float] = field(default_factory=list)  # of the rows in that epoch
    losses: list[float] = field(default_factory=list)
    monitored_errors: list[int] = field(default_factory=list)
    monitored_losses: list[float] = field(default_factory=list)
    weight_trajectory: list[Floats] = field(default_factory=list)  # at first and after each epoch
    steps: list[Step] = field(default_factory=list)  # if they were traced
    ending: str = ""  # a STOP_ value of the device's schedule.py


class _ReferenceLearner:
    """The schedule's `Learner` on a reference `network`, which records a history."""

    def __init__(
        self, fit: Fit, network: Network, get_records: Callable[[Any], Numbers], monitored: Numbers
    ) -> None:
        self._fit, self._network = fit, network
        self._get_records, self._monitored = get_records, monitored
        self._saved_weights = network.weights.copy()
        self.history = History(fit.training_row_count, len(monitored))
        self._record_weights()
        epochs = fit.schedule.epochs
        epochs = min(epochs, _EXPECTED_EPOCHS) if fit.schedule.has_early_stopping else epochs
        compiler.expect_work(epochs * fit.training_row_count * network.estimate_seconds_per_row())

    def run_schedule(self) -> History:
        for _ in self._fit.schedule.iter_steps(self, False):
            pass
        self.history.ending = self._fit.schedule.stop_reason
        return self.history

    def run_epochs(self, epochs: int) -> int:
        config, history = self._network.config, self.history
        for _ in range(epochs):
            epoch = self._fit.first_epoch + len(history.errors)
            rate = compute_epoch_rate(config.rate, self._fit.schedule.half_life_epochs, epoch)
            key = compute_epoch_key(config.seed, epoch) if config.shuffle else 0
            metrics = self._run_epoch(rate, key)
            history.errors.append(metrics.mistakes)
            history.error_rates.append(metrics.mistakes / history.row_count)
            history.losses.append(metrics.loss / (history.row_count << LOSS_BITS))
            if monitored_count := history.monitored_row_count:
                monitored = self._network.run_rows(self._monitored, 0)
                history.monitored_errors.append(monitored.mistakes)
                history.monitored_losses.append(monitored.loss / (monitored_count << LOSS_BITS))
            self._record_weights()
            self._finish_epoch()
        return metrics.loss >> LOSS_BITS

    def compute_score(self, by_mistakes: bool) -> int:
        total_count = len(self._fit.order)
        first = self.history.row_count % total_count  # of the validation rows, or 0 without any
        blocks = iter_blocks(total_count, self._network.get_block_width(), first)
        metrics = self._run_blocks(blocks, 0)
        if by_mistakes:
            return metrics.cost or metrics.mistakes
        return metrics.loss // (total_count - first)

    def save_weights(self) -> None:
        self._saved_weights[:] = self._network.weights

    def restore_weights(self) -> None:
        self._network.weights[:] = self._saved_weights

    def merge_validation_rows(self) -> None:
        self.history.row_count = len(self._fit.order)

    def _run_epoch(self, rate: int, key: int) -> EpochMetrics:
        order = shuffle_rows(self.history.row_count, key)[0]
        blocks = iter_blocks(len(order), self._network.get_block_width())
        metrics = self._run_blocks((order[block] for block in blocks), rate)
        self._network.commit_weights()
        return metrics

    def _finish_epoch(self) -> None:
        self._fit.report(f"Float reference: epoch {len(self.history.errors)}")

    def _run_blocks(self, blocks: Iterable[Integers | slice], rate: int) -> EpochMetrics:
        metrics = EpochMetrics()
        for block in blocks:
            metrics = metrics.merge(self._network.run_rows(self._get_records(block), rate))
        return metrics

    def _record_weights(self) -> None:
        weights, trajectory = self._network.weights, self.history.weight_trajectory
        if len(trajectory) * len(weights) < _MAX_TRAJECTORY_VALUES:
            trajectory.append(weights / (1 if weights.dtype == np.float64 else 1 << WEIGHT_BITS))


class _ExactLearner(_ReferenceLearner):
    """Keeps the model at the last complete epoch, and the `board`, if any, in lockstep."""

    board: LockstepBoard | None = None

    def record_step(self, index: int, metrics: EpochMetrics) -> None:
        epoch, row = len(self.history.errors) + 1, int(self._fit.source_row_indices[index])
        weights = self._network.weights / (1 << WEIGHT_BITS)
        if row >= 0:
            self.history.steps.append(Step(epoch, row, metrics.mistakes > 0, weights))

    def restore_weights(self) -> None:
        super().restore_weights()
        self._fit.model.weights = self._network.weights.copy()
        if self.board:
            self.board.sync_weights()

    def _run_epoch(self, rate: int, key: int) -> EpochMetrics:
        if not self.board:
            return super()._run_epoch(rate, key)
        context = f"in epoch {len(self.history.errors) + 1}"
        return self.board.run_epoch(self.history.row_count, rate, key, context)

    def _finish_epoch(self) -> None:
        fit, history = self._fit, self.history
        fit.model.weights, fit.model.epochs = self._network.weights.copy(), fit.model.epochs + 1
        errors = f"{history.errors[-1]:,} errors, " if fit.model.classes else ""
        limit = f"{'at most ' if fit.schedule.has_early_stopping else ''}{fit.schedule.epochs}"
        fit.report(f"Epoch {len(history.errors)} of {limit}: {errors}loss {history.losses[-1]:.4g}")


class Fit:
    """`rows` and `targets`, prepared to train `model`, which is scaled to them if it is not yet.

    A target is an index into the model's classes or, in regression, a number. Without `epochs`,
    training stops by itself. The options are all off by default:

    monitored: rows and targets to evaluate after each epoch. They never affect the training.
    validation_indices: replaces the rows that the schedule would hold out for early stopping.
    replay_order: the indices of an epoch's rows, where some are repeated.
    sample: records to replay in fine-tuning, which `replay_order` numbers after the rows.
    sample_source: the stored model. In regression, `sample` has its rounded predictions.
    has_default_epochs: whether `epochs` is not the user's choice, so that least squares follows.
    scaling_source: an earlier fit of the same rows, whose scaling is reused.
    trace: has a board take one row at a time, and records its weights after each.
    report: receives progress messages.
    """

    def __init__(
        self,
        model: Pipeline,
        rows: Floats,
        targets: NDArray[Any],
        epochs: int | None = None,
        *,
        monitored: tuple[Floats, NDArray[Any]] | None = None,
        validation_indices: Integers | None = None,
        replay_order: Sequence[int] | None = None,
        sample: Integers | None = None,
        sample_source: Pipeline | None = None,
        has_default_epochs: bool = False,
        scaling_source: Fit | None = None,
        trace: bool = False,
        report: Callable[[str], None] = lambda _: None,
    ) -> None:
        if trace and (len(rows) > _MAX_TRACED_ROWS or len(model.weights) > _MAX_TRACED_WEIGHTS):
            raise InputError(
                f"A trace takes at most {_MAX_TRACED_ROWS} rows and {_MAX_TRACED_WEIGHTS} "
                "weights. Use a smaller table, or do without it."
            )
        self.model: Pipeline = model
        self.report, self.first_epoch, self._is_traced = report, model.epochs, trace
        config, row_count = model.config, len(replay_order or rows)
        with convert_to_input_error():
            self.schedule = EarlyStoppingSchedule(config, row_count, epochs, model.epochs > 0)
        self.notes: list[str] = self._fit_scaling(rows, targets, scaling_source)
        self._requested_epochs = None if has_default_epochs else epochs
        self._target_scaling = model.target_scaling  # which least squares may widen in the model
        self._sample_source = sample_source
        if sample is None:
            model.fit_novelty_detector(rows, targets)
        else:
            model.extend_novelty_detector(rows, targets)
        self._build_records(rows, targets, sample, replay_order)
        self._hold_out(validation_indices)
        if config.is_balanced:
            counts = np.bincount(self._targets, minlength=len(model.classes))
            balance_class_weights(config, counts.tolist())
        config.choose_rate(row_count)
        monitored = monitored or (rows[:0], targets[:0])
        stride = len(monitored[0]) // _MAX_MONITORED_ROWS + 1
        self._monitored = monitored[0][::stride], monitored[1][::stride]
        self.network, self._float_network = model.create_network(), model.create_float_network()

    def run(self, board: LockstepBoard | None = None) -> History:
        """Train the model on the exact reference and, in lockstep, on a `board` if there is one.

        After Ctrl-C the model holds the last complete epoch.
        """

        def get_records(block: Integers | slice) -> Integers:
            # A slice copies nothing, and `take` is several times as fast as indexing.
            return self.records[block] if isinstance(block, slice) else self.records.take(block, 0)

        monitored = self.model.build_records(*self._monitored)[0]
        learner = _ExactLearner(self, self.network, get_records, monitored)
        if board:
            learner.board, board.on_sample = board, learner.record_step if self._is_traced else None
        history = learner.run_schedule()
        if rate := self.schedule.suggest_rate(history.losses[-1]):
            raise InputError(
                f"Learning diverged: the loss ended at {history.losses[-1]:.3g}. "
                f"Try a rate of {rate:g}, or leave the rate out."
            )
        if not self.model.classes:
            calibrate(self.model, self.records, self._rows, self._targets, self._requested_epochs)
            if self._sample_source:
                replayed_fraction = float(np.mean(self.source_row_indices < 0))
                add_replayed_residual(self.model, self._sample_source, replayed_fraction)
            self.network.weights[:] = self.model.weights
            if board:
                board.sync_weights()
        return history

    def run_in_float(self) -> tuple[FloatNetwork, History]:
        """Run the same schedule from the same start, in the same order, on the float reference."""

        def get_records(block: Integers | slice) -> Floats:
            rows = self.order[block]
            return self.model.build_float_records(self._rows[rows], self._targets[rows])

        network = FloatNetwork(self.model.config, self._float_network.weights)
        monitored = self.model.build_float_records(*self._monitored)
        history = _ReferenceLearner(self, network, get_records, monitored).run_schedule()
        if self.model.is_precise and uses_least_squares(network.config, self._requested_epochs):
            solve_in_float(network, get_records(slice(None)))
        return network, history

    def _fit_scaling(self, rows: Floats, targets: NDArray[Any], source: Fit | None) -> list[str]:
        model = self.model
        if model.scaled:
            return []
        if not source:
            return fit_model_scaling(model, rows, targets, self.report)
        model.scaling, model.target_scaling = source.model.scaling, source._target_scaling
        model.scaled, model.config.mean_squared_norm = True, source.model.config.mean_squared_norm
        return source.notes

    def _build_records(
        self,
        rows: Floats,
        targets: NDArray[Any],
        sample: Integers | None,
        replay_order: Sequence[int] | None,
    ) -> None:
        """Make an epoch's `records`. `source_row_indices` has their rows, and -1 for `sample`."""
        records, self.clipped_count = self.model.build_records(rows, targets)
        row_indices = np.arange(len(rows), dtype=np.int32)
        if sample is not None:
            old_rows, old_targets = self.model.unscale_records(sample)
            if (source := self._sample_source) and source.is_precise and len(sample):
                predictions = source.decode_predictions(source.predict_raw(old_rows))
                old_targets = np.where(np.isnan(predictions), old_targets, predictions)
            rows, targets = np.vstack([rows, old_rows]), np.append(targets, old_targets)
            records = np.vstack([records, sample])
            row_indices = np.append(row_indices, np.full(len(sample), -1))
        selection: Any = replay_order or slice(None)
        self._rows, self._targets = rows[selection], targets[selection]
        self.records, self.source_row_indices = records[selection], row_indices[selection]

    def _hold_out(self, indices: Integers | None) -> None:
        """Move the validation records to the end, after the first `training_row_count`."""
        if indices is None or not self.schedule.validation_count:
            indices = np.array(self.schedule.select_validation_rows(self._targets.tolist()), int)
        self.schedule.validation_count = len(indices)
        self.training_row_count: int = len(self._rows) - len(indices)
        training_indices = np.delete(np.arange(len(self._rows)), indices)
        self.order = np.concatenate([training_indices, indices], dtype=np.int32)
        self.records = self.records.take(self.order, 0)
        self.source_row_indices = self.source_row_indices[self.order]
