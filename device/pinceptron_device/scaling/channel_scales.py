"""Scale fitting for the channels of windows. Plain Python, shared with the host."""

from ..core.formats import INPUT_BITS
from ..core.protocols import Callable, ColumnSource, Indexable, ScalingSteps, Targets
from ..core.viper import Any, const
from .column_sample import ColumnSample, sample_class_indices, sample_row_indices
from .scale_fitting import select_class_scale
from .scale_format import COLUMN_BYTES, scale_exactly, unpack_column, write_scale

_MAX_REGRESSION_WINDOWS = const(64)  # whose extremes are read
_AXIS_COUNT = const(3)  # consecutive channels that may be one vector, such as gravity
_TILT_RANGE_BITS = const(7)  # an axis's unit is 1/128 of that or more, so 3.6 degrees never clip
_MAX_TILT_BITS = const(2)  # by which a scale is widened for that


def iter_channel_fit_steps(
    windows: "Indexable[Any]",
    labels: "Targets | None",
    read_channel: "Callable[[Any, int], list[float]]",
    create_source: "Callable[[list[float]], ColumnSource]",
) -> ScalingSteps:
    """Fit a scale to each channel of `windows`, yielding after each, and return them packed.

    `labels` has each window's class, and is empty in regression. `read_channel(window, channel)`
    lists one channel's readings, and `create_source(readings)` makes a source of one column.

    A class is represented by its windows' minima, and again by their maxima. So a knock is no
    outlier: it is a small part of its window, but all of its class's windows have one.
    """
    length, channel_count = len(windows[0]), len(windows[0][0])
    positions = sample_row_indices(len(windows) * length)
    classes = (
        sample_class_indices(labels)
        if labels
        else [sample_row_indices(len(windows), _MAX_REGRESSION_WINDOWS)]
    )
    class_windows = [index for group in classes for index in group]
    segments, size = [], 0
    for group in [positions] + classes + classes:
        segments.append(range(size, size + len(group)))
        size += len(group)
    # These are allocated before any floats can fragment the heap.
    column: list[float] = [0] * size
    sample = ColumnSample(len(positions), segments, len(classes))
    packed = bytearray(COLUMN_BYTES * channel_count)

    for channel in range(channel_count):
        window_index, readings = -1, []
        for index, position in enumerate(positions):
            if window_index != position // length:
                window_index = position // length
                readings = read_channel(windows[window_index], channel)
            column[index] = readings[position % length]
        for index, window_index in enumerate(class_windows, len(positions)):
            readings = read_channel(windows[window_index], channel)
            column[index], column[index + len(class_windows)] = min(readings), max(readings)
        sample.load(create_source(column), 0)
        write_scale(packed, channel, select_class_scale(sample))
        yield
    if len(classes) > 1:
        _widen_for_tilt(packed, channel_count)
    return bytes(packed)


def measure_axis_centres(packed: "bytes | bytearray", channel: int, count: int) -> "list[int]":
    """Return the absolute centres of the axes of `channel`'s vector, in steps of that channel.

    `packed` scales `count` channels. Beside a logarithm, the only result is 0.
    """
    first = channel - channel % _AXIS_COUNT
    axes = range(first, min(first + _AXIS_COUNT, count))
    logarithms = range(count, len(packed) // COLUMN_BYTES)
    if any(unpack_column(packed, entry)[0] in axes for entry in logarithms):
        return [0]
    gain, shift, _ = unpack_column(packed, channel)
    return [
        scale_exactly((gain, shift - axis_shift, 0), abs(offset)) // axis_gain
        for axis_gain, axis_shift, offset in [unpack_column(packed, axis) for axis in axes]
    ]


def is_gravity(centres: "list[int]") -> bool:
    """Return whether `centres` look like an accelerometer's: three that share no common offset."""
    return len(centres) == _AXIS_COUNT and 2 * min(centres) < max(centres)


def _widen_for_tilt(packed: bytearray, count: int):
    """Widen the scales of a quiet accelerometer, whose signal a tilt would otherwise clip."""
    for channel in range(count):
        centres, bits = measure_axis_centres(packed, channel, count), 0
        if is_gravity(centres):
            while bits < _MAX_TILT_BITS and max(centres) >> _TILT_RANGE_BITS + INPUT_BITS + bits:
                bits += 1
            gain, shift, offset = unpack_column(packed, channel)
            write_scale(packed, channel, ((gain, shift + bits, offset >> bits), None))
