"""ST's LIS3DH, from its datasheet and the application note AN3308."""

from ..core.viper import const
from .accelerometer import OVERFLOW, Accelerometer

_CTRL_REG1 = const(0x20)
_CTRL_REG2 = const(0x21)
_CTRL_REG4 = const(0x23)
_CTRL_REG5 = const(0x24)
_FIFO_CTRL_REG = const(0x2E)
_FIFO_SRC_REG = const(0x2F)
_OVRN_FIFO = const(0x40)
_MILLI_G_PER_16_COUNTS = (1, 2, 4, 12)


class LIS3DH(Accelerometer):
    output_register = fifo_register = 0x80 | 0x28  # the top bit increments the address
    offsets = 1, 3, 5

    def configure(self, rate_hz: float) -> "tuple[float, int]":
        octave = 0
        while 25 << octave < rate_hz:
            octave += 1
        block_update = 0 if self.uses_fifo else 0x80
        self.write_register(_CTRL_REG2, 0)  # no high-pass filter
        self.write_register(_CTRL_REG4, block_update | self.range_index << 4 | 0x08)  # 12 bits
        self.write_register(_CTRL_REG5, 0x40 * self.uses_fifo)
        self.last_setting = _CTRL_REG1, 3 + octave << 4 | 0x07
        self.gains = (_MILLI_G_PER_16_COUNTS[self.range_index] << 8,) * 3
        return 25 << octave, 8000 // (25 << octave)  # it settles in 7 frames

    def power_down(self):
        self.write_register(_CTRL_REG1, 0)

    def reset_fifo(self):
        self.write_register(_FIFO_CTRL_REG, 0)
        self.write_register(_FIFO_CTRL_REG, 0x80 * self.uses_fifo)  # stream mode

    def count_frames(self) -> int:
        status = self.read_status(_FIFO_SRC_REG)
        return OVERFLOW if status & _OVRN_FIFO else status & 0x1F
