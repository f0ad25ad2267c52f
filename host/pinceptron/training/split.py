"""Stratified splits of a table's rows into training and test indices.

Test rows must be independent of training rows. So a split holds out whole files where a class has
several, contiguous segments of a time series, and random rows only where rows are independent.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from pinceptron_device.core.rng import Rng

from ..errors import InputError
from ..reference import Integers
from ..reference.order import compute_epoch_key, shuffle_rows
from ..tables import Table
from .dependence import assign_recordings, get_conditions, get_strata, is_grid, is_time_series

FILES, SEGMENTS, ROWS = "files", "stretches", "rows"  # the strategies, as --json names them

_MIN_CLASS_SIZE = 5  # a class of this size always has a test row; some class must reach it
_MIN_WINDOW_COUNT = 3  # replaces it for windows, whose many features fit any few examples
_MIN_REGRESSION_ROWS = 10  # for any to be held out
_SPLIT_EPOCH = 1 << 14  # keys the split's shuffle, which must differ from any first epoch's
# Whole groups seldom add up to the requested fraction. These multiples of it are accepted.
_MIN_FRACTION_RATIO, _MAX_FRACTION_RATIO = 0.25, 1.5
_MAX_CLASS_FRACTION = 0.6  # the fallback limit where no group is smaller, as with two files
_VALIDATION_FRACTION = 1 / 6  # for early stopping
_MIN_SAMPLED_PER_CLASS = 24  # keeps a rare class learnable in a subsample

type Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class IndexSplit:
    """Row indices for training and testing. Windows that overlap a test window are in neither."""

    train: Integers
    test: Integers
    strategies: tuple[str, ...]  # by which `test` was selected; they may differ between classes


def is_truth_table(table: Table) -> bool:
    """Return whether `table` is untimed, and has each combination of binary inputs once."""
    row_count, column_count = table.rows.shape
    return (
        not table.timed
        and row_count == 2**column_count
        and all(len(np.unique(column)) == 2 for column in table.rows.T)
        and is_grid(table)
    )


def explain_no_holdout(table: Table) -> str | None:
    """Return why no rows of `table` can be held out, or None if some can."""
    assert table.targets is not None
    if is_truth_table(table):
        return "it is a truth table"
    if not table.classes:
        return "it has fewer than ten rows" if len(table.rows) < _MIN_REGRESSION_ROWS else None
    if table.get_extents()[1] > 1 and np.bincount(table.targets).max() >= _MIN_WINDOW_COUNT:
        return None
    is_too_small = np.bincount(table.targets).max() < _MIN_CLASS_SIZE
    return "no class has five examples" if is_too_small else None


def split_rows(table: Table, fraction: float, seed: int) -> IndexSplit:
    """Hold out about `fraction` (0 to below 1) of each class of `table`, as `seed` selects."""
    if not 0 <= fraction < 1:
        raise InputError(f"The fraction to hold out must be from 0 to below 1, not {fraction}.")
    return _Splitter(table, fraction, seed, is_time_series(table)).split(0)


def iter_folds(table: Table, count: int, seed: int, is_sequential: bool) -> Iterator[IndexSplit]:
    """Yield up to `count` splits of `table` with disjoint test sets, as `seed` selects.

    `is_sequential` treats the table as a time series.
    """
    splitter = _Splitter(table, 1 / count, seed, is_sequential)
    is_tested = np.zeros(len(table.rows), bool)
    for index in range(count):
        fold = splitter.split(index / count)
        if len(untested := fold.test[~is_tested[fold.test]]):
            is_tested[untested] = True
            yield replace(fold, test=untested)


def select_validation_rows(table: Table, seed: int) -> Integers | None:
    """Return the rows of whole files of `table`, selected by `seed`, for early stopping.

    Returns None if no file can be held out. The schedule then selects its own segments.
    """
    if not np.ptp(table.files):
        return None
    split = _Splitter(table, _VALIDATION_FRACTION, seed, is_sequential=True).split(0)
    return split.test if FILES in split.strategies else None


def sample_rows(table: Table, count: int, seed: int = 0) -> Table:
    """Return a stratified sample of about `count` rows of `table`, in order, by `seed` (0)."""
    order = shuffle_rows(len(table.rows), compute_epoch_key(seed, 0))[0]
    strata = get_strata(table)[order]
    groups = [order[strata == stratum] for stratum in np.unique(strata)]
    samples = [g[: max(_MIN_SAMPLED_PER_CLASS, len(g) * count // len(order))] for g in groups]
    return table.take(np.sort(np.concatenate(samples)))


class _Splitter:
    """Holds out `fraction` of each stratum, by the coarsest grouping that comes near it."""

    def __init__(self, table: Table, fraction: float, seed: int, is_sequential: bool) -> None:
        self._table, self._fraction, self._is_sequential = table, fraction, is_sequential
        self._strata = strata = get_conditions(table)
        self._sizes = np.bincount(strata)
        key = compute_epoch_key(seed, _SPLIT_EPOCH)
        self._shuffled_indices = shuffle_rows(len(strata), key)[0]
        self._seed_position = Rng(key).randrange(1 << 15) / (1 << 15)
        self._groupings = [(FILES, table.files)]  # each row's group, coarsest grouping first
        if is_sequential:
            is_new_label, is_new_file, is_new_run = np.diff([strata, table.files, table.runs]) != 0
            if is_new_file.any() and is_new_file[is_new_label].all():
                self._groupings.insert(0, (FILES, assign_recordings(table)))
            episodes = np.append(0, (is_new_label | is_new_file | is_new_run).cumsum())
            self._groupings.append((SEGMENTS, episodes))

    def split(self, offset: float) -> IndexSplit:
        """Return the split that starts `offset` (0 to 1) of each stratum after the seed's."""
        is_test, strategies = np.zeros(len(self._strata), bool), set()
        position = (self._seed_position + offset) % 1
        pending = list(filter(self._get_quota, np.argsort(self._sizes, kind="stable").tolist()))
        limits = self._fraction * _MAX_FRACTION_RATIO, max(self._fraction, _MAX_CLASS_FRACTION)
        for (strategy, groups), limit in product(self._groupings, limits):
            previous_count = is_test.sum()
            self._hold_out_groups(is_test, groups, pending, position, limit)
            if is_test.sum() > previous_count:
                strategies.add(strategy)
            counts = self._count_by_stratum(is_test)
            pending = [s for s in pending if counts[s] < _MIN_FRACTION_RATIO * self._get_quota(s)]
        for stratum in pending:
            if self._is_sequential:
                indices = self._select_segment(stratum, position)
            else:
                members = self._shuffled_indices[self._strata[self._shuffled_indices] == stratum]
                indices = np.roll(members, -round(offset * len(members)))
                indices = indices[: self._get_quota(stratum)]
            is_test[indices] = True
            if len(indices):
                strategies.add(SEGMENTS if self._is_sequential else ROWS)
        test = np.flatnonzero(is_test)
        train = np.flatnonzero(~self._find_overlapping(test)).astype(np.int32)
        return IndexSplit(train, test, tuple(sorted(strategies)))

    def _get_quota(self, stratum: int) -> int:
        """Return how many rows of `stratum` to hold out."""
        size = int(self._sizes[stratum])
        minimum = int(size >= _MIN_CLASS_SIZE and self._fraction > 0)
        return min(max(round(size * self._fraction), minimum), size - 1)

    def _count_by_stratum(self, rows: Mask | Integers) -> Integers:
        return np.bincount(self._strata[rows], minlength=len(self._sizes))

    def _hold_out_groups(
        self, is_test: Mask, groups: Integers, strata: list[int], position: float, limit: float
    ) -> None:
        """Add consecutive `groups` of `strata` to `is_test`, since neighbors may be correlated.

        A group that would take any stratum beyond the fraction `limit` is skipped.
        """
        order = np.argsort(groups, kind="stable")
        edges = np.append(0, np.bincount(groups).cumsum())
        counts = self._count_by_stratum(is_test)
        max_counts = np.minimum(self._sizes * limit, self._sizes - 1).clip(0)
        for stratum in strata:
            quota, candidates = self._get_quota(stratum), np.unique(groups[self._strata == stratum])
            for group in np.roll(candidates, -int(position * len(candidates))):
                rows = order[edges[group] : edges[group + 1]]
                added_counts = self._count_by_stratum(rows[~is_test[rows]])
                if (counts + added_counts > max_counts).any():
                    continue
                has_minimum = counts[stratum] >= _MIN_FRACTION_RATIO * quota
                if has_minimum and counts[stratum] + added_counts[stratum] / 2 > quota:
                    break
                is_test[rows] = True
                counts += added_counts

    def _select_segment(self, stratum: int, position: float) -> Integers:
        """Return a contiguous segment of `stratum` that overlaps at most half of the remainder."""
        members, quota = np.flatnonzero(self._strata == stratum), self._get_quota(stratum)
        remainder = len(members) - quota
        # A segment at the end has only one border, so it may qualify where no other does.
        for start in (min(int(position * len(members)), remainder), remainder):
            segment = members[start : start + quota]
            if 2 * np.count_nonzero(~self._find_overlapping(segment)[members]) >= remainder:
                return segment
        return members[:0]

    def _find_overlapping(self, indices: Integers) -> Mask:
        """Return a mask of the rows at `indices`, and of those that share a reading with them."""
        starts, length = self._table.get_extents()
        test_starts = np.sort(starts[indices])
        ended_counts = np.searchsorted(test_starts, starts - length, "right")
        return np.searchsorted(test_starts, starts + length) > ended_counts
