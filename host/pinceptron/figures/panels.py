"""Selects the panels for a training run or a stored model, and writes their captions."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..formatting import format_count
from ..model import Model
from ..reference import Floats
from ..tables import Table
from ..training.train import Outcome
from .boundary import MAX_LEGEND_CLASSES, BoundaryPlot
from .contours import plot_loss_surface, plot_regression
from .curves import LearningCurvePlot, get_loss_name
from .evaluation import plot_confusion_matrix, plot_distances, plot_error_bounds, plot_predictions
from .page import Panel
from .projection import select_projection
from .renderers import RENDERERS
from .scores import find_misclassified
from .subsampling import sample_indices, sample_stratified_indices
from .weights import MAX_INPUTS, WeightPlot

_MAX_POINTS = 2000  # per scatter plot, which bounds the page's size


def iter_model_panels(model: Model) -> Iterator[Panel]:
    """Yield the panels of a stored `model`, which has no examples or training history."""
    yield _create_boundary_panel(model, None, np.empty(0, np.int64))
    if not model.is_detector:
        yield _create_weight_panel(model, None)


def iter_training_panels(outcome: Outcome) -> Iterator[Panel]:
    """Yield the panels of the training run `outcome`, in page order."""
    model, table = outcome.model, outcome.table
    indices, targets = _sample_examples(table)
    rows = model.feature_extractor.to_user_units(table.rows[indices])
    yield from (
        create(table) for create in RENDERERS[type(model.feature_extractor)].panel_factories
    )
    yield _create_boundary_panel(model, rows, targets, len(table.rows))
    yield _create_prediction_panel(outcome)
    if model.can_reject:
        yield _create_distance_panel(model, outcome.test)
    if not model.is_detector:  # a detector's network takes no part in its predictions
        yield from _iter_curve_panels(outcome)
        yield _create_weight_panel(model, rows)
        if len(model.config.layer_sizes) == 2:
            yield _create_loss_surface_panel(outcome)
    yield _create_cross_check_panel(outcome)


def _sample_examples(table: Table) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the indices of the rows of `table` to plot, and their targets."""
    assert table.targets is not None
    if table.classes:
        indices = sample_stratified_indices(table.targets, _MAX_POINTS)
    else:
        indices = sample_indices(len(table.rows), _MAX_POINTS)
    return indices, table.targets[indices]


def _create_boundary_panel(
    model: Model, rows: Floats | None, targets: NDArray[Any], total_count: int = 0
) -> Panel:
    """`rows` is a sample of `total_count` training examples, or None for a stored model."""
    caption = "A stored model holds no examples, so none are drawn."
    if rows is None and model.can_reject and model.config.inputs > 2 and not model.is_detector:
        model = replace(
            model, novelty_detector=None
        )  # a slice through the means would miss every cluster
        caption += " Nor are the thresholds beyond which it answers unknown."
    projection = select_projection(model, rows)
    if rows is None:
        rows = np.empty((0, model.config.inputs))
    else:
        subset = f"{len(rows):,} of the {total_count:,}" if len(rows) < total_count else "The"
        noun = model.feature_extractor.example_noun
        caption = (
            f"{subset} training {noun}s, over the model's answers."
            + " A ring marks a wrong answer." * bool(model.classes)
            + " Point at one to see its class." * (len(model.labels) > MAX_LEGEND_CLASSES)
        )
    if model.config.inputs > 2:
        axes = "two" if model.is_detector else "the two most telling"
        caption += f" These are {axes} of {model.config.inputs:,} inputs. The others "
        if len(rows):
            percent = int(100 * max(0, projection.compute_fidelity(model, rows)))
            measure = "answers" if model.classes else "answers' variance"
            caption += f"follow their trend, which keeps {percent}% of the {measure}."
        else:
            caption += "stay at their means."
    if not model.classes:
        return Panel("boundary", "Fit", caption, plot_regression(model, projection, rows, targets))
    boundary = BoundaryPlot()
    boundary.set_axes(projection, model.features, model.answer_names)
    boundary.set_model(model)
    boundary.add_region_labels(model)
    if len(rows):
        boundary.set_points(rows, targets, find_misclassified(model, rows, targets))
    return Panel("boundary", "Decision boundary", caption, boundary.plot)


