"""Reads NumPy arrays for the board's scale-fitting algorithm."""

import math
from array import array
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from pinceptron_device.core.formats import SAMPLE_BITS, SAMPLE_LIMIT
from pinceptron_device.core.protocols import Readings
from pinceptron_device.scaling.channel_scales import iter_channel_fit_steps
from pinceptron_device.scaling.column_sample import ColumnSample
from pinceptron_device.scaling.scale_fitting import run_to_completion

from ..reference import Floats, Integers

_COLUMNS_PER_REPORT = 200  # thousands of columns with many classes take seconds
_MAX_MAGNITUDE = 2.0**100  # readings beyond this or its inverse are rescaled to fit 32-bit floats


def fit_channel_scaling(windows: Sequence[Floats], labels: Sequence[int] | None) -> bytes:
    """Return the packed scaling of the channels of `windows`. `labels` is None in regression."""
    steps = iter_channel_fit_steps(
        windows, labels, lambda window, index: window[:, index].tolist(), TableReader.from_column
    )
    return run_to_completion(steps)


class TableReader:
    """The `ColumnSource` of the array `rows`: the passes of the board's column_reader.py in NumPy.

    `report` is told of the progress through a very wide table.
    """

    def __init__(self, rows: Floats, report: Callable[[str], None] = lambda _: None) -> None:
        self._rows, self._report = rows, report
        self._next_report_column = _COLUMNS_PER_REPORT
        self._exponent = 0  # by which the keys were scaled into the range of a 32-bit float

    @staticmethod
    def from_column(readings: Readings) -> TableReader:
        return TableReader(np.array(readings, np.float64)[:, None])

    def read_column(self, column: int, indices: Any) -> Any:
        return self._rows[indices, column].tolist()

    def try_standard_scale(self, *_: object) -> bool:
        return False  # NumPy sorts quickly, and the result then checks the board's shortcut

    def read_sorted(self, sample: ColumnSample, column: int, with_extremes: bool) -> None:
        if column >= self._next_report_column:
            self._next_report_column = column + _COLUMNS_PER_REPORT
            self._report(f"Scaling column {column:,} of {self._rows.shape[1]:,}")
        all_readings = self._rows[:, column]
        readings = all_readings[np.asarray(sample.indices)]
        if with_extremes:
            readings = np.append(readings, [all_readings.min(), all_readings.max()])
        keys = self._make_keys(readings - float(sample.origin))
        # An offset that rises with the segment lets one sort order each segment by itself.
        offsets = _make_segment_offsets(tuple(sample.segment_ends))
        sorted_keys = np.asarray(sample.keys)
        sorted_keys[:] = np.sort(keys[: len(offsets)] + offsets) - offsets
        if with_extremes:
            sorted_keys[[0, sample.size - 1]] = keys[-2:]

    def quantize(self, sample: ColumnSample, low_index: int, high_index: int) -> int:
        keys = np.asarray(sample.keys)
        magnitudes = abs(keys).view(np.float32).astype(np.float64)
        largest = max(magnitudes[low_index], magnitudes[high_index]) or 1
        exponent = SAMPLE_BITS - math.frexp(largest)[1]
        magnitudes = np.minimum(np.maximum(magnitudes * 2.0**exponent, 1), SAMPLE_LIMIT)
        np.asarray(sample.values)[:] = np.sign(keys) * magnitudes
        return exponent + self._exponent

    def sum_powers(
        self, values: array[int], start: int, end: int, origin: int, shift: int
    ) -> tuple[int, int]:
        deviations = np.asarray(values)[start:end] - origin >> shift
        return int(deviations.sum()), int(deviations @ deviations)

    def _make_keys(self, readings: Floats) -> Integers:
        magnitudes, self._exponent = abs(readings), 0
        if not 1 / _MAX_MAGNITUDE < (magnitudes.max() or 1) < _MAX_MAGNITUDE:
            self._exponent = -math.frexp(np.median(magnitudes[magnitudes > 0]))[1]
            with np.errstate(over="ignore"):
                magnitudes = np.minimum(np.ldexp(magnitudes, self._exponent), _MAX_MAGNITUDE)
        bits = magnitudes.astype(np.float32).view(np.int32)
        return np.where(readings < 0, -bits, bits)


@lru_cache(maxsize=1)
def _make_segment_offsets(segment_ends: tuple[int, ...]) -> Integers:
    return np.searchsorted(segment_ends, np.arange(segment_ends[-1]), "right") << 32
