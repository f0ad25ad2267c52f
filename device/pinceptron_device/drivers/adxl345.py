"""Analog Devices' ADXL345, from its datasheet."""

from ..core.viper import const
from .accelerometer import OVERFLOW, Accelerometer

_BW_RATE = const(0x2C)
_POWER_CTL = const(0x2D)
_DATA_FORMAT = const(0x31)
_FIFO_CTL = const(0x38)
_FIFO_STATUS = const(0x39)
_FIFO_FRAMES = const(32)


class ADXL345(Accelerometer):
    output_register = fifo_register = 0x32
    burst_frames = 1  # each transfer removes one frame
    offsets, gains = (1, 3, 5), (16_000,) * 3  # 256 counts a g, in every range
    last_setting = _POWER_CTL, 0x08  # measure

    def configure(self, rate_hz: float) -> "tuple[float, int]":
        octave = 0
        while 25 << octave < rate_hz:
            octave += 1
        self.write_register(_BW_RATE, 8 + octave)
        self.write_register(_DATA_FORMAT, 0x08 | self.range_index)  # FULL_RES
        return 25 << octave, 50

    def power_down(self):
        self.write_register(_POWER_CTL, 0)  # standby

    def reset_fifo(self):
        self.write_register(_FIFO_CTL, 0)
        self.write_register(_FIFO_CTL, 0x80 * self.uses_fifo)  # stream mode

    def count_frames(self) -> int:
        count = self.read_status(_FIFO_STATUS) & 0x3F
        return OVERFLOW if count >= _FIFO_FRAMES else count
