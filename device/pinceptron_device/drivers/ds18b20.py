"""Maxim's DS18B20, alone on its pin, through the firmware's 1-Wire driver.

The firmware's `ds18x20` needs a ROM search, which on a shorted line blocks a simulated Pico for 255
passes of 20 ms. That exceeds the watchdog's timeout.
"""

import struct

from machine import Pin
from onewire import OneWire

from ..core.viper import Any, const
from ..sensors.sensor_driver import SensorDriver

_CONVERT_T = b"\xcc\x44"  # each command follows SKIP ROM
_READ_SCRATCHPAD = b"\xcc\xbe"
_CONVERSION_MS = const(760)
_POWER_ON_COUNTS = const(85 * 16)
_FAILED_COUNTS = const(0x07FF)  # above its range, and sent with a valid CRC


class DS18B20(SensorDriver):
    """Reads degrees Celsius from the pin of the option "pin"."""

    def iter_steps(self) -> Any:
        bus, data = OneWire(Pin(self.options["pin"])), bytearray(9)
        while True:
            self._send_command(bus, _CONVERT_T)
            yield _CONVERSION_MS
            self._send_command(bus, _READ_SCRATCHPAD)
            bus.readinto(data)
            if bus.crc8(data) or data[4] & 0x9F != 0x1F:  # the configuration's constant bits
                raise ValueError("sent invalid data, or shares its pin")
            counts = struct.unpack_from("<h", data)[0]
            if counts == _POWER_ON_COUNTS and data[6] == 0x0C:  # a measured 85 has 0x10 there
                raise ValueError("lost power")
            if counts == _FAILED_COUNTS:
                raise ValueError("has too little power to convert")
            self.publish_values((counts / 16,))
            yield 0

    def _send_command(self, bus: Any, command: bytes):
        if not bus.reset():
            raise OSError
        bus.write(command)
