"""Kernels over a ColumnSample's sorted values. The host runs them too, as plain Python."""

from ..core.formats import LOG_INPUT_LIMIT, MIN_COUNT_TO_TRIM, SAMPLE_LIMIT
from ..core.memory_map import SampleLayout, SegmentLayout
from ..core.viper import const, int32, micropython, ptr32
from .logarithm import compute_logarithm

_REGRESSION_TRIM = const(2)  # values at each end that a regression's scale may clip


@micropython.viper
def find_spans(state: ptr32, start: int, values: ptr32, floor: int, ceiling: int) -> int:
    """Write each segment's inliers and span to `state`, and return the number of outliers.

    Inliers lie from `floor` to `ceiling`. Pass `start` as 0: it is a parameter to get a register.
    """
    median = lowest = highest = state[SampleLayout.FIRST_SEGMENT + SegmentLayout.END] >> 1
    min_width = SAMPLE_LIMIT
    outlier_count = 0
    for segment in range(
        SampleLayout.FIRST_SEGMENT, state[SampleLayout.LENGTH], SegmentLayout.WORDS
    ):
        end = state[segment + SegmentLayout.END]
        while start < end and int32(values[start]) < floor:
            start += 1
            outlier_count += 1
        while start < end and int32(values[end - 1]) > ceiling:
            end -= 1
            outlier_count += 1
        state[segment + SegmentLayout.INLIERS_START] = start
        state[segment + SegmentLayout.INLIERS_END] = end

        trim = _REGRESSION_TRIM
        if state[SampleLayout.CLASS_COUNT]:
            trim = end - start >> 2 if end - start >= MIN_COUNT_TO_TRIM else 0
        start += trim
        end -= trim + 1
        if start > end:
            start = end = median
        state[segment + SegmentLayout.SPAN_LOW] = start
        state[segment + SegmentLayout.SPAN_HIGH] = end

        low = int32(values[start])
        high = int32(values[end])
        if low < int32(values[lowest]):
            lowest = start
        if high > int32(values[highest]):
            highest = end
        if high - low < min_width:
            min_width = high - low
        start = state[segment + SegmentLayout.END]
    state[SampleLayout.LOW] = lowest
    state[SampleLayout.HIGH] = highest
    state[SampleLayout.MIN_SPAN_WIDTH] = min_width
    return outlier_count


@micropython.viper
def bisect_right(start: int, end: int, values: ptr32, threshold: int) -> int:
    """Return the first index from `start` to `end` whose value is above `threshold`."""
    while start < end:
        middle = start + end >> 1
        if int32(values[middle]) > threshold:
            end = middle
        else:
            start = middle + 1
    return start


@micropython.viper
def select_magnitude(start: int, end: int, values: ptr32, larger_count: int) -> int:
    """Return the largest magnitude in `values[start:end]` once `larger_count` are left out.

    The remaining values are contiguous, so a binary search finds where they start.
    """
    count = end - start - larger_count
    end = start + larger_count
    while start < end:
        middle = start + end >> 1
        if int32(values[middle]) + int32(values[middle + count]) < 0:
            start = middle + 1
        else:
            end = middle
    low = 0 - int32(values[start])
    high = int32(values[start + count - 1])
    return low if low > high else high


@micropython.viper
def take_logarithms(steps: int, count: int, terms: ptr32, origin: int, shift: int):
    """Replace `count` of `terms` by the logarithm of (term - `origin`) / 2**`shift`.

    Pass `steps` as 0: it is a parameter to get a register.
    """
    left_shift = 0 - shift if shift < 0 else 0
    limit = LOG_INPUT_LIMIT >> left_shift
    while count:
        count -= 1
        steps = int32(terms[count]) - origin >> shift + left_shift
        steps = limit if steps > limit else 0 - limit if steps < 0 - limit else steps
        terms[count] = int(compute_logarithm(steps << left_shift))
