"""Runs sensors on a connected board, to learn their readings' names and to see that they work."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from pinceptron_device.gpio.chips import Chip

from ..boards.connection import Connection
from ..boards.rpc import rpc_pins, rpc_sensors
from ..errors import InputError, RemoteError
from ..tables.cells import fold_case
from .sensor_scan import scan_bus
from .sensor_settings import get_named_sensors
from .sensor_spec import NamedSensor, Sensor
from .user_modules import UserModule, upload_imports

_MAX_POLL_COUNT = 50  # of 0.2 s each; every driver gives values or fails well within that


def load_sensor_names(connection: Connection, sensors: Sequence[Sensor]) -> list[str]:
    """Return the names of the readings of `sensors`, running each file through `connection`.

    A name that an earlier sensor has too gets a number, as in temperature2.
    """
    upload_imports(connection, (sensor for sensor in sensors if isinstance(sensor, UserModule)))
    names: list[str] = []
    for index, sensor in enumerate(sensors):
        if isinstance(sensor, NamedSensor):
            new_names = [reading.name for reading in sensor.readings]
        else:
            new_names = _load_file(connection, sensor, index, len(names) + 1)
        taken = set(map(fold_case, names))
        for name in new_names:
            candidates = (f"{name}{number if number > 1 else ''}" for number in count(1))
            names.append(next(c for c in candidates if fold_case(c) not in taken))
    return names


def open_sensors(
    connection: Connection,
    chip: Chip,
    sensors: Sequence[Sensor],
    settings: Sequence[dict[str, Any] | None],
) -> None:
    """Start the loaded `sensors` on the `chip` of `connection`, and wait for their first readings.

    `settings` are those of `create_driver_settings`. Raises InputError if a part fails.
    """
    types = [sensor.sensor_type for sensor in get_named_sensors(sensors)]
    connection.install_drivers({name for sensor_type in types for name in sensor_type.modules})
    entries = [options or index for index, options in enumerate(settings)]
    connection.call(rpc_sensors.open_sensors, entries)
    if not types:
        return
    try:
        if not any(connection.call(rpc_sensors.poll_sensors) for _ in range(_MAX_POLL_COUNT)):
            raise InputError("The sensors give no readings. Check their wiring.")
    except RemoteError as error:
        message = error.exception_message
        failed = (s for s in settings if s and "sda" in s and message.endswith(s["wiring"]))
        options = next(failed, None)
        detail = _describe_bus(connection, chip, options["sda"], options["scl"]) if options else ""
        raise InputError(f"The sensor {message}.{detail}") from None


def _describe_bus(connection: Connection, chip: Chip, sda: int, scl: int) -> str:
    with suppress(InputError):
        parts = scan_bus(connection.repl, chip, sda, scl)
        found = ", ".join(f"{p.sensor or 'an unknown part'} at {p.address:#04x}" for p in parts)
        return f" That bus has {found}." if parts else " For other pins, add :sda=PIN,scl=PIN."
    return ""


def _load_file(
    connection: Connection, file: UserModule, index: int, first_number: int
) -> list[str]:
    """Run `file` once as sensor `index`. Unnamed readings are numbered from `first_number`."""
    connection.send_chunks(rpc_pins.receive_chunk, file.source)
    try:
        reading_count, names = connection.call(rpc_sensors.load_script, index)
    except RemoteError as error:
        hint = "Check its wiring, and that its read() returns numbers."
        if error.exception_name == "ImportError":
            hint = "Put that module beside it, or install it with `mpremote mip install`."
        raise InputError(
            f"{file.path} fails on the board with {error.exception_name}: "
            f"{error.exception_message}. {hint}"
        ) from None
    if not reading_count:
        raise InputError("The sensor's read() returns nothing. Make it return numbers.")
    if names is None:
        return [f"sensor{first_number + offset}" for offset in range(reading_count)]
    if not isinstance(names, list) or len(names) != reading_count:
        raise InputError(f"The sensor reads {reading_count} numbers. Give its NAMES as many names.")
    return list(map(str, names))
