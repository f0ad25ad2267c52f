"""The one algorithm that fits scales to training rows. Plain Python, shared with the host.

A column is sampled and sorted, and standardized without its outliers. It is widened until every
class fits, and put on a logarithmic scale where a linear one would merge what the rows keep apart.
A classifier's nearly constant column gets a floor from drift_floors.py.
"""

from array import array

from ..core.formats import INPUT_BITS, NARROW_GAP
from ..core.memory_map import SampleLayout, SegmentLayout
from ..core.protocols import ColumnSource, Config, Iterator, Scale, ScalingSteps, Targets
from ..core.viper import Any, const, int32, micropython, ptr32
from .column_sample import ColumnSample, sample_class_indices, sample_row_indices
from .scale_format import COLUMN_BYTES, UNSCALED, scale_exactly, write_scale

_MIN_LOGARITHM_GAIN = const(4)  # how many times wider a logarithm must make that gap
_UNSORTED_COLUMNS_PER_STEP = const(8)  # which take as long as one that is sorted
_DRIFT_BITS = const(6)  # a reading drifts by 1/64 of its magnitude


def iter_scale_fit_steps(
    config: Config, source: ColumnSource, targets: Targets, noise: int = 0
) -> ScalingSteps:
    """Fit a scale to each input of `config`, yielding periodically, and return the packed scaling.

    `source` has a row for each of `targets`. Columns of 0 and 1 stay unscaled. A window's features
    have a `noise` floor in their own units (default: none), and are always linear.
    """
    indices = sample_row_indices(len(targets))
    packed = bytearray(COLUMN_BYTES * (config.inputs + (not config.labels)))
    if config.labels:
        classes = sample_class_indices(targets)
        sample = ColumnSample(len(targets), [indices] + classes, len(classes), noise)
        select_scale = select_class_scale
    else:
        from .regression_scales import RegressionScales

        values: Any = targets  # which are numbers in regression
        regression = RegressionScales(source, config.inputs, values, indices, noise)
        sample, select_scale = regression.sample, regression.select_scale
        write_scale(packed, config.inputs, regression.target_scale)
    zero_count = 0  # in the binary columns. Any other input has a mean square of 1.
    for column in range(config.inputs):
        if noise or not source.try_standard_scale(sample, column, packed):
            one_count = sample.load(source, column)
            scale = select_scale(sample, column) if one_count < 0 else (UNSCALED, None)
            write_scale(packed, column, scale)
            zero_count += 0 if one_count < 0 else sample.size - one_count
        elif (column + 1) % _UNSORTED_COLUMNS_PER_STEP:
            continue
        yield
    config.mean_squared_norm = config.inputs - zero_count // sample.size
    is_drift_aware = config.labels and not (noise or config.is_one_class)
    if is_drift_aware and _has_steady_input(array("i", packed), config.inputs):
        from .drift_floors import widen_steady_inputs

        return widen_steady_inputs(config, bytes(packed), _DRIFT_BITS, source, targets)
    return bytes(packed)


def run_to_completion(steps: ScalingSteps) -> bytes:
    """Run the generator `steps` without pausing, and return its packed scaling."""
    try:
        while True:
            next(steps)
    except StopIteration as stop:
        return stop.value


def select_class_scale(sample: ColumnSample, _column: int = 0) -> Scale:
    """Return a classifier's scale for the column that `sample` holds."""
    if sample.outlier_count:
        sample.grow_inliers(_find_class_medians(sample))
    knee = sample.find_knee()
    scale = sample.fit_scale(knee)
    # A logarithm widens a gap enough only beside a class that is itself narrow.
    min_width = sample.state[SampleLayout.MIN_SPAN_WIDTH]
    if knee or (not sample.noise and _count_steps(sample, scale, min_width) < NARROW_GAP):
        return _widen_gaps(sample, scale)
    return scale


@micropython.viper
def _has_steady_input(words: ptr32, count: int) -> bool:
    """Whether one of the `count` packed columns in `words` may vary by less than its drift."""
    for low in range(1, 3 * count, 3):  # the offset's low word
        sign = int32(words[low + 1])
        is_long = sign != int32(words[low]) >> 31
        if is_long or (int32(words[low]) ^ sign) >= (1 << _DRIFT_BITS + INPUT_BITS) + sign:
            return True
    return False


def _find_class_medians(sample: ColumnSample) -> "list[int]":
    """Each class's median, by index. Of two the one nearer the column's own median counts.

    So most of a class must lie far out before such readings are taken as real.
    """
    ends, column_median = sample.segment_ends, sample.size >> 1
    pairs = ((start + end - 1 >> 1, start + end >> 1) for start, end in zip(ends, ends[1:]))
    return [sorted(pair + (column_median,), key=lambda at: sample.keys[at])[1] for pair in pairs]


def _count_steps(sample: ColumnSample, scale: Scale, difference: int) -> int:
    """The input steps that `scale` makes of a `difference` between two terms."""
    gain, shift, _ = scale[0]
    return scale_exactly((gain, shift if scale[1] else shift + sample.exponent, 0), difference)


def _widen_gaps(sample: ColumnSample, scale: Scale) -> Scale:
    """`scale`, or a logarithm about the class at the smallest gap if that parts classes better."""

    def measure_smallest_gap(candidate: Scale) -> int:
        smallest = min(sample.terms[gap[4]] - sample.terms[gap[3]] for gap in gaps)
        return _count_steps(sample, candidate, smallest)

    gaps = list(_iter_gaps(sample))
    if gaps and (step_count := measure_smallest_gap(scale)) < NARROW_GAP:
        size, width, low = min(gaps)[:3]
        logarithmic = sample.fit_scale(max(1, width, size // 32), low + width // 2)
        if measure_smallest_gap(logarithmic) > _MIN_LOGARITHM_GAIN * max(1, step_count):
            return logarithmic
    return scale


def _iter_gaps(sample: ColumnSample) -> "Iterator[tuple[int, int, int, int, int]]":
    """Yield the gap from each class's span up to the nearest that is clearly apart from it.

    A gap is its size, the width and the low end of the narrower span, and the indices of its ends.
    The segments may list the classes several times over, and each such set is taken alone.
    """
    values, class_count = sample.values, sample.state[SampleLayout.CLASS_COUNT]
    for first in range(1, len(sample.segment_ends), class_count):
        spans = []
        for segment in range(first, first + class_count):
            start, end = sample.get_segment(segment, SegmentLayout.INLIERS_START)
            low, high = sample.get_segment(segment, SegmentLayout.SPAN_LOW)
            if end - start > 1:
                spans.append((values[low], values[high] - values[low], end - start, low, high))
        spans.sort()
        for position, lower in enumerate(spans):
            for upper in spans[position + 1 :]:
                size = upper[0] - lower[0] - lower[1]
                narrower = upper if upper[1] < lower[1] else lower
                # A few rows can fall apart by chance, so they need a wider gap.
                if size * (lower[2] + upper[2]) > 16 * narrower[1]:
                    yield size, narrower[1], narrower[0], lower[4], upper[3]
                    break
