"""Tests for serial dependence between a table's rows, and the strata that a split preserves."""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..reference import Floats, Integers
from ..tables import Table

_MIN_AUTOCORRELATION = 0.5  # a weaker one leaks little between neighboring rows
_STANDARD_ERRORS = 4  # keeps false positives rare, even with many columns
_MAX_TESTED_VALUES = 500_000  # of one class: only its first rows are tested
_MIN_TESTED_ROWS = 8  # a smaller class is not tested
_TREND_DEGREE = 3  # of the polynomial that is removed from a sorted table
_MAX_SET_POINTS = 16  # with more, some can be held out entirely
_MIN_SET_POINT_ROWS = 5  # consecutive rows with one target value
_MIN_PIECE_COUNT = 8  # fewer numbered files are more likely separate recordings


def get_strata(table: Table) -> Integers:
    """Return the class index of each row of `table`. In regression it is always 0."""
    assert table.targets is not None
    return table.targets if table.classes else np.zeros(len(table.rows), np.int64)


def get_conditions(table: Table) -> Integers:
    """Return the strata of `table`, where a regression's few set points are one stratum each.

    A set point that was held out entirely would be missing in training, and leave R² no variance.
    """
    assert table.targets is not None
    if table.classes:
        return table.targets
    values, indices = np.unique(table.targets, return_inverse=True)
    run_lengths = np.diff(np.flatnonzero(np.diff(indices, prepend=-1, append=-1)))
    has_set_points = len(values) <= _MAX_SET_POINTS and (run_lengths >= _MIN_SET_POINT_ROWS).all()
    return indices if has_set_points else get_strata(table)


def is_grid(table: Table) -> bool:
    """Return whether `table` has each combination of its columns' values exactly once."""
    row_count, combination_count = len(table.rows), 1
    for column in table.rows.T:
        combination_count *= len(np.unique(column))
        if combination_count > row_count:
            return False
    return combination_count == row_count == len(np.unique(table.rows, axis=0))


def is_time_series(table: Table) -> bool:
    """Return whether `table` is timed, or its rows are autocorrelated."""
    if table.timed:
        return True
    if len(table.features) > 1 and is_grid(table) and np.ptp(table.rows, axis=0).all():
        return False
    assert table.targets is not None
    is_sorted = not table.classes and bool(_is_monotonic(table.targets[:, None]).all())
    return _is_autocorrelated(table.rows, get_strata(table), is_sorted)


def assign_recordings(table: Table) -> Integers:
    """Return each row's recording in the time series `table`. A new label or file starts one.

    If the files' means are autocorrelated, a logger split one recording, so only labels count. The
    numbered pieces of a steady signal are one recording too.
    """
    conditions = get_conditions(table)
    is_new_label = np.diff(conditions, prepend=-1) != 0
    is_new_segment = is_new_label | (np.diff(table.files, prepend=-1) != 0)
    starts = np.flatnonzero(is_new_segment)
    means = np.add.reduceat(table.rows, starts) / np.diff(starts, append=len(conditions))[:, None]
    is_split_log = _is_autocorrelated(means, conditions[starts])
    if is_split_log:
        return is_new_label.cumsum() - 1
    is_new_segment[_find_continuations(table, starts, is_new_label)] = False
    return is_new_segment.cumsum() - 1


def find_single_recording_classes(table: Table) -> tuple[str, ...]:
    """Return the conditions with one recording in `table`, which drift alone could separate."""
    assert table.targets is not None
    starts = np.unique(assign_recordings(table), return_index=True)[1]
    counts = np.bincount(get_conditions(table)[starts])
    if np.count_nonzero(counts) < 2:
        return ()
    names = table.classes or [f"{value:g}" for value in np.unique(table.targets)]
    return tuple(names[index] for index in np.flatnonzero(counts == 1))


