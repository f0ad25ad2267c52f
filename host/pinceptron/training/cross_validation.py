"""Cross-validation of candidates on the same folds, so that their losses are paired by row."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..model import Model
from ..pipeline.fit import Fit
from ..reference import Floats
from ..tables import Table
from .dependence import get_strata, is_time_series
from .split import (
    ROWS,
    IndexSplit,
    explain_no_holdout,
    iter_folds,
    sample_rows,
    select_validation_rows,
)

_MAX_FOLDS = 4
_SUFFICIENT_ROWS, _SUFFICIENT_ROWS_PER_CLASS = 500, 8  # validated rows, after which folds stop
_MIN_EPOCHS = 6  # on each fold, whatever the step budget
_MIN_SAMPLED_ROWS = 1000  # a fold's training set is not subsampled below this
_HALF_SPEED_WEIGHT_COUNT = 10_000  # with this many weights, the reference's step time doubles
_NEGLIGIBLE_LOSS_GAP = (0.005, 0.01)  # of accuracy or R²: the best loss, clipped to this range
_MAX_UNBEATABLE_LOSS = 0.02  # above it, the next candidate is always validated
_MIN_RECALL_GAP = 0.1  # that counts as missing a class
_TIE_STANDARD_ERRORS = 1.25  # chance exceeds this about one time in ten
_MAX_TIE_GAP = 0.025  # a larger gap, if it exceeds two rows, is never a tie
_RECALL_STANDARD_ERRORS = 2  # stricter, because every class is tested
_BLOCK_COUNT = 16  # a time series' errors are correlated, so its standard error is by block


@dataclass(frozen=True, eq=False)
class Candidate:
    """An untrained model, and the options that it has beyond the user's."""

    model: Model
    options: dict[str, Any]

    @property
    def model_type(self) -> str:
        return self.model.config.kind

    @property
    def name(self) -> str:
        hidden_sizes = ",".join(map(str, self.model.config.layer_sizes[1:-1]))
        name = f"{self.model_type} {hidden_sizes}".strip()
        return name + " with balanced class weights" * ("class_weights" in self.options)


@dataclass(frozen=True, eq=False)
class CrossValidationResult:
    """A candidate's loss on each validation row: weighted 0-1 loss, or normalized squared error."""

    candidate: Candidate
    losses: Floats

    @property
    def loss(self) -> float:
        return float(self.losses.mean())


