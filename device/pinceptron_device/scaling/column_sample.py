"""A sorted sample of one column, and the scales that fit it. Plain Python, shared with the host.

Readings are rounded to 32-bit floats and then quantized, so every target fits the same scale.
"""

import math
from array import array

from ..core.formats import (
    KNEE_BITS,
    LOG_INPUT_LIMIT,
    MAX_DEVIATION,
    MOMENT_BITS,
    OUTLIER_MARGIN,
    SAMPLE_BITS,
)
from ..core.memory_map import SampleLayout, SegmentLayout
from ..core.protocols import ColumnSource, Indexable, Scale, ScaleColumn
from ..core.rng import isqrt
from ..core.viper import const, micropython, ptr32
from .sample_kernels import bisect_right, find_spans, select_magnitude, take_logarithms
from .scale_format import make_column, scale_exactly

_MAX_SAMPLE_ROWS = const(512)
_MAX_CLASS_ROWS = const(32)
_FIRST_RNG_STATE = const(0x2545F492)  # of `Rng(0)`
_MIN_RANGE_BITS = const(12)  # a range below 2**-12 of the median is measured from the median


@micropython.viper
def _draw_indices(indices: ptr32, count: int, row_count: int):
    state = _FIRST_RNG_STATE  # calling `Rng.randrange` would take ten times as long
    for interval in range(count):
        index = interval
        if count < row_count:
            state = 29790 * (state & 32767) + (state >> 15)
            fraction = state & 32767  # its product with `row_count` could overflow
            offset = fraction * (row_count >> 15) + (fraction * (row_count & 32767) >> 15)
            index = (interval * row_count + offset) // count
        indices[interval] = index


def sample_row_indices(row_count: int, max_count: int = _MAX_SAMPLE_ROWS) -> "array[int]":
    """Return up to `max_count` indices below `row_count`, one at random from each equal interval.

    A fixed stride would alias with periodic data.
    """
    indices = array("i", bytes(4 * min(row_count, max_count)))
    _draw_indices(indices, len(indices), row_count)
    return indices


@micropython.viper
def _link_rows(labels, find_first_row, previous: ptr32):
    """Set `previous` to each row's predecessor in its class. The first row's is the last row."""
    row = 0
    for label in labels:
        first = int(find_first_row(label, row))
        last = previous[first] if first < row else row
        previous[row] = last
        previous[first] = row
        row += 1  # `enumerate` would allocate a tuple for each row


@micropython.viper
def _sample_class(previous: ptr32, first: int):
    """Return the sampled rows of the class whose rows `previous` links to the row `first`."""
    row, position = previous[first], 0
    while row != first:
        row, position = previous[row], position + 1
    sample = sample_row_indices(position + 1, _MAX_CLASS_ROWS)
    indices, row = ptr32(sample), previous[first]
    for index in range(position if position < _MAX_CLASS_ROWS else _MAX_CLASS_ROWS - 1, -1, -1):
        while position > indices[index]:
            row, position = previous[row], position - 1
        indices[index] = row
    return sample


def sample_class_indices(labels: "Indexable[object]") -> "list[array[int]]":
    """Return up to 32 row indices for each distinct value in `labels`."""
    first_rows: dict[object, int] = {}
    previous = array("i", bytes(4 * len(labels)))
    _link_rows(labels, first_rows.setdefault, previous)
    return [_sample_class(previous, first) for first in first_rows.values()]


