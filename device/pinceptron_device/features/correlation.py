"""The window feature `correlation`: a channel's correlation with the next, and which one leads."""

from array import array

from ..core.memory_map import RingState
from ..core.viper import const, int16, int32, micropython, ptr16, ptr32, uint
from .window_features import RingBuffer, copy_channel

_RESULT_BITS = const(9)
_NOISE_ENERGY = const(128)  # the summed variances of two channels at 1/32 of their usual deviation


@micropython.viper
def _correlate(first: ptr16, second: ptr16, state: ptr32, lag: int):
    """Write both results for the zero-mean channels a = `first` and b = `second` to `state`.

        correlation = sum(2ab) / energy
        lead = sum(a(t) x (b(t + lag) - b(t - lag))) / energy
        energy = sum(a**2 + b**2 + _NOISE_ENERGY)

    `second` is padded with `lag` zeros at each end. Neither numerator can exceed the energy.
    """
    # 1. A variance is below 2**22, so 128 terms fit. Choose a shift for longer windows.
    length = state[RingState.LENGTH]
    shift = 0
    while length - 1 >> shift + 7:
        shift += 1
    half = 1 << shift >> 1

    # 2. Accumulate the three sums.
    ahead = lag << 1
    end = uint(first) + (length << 1)
    covariance = lead = 0
    energy = length * _NOISE_ENERGY >> shift
    while uint(first) != end:
        a = int16(first[0])
        b = int16(second[lag])
        covariance += a * b + half >> shift
        energy += a * a + b * b + half >> shift
        lead += (int16(second[ahead]) - int16(second[0])) * a + half >> shift
        first = ptr16(uint(first) + 2)
        second = ptr16(uint(second) + 2)

    # 3. Shift them until the results' fraction bits fit.
    shift = 0
    while energy >> shift >> 30 - _RESULT_BITS:
        shift += 1
    state[RingState.NUMERATOR] = covariance >> shift << _RESULT_BITS + 1
    state[RingState.NUMERATOR + 2] = lead >> shift << _RESULT_BITS
    state[RingState.DIVISOR] = state[RingState.DIVISOR + 2] = energy >> shift


class Correlation:
    """The kernel for the channels of `ring`. The last channel is paired with the first."""

    def __init__(self, ring: RingBuffer, _parts: int):
        length = ring.state[RingState.LENGTH]
        lag = length + 31 >> 5
        first, second = array("h", bytes(2 * length)), array("h", bytes(2 * length + 4 * lag))
        self._context = ring.readings, first, second, memoryview(second)[lag:], lag

    @micropython.viper
    def run(self, memory):
        """Write the current channel's results to `memory`, the ring buffer's state."""
        readings, first, second, unpadded, lag = self._context
        state = ptr32(memory)
        length, channel = state[RingState.LENGTH], state[RingState.CHANNEL]
        other = channel + 1 if channel + 1 < state[RingState.CHANNELS] else 0
        mean = (int(copy_channel(readings, unpadded, memory, other, 0)) + (length >> 1)) // length
        copy_channel(readings, unpadded, memory, other, mean)
        copy_channel(readings, first, memory, channel, int32(state[RingState.ROUNDED_MEAN]))
        _correlate(first, second, memory, lag)
