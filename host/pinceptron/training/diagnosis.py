"""Warnings about poor results, each with the cause that the data indicates."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pinceptron_device.core.formats import INPUT_BITS, INPUT_LIMIT, WEIGHT_LIMIT
from pinceptron_device.novelty.detector import UNKNOWN
from pinceptron_device.training.schedule import STOP_NO_ERRORS

from ..evaluation import Verdict, predict_in_float
from ..formatting import format_count, format_quoted_names
from ..metrics import Score, compute_score
from ..model import Model
from ..pipeline.fit import History
from ..reference import FloatNetwork, Floats
from ..tables import Table
from .dependence import compute_ranks, get_strata
from .split import is_truth_table, sample_rows

_MAX_IGNORED_GAP = 0.01  # of accuracy or R²
_MAX_ROWS, _MAX_COLUMNS = 1000, 64  # that are searched for a cause
_MAJORITY = 0.5
_MAX_DRIFT_LOSS = 0.1  # of accuracy, beyond one example
_MAX_UNANSWERED_FRACTION = 0.05
_MIN_NEIGHBOR_ACCURACY = 0.75  # of a 1-nearest-neighbor rule, for classes to count as separable
_RARE_RATIO = 4  # of the majority class's rows to a rare class's


@dataclass(frozen=True)
class TrainingContext:
    """What `train` knows about a model, and `check` does not."""

    table: Table  # the training set
    score: Score  # on `table`
    float_network: FloatNetwork  # trained by the same schedule
    is_selected: bool  # whether other model types were tried
    has_random_holdout: bool  # whether the test rows are from the same distribution as `table`


def diagnose(
    model: Model, test: Table, verdict: Verdict, context: TrainingContext | None = None
) -> tuple[str, ...]:
    """Return the warnings for `verdict`, the result of `model` on the examples `test`.

    `context`, which `train` supplies, narrows down the causes.
    """
    if not (verdict.score and verdict.float_score):
        return ()
    return tuple(_Diagnosis(model, test, verdict.score, context).iter_warnings(verdict.float_score))


def suggest_model(
    model: Model, history: History, context: TrainingContext, *, has_warnings: bool
) -> Iterator[str]:
    """Yield a note if `model` underfits, by its training `history` and `context`.

    If the result `has_warnings`, a score at the baseline gets no further note.
    """
    score = context.score
    has_converged = history.ending == STOP_NO_ERRORS or score.accuracy == 1
    if model.config.kind == "perceptron" and not has_converged and not context.is_selected:
        yield (
            "The perceptron did not converge, and keeps its "
            f"{'best' if model.config.keep_best else 'last'} weights. It may be that no line "
            "separates the classes: try --model logistic if they overlap, or --model mlp for a "
            "nonlinear boundary."
        )
    elif score.accuracy <= score.baseline < 1 and not has_warnings:
        is_selected = context.is_selected
        hint = "The inputs may say little about the target" if is_selected else "Try --model auto"
        yield f"The model does no better than always answering {_name_baseline(model)}. {hint}."


@dataclass(frozen=True)
class _Diagnosis:
    model: Model
    test: Table
    score: Score  # the board's, on `test`
    context: TrainingContext | None

    def iter_warnings(self, float_score: Score) -> Iterator[str]:
        score, names = self.score, self.model.answer_names
        if score.unanswered_count > _MAX_UNANSWERED_FRACTION * score.row_count:
            yield (
                f"The score leaves out {score.unanswered_count:,} of {score.row_count:,} examples, "
                "whose readings are outside the model's range and get no answer. Train it on "
                "examples that span that range."
            )
        if round(float_score.accuracy - score.accuracy, 9) > _MAX_IGNORED_GAP:
            comparison = self._format_comparison(float_score.accuracy)
            yield f"The board is behind float, {comparison}. {self._explain_float_gap(float_score)}"
        yield from self._iter_drift_warnings()
        classes_by_cause: dict[str, list[str]] = {}
        for target in score.unpredicted_classes:
            if names[target] != UNKNOWN or not self.model.can_reject:
                cause = self._explain_rejections(target) or self._explain_unpredicted(target)
                classes_by_cause.setdefault(cause, []).append(names[target])
        for cause, classes in classes_by_cause.items():
            yield f"The model never answers {format_quoted_names(classes)}. {cause}"
        # A test set of one class has a baseline of 100%, which no model need match.
        if score.accuracy < (score.baseline if score.baseline < 1 else _MAJORITY):
            cause = self._explain_rejections(None) or self._explain_below_baseline()
            yield (
                f"The model does worse than always answering {_name_baseline(self.model)}, "
                f"{self._format_comparison(score.baseline)}. "
                f"{'' if cause in classes_by_cause else cause}"
            ).strip()

    def _iter_drift_warnings(self) -> Iterator[str]:
        if not self.context:
            return
        model, test = self.model, self.test
        perturbed = model.feature_extractor.perturb_examples(model.config, test, self.context.table)
        if perturbed is test:
            return
        accuracy = float(np.mean(model.predict_raw(perturbed.rows) == test.targets))
        if self.score.accuracy - accuracy > _MAX_DRIFT_LOSS + 1 / len(test.rows):
            yield (
                f"Simulated drift in offset, gain and timing lowers the accuracy from "
                f"{self.score.accuracy:.1%} to {accuracy:.1%}, so expect less on a later day. "
                "Record again at another time, and train on both recordings."
            )

    def _format_comparison(self, other_accuracy: float) -> str:
        template = "{:.1%} against {:.1%}" if self.model.classes else "R² {:.3f} against R² {:.3f}"
        return template.format(self.score.accuracy, other_accuracy)

    def _explain_float_gap(self, float_score: Score) -> str:
        """Give float the board's inputs, and then its weights, to find which causes the gap."""
        model, test = self.model, self.test
        network = self.context.float_network if self.context else model.create_float_network()
        midpoint = (self.score.accuracy + float_score.accuracy) / 2
        quantized_inputs = model.scale_inputs(test.rows) / (1 << INPUT_BITS)
        if self._compute_accuracy(network, quantized_inputs, test) < midpoint:
            return (
                f"The board rounds {self._find_coarsest_feature(network)!r} to steps that are too "
                "coarse to separate the data. Narrow its range, or give the deciding difference "
                "a column."
            )
        if self._compute_accuracy(model.create_float_network(), None, test) > midpoint:
            return (
                "The same weights do better in float, so these rows lie closer to the boundary "
                "than the board's integers resolve. Try --model logistic, or --decay 0.001."
            )
        if abs(model.weights).max() >= WEIGHT_LIMIT:
            return "Its weights have reached the limit of 32. Try a lower --rate, or --decay 0.001."
        row_count = len(test.rows)
        gap = format_count(
            round((float_score.accuracy - self.score.accuracy) * row_count), "answer"
        )
        detail = f", and the gap is {gap} of {row_count:,}" if model.classes else ""
        hint = "--model logistic" if model.config.kind == "perceptron" else "another --seed"
        return f"Rounding led the two runs to different weights{detail}. Try {hint}."

    def _find_coarsest_feature(self, network: FloatNetwork) -> str:
        """Return the feature whose quantization alone costs the most accuracy."""
        model, test = self.model, sample_rows(self.test, _MAX_ROWS)
        unrounded = model.scale_float_inputs(test.rows)
        quantized = model.scale_inputs(test.rows) / (1 << INPUT_BITS)
        columns = np.arange(unrounded.shape[1])
        accuracies = [
            self._compute_accuracy(network, np.where(columns == column, quantized, unrounded), test)
            for column in columns[:_MAX_COLUMNS]
        ]
        return model.features[int(np.argmin(accuracies))]

    def _compute_accuracy(
        self, network: FloatNetwork, inputs: Floats | None, table: Table
    ) -> float:
        assert table.targets is not None
        predictions = predict_in_float(self.model, network, table.rows, inputs)
        return compute_score(table.targets, predictions, len(self.model.labels)).accuracy

    def _explain_unpredicted(self, target: int) -> str:
        if context := self.context:
            recall = context.score.recall[target]
            if recall is None:
                return "The training rows have no example of it. Add some."
            if recall < _MAJORITY:
                return self._explain_underfit(context, target)
        return self._explain_generalization_gap(self.test.targets == target)

    def _explain_below_baseline(self) -> str:
        config, context = self.model.config, self.context
        if not context or context.score.accuracy <= context.score.baseline + _MAX_IGNORED_GAP:
            if config.class_weights or config.options.get("threshold", 0.5) != 0.5:
                return "Its class weights or threshold give up accuracy for some class's recall."
            if context:
                return self._explain_underfit(context, None)
        return self._explain_generalization_gap(slice(None))

    def _explain_rejections(self, target: int | None) -> str | None:
        """Return a cause if most errors, in the class `target` or in all, are rejections."""
        if not self.model.can_reject:
            return None
        errors = self.score.confusion - np.diag(self.score.confusion.diagonal())
        counts = errors.sum(axis=0) if target is None else errors[target]
        if counts[self.model.labels.index(UNKNOWN)] <= _MAJORITY * counts.sum():
            return None
        return (
            'It answers "unknown" instead, as these readings are unlike those it was taught. '
            "Add such examples, raise --tolerance or lower --confidence."
        )

    def _explain_generalization_gap(self, indices: Any) -> str:
        """Return the cause of errors on the test rows at `indices`."""
        model, rows = self.model, self.test.rows[indices]
        clipped_fractions = (abs(model.scale_inputs(rows)) >= INPUT_LIMIT).mean(axis=0)
        if clipped_fractions.max() >= _MAJORITY:
            return (
                f"Most of these readings of {model.features[clipped_fractions.argmax()]!r} lie "
                "beyond the range that it was trained on. Check their unit, or train on such "
                "readings too."
            )
        if not self.context:
            return (
                "The board runs it correctly, so the model itself does not fit these rows. "
                "Check their labels, or train on them too."
            )
        if self.context.has_random_holdout:
            return (
                "What it learned from the training rows does not hold for the "
                f"{format_count(len(rows), 'row')} tested. Add more examples."
            )
        return (
            "What it learned from the training rows does not hold for those tested: readings "
            "differ from one recording or time to another. Train on more, and more varied, ones."
        )

    def _explain_underfit(self, context: TrainingContext, target: int | None) -> str:
        """Use nearest neighbors to test whether the inputs separate the class `target`, or all."""
        model, table = self.model, sample_rows(context.table, _MAX_ROWS)
        inputs = model.scale_inputs(table.rows)
        sizes = np.bincount(get_strata(context.table))
        is_rare = target is not None and _RARE_RATIO * sizes[target] <= sizes.max()
        weighting = ", or --class-weights balanced" * bool(
            is_rare and not model.config.class_weights
        )
        if is_truth_table(table) or _is_separable(inputs.astype(float), table, target):
            hint = "--model mlp --hidden 32" if context.is_selected else "--model auto"
            return (
                f"The inputs hold the answer, but this {model.config.kind} did not find it. "
                f"Try {'--model mlp' if is_truth_table(table) else hint}{weighting}."
            )
        if _is_separable(table.rows, table, target):
            coarsest = np.argmin(_count_distinct(inputs) / _count_distinct(table.rows))
            return (
                f"The readings hold the answer, but scaling {model.features[coarsest]!r} to "
                "the board's range merges them. Train a new model on a narrower range."
            )
        if target is None:
            return "Rows with similar inputs have different targets. Add a more informative input."
        return (
            f"Its readings lie among other classes'. Add an input that separates them{weighting}."
        )


