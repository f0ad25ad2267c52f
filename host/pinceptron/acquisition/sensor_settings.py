"""Resolves named sensors to their drivers' options, and validates their pins and rates."""

from collections.abc import Mapping, Sequence
from typing import Any

from pinceptron_device.gpio.chips import Chip

from ..errors import InputError
from .sensor_catalog import TOUCH_PINS
from .sensor_scan import select_bus_id
from .sensor_spec import NamedSensor, Sensor


def get_named_sensors(sensors: Sequence[Sensor]) -> list[NamedSensor]:
    """Return those of `sensors` that are no files."""
    return [sensor for sensor in sensors if isinstance(sensor, NamedSensor)]


def limit_rate(sensors: Sequence[Sensor], rate_hz: float) -> float:
    """Return the highest rate up to `rate_hz` at which all `sensors` make new measurements."""
    return min([rate_hz, *(s.sensor_type.max_rate_hz for s in get_named_sensors(sensors))])


def check_sensor_rate(sensors: Sequence[Sensor], has_inputs: bool, rate_hz: float) -> None:
    """Raise InputError if readings at `rate_hz` would only repeat the measurements of `sensors`.

    A slow sensor may repeat beside a faster one, a file or, if `has_inputs`, the input pins.
    """
    types = [sensor.sensor_type for sensor in get_named_sensors(sensors)]
    limiting = [sensor_type for sensor_type in types if not sensor_type.is_slow]
    if types and not (limiting or has_inputs or len(types) < len(sensors)):
        limiting = [max(types, key=lambda sensor_type: sensor_type.max_rate_hz)]
    for sensor_type in limiting:
        if rate_hz > sensor_type.max_rate_hz:
            raise InputError(
                f"{sensor_type.name} gives at most {sensor_type.max_rate_hz:g} new readings a "
                f"second, not {rate_hz:g}. Give --rate {sensor_type.max_rate_hz:g} or less."
            )


def check_sensor_pins(sensors: Sequence[Sensor], chip: Chip, use_by_pin: Mapping[int, str]) -> None:
    """Raise InputError unless `chip` has the pins of `sensors`, beside those in `use_by_pin`."""
    uses = dict(use_by_pin)
    for sensor in get_named_sensors(sensors):
        name, chips = sensor.sensor_type.name, sensor.sensor_type.chips
        if chips and chip.name not in chips:
            raise InputError(f"{name} needs one of {', '.join(chips)}, and this is an {chip.name}.")
        for option, number in sensor.get_pins(chip.name).items():
            use = f"an I2C {option.upper()}" if sensor.sensor_type.addresses else f"used by {name}"
            reason = chip.get_restriction("output", "pin", number)
            if name == "touch" and number not in TOUCH_PINS[chip.name]:
                reason = f"is none of the touch pads {', '.join(map(str, TOUCH_PINS[chip.name]))}"
            elif number in uses and not (sensor.sensor_type.addresses and uses[number] == use):
                reason = f"is also {uses[number]}"
            if reason:
                raise InputError(
                    f"{name} cannot have {option}={number} on the {chip.name}: pin {number} "
                    f"{reason}. Choose another, as in --sensor {name}:{option}=PIN."
                )
            uses[number] = use


def create_driver_settings(
    sensors: Sequence[Sensor], chip_name: str, rate_hz: float, allows_fifo: bool
) -> list[dict[str, Any] | None]:
    """Return the options of the driver of each of `sensors` on `chip_name`, or None for a file.

    `rate_hz` is the rate of the readings. If `allows_fifo`, a motion sensor paces them, unless a
    sensor that is not slow would then be read at the wrong times.
    """
    named = get_named_sensors(sensors)
    fast_count = len(sensors) - sum(sensor.sensor_type.is_slow for sensor in named)
    settings = [
        _create_options(sensor, chip_name, rate_hz, allows_fifo and fast_count == 1)
        if isinstance(sensor, NamedSensor)
        else None
        for sensor in sensors
    ]
    _assign_buses([options for options in settings if options and "sda" in options], chip_name)
    return settings


def _create_options(
    sensor: NamedSensor, chip_name: str, rate_hz: float, allows_fifo: bool
) -> dict[str, Any]:
    sensor_type, pins = sensor.sensor_type, sensor.get_pins(chip_name)
    wires = [f"{name.upper()} on pin {n}".removeprefix("PIN on ") for name, n in pins.items()]
    options: dict[str, Any] = {
        "name": sensor_type.name,
        "driver": sensor_type.driver,
        "wiring": ", ".join(filter(None, [*wires, sensor_type.supply])),
    }
    options |= pins | sensor.get_options()
    if sensor_type.has_fifo:
        options["rate"] = min(rate_hz, sensor_type.max_rate_hz)
        options["fifo"] &= allows_fifo
    if sensor_type.addresses:
        address = sensor.overrides.get("address")
        options["addresses"] = [address] if address else list(sensor_type.addresses)
        options["id_register"] = sensor_type.id_register
        options["ids"] = sensor_type.ids + sensor_type.compatible_ids
    return options


def _assign_buses(settings: list[dict[str, Any]], chip_name: str) -> None:
    """Give each pair of pins a bus, and keep two drivers of one part from sharing an address."""
    bus_by_pins: dict[tuple[int, int], int | None] = {}
    claimed: set[tuple[tuple[int, int], int]] = set()
    for options in sorted(settings, key=lambda options: len(options["addresses"])):
        pins = options["sda"], options["scl"]
        bus_id = select_bus_id(chip_name, *pins)
        bus_id = None if bus_id in bus_by_pins.values() else bus_id
        options["bus"] = bus_by_pins.setdefault(pins, bus_id)
        addresses = [address for address in options["addresses"] if (pins, address) not in claimed]
        has_twin = any(
            other is not options
            and (other["sda"], other["scl"], other["ids"]) == (*pins, options["ids"])
            and len(other["addresses"]) > 1
            for other in settings
        )
        if not addresses:
            raise InputError(
                f"Two sensors have the address {options['addresses'][0]:#04x} on one bus. Give "
                f"{options['name']} another address=, or other pins with sda= and scl=."
            )
        options["addresses"] = addresses[:1] if has_twin else addresses
        if len(options["addresses"]) == 1:
            claimed.add((pins, addresses[0]))
