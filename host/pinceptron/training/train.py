"""`train`: split a table, train on a board, and cross-check the result."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pinceptron_device.core.formats import MAX_ROWS
from pinceptron_device.window import Window

from ..boards import Board
from ..boards.connection import Connection
from ..crosscheck.lockstep import Lockstep
from ..errors import BoardError
from ..evaluation import Verdict, convert_to_targets, evaluate_on_board, predict_in_float
from ..metrics import Score, compute_score
from ..model import Model
from ..pipeline.fit import Fit, History
from ..pipeline.recorded_sensors import attach_sensors, read_recorded_sensors
from ..reference import FloatNetwork
from ..session import ensure_connection
from ..tables import Table
from ..unknown import Caution
from .diagnosis import TrainingContext, diagnose, suggest_model
from .holdout import NONE, Holdout, TrainTestSplit, exclude_test_rows, split_off_new_classes
from .model_selection import select_model
from .precision import check_precision
from .split import ROWS
from .task import TrainingTask

# These options apply to every model type. Any other is meant for the default type, so that no
# model selection is run.
_UNIVERSAL_OPTIONS = {"seed", "class_weights", "ranges"}


@dataclass(frozen=True, eq=False)
class Outcome:
    """The result of `train`. `table` and `test` have a row of features for each example.

    Without a holdout, `test` has the examples of `table`.
    """

    model: Model
    initial_model: Model  # before the first epoch
    board: str
    example_count: int  # before the split
    table: Table  # the training set
    test: Table
    holdout: Holdout  # how `test` was chosen
    history: History
    train_score: Score
    verdict: Verdict  # on `test`
    float_network: FloatNetwork  # trained by the same schedule
    float_history: History
    float_train_score: Score
    saturations: int
    is_streamed: bool  # whether the rows were sent again for each epoch
    notes: tuple[str, ...]
    warnings: tuple[str, ...] = ()  # of a poor result, each with its cause

    @property
    def has_holdout(self) -> bool:
        """Whether `test` is separate from the training set."""
        return self.holdout.kind != NONE

    @property
    def test_score(self) -> Score:
        """The board's score on `test`."""
        assert self.verdict.score
        return self.verdict.score

    @property
    def float_test_score(self) -> Score:
        """The score of `float_network` on `test`."""
        assert self.verdict.float_score
        return self.verdict.float_score

    @property
    def fits_training_set(self) -> bool:
        """Whether every training example is predicted correctly."""
        return self.train_score.accuracy == 1


class TrainingInterrupted(KeyboardInterrupt):
    """Ctrl-C came after at least one epoch. `model` is the result of the last complete one."""

    def __init__(self, model: Model) -> None:
        self.model = model


class TrainingAbortedError(BoardError):
    """The board failed after at least one epoch. `model` is the last cross-checked result."""

    def __init__(self, cause: BoardError, model: Model) -> None:
        super().__init__(str(cause))
        self.model = model


