"""ST's LSM6DS3 and LSM6DS3TR-C, from their datasheets and the application note AN4650."""

from ..core.viper import const
from .accelerometer import OVERFLOW, Accelerometer

_FIFO_CTRL3 = const(0x08)
_FIFO_CTRL5 = const(0x0A)
_CTRL1_XL = const(0x10)
_CTRL2_G = const(0x11)
_CTRL3_C = const(0x12)
_FIFO_STATUS1 = const(0x3A)
_CONTINUOUS_MODE = const(6)
_FIFO_OVER_RUN = const(0x40)
_FIFO_WORDS = const(2046)  # of the LSM6DS3TR-C; the LSM6DS3 has twice as many
_FULL_SCALE_CODES = (0, 2, 3, 1)  # for 2, 4, 8 and 16 g


class LSM6DS3(Accelerometer):
    fifo_register = 0x3E

    def configure(self, rate_hz: float) -> "tuple[float, int]":
        code = 1
        while 13 << code - 1 < rate_hz:
            code += 1
        self._rate_code, frame_rate_hz = code, 13 << code - 1
        self.write_register(_CTRL3_C, 0x44)  # BDU and IF_INC
        self.write_register(_CTRL2_G, (code << 4 | 0x0C) * self.has_gyro)  # 70 mdps a count
        self.write_register(_FIFO_CTRL3, 0x09 if self.has_gyro else 0x01)  # no decimation
        self.last_setting = _CTRL1_XL, code << 4 | _FULL_SCALE_CODES[self.range_index] << 2
        self.output_register = 0x22 if self.has_gyro else 0x28
        self.offsets = (7, 9, 11, 1, 3, 5) if self.has_gyro else (1, 3, 5)
        self.gains = (250 << self.range_index,) * 3 + (287,) * 3
        self._fifo_status = bytearray(4)
        return frame_rate_hz, 80 + 4000 // frame_rate_hz

    def power_down(self):
        self.write_register(_CTRL1_XL, 0)
        self.write_register(_CTRL2_G, 0)

    def reset_fifo(self):
        self.write_register(_FIFO_CTRL5, 0)
        if self.uses_fifo:
            self.write_register(_FIFO_CTRL5, self._rate_code << 3 | _CONTINUOUS_MODE)

    def count_frames(self) -> int:
        status = self._fifo_status
        self.bus.readfrom_mem_into(self.address, _FIFO_STATUS1, status)
        count = ((status[1] & 0x0F) << 8 | status[0]) // len(self.offsets)
        is_misaligned = count and status[2]  # FIFO_PATTERN is the index of the next word
        is_full = (count + self.headroom_frames) * len(self.offsets) > _FIFO_WORDS
        return OVERFLOW if status[1] & _FIFO_OVER_RUN or is_full or is_misaligned else count
