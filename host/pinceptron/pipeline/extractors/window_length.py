"""The default window of a table that is plainly recordings of a signal."""

from dataclasses import replace

import numpy as np

from pinceptron_device.window import MAX_LENGTH, MAX_VALUES

from ...reference import Integers
from ...tables import Table
from .segmentation import split_recordings
from .trigger import estimate_trigger

MAX_GESTURE_S = 5  # a longer recording is of a continuous signal, and gives several examples
_CONTINUOUS_WINDOW_S = 2
_ASSUMED_RATE_HZ = 50  # of recordings that state none
_MIN_RATE_HZ = 5  # a slower sensor measures levels
_MIN_SIGNAL_LENGTH = 8
_MIN_OUTLIER_RATIO = 1.5  # of a gesture's length to the upper quartile
# The rest is evidence that plain text files hold recordings.
_MIN_TEXT_LENGTH = 16
_MIN_RECORDINGS_PER_CLASS = 5
_MAX_BRIEF_S, _MIN_BRIEF_RECORDINGS_PER_CLASS = 2, 2  # so short a run is hardly a session
_MAX_LENGTH_RATIO = 3  # of the 90th percentile to the 10th
_MIN_AUTOCORRELATION, _MAX_LAG = 0.3, 3
_MAX_ROW_ACCURACY = 0.98
_MAX_TESTED_VALUES = 200_000


def apply_default_window(table: Table) -> tuple[Table, int | None]:
    """Return `table` and `choose_window_length` of it, with a note if that is not None."""
    if not (length := choose_window_length(table)):
        return table, None
    note = (
        f"The data is {len(table.find_recordings()[0]):,} recordings, so an example is a window of "
        f"{length:,} readings. For another length add --window N, or for single readings, --rows."
    )
    return replace(table, notes=(*table.notes, note)), length


def choose_window_length(table: Table) -> int | None:
    """Return the readings in one example of `table`, or None unless it is plainly recordings.

    A gesture's window is the longest recording, except for outliers, since the rest of a longer
    gesture would start a second window. A steady signal's is the shortest, except those under half
    of the median length. Long recordings of different lengths or a known rate are cut into windows
    of two seconds.
    """
    starts, lengths = table.find_recordings()
    rate_hz = min(table.rates_hz, default=table.rate_hz)
    if rate_hz and rate_hz < _MIN_RATE_HZ:
        return None
    if not (table.is_signal or _has_recordings(table, starts, lengths, rate_hz)):
        return None
    length = int(lengths[2 * lengths >= np.median(lengths)].min())
    if table.classes and table.targets is not None:  # every class needs an example
        labels = table.targets[starts]
        length = min(length, *(int(lengths[labels == each].max()) for each in np.unique(labels)))
    if rate_hz or np.ptp(lengths):
        rate_hz = rate_hz or _ASSUMED_RATE_HZ
        if np.median(lengths) > MAX_GESTURE_S * rate_hz:
            length = min(length, round(_CONTINUOUS_WINDOW_S * rate_hz))
        elif _has_gestures(table, starts):
            lower, upper = np.percentile(lengths, [25, 75])
            limit = max(upper + 1.5 * (upper - lower), _MIN_OUTLIER_RATIO * upper)
            length = int(lengths[lengths <= limit].max())
    length = min(length, MAX_LENGTH, MAX_VALUES // len(table.features))
    return length if length >= _MIN_SIGNAL_LENGTH else None


def _has_gestures(table: Table, starts: Integers) -> bool:
    if not table.classes or table.targets is None:
        return False
    return estimate_trigger(split_recordings(table), table.targets[starts]) is not None


def _has_recordings(
    table: Table, starts: Integers, lengths: Integers, rate_hz: float | None
) -> bool:
    """Return whether each class has several separate recordings that single rows do not explain."""
    if not table.classes or table.targets is None or np.median(lengths) < _MIN_TEXT_LENGTH:
        return False
    shortest, longest = np.percentile(lengths, [10, 90])
    # Long runs within one file are sessions of single readings, as `record --seconds` appends them.
    is_short = np.median(lengths) <= MAX_GESTURE_S * (rate_hz or _ASSUMED_RATE_HZ)
    is_brief = rate_hz and np.median(lengths) <= _MAX_BRIEF_S * rate_hz
    min_count = _MIN_BRIEF_RECORDINGS_PER_CLASS if is_brief else _MIN_RECORDINGS_PER_CLASS
    return bool(
        (is_short or len(np.unique(table.files)) == len(starts))
        and len(np.unique(table.runs + table.files)) == len(starts)  # no label changes within a run
        and np.median(np.bincount(table.targets[starts])) >= min_count
        and longest <= _MAX_LENGTH_RATIO * shortest
        and (rate_hz or _is_autocorrelated(table, starts, lengths))
        and not _is_separated_by_level(table, table.targets)
    )


def _is_autocorrelated(table: Table, starts: Integers, lengths: Integers) -> bool:
    """Return whether some channel's readings resemble their neighbors within the recordings."""
    means = np.add.reduceat(table.rows, starts) / lengths[:, None]
    row_count = _MAX_TESTED_VALUES // len(table.features)
    deviations = table.rows[:row_count] - means[np.arange(len(starts)).repeat(lengths)[:row_count]]
    threshold = max(_MIN_AUTOCORRELATION, 4 / np.sqrt(len(deviations))) * (deviations**2).sum(0)
    return any(
        (abs((deviations[lag:] * deviations[:-lag]).sum(axis=0)) > threshold + 1e-12).any()
        for lag in range(1, _MAX_LAG + 1)
    )


def _is_separated_by_level(table: Table, targets: Integers) -> bool:
    """Return whether nearly every row is closest to the mean of its own class."""
    stride = table.rows.size // _MAX_TESTED_VALUES + 1
    rows = table.rows[::stride]
    labels = np.unique(targets[::stride], return_inverse=True)[1]
    means = np.array([rows[labels == label].mean(axis=0) for label in range(labels.max() + 1)])
    scales = (rows - means[labels]).std(axis=0) + 1e-9
    distances = [(((rows - mean) / scales) ** 2).sum(axis=1) for mean in means]
    return len(means) > 1 and (np.argmin(distances, axis=0) == labels).mean() >= _MAX_ROW_ACCURACY
