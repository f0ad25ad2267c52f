"""Parses the user's pin names, and validates them against the connected board."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self

from pinceptron_device.gpio.chips import Chip, get_pin_numbers, has_microphone, parse_pin

from ..boards.connection import Connection
from ..boards.rpc import rpc_pins, rpc_sensors
from ..errors import InputError, RemoteError
from ..formatting import format_quoted_names
from ..tables.cells import fold_case, normalize_text
from .examples import LABEL_COLUMN
from .sensor_loading import open_sensors
from .sensor_settings import check_sensor_pins, create_driver_settings
from .sensor_spec import Sensor, SensorSpecs, parse_sensors

type PinNames = str | int | Sequence[str | int]


@contextmanager
def translate_device_errors() -> Iterator[None]:
    """Convert a ValueError of the device package, on the host or a board, to an InputError."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(_format_sentence(str(error))) from None
    except RemoteError as error:
        if error.exception_name != "ValueError":
            raise
        raise InputError(_format_sentence(error.exception_message)) from None


def parse_pin_names(names: PinNames, default_type: str = "pin") -> tuple[str, ...]:
    """Return the canonical spelling of `names`, a list or a string such as "adc26, 2".

    A bare number gets the prefix `default_type`.
    """
    return tuple(_canonicalize(name, default_type) for name in _split_names(names))


def parse_output_names(names: PinNames) -> tuple[str, ...]:
    """Parse `names` as `parse_pin_names` does, but keep "-", which marks a class with no pin."""
    return tuple(
        name if name == "-" else _canonicalize(name, "pin") for name in _split_names(names)
    )


def find_pin_columns(columns: Sequence[str]) -> tuple[str, ...]:
    """Return the pins after which the first of a model's `columns` are named."""
    names: list[str] = []
    with suppress(InputError):
        for column in columns:
            if not column.lower().startswith(("pin", "button", "adc", "mic", "i2s")):
                break
            names += parse_pin_names([column])
    return tuple(names)


@dataclass(frozen=True)
class Wiring:
    """What is connected to a board, by canonical pin names."""

    inputs: tuple[str, ...]
    teach: tuple[str, ...]  # a button for each class
    sensors: tuple[Sensor, ...]
    outputs: tuple[str, ...] = ()
    fault_pin: str | None = None  # high while the board cannot read or predict

    @classmethod
    def parse(cls, inputs: PinNames, teach: PinNames, sensor: SensorSpecs) -> Self:
        """Return the wiring of the pins `inputs`, the buttons `teach` and each of `sensor`."""
        sensors = parse_sensors(sensor)
        wiring = cls(parse_pin_names(inputs), parse_pin_names(teach, "button"), sensors)
        if not (wiring.inputs or sensors):
            raise InputError("There is nothing to read. Give --inputs, such as adc26, or --sensor.")
        if sensors and has_microphone(wiring.inputs):
            raise InputError("A microphone must be the only input. Omit --sensor.")
        return wiring

    @property
    def has_adc(self) -> bool:
        return any(name.startswith("adc") for name in self.inputs)

    @property
    def output_pins(self) -> tuple[str, ...]:
        """`outputs`, and the fault pin if there is one."""
        return (*self.outputs, self.fault_pin) if self.fault_pin else self.outputs

    def check(self, connection: Connection, sensor_names: Sequence[str]) -> tuple[str, ...]:
        """Validate the pins through `connection`, and return their names, then `sensor_names`."""
        with translate_device_errors():
            connection.call(rpc_pins.check_pins, self.inputs, self.output_pins, self.teach)
        names = tuple(map(normalize_text, (*self.inputs, *sensor_names)))
        # Taught examples are pulled as a table, whose last column has the label.
        reserved = ["", LABEL_COLUMN] if self.teach else [""]
        if len({*map(fold_case, names), *reserved}) < len(names) + len(reserved):
            raise InputError(
                f"The readings are named {format_quoted_names(names)}. Change the sensor's NAMES, "
                f"so that each is unique, and none is {LABEL_COLUMN!r}."
            )
        return names

    def start_sensors(
        self, connection: Connection, rate_hz: float, is_continuous: bool
    ) -> list[dict[str, Any] | None]:
        """Start the loaded sensors through `connection`, for readings at `rate_hz`.

        `is_continuous` is whether every reading counts, and not only the latest. Returns the
        options of each one's driver, or None for a file.
        """
        if not self.sensors:
            return []
        chip = Chip(*connection.call(rpc_sensors.describe_chip))
        roles = {"input": self.inputs, "output": self.output_pins, "teaching button": self.teach}
        use_by_pin = {
            number: f"{role} {name}"
            for role, names in roles.items()
            for name in names
            for number in (get_pin_numbers(name) if name != "-" else ())
        }
        check_sensor_pins(self.sensors, chip, use_by_pin)
        allows_fifo = is_continuous and not self.inputs
        settings = create_driver_settings(self.sensors, chip.name, rate_hz, allows_fifo)
        open_sensors(connection, chip, self.sensors, settings)
        return settings


def _format_sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def _split_names(names: PinNames) -> list[str]:
    items = str(names).split(",") if isinstance(names, str | int) else map(str, names)
    return [item.strip() for item in items] if names != "" else []


def _canonicalize(name: str, default_type: str) -> str:
    with translate_device_errors():
        pin_type = default_type if name.isdigit() else parse_pin(name)[0]
        return pin_type + "-".join(map(str, get_pin_numbers(name)))
