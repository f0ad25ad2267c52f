"""Fits the scale of a well-behaved column without sorting it, ten times as fast.

A histogram bounds the column's quartiles. If those bounds prove that `ColumnSample` would find no
outlier, origin, knee or narrow gap, its scale is that of the mean and the standard deviation.
That is computed here with the same bits, which the tests compare with the host's.
"""

from ..core.formats import (
    INPUT_BITS,
    MAX_DEVIATION,
    MIN_COUNT_TO_TRIM,
    MOMENT_BITS,
    NARROW_GAP,
    OUTLIER_MARGIN,
    SLOPE_BITS,
)
from ..core.memory_map import SampleLayout, SampleSummary, SegmentLayout
from ..core.viper import const, int32, micropython, ptr32, uint
from .key_sort import sort_keys

_RANGE_BITS = const(30)  # to which a column's range is shifted
_STEP_SHIFT = const(_RANGE_BITS - MOMENT_BITS)  # from there to the steps that are summed
_BIN_SHIFT = const(5)  # from steps to the histogram's bins
_MIDDLE_BIN = const(SampleSummary.HISTOGRAM + SampleSummary.BIN_COUNT // 2)


@micropython.viper
def _find_extremes(value: ptr32, first_index: int, count: int, summary: ptr32):
    value = ptr32(uint(value) + (first_index << 2))
    end = uint(value) + (count << 2)
    low = high = int32(value[0])
    while uint(value) != end:
        word = int32(value[0])
        value = ptr32(uint(value) + 4)
        if word < low:
            low = word
        if word > high:
            high = word
    summary[SampleSummary.MINIMUM] = low
    summary[SampleSummary.MAXIMUM] = high


@micropython.viper
def _count_small_values(value: ptr32, count: int, max_magnitude: int) -> int:
    end = uint(value) + (count << 2)
    while uint(value) != end:
        if uint(int32(value[0]) + max_magnitude) > uint(2 * max_magnitude):
            count -= 1
        value = ptr32(uint(value) + 4)
    return count


@micropython.viper
def _summarize_steps(value: ptr32, count: int, left_shift: int, origin: int, summary: ptr32) -> int:
    """Sum `count` values' steps from `origin`, and their squares, into `summary`.

    Return a lower bound of their interquartile range, in steps.
    """
    for index in range(SampleSummary.HISTOGRAM, SampleSummary.WORDS):
        summary[index] = 0
    end = uint(value) + (count << 2)
    bins = ptr32(uint(summary) + 4 * _MIDDLE_BIN)
    total = square_total = 0
    while uint(value) != end:
        steps = (int32(value[0]) << left_shift) - origin >> _STEP_SHIFT
        value = ptr32(uint(value) + 4)
        total += steps
        square_total += steps * steps
        bins[steps >> _BIN_SHIFT] += 1
    summary[SampleSummary.TOTAL] = total
    summary[SampleSummary.SQUARE_TOTAL] = square_total

    low, remaining = SampleSummary.HISTOGRAM - 1, count >> 2
    while remaining >= 0:
        low += 1
        remaining -= summary[low]
    high, remaining = SampleSummary.WORDS, count >> 2
    while remaining >= 0:
        high -= 1
        remaining -= summary[high]
    return high - low - 1 << _BIN_SHIFT


@micropython.viper
def _compute_square_root(square: int) -> int:
    """Return the square root of `square`, which is below 2**24, rounded down."""
    root = 0
    bit = 1 << 11
    while bit:
        if (root + bit) * (root + bit) <= square:
            root += bit
        bit >>= 1
    return root


@micropython.viper
def _count_smaller_tail(value: ptr32, first_index: int, count: int, start: int, width: int) -> int:
    """Count the smaller tail, beyond `start` to `start` + `width`, of `count` values."""
    value = ptr32(uint(value) + (first_index << 2))
    end = uint(value) + (count << 2)
    below_count = above_count = 0
    while uint(value) != end:
        distance = int32(value[0]) - start
        value = ptr32(uint(value) + 4)
        if distance <= 0:
            below_count += 1
        elif distance >= width:
            above_count += 1
    return below_count if below_count < above_count else above_count


@micropython.viper
def _check_spans(state: ptr32, values, low: int, high: int, min_width: int, narrow: int) -> bool:
    """Sort each class's values, and return whether its span lies from `low` to `high`.

    Also return False if both a span, or `min_width`, and a gap between two are below `narrow`.
    """
    value, first = ptr32(values), SampleLayout.FIRST_SEGMENT + SegmentLayout.WORDS
    for segment in range(first, state[SampleLayout.LENGTH], SegmentLayout.WORDS):
        start = state[segment - SegmentLayout.WORDS + SegmentLayout.END]
        end = state[segment + SegmentLayout.END]
        sort_keys(values, start, end)
        trim = end - start >> 2 if end - start >= MIN_COUNT_TO_TRIM else 0
        span_low, span_high = int32(value[start + trim]), int32(value[end - 1 - trim])
        if span_low < low or span_high > high:
            return False
        state[segment + SegmentLayout.SPAN_LOW] = span_low
        state[segment + SegmentLayout.SPAN_HIGH] = span_high
        if span_high - span_low < min_width:
            min_width = span_high - span_low
    for lower in range(first, state[SampleLayout.LENGTH], SegmentLayout.WORDS):
        span_high = int32(state[lower + SegmentLayout.SPAN_HIGH])
        for upper in range(first, state[SampleLayout.LENGTH], SegmentLayout.WORDS):
            gap = int32(state[upper + SegmentLayout.SPAN_LOW]) - span_high
            if gap > 0 and gap < narrow and min_width < narrow:
                return False
    return True


@micropython.viper
def write_standard_scale(
    layout, values, exponent: int, scratch, packed: ptr32, column: int
) -> bool:
    """Write the scale of `column` to `packed`, or return False if it may not be well-behaved.

    `layout` is the state of a ColumnSample, whose unsorted `values` count 2**-`exponent` and have
    at most 28 bits. Its spans may be overwritten with values. `scratch` is a SampleSummary.
    """
    # 1. The range must be wide enough for no origin, which also excludes a constant column.
    state, value, summary = ptr32(layout), ptr32(values), ptr32(scratch)
    size = state[SampleLayout.FIRST_SEGMENT + SegmentLayout.END]
    _find_extremes(value, 0, size, summary)
    low, high = int32(summary[SampleSummary.MINIMUM]), int32(summary[SampleSummary.MAXIMUM])
    small = (high if high + low > 0 else 0 - low) >> 6
    if small >> 3 >= high - low:
        return False

    # 2. The moments, in steps of 2**shift and then with four fraction bits, as in `_standardize`.
    # Few magnitudes may be small enough for a knee.
    left_shift = 0
    while high - low << left_shift < 1 << _RANGE_BITS - 1:
        left_shift += 1
    shift = _STEP_SHIFT - left_shift
    middle = low + high >> shift + 1 if shift >= 0 else low + high << -1 - shift
    origin = (middle << _STEP_SHIFT) - (1 << _STEP_SHIFT - 1)  # it may wrap, as the values do
    quartile_range = int(_summarize_steps(value, size, left_shift, origin, summary))
    quartile_range = quartile_range << _STEP_SHIFT >> left_shift
    if low <= small and high + small >= 0:  # the histogram bounds the count of small magnitudes
        lower = ((low if low + small > 0 else 0 - small) << left_shift) - origin >> _STEP_SHIFT
        upper = ((high if high < small else small) << left_shift) - origin >> _STEP_SHIFT
        count = 0
        for index in range(lower >> _BIN_SHIFT, (upper >> _BIN_SHIFT) + 1):
            count += summary[_MIDDLE_BIN + index]
        if count > size >> 2 and int(_count_small_values(value, size, small)) > size >> 2:
            return False
    total = int32(summary[SampleSummary.TOTAL])
    mean = (total + (size >> 1)) // size
    variance = (summary[SampleSummary.SQUARE_TOTAL] - mean * (2 * total - mean * size)) // size
    deviation = (int(_compute_square_root(variance << 2)) << 3) + 4
    mean = (total << 4) // size
    half_range = (high - low << left_shift >> _STEP_SHIFT + 1) + 2 << 4
    if half_range + (mean if mean > 0 else 0 - mean) > MAX_DEVIATION * deviation:
        return False
    mean += middle << 4

    # 3. The gain, as `make_column` computes it, unless it is coarse
    gain_shift = 0
    while deviation >> gain_shift + 2:
        gain_shift += 1
    gain = (2 << INPUT_BITS + gain_shift) // deviation + 1 >> 1
    narrow_steps = ((NARROW_GAP << gain_shift) // gain >> 4) + 1
    narrow = (narrow_steps << _STEP_SHIFT >> left_shift) + 1  # in the values' units, rounded up
    shift += gain_shift - 4 - exponent
    if shift > SLOPE_BITS and shift <= SLOPE_BITS + 6:
        return False

    # 4. No value may be an outlier. Each class's span must lie within the range, and either all
    # spans or all gaps between them must be wide. Counting usually proves that without a sort.
    lowest, highest, end = low, high, size
    are_spans_wide = quartile_range >= narrow
    first = SampleLayout.FIRST_SEGMENT + SegmentLayout.WORDS
    for segment in range(first, state[SampleLayout.LENGTH], SegmentLayout.WORDS):
        if state[SampleLayout.CLASS_COUNT] == 0:
            return False
        first_index, count = end, state[segment + SegmentLayout.END] - end
        end += count
        _find_extremes(value, first_index, count, summary)
        minimum = int32(summary[SampleSummary.MINIMUM])
        maximum = int32(summary[SampleSummary.MAXIMUM])
        lowest = minimum if minimum < lowest else lowest
        highest = maximum if maximum > highest else highest
        start = minimum + maximum - narrow >> 1
        tail_count = int(_count_smaller_tail(value, first_index, count, start, narrow))
        if tail_count <= count >> 2 or lowest < low or highest > high:
            are_spans_wide = False
    if (highest - lowest - 1) // OUTLIER_MARGIN >= quartile_range:
        return False
    if not (are_spans_wide or _check_spans(layout, values, low, high, quartile_range, narrow)):
        return False

    # 5. The offset
    fraction = (mean & (1 << gain_shift) - 1) * gain  # the whole product could overflow
    offset = (mean >> gain_shift) * gain + ((fraction >> gain_shift - 1) + 1 >> 1)
    packed[3 * column] = shift << 16 | gain
    packed[3 * column + 1] = offset
    packed[3 * column + 2] = offset >> 31
    return True
