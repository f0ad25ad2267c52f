"""The decision boundary plot: class regions with the examples drawn over them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from bokeh.models import ColumnDataSource, HoverTool, LegendItem, LinearAxis
from contourpy import FillType, contour_generator
from numpy.typing import NDArray

from ..model import Model
from ..reference import Floats, Integers
from .projection import Projection
from .style import (
    AXIS_STYLE,
    FOREGROUND,
    TEXT_STYLE,
    add_jitter,
    add_legend,
    create_figure,
    create_source,
    format_label,
    format_unique_labels,
    get_color,
    get_marker,
    set_tick_labels,
    update_source,
)

MAX_LEGEND_CLASSES = 12  # with more classes, the legend is left empty
CONFIDENCE_LEVELS = 0.6, 0.75, 0.9, 0.99  # at each, a region's shade deepens


class _Area(NamedTuple):
    """Polygons of one color. Each is its outer ring followed by its holes."""

    xs: list[list[list[float]]]
    ys: list[list[list[float]]]
    color: str


class BoundaryPlot:
    """An updatable figure. Each `set_...` method replaces one layer of `plot`.

    `has_tooltips` (True) shows a point's class and coordinates on hover.
    """

    def __init__(self, *, has_tooltips: bool = True) -> None:
        self.plot = plot = create_figure(460)
        self._axes = plot.xaxis[0], plot.yaxis[0]
        # A separate axis, because Bokeh does not clear an axis's label overrides.
        self._class_axis = LinearAxis(**AXIS_STYLE)
        plot.add_layout(self._class_axis, "left")
        self._regions = create_source("xs ys color", "regions")
        self._points = create_source("x y color marker size label", "points")
        self._errors, self._cursor = create_source("x y size", "errors"), create_source("x y")
        self._legend_source = create_source("x color marker")
        self._bands = create_source("xs ys color", "confidence_bands")
        plot.multi_polygons(
            source=self._bands, fill_color="color", fill_alpha=0.08, line_color=None
        )
        self._region_glyph = plot.multi_polygons(
            source=self._regions, fill_color="color", line_color=FOREGROUND, line_width=2
        ).glyph
        style: dict[str, Any] = {"fill_color": "color", "marker": "marker", "line_color": "white"}
        points = plot.scatter(source=self._points, size="size", line_width=0.7, **style)
        self._legend_markers = plot.scatter("x", "x", source=self._legend_source, size=16, **style)
        outline: dict[str, Any] = {"fill_color": None, "line_color": FOREGROUND}
        plot.scatter(source=self._errors, size="size", line_width=1.5, **outline)
        cursor = plot.scatter(
            source=self._cursor, size=40, marker="square", line_width=4, **outline
        )
        cursor.level = "overlay"  # Bokeh repaints this level without the others
        if has_tooltips:
            tooltips = [("class", "@label"), ("at", "@x{%.5g}, @y{%.5g}")]
            formatters: Any = {"@x": "printf", "@y": "printf"}
            plot.add_tools(
                HoverTool(renderers=[points], tooltips=tooltips, formatters=formatters, limit=3)
            )
        self._legend = add_legend(plot)
        self._classes: tuple[str, ...] = ()
        self._projection = Projection.create_identity((0, 1), (0, 1))

    def set_axes(
        self, projection: Projection, features: Sequence[str], classes: Sequence[str]
    ) -> None:
        """Use the axes of `projection`, labeled from `features`, and list `classes` in the legend.

        With one input, the y axis has a strip for each class.
        """
        self._projection, plot = projection, self.plot
        bounds = (*projection.bounds, (-0.5, len(classes) - 0.5))
        for axis_range, (start, end) in zip((plot.x_range, plot.y_range), bounds, strict=False):
            axis_range.update(start=start, end=end)
        for axis, index in zip(self._axes, projection.input_indices, strict=False):
            axis.axis_label = format_label(features[index], 48)
        self._axes[1].visible = plot.ygrid.visible = projection.is_2d
        self._class_axis.visible = not projection.is_2d
        set_tick_labels(self._class_axis, classes)
        if tuple(classes) != self._classes:
            self._classes = tuple(classes)
            self._update_legend()

    def set_model(self, model: Model | None, *, shows_confidence: bool = False) -> None:
        """Fill the region in which `model` predicts each class. None clears the regions.

        With `shows_confidence` (False), the shade follows the probability. That needs a logistic
        or mlp model with no novelty detection and the default decision threshold.
        """
        regions: list[_Area] = []
        bands: list[_Area] = []
        if model:
            x, y, scores = self._projection.evaluate_grid(model)
            # One cell of padding moves each region's outline outside the visible frame.
            x, y = (np.pad(axis, 1, "reflect", reflect_type="odd") for axis in (x, y))
            scores = np.pad(scores, ((1, 1), (1, 1), (0, 0)), "reflect", reflect_type="odd")
            for index in np.unique(scores.argmax(axis=2)).tolist():
                color = get_color(self._classes.index(model.answer_names[index]))
                others = np.delete(scores, index, axis=2)
                regions.append(_trace_area(x, y, scores[..., index] - others.max(axis=2), color))
                for level in CONFIDENCE_LEVELS * shows_confidence:
                    log_odds = scores[..., index] - np.logaddexp.reduce(others, axis=2)
                    bands.append(_trace_area(x, y, log_odds - np.log(level / (1 - level)), color))
        self._region_glyph.fill_alpha = 0.04 if shows_confidence else 0.2
        for source, areas in (self._regions, regions), (self._bands, bands):
            columns = {key: [getattr(a, key) for a in areas if a.xs] for key in _Area._fields}
            update_source(source, **columns)

    def add_region_labels(self, model: Model) -> None:
        """Add a static class name inside each region of `model`, whose classes the axes have."""
        x, y, scores = self._projection.evaluate_grid(model)
        predictions, labels = scores.argmax(axis=2), format_unique_labels(self._classes, 16)
        indices = np.unique(predictions)
        rows, columns = np.transpose([_find_innermost_cell(predictions == i) for i in indices])
        data = {
            "x": x[columns],
            "y": y[rows] if self._projection.is_2d else indices + 0.4,
            "text": [labels[index] for index in indices],
        }
        self.plot.text(
            source=ColumnDataSource(data, name="region_names"),
            text_align="center",
            text_color=FOREGROUND,
            text_font_style="bold",
            background_fill_color="white",
            background_fill_alpha=0.8,
            padding=2,
            **TEXT_STYLE,
        )

    def set_points(self, rows: Floats, targets: Integers, is_misclassified: Any) -> None:
        """Draw `rows` (in the user's units) with the markers of their class indices `targets`.

        The rows that the boolean mask `is_misclassified` selects are circled.
        """
        x, *other_axes = rows[:, self._projection.input_indices].T
        y = other_axes[0] if other_axes else add_jitter(targets)
        sizes = np.full(len(rows), 24 if len(rows) <= 16 else 14 if len(rows) <= 300 else 8)
        indices, mask = targets.tolist(), is_misclassified
        update_source(
            self._points,
            x=x,
            y=y,
            size=sizes,
            color=list(map(get_color, indices)),
            marker=list(map(get_marker, indices)),
            label=[self._classes[index] for index in indices],
        )
        update_source(self._errors, x=x[mask], y=y[mask], size=sizes[mask] * 1.7)

    def set_cursor(self, row: Floats | None, class_index: int = 0) -> None:
        """Draw a square around `row`, clipped to the axes. None hides it.

        With one input, `class_index` (0) selects the strip.
        """
        position, projection = [], self._projection
        if row is not None:
            clipped = row[list(projection.input_indices)].clip(*np.transpose(projection.bounds))
            position = [*clipped.tolist(), class_index]
        update_source(self._cursor, x=position[:1], y=position[1:2])

    def _update_legend(self) -> None:
        classes = self._classes if len(self._classes) <= MAX_LEGEND_CLASSES else ()
        update_source(
            self._legend_source,
            x=np.full(len(classes), np.nan),
            color=list(map(get_color, range(len(classes)))),
            marker=list(map(get_marker, range(len(classes)))),
        )
        labels = format_unique_labels(classes, 14)
        self._legend.ncols = max(2, 39 // (6 + max(map(len, labels), default=0)))
        # With {"value": ...}, Bokeh never interprets a label as a column name.
        self._legend.items = [
            LegendItem(label={"value": label}, renderers=[self._legend_markers], index=index)
            for index, label in enumerate(labels)
        ]


def _find_innermost_cell(mask: NDArray[np.bool_]) -> tuple[int, int]:
    """Return the row and column of a cell that survives the most erosions of `mask`."""
    while True:
        padded = np.pad(mask, 1, "edge" if len(mask) == 2 else "constant")
        eroded = mask & padded[2:, 1:-1] & padded[:-2, 1:-1]
        eroded[:, 1:-1] &= mask[:, 2:] & mask[:, :-2]
        eroded[:, [0, -1]] = False
        if not eroded.any():
            cells = np.argwhere(mask)
            return tuple(cells[len(cells) // 2].tolist())
        mask = eroded


def _trace_area(x: Floats, y: Floats, z: Floats, color: str) -> _Area:
    """Return the area in which `z` > 0, over the grid of `x` and `y`."""
    filled: Any = contour_generator(x, y, z, fill_type=FillType.OuterOffset).filled(0, np.inf)
    polygons = [np.split(points, offsets[1:-1]) for points, offsets in zip(*filled, strict=True)]
    xs, ys = ([[ring[:, i].tolist() for ring in rings] for rings in polygons] for i in (0, 1))
    return _Area(xs, ys, color)
