"""Locates the windows in a table's recordings, where a deployed board would start them."""

from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

import numpy as np

from pinceptron_device.core.formats import MAX_POLL_RATE_HZ
from pinceptron_device.window import Window

from ...reference import Floats, Integers
from ...tables import Table
from .trigger import compute_motion, estimate_trigger, find_onset, has_rest_class

_MAX_RECORDING_RATIO = 4  # to the window's length; a longer recording has several examples
_MIN_REGULAR_FRACTION = 0.75  # of recordings that a trigger cut; others lost or gained a line
_EDGE_LENGTH = 4  # readings that show whether a recording starts or ends at rest


class Spans(NamedTuple):
    """Each window's first row and row count. A count below the window's length needs padding."""

    starts: Integers
    lengths: Integers
    untriggered_count: int = 0  # recordings for which a board would start no window


def split_recordings(table: Table) -> list[Floats]:
    """Return the rows of each recording in `table`."""
    return np.split(table.rows, table.find_recordings()[0][1:])


def infer_window_trigger(window: Window, table: Table) -> Window:
    """Return `window` with the trigger of the gestures in `table`, if it holds gestures.

    A trigger that `window` already has keeps its level, and 0 stays 0.
    """
    is_fast = (window.rate or 0) > MAX_POLL_RATE_HZ
    if window.trigger == 0 or window.stride != window.length or is_fast:
        return window
    if not table.classes or table.targets is None:
        return window
    starts, lengths = table.find_recordings()
    recordings, labels, level = split_recordings(table), table.targets[starts], window.trigger
    if _are_examples(table, window.length, is_triggered=True):
        level = level or estimate_trigger(recordings, labels)
    elif not level and (tiles := _split_tiles(recordings, window.length)):
        labels = labels.repeat(lengths // window.length)
        recordings = [tile for rows in recordings for tile in _iter_tiles(rows, window.length)]
        level = estimate_trigger(recordings, labels)
        level = level if level and _start_in_motion(tiles, level) else None
    if level:
        window = copy(window)
        window.trigger, window.has_rest_class = level, has_rest_class(recordings, labels, level)
    return window


def locate_windows(table: Table, window: Window) -> Spans | None:
    """Return the spans of `window` in `table`, or None if windows follow at its stride."""
    starts, lengths = table.find_recordings()
    length, level, median_length = window.length, window.trigger or 0, float(np.median(lengths))
    if window.stride != length or (table.targets is not None and not table.classes):
        return None
    recordings, are_examples = split_recordings(table), _are_examples(table, length, bool(level))
    # A trigger has already started the recordings of `record --trigger`.
    is_aligned = bool(level) and _start_in_motion(_split_tiles(recordings, length), level)
    has_one_window_each = ((length <= lengths) & (lengths < 2 * length)).all()
    if (is_aligned and lengths.min() >= length) or (
        not level and (has_one_window_each or not are_examples)
    ):
        return None
    spans, untriggered_count = [], 0
    for start, rows in zip(starts.tolist(), recordings, strict=True):
        if len(rows) < (max(_EDGE_LENGTH, min(length, median_length) / 4) if level else length / 2):
            continue
        is_long = len(rows) > (_MAX_RECORDING_RATIO if are_examples else 2) * length
        if is_aligned:
            offsets = list(range(0, len(rows) - length + 1, length)) if is_long else [0]
        elif is_long:
            offsets = list(_iter_window_starts(rows, window))
        else:
            offsets = [onset] if (onset := find_onset(rows, level)) < len(rows) else []
        untriggered_count += not (offsets or window.has_rest_class)
        spans += [(start + offset, min(length, len(rows) - offset)) for offset in offsets or [0]]
    span_starts, span_lengths = np.array(spans, np.int64).reshape(-1, 2).T
    return Spans(span_starts, span_lengths, untriggered_count)


def fit_to_length(rows: Floats, length: int, trigger: float | None) -> Floats:
    """Return `rows` cropped or padded to `length` readings.

    A steady signal, whose `trigger` is 0, is repeated. A gesture is followed by rest: its last
    reading or, if it was cut off while moving by the level `trigger`, its mean.
    """
    if len(rows) >= length or not trigger:
        padding = (0, max(0, length - len(rows))), (0, 0)
        return np.pad(rows, padding, "wrap" if trigger == 0 else "edge")[:length]
    has_returned = compute_motion(rows[[0, -1]])[-1] < trigger
    has_stopped = compute_motion(rows[-_EDGE_LENGTH:]).max() < trigger / 2
    rest = rows[-1] if has_returned or has_stopped else rows.mean(axis=0)
    return np.vstack([rows, np.tile(rest, (length - len(rows), 1))])


def _are_examples(table: Table, length: int, is_triggered: bool) -> bool:
    """Return whether the recordings of `table` are separate, and about `length` readings long."""
    starts, lengths = table.find_recordings()
    is_separate = (np.diff(table.runs[starts]) != 0) | (np.diff(table.files[starts]) != 0)
    min_ratio = 1 / 3 if is_triggered else 3 / 4  # rest pads a gesture without distorting it
    return bool(is_separate.all() and min_ratio <= np.median(lengths) / length < 2)


def _split_tiles(recordings: list[Floats], length: int) -> list[Floats]:
    """Return the windows of `length` readings into which a trigger may have cut `recordings`.

    Nearly all recordings must have that length or, if they were logged without separators, consist
    of windows whose motion subsides. Otherwise return none.
    """
    exact = [rows for rows in recordings if len(rows) == length]
    joined = [rows for rows in recordings if len(rows) >= 2 * length]
    tiles = [tile for rows in joined for tile in _iter_tiles(rows, length)]
    if not (tiles and _are_subsiding(tiles)):
        tiles, joined = [], []
    is_regular = len(exact) + len(joined) >= _MIN_REGULAR_FRACTION * len(recordings)
    return exact + tiles if is_regular else []


def _iter_tiles(rows: Floats, length: int) -> Iterator[Floats]:
    return (rows[start : start + length] for start in range(0, len(rows) - length + 1, length))


def _start_in_motion(tiles: list[Floats], level: float) -> bool:
    """Return whether most `tiles` that reach the trigger `level` move from their first reading."""
    motions = [motion for motion in map(compute_motion, tiles) if motion.max() >= level]
    return bool(motions and np.median([m[_EDGE_LENGTH - 1] for m in motions]) > level / 4)


def _are_subsiding(tiles: list[Floats]) -> bool:
    """Return whether nearly all `tiles` move less in their second half than in their first."""
    changes, middle = abs(np.diff(tiles, axis=1)[:, :, :3]).sum(axis=2), len(tiles[0]) // 2
    is_subsiding = changes[:, middle:].mean(axis=1) < changes[:, :middle].mean(axis=1)
    return bool(is_subsiding.mean() >= 0.9)


def _iter_window_starts(rows: Floats, window: Window) -> Iterator[int]:
    """Yield the index of each window that the board's `Stream` starts in the long run `rows`."""
    start, length = 0, window.length
    while start < len(rows):
        onset = start + find_onset(rows[start:], window.trigger or 0)
        if window.has_rest_class:
            yield from range(start, onset - length + 1, length)
        if onset + (1 if window.trigger else length) <= len(rows):
            yield onset
        start = onset + length
