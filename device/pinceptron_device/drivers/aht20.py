"""Aosong's AHT20 and AHT21, from their manuals."""

from ..core.viper import Any, const
from ..sensors.i2c_driver import I2CDriver

_BUSY = const(0x80)
_CALIBRATED = const(0x08)
_POWER_ON_MS = const(100)
_MEASUREMENT_MS = const(100)  # the manual gives 80, which some parts exceed
_MAX_POLLS = const(3)
_IDLE_MS = const(800)  # measuring more often warms the part


def _compute_crc(data: bytes) -> int:
    """CRC-8 with the polynomial 0x31. It is 0 for `data` that ends in its own CRC."""
    crc = 0xFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc << 1 ^ (0x131 if crc & 0x80 else 0)
    return crc


class AHT20(I2CDriver):
    """Reads degrees Celsius and percent relative humidity."""

    def read_id(self) -> bytes:
        """The part has no ID, so this returns its status."""
        return self.bus.readfrom(self.address, 1)

    def iter_steps(self) -> Any:
        status = self.connect()[0]
        yield _POWER_ON_MS
        if not status & _CALIBRATED:
            self.bus.writeto(self.address, b"\xbe\x08\x00")
            yield 10
        while True:
            self.bus.writeto(self.address, b"\xac\x33\x00")
            data = yield from self._read_measurement()
            if _compute_crc(data):
                raise ValueError("sent an invalid measurement")
            humidity = data[1] << 12 | data[2] << 4 | data[3] >> 4
            temperature = (data[3] & 15) << 16 | data[4] << 8 | data[5]
            values = temperature * 200 / (1 << 20) - 50, humidity * 100 / (1 << 20)
            self.publish_values([round(value, 2) for value in values])
            yield _IDLE_MS

    def _read_measurement(self) -> Any:
        for _ in range(_MAX_POLLS):
            yield _MEASUREMENT_MS
            data = self.bus.readfrom(self.address, 7)
            if not data[0] & _BUSY:
                return data
        raise ValueError("does not finish its measurement")
