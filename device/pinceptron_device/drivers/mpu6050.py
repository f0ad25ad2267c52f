"""InvenSense's MPU-6050 and MPU-6500, from the register maps RM-MPU-6000A and RM-MPU-6500A."""

from ..core.viper import const
from .accelerometer import OVERFLOW, Accelerometer

_SMPLRT_DIV = const(0x19)
_CONFIG = const(0x1A)
_GYRO_CONFIG = const(0x1B)
_ACCEL_CONFIG = const(0x1C)
_ACCEL_CONFIG_2 = const(0x1D)
_FIFO_EN = const(0x23)
_INT_ENABLE = const(0x38)
_INT_STATUS = const(0x3A)
_USER_CTRL = const(0x6A)
_PWR_MGMT_1 = const(0x6B)
_PWR_MGMT_2 = const(0x6C)
_FIFO_COUNT = const(0x72)
_FIFO_OFLOW = const(0x10)
_BANDWIDTHS_HZ = (184, 94, 44, 21, 10)  # for DLPF_CFG 1 to 5


class MPU6050(Accelerometer):
    output_register, fifo_register = 0x3B, 0x74
    last_setting = _INT_ENABLE, _FIFO_OFLOW

    def configure(self, rate_hz: float) -> "tuple[float, int]":
        divider = int(1000 / rate_hz)
        low_pass = 1 + sum(2 * bandwidth_hz > rate_hz for bandwidth_hz in _BANDWIDTHS_HZ)
        self.write_register(_PWR_MGMT_1, 1)  # awake, and clocked by the gyroscope's PLL
        self.write_register(_PWR_MGMT_2, 0)
        self.write_register(_SMPLRT_DIV, divider - 1)
        self.write_register(_CONFIG, low_pass)
        self.write_register(_GYRO_CONFIG, 0x18)  # 2000 degrees a second, at 16.4 counts each
        self.write_register(_ACCEL_CONFIG, self.range_index << 3)
        if self.part_id != b"\x68":  # an MPU-6500 filters its accelerometer separately
            self.write_register(_ACCEL_CONFIG_2, low_pass)
        gyro_offsets = (6, 8, 10) if self.uses_fifo else (8, 10, 12)  # after the temperature
        self.offsets = (0, 2, 4) + gyro_offsets * self.has_gyro
        self.gains = (250 << self.range_index,) * 3 + (250,) * 3
        self._count = bytearray(2)
        self._capacity = (1024 if self.part_id == b"\x68" else 512) // (2 * len(self.offsets))
        return 1000 / divider, 100

    def power_down(self):
        self.write_register(_PWR_MGMT_1, 0x40)  # SLEEP

    def reset_fifo(self):
        self.write_register(_FIFO_EN, 0)  # no source, so that the FIFO cannot start in mid-frame
        self.write_register(_USER_CTRL, 0)  # FIFO_RESET acts only while FIFO_EN is 0
        self.write_register(_USER_CTRL, 0x04)
        self.read_status(_INT_STATUS)
        self.write_register(_USER_CTRL, 0x40 * self.uses_fifo)
        self.write_register(_FIFO_EN, 0x78 if self.has_gyro else 0x08)

    def count_frames(self) -> int:
        self.bus.readfrom_mem_into(self.address, _FIFO_COUNT, self._count)
        count = (self._count[0] << 8 | self._count[1]) // (2 * len(self.offsets))
        if count + self.headroom_frames > self._capacity:
            return OVERFLOW
        # The smallest FIFO holds 42 frames, and reading one burst leaves over 32 of them.
        return OVERFLOW if count > 32 and self.read_status(_INT_STATUS) & _FIFO_OFLOW else count
