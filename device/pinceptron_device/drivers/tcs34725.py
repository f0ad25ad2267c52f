"""The ams TCS34725, from its datasheet."""

import struct

from ..core.viper import Any, const
from ..sensors.i2c_driver import I2CDriver

# Each address has the command bit, and that of the status also the auto-increment bit.
_ENABLE = const(0x80)
_ATIME = const(0x81)
_CONTROL = const(0x8F)
_STATUS = const(0xB3)
_INTEGRATION_CYCLES = const(21)  # of 2.4 ms: whole periods of a lamp's flicker at 100 or 120 Hz
_MEASUREMENT_MS = const(60)


class TCS34725(I2CDriver):
    """Reads the counts of red, green, blue and clear, with the option "gain"."""

    def power_down(self):
        self.write_register(_ENABLE, 0)

    def iter_steps(self) -> Any:
        self.connect()
        self.write_register(_ENABLE, 0x01)  # PON
        self.write_register(_ATIME, 256 - _INTEGRATION_CYCLES)
        self.write_register(_CONTROL, (1, 4, 16, 60).index(self.options["gain"]))
        yield 3
        self.write_register(_ENABLE, 0x03)  # and AEN
        while True:
            yield _MEASUREMENT_MS
            status, clear, red, green, blue = struct.unpack("<B4H", self.read_registers(_STATUS, 9))
            if not status & 1:  # AVALID
                raise ValueError("lost power")
            self.publish_values((red, green, blue, clear))