class ColumnSample:
    """The readings of one column at a time, in `segments` of row indices that are sorted apart.

    The first segment represents all `row_count` rows. Each further one is a part that
    the scale must keep: one of `class_count` classes or, in regression, the rare targets. A
    standard deviation below `noise`, in the readings' units, is not magnified.

    A value is (reading - `origin`) x 2**`exponent`. Inliers are the values within a margin of the
    core, which is at first the interdecile range.
    """

    def __init__(self, row_count: int, segments: list, class_count: int = 0, noise: int = 0):
        self.row_count, self.noise, self.size = row_count, noise, len(segments[0])
        self.indices = array("i")
        self.segment_ends: list[int] = []
        for segment in segments:
            self.indices.extend(segment if type(segment) is array else array("i", segment))
            self.segment_ends.append(len(self.indices))
        self.keys, self.values = self.indices[:], self.indices[:]
        length = SampleLayout.FIRST_SEGMENT + SegmentLayout.WORDS * len(segments)
        self.state = state = array("i", bytes(4 * length))
        state[SampleLayout.LENGTH], state[SampleLayout.CLASS_COUNT] = length, class_count
        for index, end in enumerate(self.segment_ends):
            state[SampleLayout.FIRST_SEGMENT + SegmentLayout.WORDS * index] = end

    def load(self, source: ColumnSource, column: int) -> int:
        """Read `column` of `source`. Return its count of 1s if it is binary, and otherwise -1."""
        values, size = self.values, self.size
        self._source = source
        self.origin: float = 0
        one_count = self._read(column, False)
        # A sample that is constant or binary may have missed the only other readings.
        with_extremes = size < self.row_count and (one_count >= 0 or values[0] == values[size - 1])
        if with_extremes:
            one_count = self._read(column, True)
        median = values[size >> 1]
        if one_count < 0 and self._core_range < abs(median) >> _MIN_RANGE_BITS:
            origin = math.ldexp(median, -self.exponent)
            self.origin = origin if origin % 1 else int(origin)  # large integers subtract exactly
            self._read(column, with_extremes)
        return one_count

    def grow_inliers(self, anchors: "list[int]"):
        """Extend the core to the values at the indices `anchors`, and then to all its inliers.

        What remains outside, such as 65535 or -999, would squeeze the rest into one step. But if
        the core is constant, or over a tenth of the values remain, none is an outlier.
        """

        def get_key(index: int) -> int:
            return self.keys[index]

        while self.outlier_count:
            start, end = self.get_segment(0, SegmentLayout.INLIERS_START)
            candidates = self._core + [start, end - 1] + anchors
            core = [min(candidates, key=get_key), max(candidates, key=get_key)]
            if core == self._core:
                if self._core_range and end - start >= self.size - self.size // 10:
                    return
                all_indices = range(len(self.keys))
                core = [min(all_indices, key=get_key), max(all_indices, key=get_key)]
            self._set_core(*core)

    def get_segment(self, segment: int, field: int) -> "tuple[int, int]":
        """Return a pair of indices of `segment`. `field` is INLIERS_START or SPAN_LOW."""
        field += SampleLayout.FIRST_SEGMENT + SegmentLayout.WORDS * segment
        return self.state[field], self.state[field + 1]

    def find_knee(self) -> int:
        """Return a small magnitude if the inliers spread evenly over decades, and otherwise 0."""
        values = self.values
        start, end = self.get_segment(0, SegmentLayout.INLIERS_START)
        zero_count = bisect_right(start, end, values, 0) - bisect_right(start, end, values, -1)
        count = end - start - zero_count
        if self.origin or self.noise or not count:
            return 0
        low = select_magnitude(start, end, values, count - 1 - count // 4)
        high = select_magnitude(start, end, values, count - 1 - 3 * count // 4)
        if low > high >> 6:
            return 0
        median = select_magnitude(start, end, values, count - 1 - count // 2)
        is_even = 3 * low <= median and 3 * median <= high
        return select_magnitude(start, end, values, count - 1 - count // 16) if is_even else 0

    def fit_scale(self, knee: int = 0, origin: int = 0) -> Scale:
        """Return the scale that standardizes the inliers, widened until it clips no span.

        With a `knee` it standardizes log2(1 + |value - `origin`| / `knee`) instead. Afterwards
        `terms` holds what was standardized, for each value.
        """
        self.terms = self.values
        if not knee:
            gain, shift, offset = self._standardize(self.exponent)
            if self.origin:
                offset += scale_exactly((gain, shift, 0), self.origin)
            return (gain, shift, offset), None
        low, high = self._find_range()
        min_knee = max(high - origin, origin - low) // (LOG_INPUT_LIMIT >> KNEE_BITS + 2)
        shift = len(bin(max(knee, min_knee))) - 3 - KNEE_BITS
        self.terms = self.values[:]
        take_logarithms(0, len(self.terms), self.terms, origin, shift)
        offset = scale_exactly((1, shift, 0), origin)
        shift -= self.exponent
        return self._standardize(0), (shift, offset + scale_exactly((1, shift, 0), self.origin))

    def _read(self, column: int, with_extremes: bool) -> int:
        values, size, one = self.values, self.size, 1 << SAMPLE_BITS - 1
        self._source.read_sorted(self, column, with_extremes)
        self._set_core(size // 10, size - 1 - size // 10)
        if self.noise or self.exponent != SAMPLE_BITS - 1 or values[0] < 0:
            return -1
        first = bisect_right(0, size, values, 0)
        return size - first if first == size or values[first] == one == values[size - 1] else -1

    def _set_core(self, low_index: int, high_index: int):
        self.exponent = self._source.quantize(self, low_index, high_index)
        low, high = self.values[low_index], self.values[high_index]
        self._core, self._core_range = (
            [low_index, high_index if low < high else low_index],
            high - low,
        )
        margin = OUTLIER_MARGIN * (high - low)
        self.outlier_count = find_spans(self.state, 0, self.values, low - margin, high + margin)

    def _find_range(self) -> "tuple[int, int]":
        """The lowest and highest term among the first segment's inliers and all spans."""
        terms, state = self.terms, self.state
        first = terms[state[SampleLayout.FIRST_SEGMENT + SegmentLayout.INLIERS_START]]
        last = terms[state[SampleLayout.FIRST_SEGMENT + SegmentLayout.INLIERS_END] - 1]
        low, high = terms[state[SampleLayout.LOW]], terms[state[SampleLayout.HIGH]]
        return first if first < low else low, last if last > high else high

    def _standardize(self, exponent: int) -> ScaleColumn:
        """The column for `terms`, which count 2**-`exponent`: (term - mean) / deviation."""
        terms, state = self.terms, self.state
        low, high = self._find_range()
        if low == high and not self.noise:
            # A constant gets a deviation of its own size, so that it is harmless if it later moves.
            fraction, power = math.frexp(max(1, abs(self.origin)))
            gain, shift, _ = make_column(0, int(fraction * 256), 8 - power)
            return gain, shift, scale_exactly((gain, shift + exponent, 0), low)

        # The moments, about the middle of the range and in steps of 2**shift
        start, end = self.get_segment(0, SegmentLayout.INLIERS_START)
        count, shift = end - start, math.frexp(high - low >> MOMENT_BITS)[1]
        middle = low + high >> shift + 1
        origin = (middle << shift) - (1 << shift >> 1)  # the half step rounds each term
        total, square_total = self._source.sum_powers(terms, start, end, origin, shift)
        near_mean = (total + (count >> 1)) // count
        variance = (square_total - near_mean * (2 * total - near_mean * count)) // count

        # From here on with four fraction bits. A root below 2**11 is alike in any float format.
        exponent += 4 - shift
        mean = (middle << 4) + (total << 4) // count
        deviation = (int(math.sqrt(variance << 2)) << 3) + 4
        if self.noise:
            deviation = isqrt(deviation**2 + scale_exactly((1, -exponent, 0), self.noise) ** 2)
        low = terms[state[SampleLayout.LOW]] >> shift << 4
        high = terms[state[SampleLayout.HIGH]] >> shift << 4
        deviation = max(deviation, (high - mean) // MAX_DEVIATION, (mean - low) // MAX_DEVIATION)
        return make_column(mean, deviation, exponent)
