"""The window feature `spectrum`: a channel's log amplitude in each frequency band."""

from array import array

from ..core.memory_map import RingState
from ..core.viper import const, int32, micropython, ptr16, ptr32, uint
from ..window import compute_band_edges, get_frame_bits
from .fft import PowerSpectrum
from .mel import compute_log_energies
from .mel_bank import pack_filter_bank
from .window_features import RingBuffer, copy_channel

_EXTRA_BITS = const(3)  # doubling the amplitude adds 64 to a log energy, and 512 to the feature


@micropython.viper
def _store_results(energies: ptr16, result: ptr32):
    for index in range(result[RingState.VALUE_COUNT]):
        result[RingState.NUMERATOR] = energies[index] << _EXTRA_BITS
        result[RingState.DIVISOR] = 1
        result = ptr32(uint(result) + 8)


class Spectrum:
    """The kernel for `parts` bands of `ring`. It centres a channel in a zero-padded frame."""

    def __init__(self, ring: RingBuffer, parts: int):
        length = ring.state[RingState.LENGTH]
        bits = get_frame_bits(length)
        spectrum, frame = PowerSpectrum(1 << bits), array("h", bytes(2 << bits))
        unpadded = memoryview(frame)[(1 << bits) - length >> 1 :]
        bank = pack_filter_bank(compute_band_edges(length, parts))
        self._input = ring.readings, unpadded, frame, spectrum
        # The shift divides the power, so that it does not grow with the length.
        self._output = spectrum.power, 2 * bits + 2, bank, array("h", bytes(2 * parts)), parts

    @micropython.viper
    def run(self, memory):
        """Write the current channel's results to `memory`, the ring buffer's state."""
        readings, unpadded, frame, spectrum = self._input
        power, shift, bank, energies, parts = self._output
        state = ptr32(memory)
        centre = int32(state[RingState.ROUNDED_MEAN])
        copy_channel(readings, unpadded, memory, state[RingState.CHANNEL], centre)
        exponent = int(spectrum.compute(frame, 0)) - int(shift)
        compute_log_energies(power, exponent, bank, energies, parts)
        _store_results(energies, memory)