def train(
    table: Table,
    board: Connection | Board | str | None = None,
    *,
    model: str | Model | None = None,
    test: Table | None = None,
    holdout: float | None = None,
    epochs: int | None = None,
    window: Window | None = None,
    unknown: bool | Caution = False,
    steady: bool | None = None,
    sample: bool = True,
    trace: bool = False,
    report: Callable[[str], None] = lambda _: None,
    **options: Any,
) -> Outcome:
    """Train on a board, and raise CrossCheckError unless the references agree with it.

    table: the labeled readings.
    board: a name, a board or a connection. Default: the attached board.
    model: a model type, "auto", or a `Model` to resume, which is not modified. Default: a short
        cross-validation selects the type.
    test: the test data. Default: a holdout from `table`.
    holdout: the approximate fraction of `table` to hold out. Default: 0.25.
    epochs: the exact number of epochs. Default: early stopping.
    window: makes each example a window of rows. Default: one row.
    unknown: True or a `Caution` lets the model predict "unknown", as an audio model always may.
    steady: whether sounds are continuous. Default: inferred from the recordings.
    sample: whether the model keeps a few rows to replay in fine-tuning. Default: True.
    trace: whether to record the weights after each step. Default: False.
    report: receives progress messages.
    options: those of `Model.create`.
    """
    novelty_options = Caution() if unknown is True else unknown or None
    if novelty_options and test is None and holdout is None and not isinstance(model, Model):
        table, test = split_off_new_classes(table)
    task = TrainingTask(exclude_test_rows(table, test), model, window, novelty_options, steady)
    data = task.split(test, holdout, seed=task.create_model(options).config.seed)
    sensors = read_recorded_sensors(table.paths)
    del table  # halves the rows' memory, if the caller has no other reference

    # The default model is prepared first, so that invalid options fail before a board is opened.
    learner = task.create_model(options)
    fit = task.create_fit(learner, data, epochs, trace=trace, report=report)
    check_precision(learner, data.train)

    has_defaults = (model, epochs) == (None, None) and not trace
    has_defaults &= options.keys() <= _UNIVERSAL_OPTIONS
    default = task.model_type if has_defaults and task.supports_selection else None
    selection = None
    with ensure_connection(board, report=report, on_demand=True) as connection:
        if default or task.model_type == "auto":
            free_bytes = connection.identity.free_bytes
            selection = select_model(
                data.train, free_bytes, epochs, options, report, default, task.extractor
            )
            learner = task.create_model(options | selection.options, selection.model_type)
            fit = task.create_fit(
                learner, data, epochs, scaling_source=fit, trace=trace, report=report
            )
        try:
            outcome = _train_on_board(connection, learner, fit, data, task.example_count)
        except (KeyboardInterrupt, BoardError) as error:
            if learner.epochs == fit.first_epoch:
                raise
            partial_model = task.attach_replay_sample(learner, data.train, keep_rows=sample)
            partial_model = attach_sensors(partial_model, sensors)
            if isinstance(error, BoardError):
                raise TrainingAbortedError(error, partial_model) from error
            raise TrainingInterrupted(partial_model) from None
    del fit  # frees its records before the diagnosis and the replay sample allocate

    context = TrainingContext(
        data.train,
        outcome.train_score,
        outcome.float_network,
        is_selected=selection is not None,
        has_random_holdout=data.holdout.kind in (ROWS, NONE),
    )
    warnings = diagnose(learner, outcome.test, outcome.verdict, context)
    notes = (
        *outcome.notes,
        *([selection.note] if selection else []),
        *(task.fine_tuning.describe(learner) if task.fine_tuning else []),
        *suggest_model(learner, outcome.history, context, has_warnings=bool(warnings)),
    )
    final_model = task.attach_replay_sample(learner, data.train, keep_rows=sample)
    final_model = attach_sensors(final_model, sensors)
    return replace(outcome, model=final_model, warnings=warnings, notes=tuple(dict.fromkeys(notes)))


def _train_on_board(
    connection: Connection, model: Model, fit: Fit, data: TrainTestSplit, example_count: int
) -> Outcome:
    """Run `fit` on the board and in float, and evaluate both results."""
    table, test = data.train, model.examples(data.test or data.train)
    initial_model = deepcopy(model)
    fit.report(f"Sending {len(fit.records):,} rows")
    # A replayed record has the index -1.
    row_indices = np.append(data.train_indices, np.int32(-1))[fit.source_row_indices]
    lockstep = Lockstep(connection, fit.network, fit.records, model.features, row_indices)
    history = fit.run(lockstep)
    is_streamed, saturations = lockstep.remote.resident_records is None, lockstep.saturations
    lockstep.run_epoch(min(len(fit.records), MAX_ROWS), 0, 0, "on the training rows")
    float_network, float_history = fit.run_in_float()
    assert table.targets is not None
    score_training_set = partial(compute_score, table.targets, class_count=len(model.labels))
    return Outcome(
        model=model,
        initial_model=initial_model,
        board=connection.board.name,
        example_count=example_count,
        table=table,
        test=test,
        holdout=data.holdout,
        history=history,
        train_score=score_training_set(convert_to_targets(model, model.predict_raw(table.rows))),
        verdict=evaluate_on_board(model, test, lockstep.remote, float_network),
        float_network=float_network,
        float_history=float_history,
        float_train_score=score_training_set(predict_in_float(model, float_network, table.rows)),
        saturations=saturations + fit.clipped_count + table.clipped_count,
        is_streamed=is_streamed,
        notes=(*table.notes, *test.notes, *fit.notes, *data.notes),
    )
