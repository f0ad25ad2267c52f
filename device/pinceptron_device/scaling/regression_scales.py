"""Scale fitting in regression, where the target tells which far readings are real.

Plain Python, shared with the host.
"""

from ..core.formats import INPUT_LIMIT
from ..core.memory_map import SegmentLayout
from ..core.protocols import ColumnSource, Integers, Readings, Scale
from ..core.viper import const
from .column_sample import ColumnSample, sample_class_indices
from .logarithm import compute_saturated_logarithm
from .scale_format import UNSCALED, scale_exactly

_TARGET_BIN_COUNT = const(8)  # each adds rows to the sample, so that rare targets are seen
_MAX_ERROR_CODES = const(3)  # a sensor's faults repeat a few values, and real readings vary


class RegressionScales:
    """Fits `target_scale`, which is linear. `select_scale` then gives each input's, from `sample`.

    `source` has `input_count` columns, and a row for each of `targets`. `indices` are the sampled
    rows, and `noise` is the inputs' noise floor.
    """

    def __init__(
        self,
        source: ColumnSource,
        input_count: int,
        targets: Readings,
        indices: Integers,
        noise: int,
    ):
        segments: list[Integers] = [indices]
        if len(indices) < len(targets):
            segments.append(sorted(set(indices).union(_sample_tail_indices(targets, indices))))
        self._source, self._indices = source, segments[-1]
        self._targets = [targets[index] for index in self._indices]
        self.sample = ColumnSample(len(targets), segments, 0, noise)
        target_sample = ColumnSample(len(targets), segments)
        if target_sample.load(source.from_column(targets), 0) < 0:
            self.target_scale: Scale = self._fit_target_scale(target_sample, input_count)
        else:
            self.target_scale = UNSCALED, None

    def select_scale(self, sample: ColumnSample, column: int) -> Scale:
        """Return the scale of `column`, which `sample` holds.

        It is linear and clips the outliers, unless a logarithm or the outliers themselves explain
        the target notably better.
        """
        sample.grow_inliers([])
        scales = [sample.fit_scale()]
        if knee := sample.find_knee():
            scales.append(sample.fit_scale(knee))
        if outliers := _find_outliers(sample):
            _include_outliers(sample, outliers)
            scales.append(sample.fit_scale())
        if len(scales) == 1:
            return scales[0]
        readings = self._source.read_column(column, self._indices)
        targets = _apply_scale(self.target_scale, self._targets)
        losses = [_compute_unexplained(_apply_scale(scale, readings), targets) for scale in scales]
        losses[0] -= losses[0] // 10
        return scales[losses.index(min(losses))]

    def _fit_target_scale(self, sample: ColumnSample, input_count: int) -> Scale:
        """Far targets are real if they vary, or if an input is far out in the same rows."""
        sample.grow_inliers([])
        outliers, ordered = _find_outliers(sample), sorted(self._targets)
        far_targets = {ordered[index - len(sample.keys)] for index in outliers}
        is_far = [target in far_targets for target in self._targets]
        if len(far_targets) > _MAX_ERROR_CODES or (
            len(outliers) > 2
            and any(self._is_separating(column, is_far) for column in range(input_count))
        ):
            _include_outliers(sample, outliers)
        return sample.fit_scale()

    def _is_separating(self, column: int, is_far: "list[bool]") -> bool:
        """Whether `column` is, in most of the rows marked `is_far`, beyond its other readings."""
        readings = self._source.read_column(column, self._indices)
        others = [reading for reading, excluded in zip(readings, is_far) if not excluded]
        low, high = min(others), max(others)
        return 2 * sum(not low <= reading <= high for reading in readings) > sum(is_far)


def _sample_tail_indices(targets: Readings, indices: Integers) -> "list[int]":
    """A few rows from each bin of the `targets` beyond the deciles of those at `indices`."""
    ordered = sorted(targets[index] for index in indices)
    low, high = ordered[len(ordered) // 10], ordered[-1 - len(ordered) // 10]
    tail = [index for index, target in enumerate(targets) if not low <= target <= high]
    low = min(targets)
    width = max(targets) - low
    bins = [(targets[row] - low) * _TARGET_BIN_COUNT // width for row in tail]
    return [tail[position] for positions in sample_class_indices(bins) for position in positions]


def _find_outliers(sample: ColumnSample) -> "list[int]":
    """The indices of the outliers in the last segment, in ascending order."""
    boundaries = [0] + sample.segment_ends
    start, end = sample.get_segment(len(boundaries) - 2, SegmentLayout.INLIERS_START)
    return list(range(boundaries[-2], start)) + list(range(end, boundaries[-1]))


def _include_outliers(sample: ColumnSample, outliers: "list[int]"):
    """Make inliers of at least the middle half of `outliers`."""
    sample.grow_inliers([outliers[len(outliers) // 4], outliers[-1 - len(outliers) // 4]])


def _apply_scale(scale: Scale, readings: "list[float]") -> "list[int]":
    column, logarithm = scale
    if logarithm:
        steps = (scale_exactly((1,) + logarithm, reading) for reading in readings)
        readings = list(map(compute_saturated_logarithm, steps))
    return [max(-INPUT_LIMIT, min(INPUT_LIMIT, scale_exactly(column, term))) for term in readings]


def _compute_unexplained(inputs: "list[int]", targets: "list[int]") -> int:
    """1 - the squared correlation, in millionths."""

    def compute_covariance(first: "list[int]", second: "list[int]") -> int:
        return len(first) * sum(a * b for a, b in zip(first, second)) - sum(first) * sum(second)

    variances = compute_covariance(inputs, inputs) * compute_covariance(targets, targets)
    return 1_000_000 - 1_000_000 * compute_covariance(inputs, targets) ** 2 // max(1, variances)
