"""Bosch's BME280 and BMP280, with the floating-point compensation of their datasheets."""

import struct

from ..core.viper import Any, const
from ..sensors.i2c_driver import I2CDriver

_CTRL_HUM = const(0xF2)
_CTRL_MEAS = const(0xF4)
_CONFIG = const(0xF5)
_DATA = const(0xF7)
_FORCED_MEASUREMENT = const(0x2D)  # temperature once, and pressure four times
_MEASUREMENT_MS = const(20)
_IDLE_MS = const(40)
_SKIPPED = const(0x80000)  # a channel's value after a reset


class BME280(I2CDriver):
    """Reads degrees Celsius, hPa and, on a BME280, percent relative humidity."""

    def iter_steps(self) -> Any:
        has_humidity = self.connect() == b"\x60"
        self.write_register(_CTRL_MEAS, 0)
        yield _MEASUREMENT_MS  # after power-on, it copies its calibration
        calibration = struct.unpack("<HhhH8h", self.read_registers(0x88, 24))
        self._temperature_terms, self._pressure_terms = calibration[:3], calibration[3:]
        if has_humidity:
            h2, h3, h4, nibbles, h5, h6 = struct.unpack("<hBbBbb", self.read_registers(0xE1, 7))
            h4, h5 = h4 << 4 | nibbles & 15, h5 << 4 | nibbles >> 4
            self._humidity_terms = self.read_registers(0xA1, 1)[0], h2, h3, h4, h5, h6
        self.write_register(_CONFIG, 0)  # no filter
        while True:
            if has_humidity:
                self.write_register(_CTRL_HUM, 1)
            self.write_register(_CTRL_MEAS, _FORCED_MEASUREMENT)
            yield _MEASUREMENT_MS
            self.publish_values(
                self._compensate_data(self.read_registers(_DATA, 6 + 2 * has_humidity))
            )
            yield _IDLE_MS

    def _compensate_data(self, data: bytes) -> list:
        raw_pressure, raw_temperature = (
            int.from_bytes(data[i : i + 3], "big") >> 4 for i in (0, 3)
        )
        if raw_pressure == raw_temperature == _SKIPPED:
            raise ValueError("lost power")
        t1, t2, t3 = self._temperature_terms
        excess = raw_temperature / 16384 - t1 / 1024
        fine_temperature = excess * (t2 + excess * t3 / 64)
        values = [fine_temperature / 5120, self._compute_pressure(raw_pressure, fine_temperature)]
        if len(data) > 6:
            values.append(self._compute_humidity(data[6] << 8 | data[7], fine_temperature))
        return [round(value, 2) for value in values]

    def _compute_pressure(self, raw: int, fine_temperature: float) -> float:
        p1, p2, p3, p4, p5, p6, p7, p8, p9 = self._pressure_terms
        excess = fine_temperature / 2 - 64000
        offset = p4 * 16 + excess * (p5 + excess * p6 / 65536) / 8192
        sensitivity = p1 * (1 + excess * (p2 + excess * p3 / 524288) / 524288 / 32768)
        pascals = (1048576 - raw - offset) * 6250 / sensitivity
        return (pascals + (p7 + pascals * (p8 + pascals * p9 / 65536) / 32768) / 16) / 100

    def _compute_humidity(self, raw: int, fine_temperature: float) -> float:
        h1, h2, h3, h4, h5, h6 = self._humidity_terms
        excess = fine_temperature - 76800
        gain = h2 / 65536 * (1 + h6 * excess / 67108864 * (1 + h3 * excess / 67108864))
        percent = (raw - h4 * 64 - h5 * excess / 16384) * gain
        return max(0, min(100, percent * (1 - h1 * percent / 524288)))