def _name_baseline(model: Model) -> str:
    return "the commonest class" if model.classes else "the mean"


def _count_distinct(rows: NDArray[Any]) -> Floats:
    return np.array([len(np.unique(column)) for column in rows.T], float)


def _is_separable(rows: Floats, table: Table, target: int | None) -> bool:
    """Return whether each row's nearest neighbor, by rank, predicts its target in `table`.

    Only the class `target` counts, unless that is None.
    """
    targets, points = table.targets, compute_ranks(rows)
    assert targets is not None
    squared_norms = (points**2).sum(axis=1)
    distances = squared_norms[:, None] + squared_norms - 2 * points @ points.T
    np.fill_diagonal(distances, np.inf)
    is_nearest = distances <= distances.min(axis=1, keepdims=True) + 1e-12  # ties share the vote
    if not table.classes:
        predictions = is_nearest @ targets / is_nearest.sum(axis=1)
        return compute_score(targets, predictions, 0).accuracy >= _MAJORITY
    votes = (is_nearest & (targets[:, None] == targets)).sum(axis=1) / is_nearest.sum(axis=1)
    classes = np.unique(targets) if target is None else [target]
    recalls = [votes[targets == each].mean() for each in classes]
    return bool(np.mean(recalls) >= _MIN_NEIGHBOR_ACCURACY)