def _create_prediction_panel(outcome: Outcome) -> Panel:
    model, test = outcome.model, outcome.test
    subset = "held-out" if outcome.has_holdout else "training"
    noun = f"{subset} {model.feature_extractor.example_noun}"
    caption = f"The board's answers for {format_count(len(test.rows), noun)}. Those on the"
    if model.classes:
        plot = plot_confusion_matrix(outcome.test_score.confusion, model.answer_names)
        return Panel("answers", "Confusion matrix", f"{caption} diagonal are right.", plot)
    indices, targets = _sample_examples(test)
    plot = plot_predictions(targets, outcome.verdict.answers[indices], model.target or "value")
    return Panel("answers", "Answers", f"{caption} line are exact.", plot)


def _iter_curve_panels(outcome: Outcome) -> Iterator[Panel]:
    model, losses, error_rates = outcome.model, {}, {}
    for name, history in (("board", outcome.history), ("float", outcome.float_history)):
        losses[f"training, {name}"] = history.losses
        error_rates[f"training, {name}"] = history.error_rates
        if row_count := history.monitored_row_count:
            losses[f"held out, {name}"] = history.monitored_losses
            error_rates[f"held out, {name}"] = [n / row_count for n in history.monitored_errors]
    caption = "Float is the same schedule without the board's rounding."
    caption += "" if model.classes else " The loss is on the standardised target."
    yield Panel("loss", "Loss", caption, LearningCurvePlot(get_loss_name(model), losses).plot)
    if model.classes:
        curves = LearningCurvePlot("rows answered wrongly", error_rates, is_fraction=True)
        yield Panel("errors", "Errors", _format_error_caption(outcome), curves.plot)


def _format_error_caption(outcome: Outcome) -> str:
    noun, validation_count = (
        outcome.model.feature_extractor.example_noun,
        outcome.history.monitored_row_count,
    )
    caption = f"Training {noun}s are counted as each epoch goes by, while the weights still change."
    if 0 < validation_count < len(outcome.test.rows):
        return (
            f"{caption} After it, an even sample of {validation_count:,} of the "
            f"{len(outcome.test.rows):,} held-out {noun}s is counted. "
            "The confusion matrix counts them all."
        )
    return f"{caption} Held-out {noun}s are counted after it." if validation_count else caption


def _create_weight_panel(model: Model, rows: Floats | None) -> Panel:
    input_count, sizes = model.config.inputs, model.config.layer_sizes
    weights = WeightPlot(min(520, 170 + 45 * input_count))
    weights.set_model(model, rows)
    caption = (
        f"Each weight is for one unit of the raw reading. {'Length' if sizes[1] == 1 else 'Shade'} "
        "is its effect over the input's usual change: orange raises the sum, and blue lowers it."
    )
    if input_count > MAX_INPUTS:
        caption += f" These are the {MAX_INPUTS} strongest of {input_count:,} inputs."
    if input_count > MAX_INPUTS or len(sizes) > 2:
        caption += " The command pinceptron show prints every weight."
    title = "Weights" if len(sizes) == 2 else "Weights of the first layer"
    return Panel("weights", title, caption, weights.plot)


def _create_distance_panel(model: Model, test: Table) -> Panel:
    indices, targets = _sample_examples(test)
    rows = test.rows[indices]
    distances = model.compute_relative_distances(rows, model.plain().predict_raw(rows))
    caption = (
        f"How far each {model.feature_extractor.example_noun} tested lies from the class that it "
        "is taken for. Beyond the line, the answer is unknown. The farthest are drawn at the edge."
    )
    plot = plot_distances(distances, targets, model.answer_names)
    return Panel("distances", "Distances", caption, plot)


def _create_loss_surface_panel(outcome: Outcome) -> Panel:
    caption = (
        "The training loss as two weights on the scaled inputs vary, the others staying at "
        "their final values. Paler is better. The line is the way that the board took."
    )
    table = outcome.table
    plot = plot_loss_surface(outcome.model, outcome.history, table.rows, table.targets)
    return Panel("surface", "Error surface", caption, plot)


def _create_cross_check_panel(outcome: Outcome) -> Panel:
    model, verdict = outcome.model, outcome.verdict
    caption = (
        "The board's weights equalled the integer reference's, bit for bit, after every epoch "
        f"(checksum {model.checksum}). From those weights, float arithmetic stays within the "
        "bounds below."
    )
    if model.classes:
        caption += f" Trained on its own, float gives {verdict.agreement:.2%} of the same answers."
    if tie_count := verdict.in_step.near_ties:
        caption += f" Near ties decided the other way: {tie_count:,}."
    caption += f" Values that saturated: {outcome.saturations:,}."
    margins = {"an output": verdict.in_step.outputs, "an update": verdict.in_step.updates}
    plot = plot_error_bounds(margins | verdict.stage_margins)
    return Panel("cross-check", "✓ Cross-check passed", caption, plot)