def compute_ranks(rows: Floats) -> Floats:
    """Return each value's rank in its column of `rows`, from 0 to 1. Ties get their mean rank."""
    ranks = []
    for column in rows.T:
        _, indices, counts = np.unique(column, return_inverse=True, return_counts=True)
        ranks.append((2 * counts.cumsum() - counts)[indices])
    return np.transpose(ranks) / (2 * len(rows))


def _find_continuations(
    table: Table, starts: Integers, is_new_label: NDArray[np.bool_]
) -> Integers:
    """Return those `starts` of segments in `table` whose file continues the previous file.

    Such files are many, are numbered consecutively, and have the same mean: a sensor that was
    mounted anew, or worn by someone else, would not. `is_new_label` has an item for each row.
    """
    if not table.paths or len(starts) < _MIN_PIECE_COUNT:
        return starts[:0]
    paths = [table.paths[file] for file in table.files[starts]]
    is_next = np.array([False] + [_is_next_file(*pair) for pair in pairwise(paths)])
    # Each row's offset in the readings, which has those that overlapping rows share only once
    row_starts, length = table.get_extents()
    offsets = np.append(0, np.diff(row_starts).clip(0, length).cumsum())
    pieces, continuations = np.split(table.get_readings(), offsets[starts[1:]]), [starts[:0]]
    breaks = np.flatnonzero(~is_next | is_new_label[starts]).tolist()
    for first, end in pairwise([*breaks, len(starts)]):
        if end - first >= _MIN_PIECE_COUNT:
            steps = abs(np.diff([piece.mean(axis=0) for piece in pieces[first:end]], axis=0))
            deviations = [piece.std(axis=0) for piece in pieces[first:end]]
            if (2 * np.median(steps, axis=0) <= np.median(deviations, axis=0)).all():
                continuations.append(starts[first + 1 : end])
    return np.concatenate(continuations)


def _is_next_file(previous: Path, path: Path) -> bool:
    """Return whether `path` is `previous` with one number in its name raised by 1."""
    parts = [re.split(r"([0-9]+)", each.name) for each in (previous, path)]
    changes = [(a, b) for a, b in zip(*parts, strict=False) if a != b]
    return (
        previous.parent == path.parent
        and len(parts[0]) == len(parts[1])
        and len(changes) == 1
        and all(map(str.isdecimal, changes[0]))
        and int(changes[0][1]) == int(changes[0][0]) + 1
    )


def _is_autocorrelated(rows: Floats, strata: Integers, is_sorted: bool = False) -> bool:
    """Return whether the ranks of some column have a significant lag-1 autocorrelation.

    Each stratum is tested separately, so sorting a table by class is no evidence.
    """
    products, squares, pair_counts = np.zeros((3, rows.shape[1]))
    for stratum in np.unique(strata):
        members = rows[np.flatnonzero(strata == stratum)[: _MAX_TESTED_VALUES // rows.shape[1]]]
        if len(members) < _MIN_TESTED_ROWS:
            continue
        # Sorting by a column is no evidence either, nor the trend that it gives to related columns.
        is_monotonic, ranks = _is_monotonic(members), compute_ranks(members)
        is_sort_key = is_monotonic & (np.ptp(members, axis=0) > 0)
        degree = _TREND_DEGREE if is_sorted or is_sort_key.any() else 0
        basis = np.vander(np.linspace(-1, 1, len(members)), degree + 1)
        residuals = (ranks - basis @ np.linalg.lstsq(basis, ranks, rcond=None)[0]) * ~is_monotonic
        products += (residuals[1:] * residuals[:-1]).sum(axis=0)
        squares += (residuals**2).sum(axis=0)
        pair_counts += (len(members) - 1) * ~is_monotonic
    thresholds = np.maximum(_MIN_AUTOCORRELATION, _STANDARD_ERRORS / np.sqrt(pair_counts + 1))
    return bool((products > thresholds * squares).any())


def _is_monotonic(rows: Floats) -> NDArray[np.bool_]:
    return np.asarray((rows[1:] >= rows[:-1]).all(axis=0) | (rows[1:] <= rows[:-1]).all(axis=0))
