"""The kernel that removes single-sample spikes, such as a radio causes in an ADC's readings."""

from ..core.formats import FRAME, HOP, MIN_SPIKE_CURVATURE, SPIKE_RATIO
from ..core.memory_map import EndpointState
from ..core.viper import int16, int32, micropython, ptr16, ptr32, uint


@micropython.viper
def remove_spikes(sample: ptr16, value: int, state: ptr32):
    """Replace each spike in a frame's newer half with the mean of its two neighbours.

    Pass the frame as `sample`; `value` is ignored. A sample's curvature is twice its value minus
    its neighbours'. At a spike, its magnitude peaks at over SPIKE_RATIO x the hop's mean.
    The last two samples, where the Hann window is almost 0, are tested with the next hop.
    """
    start = uint(sample) + 2 * (HOP - 2)
    end = uint(sample) + 2 * (FRAME - 2)
    first_slope = int32(state[EndpointState.LAST_SLOPE])
    previous = state[EndpointState.LAST_CURVATURE]

    # 1. Sum the magnitudes, and bound them by or-ing.
    sample = ptr16(start)
    slope = first_slope
    total = bound = 0
    while uint(sample) != end:
        value = slope
        slope = int16(sample[1]) - int16(sample[0])
        value -= slope
        if value < 0:
            value = 0 - value
        total += value
        bound |= value
        sample = ptr16(uint(sample) + 2)
    state[EndpointState.LAST_SLOPE] = slope
    state[EndpointState.LAST_CURVATURE] = value
    threshold = (SPIKE_RATIO * total >> 7) + MIN_SPIKE_CURVATURE
    if bound <= threshold:
        return

    # 2. Replace the spikes. Each curvature is computed before its samples change.
    sample = ptr16(start)
    slope = int16(sample[1]) - int16(sample[0])
    curvature = first_slope - slope
    while uint(sample) != end:
        following = slope
        slope = int16(sample[2]) - int16(sample[1])
        following -= slope
        value = curvature if curvature > 0 else 0 - curvature
        if value > threshold and value >= previous and value > following and value > 0 - following:
            sample[0] = int16(sample[0]) - (curvature >> 1)
        previous = value
        curvature = following
        sample = ptr16(uint(sample) + 2)
