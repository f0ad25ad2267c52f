"""Segments a table of readings into windows, and extracts their features."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, override

import numpy as np
from numpy.typing import ArrayLike

from pinceptron_device.window import (
    Window,
)

from ...errors import InputError
from ...formatting import format_count
from ...reference import Floats, Integers
from ...reference.network import Numbers, iter_blocks
from ...tables import Table
from ...tables.limits import MAX_CELLS
from .base import (
    get_table_fields,
)
from .sample_rate import check_table_rate
from .segmentation import Spans, fit_to_length, locate_windows

_MAX_WINDOWED_VALUES = 200_000_000  # bounds feature extraction to about a minute


@dataclass(frozen=True, eq=False)
class WindowTable(Table):
    """A table with one row for each window. `compute_features` fills `rows` with the features."""

    readings: Floats  # the rows of the source table, or each window's in turn
    reading_lines: Integers | None  # their line numbers
    starts: Integers  # the index of each window's first reading
    length: int  # readings in a window

    @override
    def take(self, indices: ArrayLike | slice) -> Self:
        return replace(super().take(indices), starts=self.starts[self._to_index(indices)])

    @override
    def get_extents(self) -> tuple[Integers, int]:
        return self.starts, self.length

    @override
    def get_readings(self) -> Floats:
        edges = np.zeros(len(self.readings) + 1, np.int64)
        np.add.at(edges, self.starts, 1)
        np.add.at(edges, self.starts + self.length, -1)
        return self.readings[edges.cumsum()[:-1] > 0]

    @override
    def get_locations(self) -> dict[str, list[Any]]:
        if self.lines is None or self.reading_lines is None:
            return {}
        return {"line": self.reading_lines[self.starts].tolist(), "last_line": self.lines.tolist()}

    def iter_blocks(self, values: Numbers) -> Iterator[tuple[slice, Numbers]]:
        """Yield slices of rows with their windows of `values`, which parallel `readings`."""
        for block in iter_blocks(len(self.starts), self.length * values.shape[1]):
            yield block, values[self.starts[block, None] + np.arange(self.length)]


def segment_windows(table: Table, window: Window) -> WindowTable:
    """Segment `table` as `window` specifies. A note counts the readings that are in no window.

    No window spans a blank line, two files or two labels.
    """
    check_table_rate(window, table)
    run_starts, run_lengths = table.find_recordings()
    counts = np.maximum(0, (run_lengths - window.length) // window.stride + 1)
    spans = locate_windows(table, window)
    total = len(spans.starts) if spans else int(counts.sum())
    if not total:
        raise InputError(
            f"A window takes {window.length:,} readings, but the longest unbroken run has "
            f"{run_lengths.max():,}. A blank line, a new file or a new label ends a run. "
            "Record longer runs, or train with a shorter window."
        )
    value_count = total * window.length * window.channels
    if total * window.count > MAX_CELLS or value_count > _MAX_WINDOWED_VALUES:
        raise InputError(f"{total:,} windows are too many. Use a longer stride, or less data.")
    if spans:
        return _extract_spans(table, window, spans)
    indices_in_run = np.arange(total) - np.repeat(counts.cumsum() - counts, counts)
    starts = np.repeat(run_starts, counts) + indices_in_run * window.stride
    # A regression window has the target of its last reading, where the prediction is made.
    last_readings = replace(table.take(starts + window.length - 1), timed=True)
    windows = WindowTable(
        **get_table_fields(last_readings),
        readings=table.rows,
        reading_lines=table.lines,
        starts=starts,
        length=window.length,
    )
    if unused := len(table.rows) - len(windows.get_readings()):
        note = f"{unused:,} of {len(table.rows):,} readings fill no window of {window.length:,}"
        return replace(windows, notes=(*table.notes, f"{note}, and were not used."))
    return windows


def _extract_spans(table: Table, window: Window, spans: Spans) -> WindowTable:
    """Return the windows of `table` at `spans`, each padded to the length of `window`."""
    (starts, lengths, untriggered_count), length, notes = spans, window.length, [*table.notes]
    windows = [
        fit_to_length(table.rows[start : start + row_count], length, window.trigger or 0)
        for start, row_count in zip(starts, lengths, strict=True)
    ]
    indices = starts[:, None] + np.minimum(np.arange(length), lengths[:, None] - 1)
    if untriggered_count:
        notes.append(
            f"A board would give no answer for {format_count(untriggered_count, 'recording')} "
            f"with less motion than the trigger, {window.trigger:g}. Train with a lower --trigger."
        )
    run_starts = table.find_recordings()[0]
    if unused_count := len(run_starts) - len(set(np.searchsorted(run_starts, starts, "right"))):
        recordings = format_count(unused_count, "recording")
        notes.append(f"Left out {recordings}, too short for a window of {length:,} readings.")
    return WindowTable(
        **get_table_fields(replace(table.take(indices[:, -1]), timed=True, notes=tuple(notes))),
        readings=np.concatenate(windows),
        reading_lines=None if table.lines is None else table.lines[indices.ravel()],
        starts=np.arange(len(starts)) * length,
        length=length,
    )
