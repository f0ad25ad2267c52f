"""TI's INA219 and INA226, from their datasheets. Both run in their power-on configuration."""

import struct

from ..core.viper import Any, const
from ..sensors.i2c_driver import I2CDriver

_CONFIGURATION = const(0)
_SHUNT_VOLTAGE = const(1)
_BUS_VOLTAGE = const(2)
_SHUNT_FULL_SCALE = const(32000)  # 320 mV on an INA219, and 80 mV on an INA226
_RESET = b"\x80\x00"


class INA219(I2CDriver):
    """Reads the bus in mV, and the current in mA through the option "shunt", in ohms."""

    is_slow = False
    _shunt_mv_per_count = 0.01

    def read_id(self) -> bytes:
        """The part has no ID, so this returns its configuration after a reset."""
        self._reset_part()
        return super().read_id()

    def iter_steps(self) -> Any:
        self.connect()
        self._reset_part()
        yield 5  # the first conversion
        self.publish_values([0, 0])

    def measure(self):
        bus_counts = struct.unpack(">H", self.read_registers(_BUS_VOLTAGE, 2))[0]
        shunt_counts = struct.unpack(">h", self.read_registers(_SHUNT_VOLTAGE, 2))[0]
        if abs(shunt_counts) >= _SHUNT_FULL_SCALE:
            raise ValueError("is saturated, so this current needs a smaller shunt")
        self.values[0] = self._convert_to_millivolts(bus_counts)
        self.values[1] = round(shunt_counts * self._shunt_mv_per_count / self.options["shunt"], 3)

    def power_down(self):
        self.bus.writeto_mem(self.address, _CONFIGURATION, b"\0\0")  # MODE 0

    def _convert_to_millivolts(self, counts: int) -> float:
        return (counts >> 3) * 4

    def _reset_part(self):
        self.bus.writeto_mem(self.address, _CONFIGURATION, _RESET)


class INA226(INA219):
    _shunt_mv_per_count = 0.0025
    read_id = I2CDriver.read_id

    def _convert_to_millivolts(self, counts: int) -> float:
        return counts * 1.25
