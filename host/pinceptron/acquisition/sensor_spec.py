"""Parses `--sensor`: a user's file, or a part's name with options, as in dht22:pin=15."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from ..errors import InputError
from ..formatting import quote_text
from .sensor_catalog import (
    DEFAULT_PINS,
    DEFAULT_TOUCH_PIN,
    GYRO_READINGS,
    SENSOR_TYPES,
    Option,
    Reading,
    SensorType,
)
from .user_modules import UserModule

type SensorSpecs = Path | str | Sequence[Path | str] | None
type Sensor = NamedSensor | UserModule

_FLAG_VALUES = {"on": True, "off": False}


@dataclass(frozen=True)
class NamedSensor:
    """A part of `sensor_type`. `overrides` are the pins and options that the user has given."""

    sensor_type: SensorType
    overrides: Mapping[str, float]

    @property
    def readings(self) -> tuple[Reading, ...]:
        pin = self.overrides.get("pin", DEFAULT_TOUCH_PIN)
        readings = self.sensor_type.readings + GYRO_READINGS * bool(self.overrides.get("gyro"))
        return tuple(Reading(name.format(pin=pin), unit) for name, unit in readings)

    def get_pins(self, chip_name: str) -> dict[str, int]:
        """Return the number of each of its pins on the chip `chip_name`, by option name."""
        defaults, roles = DEFAULT_PINS[chip_name], self.sensor_type.pins
        return {name: int(self.overrides.get(name, defaults[role])) for name, role in roles.items()}

    def get_options(self) -> dict[str, float]:
        """Return the value of each option that is neither a pin nor the address."""
        options = self.sensor_type.options
        return {name: self.overrides.get(name, option.default) for name, option in options.items()}


def parse_sensors(specs: SensorSpecs) -> tuple[Sensor, ...]:
    """Return the sensor of each of `specs`, which may also be a single one, or None."""
    items = [specs] if isinstance(specs, Path | str) else specs or ()
    return tuple(map(_parse_sensor, items))


def format_sensor(sensor: Sensor) -> str:
    """Return `sensor` as `--sensor` takes it. A file's directory is omitted."""
    if isinstance(sensor, UserModule):
        return sensor.path.name
    options = (f"{name}={_format_value(name, value)}" for name, value in sensor.overrides.items())
    return f"{sensor.sensor_type.name}:{','.join(options)}".removesuffix(":")


def is_file_spec(spec: Path | str) -> bool:
    """Whether `spec` names a file. A part's name takes precedence over a file with no suffix."""
    if isinstance(spec, Path):
        return True
    is_part = spec.partition(":")[0].strip().lower() in SENSOR_TYPES
    return not is_part and (Path(spec).suffix.lower() == ".py" or Path(spec).exists())


def _parse_sensor(spec: Path | str) -> Sensor:
    if is_file_spec(spec):
        return UserModule.read(Path(spec), "read()")
    name, _, options = str(spec).lower().partition(":")
    if not (sensor_type := SENSOR_TYPES.get(name.strip())):
        similar = get_close_matches(name, SENSOR_TYPES, 1)
        raise InputError(
            f"--sensor {quote_text(str(spec))} is neither a file nor a known part. "
            + "".join(f"Did you mean {match}? " for match in similar)
            + f"Give a .py file, or one of {', '.join(SENSOR_TYPES)}."
        )
    pairs = (item.partition("=") for item in options.split(",") if item.strip())
    overrides = {
        key.strip(): _parse_value(sensor_type, key.strip(), text.strip()) for key, _, text in pairs
    }
    return NamedSensor(sensor_type, overrides)


def _parse_value(sensor_type: SensorType, name: str, text: str) -> float:
    names = [*sensor_type.pins, *["address"] * bool(sensor_type.addresses), *sensor_type.options]
    if name not in names:
        raise InputError(
            f"{sensor_type.name} has no option {quote_text(name)}. It takes {', '.join(names)}, "
            f"as in {sensor_type.name}:{names[0]}=14."
        )
    option = sensor_type.options.get(name)
    try:
        if option:
            return _parse_option(option, text)
        number = int(text, 0)
        if number in (range(0x08, 0x78) if name == "address" else range(100)):
            return number
    except KeyError, ValueError:
        pass
    raise InputError(
        f"{name}= of {sensor_type.name} takes {_describe_values(name, option)}, "
        f"not {quote_text(text)}."
    )


def _parse_option(option: Option, text: str) -> float:
    if isinstance(option.default, bool):
        return _FLAG_VALUES[text]
    if option.choices:
        return option.choices[option.choices.index(float(text))]
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def _describe_values(name: str, option: Option | None) -> str:
    if not option:
        return "0x08 to 0x77" if name == "address" else "a pin's number"
    if isinstance(option.default, bool):
        return "on or off"
    return (
        f"one of {', '.join(map(str, option.choices))}" if option.choices else "a positive number"
    )


def _format_value(name: str, value: float) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return f"{int(value):#04x}" if name == "address" else str(value)
