"""Figures that compare a model's predictions with the targets and with the float reference."""

from collections.abc import Mapping, Sequence

import numpy as np
from bokeh.models import ColumnDataSource, HoverTool, Slope
from bokeh.models.formatters import NumeralTickFormatter
from bokeh.plotting import figure

from ..crosscheck.margin import Margin
from ..reference import Floats, Integers
from .projection import compute_bounds
from .style import (
    BLUE,
    FOREGROUND,
    LIGHT_GRAY,
    ORANGE,
    TEXT_STYLE,
    add_jitter,
    create_figure,
    format_label,
    get_color,
    get_marker,
    set_tick_labels,
)

_MAX_ANNOTATED_CLASSES = 12  # with more, the counts do not fit in the matrix cells
_MAX_PLOTTED_DISTANCE = 3  # in multiples of the distance threshold


def plot_confusion_matrix(matrix: Integers, classes: Sequence[str]) -> figure:
    """Plot the counts in `matrix`, which has a row for each true class in `classes`.

    A cell's opacity is its fraction of its row.
    """
    size = len(classes)
    is_annotated = size <= _MAX_ANNOTATED_CLASSES
    bounds = -0.5, size - 0.5
    plot = create_figure(460 if size <= 24 else 640, bounds, bounds[::-1], "answered", "true class")
    targets, predictions = np.nonzero(matrix + is_annotated)
    counts, is_correct = matrix[targets, predictions], targets == predictions
    fractions = counts / matrix.sum(axis=1).clip(1)[targets]
    source = ColumnDataSource(
        {
            "x": predictions,
            "y": targets,
            "text": [f"{count:,}" for count in counts],
            "alpha": (counts > 0) * (0.15 + 0.85 * fractions),
            "color": np.where(is_correct, BLUE, ORANGE).tolist(),
            "text_color": np.where(is_correct & (fractions > 0.6), "white", FOREGROUND).tolist(),
            "target": [classes[index] for index in targets.tolist()],
            "prediction": [classes[index] for index in predictions.tolist()],
        },
        name="confusion",
    )
    cells = plot.rect(
        source=source, width=1, height=1, color="color", fill_alpha="alpha", line_color=LIGHT_GRAY
    )
    if is_annotated:
        text_style = TEXT_STYLE | {"text_font_size": "26px" if size <= 4 else "14px"}
        plot.text(source=source, text_align="center", text_color="text_color", **text_style)
    tooltips = [("true class", "@target"), ("answered", "@prediction"), ("rows", "@text")]
    plot.add_tools(HoverTool(renderers=[cells], tooltips=tooltips))
    for axis in plot.axis:
        set_tick_labels(axis, classes)
    if size * max(map(len, classes)) > 24:
        plot.xaxis.major_label_orientation = 0.9
    plot.grid.visible = False
    return plot


def plot_predictions(targets: Floats, predictions: Floats, target_name: str) -> figure:
    """Plot a regression's `predictions` against its `targets`, in the units of `target_name`."""
    is_answered = ~np.isnan(predictions)
    bounds, label = (
        compute_bounds(np.r_[targets, predictions[is_answered]]),
        format_label(target_name),
    )
    targets, predictions = targets[is_answered], predictions[is_answered]
    plot = create_figure(460, bounds, bounds, f"true {label}", f"answered {label}")
    plot.add_layout(Slope(gradient=1, y_intercept=0, line_color=FOREGROUND, line_width=2))
    plot.scatter(targets, predictions, size=8, color=BLUE, alpha=0.6, line_color=None)
    return plot


def plot_distances(distances: Floats, targets: Integers, classes: Sequence[str]) -> figure:
    """Plot novelty `distances`, for which 1 is the threshold, in one strip per true class.

    `targets` holds each example's index into `classes`.
    """
    x_bounds, y_bounds = (0, 1.04 * _MAX_PLOTTED_DISTANCE), (len(classes) - 0.5, -0.5)
    plot = create_figure(460, x_bounds, y_bounds, "distance; the threshold is at 1", "true class")
    plot.scatter(
        distances.clip(0, _MAX_PLOTTED_DISTANCE),
        add_jitter(targets),
        color=list(map(get_color, targets.tolist())),
        marker=list(map(get_marker, targets.tolist())),
        size=10,
    )
    plot.vspan(x=[1], line_color=FOREGROUND, line_width=3)
    set_tick_labels(plot.yaxis[0], classes)
    return plot


def plot_error_bounds(margins: Mapping[str, Margin]) -> figure:
    """Plot the largest error of each of `margins`, keyed by label, as a fraction of its bound."""
    y = np.arange(len(margins))
    plot = create_figure(90 + 84 * len(y), (0, 1), (len(y) - 0.5, -0.7), "share of the bound")
    fractions = [margin.gap / margin.bound for margin in margins.values()]
    plot.hbar(y=y, right=1, height=0.25, color=LIGHT_GRAY)
    plot.hbar(y=y, right=fractions, height=0.25, color=BLUE)
    annotations = [
        f"worst of {margin.count:,}:\noff by {margin.gap:.2g}, bound {margin.bound:.2g}"
        for margin in margins.values()
    ]
    plot.text(x=0.01, y=y - 0.4, text=annotations, text_color=FOREGROUND, **TEXT_STYLE)
    set_tick_labels(plot.yaxis[0], list(margins))
    plot.xaxis.formatter, plot.grid.visible = NumeralTickFormatter(format="0%"), False
    plot.min_border_right = 28
    return plot
