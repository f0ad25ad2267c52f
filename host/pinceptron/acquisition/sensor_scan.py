"""Scans an I2C bus, and identifies the parts on it. It needs no device package."""

from dataclasses import dataclass

from pinceptron_device.gpio.chips import Chip

from ..boards.repl import RawRepl
from ..errors import InputError, RemoteError
from .sensor_catalog import DEFAULT_PINS, SENSOR_TYPES, SensorType

_SCAN = """import machine as m
b=m.{constructor}sda=m.Pin({sda}),scl=m.Pin({scl}),freq=100000)
def _read(a,r,n):
 try:return b.readfrom_mem(a,r,n).hex()
 except OSError:return ''
result=b.scan()"""
_MAX_PLAUSIBLE_COUNT = 32  # if SDA is held low, every address seems to acknowledge


@dataclass(frozen=True)
class DetectedPart:
    """A target at `address`. `sensor` is its `--sensor`, and None if the part is unknown."""

    address: int
    sensor: str | None
    title: str | None
    readings: dict[str, str]  # each one's unit, by name


def select_bus_id(chip_name: str, sda: int, scl: int) -> int | None:
    """Return the controller of `chip_name` for the pins `sda` and `scl`, or None for software."""
    if not chip_name.startswith("RP"):
        return 0
    return sda >> 1 & 1 if sda % 2 == 0 and scl % 4 == sda % 4 + 1 else None


def scan_bus(repl: RawRepl, chip: Chip, sda: int, scl: int) -> list[DetectedPart]:
    """Return the parts on the pins `sda` and `scl` of `chip`, the board behind `repl`."""
    bus_id = select_bus_id(chip.name, sda, scl)
    constructor = "SoftI2C(" if bus_id is None else f"I2C({bus_id},"
    try:
        addresses = repl.run(_SCAN.format(constructor=constructor, sda=sda, scl=scl))
    except RemoteError as error:
        raise InputError(
            f"Cannot scan SDA {sda} and SCL {scl}: {error.exception_message}."
        ) from None
    if len(addresses) > _MAX_PLAUSIBLE_COUNT:
        raise InputError(f"SDA, pin {sda}, is held low. Check the wiring, and the parts' supply.")
    pins = {"sda": sda, "scl": scl}
    options = [
        f"{name}={pin}" for name, pin in pins.items() if pin != DEFAULT_PINS[chip.name][name]
    ]
    parts = []
    for address in addresses:
        types = (t for t in SENSOR_TYPES.values() if _is_at_address(repl, t, address))
        if not (sensor_type := next(types, None)):
            parts.append(DetectedPart(address, None, None, {}))
            continue
        is_ambiguous = len({*sensor_type.addresses} & {*addresses}) > 1
        all_options = options + [f"address={address:#04x}"] * is_ambiguous
        spec = f"{sensor_type.name}:{','.join(all_options)}".removesuffix(":")
        parts.append(DetectedPart(address, spec, sensor_type.title, dict(sensor_type.readings)))
    return parts


def _is_at_address(repl: RawRepl, sensor_type: SensorType, address: int) -> bool:
    """A part with no ID register is recognized by its address alone."""
    if address not in sensor_type.addresses or not sensor_type.ids:
        return address in sensor_type.addresses
    arguments = address, sensor_type.id_register, len(sensor_type.ids[0]) // 2
    return repl.run(f"result=_read{arguments}") in sensor_type.ids