class CrossValidator:
    """Validates candidates on folds of `table`, with the user's `options` and `epochs`.

    A candidate takes about `step_budget` training steps for each of its layers, summed over the
    folds. `report` receives progress messages.
    """

    def __init__(
        self,
        table: Table,
        options: dict[str, Any],
        epochs: int | None,
        step_budget: int,
        report: Callable[[str], None],
    ) -> None:
        assert table.targets is not None
        self._table, self._epochs, self._report = table, epochs, report
        self.class_sizes = np.bincount(get_strata(table))
        seed, all_indices = options.get("seed", 0), np.arange(len(table.rows))
        folds = [] if explain_no_holdout(table) else _select_folds(table, seed)
        self._has_folds = bool(folds)
        folds = folds or [IndexSplit(all_indices, all_indices, (ROWS,))]
        self._steps_per_fold = step_budget // len(folds)
        max_rows = max(_MIN_SAMPLED_ROWS, self._steps_per_fold // _MIN_EPOCHS)
        self._folds = [(sample_rows(table.take(f.train), max_rows, seed), f.test) for f in folds]
        self._validation_rows: dict[int, Floats] = {}  # by fold
        self._is_perturbed = False
        self._last_fits: dict[int, Fit] = {}  # by fold: later candidates reuse their scaling

        indices = np.concatenate([fold.test for fold in folds])
        self._targets, self._strata = table.targets[indices], get_strata(table)[indices]
        row_count = len(indices)
        block_count = row_count if folds[0].strategies == (ROWS,) else min(_BLOCK_COUNT, row_count)
        self._blocks = np.arange(row_count) * block_count // row_count
        self._class_weights = options.get("class_weights")

    def validate(self, candidate: Candidate) -> CrossValidationResult:
        """Train a copy of `candidate` on each fold, and return its validation losses."""
        model, message = candidate.model, f"Trying {candidate.name}"
        self._report(message)
        steps = self._steps_per_fold * (len(model.config.layer_sizes) - 1)
        steps = steps * _HALF_SPEED_WEIGHT_COUNT // (_HALF_SPEED_WEIGHT_COUNT + len(model.weights))
        predictions = []
        for fold_index, (train, _) in enumerate(self._folds):
            assert train.targets is not None
            learner = deepcopy(model)
            fit = self._last_fits[fold_index] = Fit(
                learner,
                train.rows,
                train.targets,
                self._epochs,
                validation_indices=select_validation_rows(train, model.config.seed),
                scaling_source=self._last_fits.get(fold_index),
                report=lambda text: self._report(f"{message}. {text}"),
            )
            max_epochs = max(_MIN_EPOCHS, steps // len(train.rows))
            fit.schedule.epochs = min(fit.schedule.epochs, max_epochs)
            fit.run()
            rows = self._get_validation_rows(model, fold_index)
            predictions.append(_predict_every_row(learner, rows))
        errors = np.concatenate(predictions) - self._targets
        losses = errors != 0 if model.classes else errors**2
        return CrossValidationResult(candidate, self._compute_row_weights() * losses)

    def select_best(self, results: list[CrossValidationResult]) -> CrossValidationResult:
        """Return the first of `results` that ties for the lowest loss and misses no class."""
        lowest = min(results, key=lambda result: result.loss)
        tied = [result for result in results if self.is_tied(result, lowest)]
        complete = (r for r in tied if not any(self.find_missed_class(r, other) for other in tied))
        return next(complete, lowest)

    def is_tied(self, result: CrossValidationResult, best: CrossValidationResult) -> bool:
        """Return whether `result` trails `best` negligibly, or within the sampling error."""
        gaps = result.losses - best.losses
        block_sums = np.bincount(self._blocks, gaps - gaps.mean())
        margin = _TIE_STANDARD_ERRORS * float(np.linalg.norm(block_sums)) / len(gaps)
        margin += bool(self._table.classes) / 2 / len(gaps)  # a continuity correction
        margin = min(margin, max(_MAX_TIE_GAP, 2.5 / len(gaps)))
        negligible_gap = np.clip(best.loss, *_NEGLIGIBLE_LOSS_GAP)
        return bool(gaps.mean() <= max(negligible_gap, margin if self._has_folds else 0))

    def compute_recall(self, result: CrossValidationResult) -> Floats:
        """Return each class's recall in `result`: 1 with no validation rows, or in regression."""
        is_missed = (result.losses > 0) & bool(self._table.classes)
        return 1 - self._average_by_class(is_missed.astype(float))

    def find_missed_class(
        self, result: CrossValidationResult, other: CrossValidationResult
    ) -> str | None:
        """Return a class with significantly higher recall in `other`, unless `result` has one."""
        if not self._table.classes:
            return None
        gaps = (result.losses > 0).astype(float) - (other.losses > 0)
        means = self._average_by_class(gaps)
        counts = np.bincount(self._strata, minlength=len(means)).clip(1)
        standard_errors = np.sqrt((self._average_by_class(gaps**2) - means**2).clip(0) / counts)
        limits = np.maximum(_MIN_RECALL_GAP, _RECALL_STANDARD_ERRORS * standard_errors + 1 / counts)
        if (means > limits).any() and not (-means > limits).any():
            return self._table.classes[int((means - limits).argmax())]
        return None

    def can_stop_search(self, results: list[CrossValidationResult]) -> bool:
        """Return whether the last of `results` is unbeatable, or more hidden units did not help."""
        *earlier, last = results
        perfect = replace(last, losses=np.zeros_like(last.losses))
        is_unbeatable = last.loss <= _MAX_UNBEATABLE_LOSS and self.is_tied(last, perfect)
        if is_unbeatable and not self.find_missed_class(last, perfect):
            return True
        mlp_losses = [result.loss for result in earlier if result.candidate.model_type == "mlp"]
        return bool(mlp_losses) and self._has_folds and last.loss >= mlp_losses[-1]

    def format_scores(self, results: list[CrossValidationResult]) -> str:
        """Return a sentence that lists the scores of `results`."""
        metric = "accuracy" if self._class_weights is None else "class-weighted accuracy"
        metric, spec = (metric, ".1%") if self._table.classes else ("R²", ".3f")
        examples = f"training {results[0].candidate.model.feature_extractor.example_noun}s"
        held_out = f"{len(self._targets):,} {examples} in cross-validation"
        held_out += ", with simulated drift" * self._is_perturbed
        scores = ", ".join(f"{r.candidate.name} {1 - r.loss:{spec}}" for r in results)
        return f"The {metric} on {held_out if self._has_folds else f'its {examples}'}: {scores}."

    def _get_validation_rows(self, model: Model, fold_index: int) -> Floats:
        """Return a fold's validation rows, perturbed as far as `model`'s extractor knows how."""
        if fold_index not in self._validation_rows:
            train, test_indices = self._folds[fold_index]
            examples = self._table.take(test_indices)
            perturbed = model.feature_extractor.perturb_examples(model.config, examples, train)
            self._validation_rows[fold_index] = perturbed.rows
            self._is_perturbed = perturbed is not examples
        return self._validation_rows[fold_index]

    def _compute_row_weights(self) -> Floats | float:
        targets, class_weights = self._targets, self._class_weights
        if not self._table.classes:
            return 1 / (targets.var() or 1)
        if class_weights is None:
            return 1.0
        if isinstance(class_weights, str):  # "balanced"
            class_weights = 1 / np.bincount(targets).clip(1)
        weights = np.take(class_weights, targets)
        return weights / float(weights.mean())

    def _average_by_class(self, values: Floats) -> Floats:
        class_count = len(self.class_sizes)
        counts = np.bincount(self._strata, minlength=class_count)
        return np.bincount(self._strata, values, class_count) / counts.clip(1)


def _predict_every_row(model: Model, rows: Floats) -> NDArray[Any]:
    """Where a regression has no answer its network's counts, so all candidates score every row."""
    predictions = model.plain().predict(rows)
    if model.calibration:
        clipped = replace(model.plain(), calibration=None).predict(rows)
        return np.where(np.isnan(predictions), clipped, predictions)
    return predictions


def _select_folds(table: Table, seed: int) -> list[IndexSplit]:
    """Return folds until they validate enough rows, in total and of each class."""
    strata, folds = get_strata(table), []
    sizes = np.bincount(strata)
    counts, required_counts = np.zeros_like(sizes), sizes.clip(0, _SUFFICIENT_ROWS_PER_CLASS)
    for fold in iter_folds(table, _MAX_FOLDS, seed, is_time_series(table)):
        folds.append(fold)
        counts += np.bincount(strata[fold.test], minlength=len(sizes))
        if counts.sum() >= _SUFFICIENT_ROWS and (counts >= required_counts).all():
            break
    return folds
