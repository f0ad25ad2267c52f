"""Chronological order and sample rate, from a timestamp column or a `# rate:` comment."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from statistics import median_high

import dateutil.parser
import numpy as np
from numpy.typing import NDArray

from .cells import fold_case, is_date, parse_number, parse_numbers

_RATE_COMMENT = re.compile(r'"?# ?rate ?[:=] ?(\d[\d.,e+-]*) ?Hz\b', re.IGNORECASE)
_SECONDS_BY_UNIT_PATTERN = {
    r"millis(econds)?|msec|ms": 1e-3,
    r"micros(econds)?|usec|[uμ]s": 1e-6,
    r"seconds|secs?|s": 1.0,
}
_MIN_UNIX_TIME_S, _MAX_UNIX_TIME_S = 1e9, 4e9  # the years 2001 and 2096
_EPOCH = datetime(2000, 1, 1)
# Not all intervals need agree: clocks wrap, boards restart and recordings pause.
_MIN_CONSISTENT_FRACTION = 0.8
_MAX_RATE_RATIO = 1.02  # between two rates that count as equal


def parse_rate_comment(line: str) -> float | None:
    """Return the rate in Hz if `line` is a comment such as `# rate: 50 Hz`, else None."""
    comment = _RATE_COMMENT.match(line)
    rate_hz = comment and (parse_number(comment[1], ".") or parse_number(comment[1], ","))
    return rate_hz if rate_hz and 0 < rate_hz < np.inf else None


def find_common_rate(rates_hz: Sequence[float]) -> float | None:
    """Return the median of `rates_hz`, or None if there are none or they differ by over 2%."""
    is_consistent = rates_hz and max(rates_hz) <= _MAX_RATE_RATIO * min(rates_hz)
    return median_high(rates_hz) if is_consistent else None


def analyze_timestamps(
    name: str, cells: Sequence[str], decimal_separator: str | None
) -> tuple[bool, float | None]:
    """Return whether the timestamps `cells` are sorted, either way, and their rate in Hz or None.

    The column's `name` may state the unit. `decimal_separator` is as for `parse_number`.
    """
    is_sorted = False
    for times, unit_s in _iter_interpretations(name, cells, decimal_separator):
        differences = np.diff(times[np.isfinite(times)])
        for intervals in (differences, -differences):
            forward_count = (intervals > 0).sum()
            if forward_count >= max(1, _MIN_CONSISTENT_FRACTION * np.count_nonzero(intervals)):
                is_sorted = True
                if unit_s and (rate_hz := estimate_rate_hz(intervals * unit_s)):
                    return True, rate_hz
    return is_sorted, None


def _iter_interpretations(
    name: str, cells: Sequence[str], decimal_separator: str | None
) -> Iterator[tuple[NDArray[np.float64], float | None]]:
    """Yield the times and their unit in seconds. A date such as 01/02/2026 parses in two ways."""
    if any(map(is_date, cells)):
        for day_first in (False, True):
            yield np.array([_parse_seconds(cell, day_first) for cell in cells]), 1.0
    else:
        times = parse_numbers(cells, decimal_separator)
        yield times, _infer_unit_s(name, times[0])


def _parse_seconds(cell: str, day_first: bool) -> float:
    with suppress(ValueError, OverflowError):
        day_first &= not cell[:4].isdigit()  # after a leading year, the month comes first
        timestamp = dateutil.parser.parse(cell, default=_EPOCH, dayfirst=day_first, ignoretz=True)
        return (timestamp - _EPOCH).total_seconds()
    return np.nan


def _infer_unit_s(name: str, first_time: float) -> float | None:
    """Take the unit from the column's name or, for Unix times, from their magnitude."""
    words = re.findall(r"[^\W_]+", fold_case(name))
    for pattern, unit_s in _SECONDS_BY_UNIT_PATTERN.items():
        if words and re.fullmatch(f"(time(stamp)?)?({pattern})", words[-1]):
            return unit_s
    # An integer near 1e9 is not taken as seconds: it may be microseconds since power-on.
    units_s = (1e-3, 1e-9) if first_time.is_integer() else (1.0, 1e-3)
    return next(
        (unit_s for unit_s in units_s if _MIN_UNIX_TIME_S < first_time * unit_s < _MAX_UNIX_TIME_S),
        None,
    )


def estimate_rate_hz(intervals_s: NDArray[np.float64]) -> float | None:
    """Return the rate of rows that are `intervals_s` apart, or None if they are irregular.

    Rows are counted between clock ticks, since the clock may be coarser than the sample rate.
    """
    tick_indices = np.flatnonzero(intervals_s)
    if len(tick_indices) < 3:
        return None
    row_counts, periods_s = np.diff(tick_indices), intervals_s[tick_indices[1:]]
    median_s = np.median(periods_s)
    is_regular = (periods_s > 0.45 * median_s) & (periods_s < 2.1 * median_s)
    if is_regular.mean() < _MIN_CONSISTENT_FRACTION:
        return None
    return float(f"{row_counts[is_regular].sum() / periods_s[is_regular].sum():.4g}")
