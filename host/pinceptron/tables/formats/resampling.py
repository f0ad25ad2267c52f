"""Conversion of recordings from several devices to one sample rate."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from ..limits import MAX_CELLS, check_limit
from ..timestamps import find_common_rate


def choose_rate(rates_hz: Sequence[float], required_hz: float | None, notes: list[str]) -> float:
    """Return `required_hz` or, for None, the median of `rates_hz`. Report others in `notes`."""
    rate_hz = required_hz or median_low(rates_hz)
    if others := [other for other in rates_hz if not find_common_rate([other, rate_hz])]:
        found = " to ".join(f"{other:g}" for other in sorted({min(others), max(others)}))
        notes.append(
            f"Resampled {len(others):,} of {len(rates_hz):,} recordings from {found} Hz to "
            f"{rate_hz:g} Hz."
        )
    return rate_hz


def create_time_grid(
    path: Path, start_s: float, end_s: float, rate_hz: float, channel_count: int
) -> NDArray[np.float64]:
    """Return `start_s` to `end_s` at `rate_hz`, for `channel_count` columns of `path`."""
    count = int(np.clip((end_s - start_s) * rate_hz + 1.001, 0, 2**53))
    check_limit(path, count * channel_count, MAX_CELLS, "cells")
    return start_s + np.arange(count) / rate_hz


def interpolate_channels(
    grid_s: NDArray[np.float64], times_s: NDArray[np.float64], values: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the rows at `grid_s`, interpolated linearly between the rows `values` at `times_s`."""
    return np.column_stack([np.interp(grid_s, times_s, channel) for channel in values.T])
