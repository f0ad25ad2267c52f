"""The base class of the drivers of I2C parts."""

from time import sleep_us

import machine
from machine import Pin

from ..core.viper import Any, const
from .sensor_driver import SensorDriver

_FREQUENCY_HZ = const(400_000)


def _open_bus(bus_id: "int | None", sda: int, scl: int) -> Any:
    if bus_id is None:
        return machine.SoftI2C(sda=Pin(sda), scl=Pin(scl), freq=_FREQUENCY_HZ)
    return machine.I2C(bus_id, sda=Pin(sda), scl=Pin(scl), freq=_FREQUENCY_HZ)


def _release_bus(scl: int):
    """A target that was interrupted in mid-byte holds SDA low for up to nine more clocks."""
    clock = Pin(scl, Pin.OPEN_DRAIN, Pin.PULL_UP, value=1)
    for index in range(18):
        clock(index & 1)
        sleep_us(5)


class I2CDriver(SensorDriver):
    """Uses the options "bus", "sda", "scl", "addresses", "id_register" and "ids"."""

    def connect(self) -> bytes:
        """Open the bus, select the first address that has the right part, and return its ID."""
        options, error = self.options, OSError()
        wiring = options["bus"], options["sda"], options["scl"]
        self.bus = _open_bus(*wiring)
        if not Pin(options["sda"])():
            _release_bus(options["scl"])
            self.bus = _open_bus(*wiring)
        for address in options["addresses"]:
            self.address = address
            try:
                part_id = self.read_id()
            except OSError:
                continue
            if not options["ids"] or part_id.hex() in options["ids"]:
                return part_id
            error = ValueError(
                "is not the part at 0x%02x, whose ID is 0x%s" % (address, part_id.hex())
            )
        raise error

    def read_id(self) -> bytes:
        """Return the bytes that identify the part at `address`."""
        return self.read_registers(self.options["id_register"], len(self.options["ids"][0]) // 2)

    def read_registers(self, register: int, byte_count: int) -> bytes:
        """Return `byte_count` bytes, starting at `register`."""
        return self.bus.readfrom_mem(self.address, register, byte_count)

    def write_register(self, register: int, value: int):
        """Store the byte `value` in `register`."""
        self.bus.writeto_mem(self.address, register, bytes((value,)))
