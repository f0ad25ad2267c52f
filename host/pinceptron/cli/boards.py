"""The `pinceptron boards` command."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

from ..errors import InputError
from . import options
from .terminal import print_json

_PACKAGE_STATE_MESSAGES = {
    "current": "The device package is up to date.",
    "partial": "The device package has only what training needs. `pinceptron flash` completes it.",
    "stale": "The device package is stale. `pinceptron flash` updates it.",
    "absent": "No device package yet. `pinceptron flash` installs it.",
}


def boards(
    pins: Annotated[bool, Option("--pins", help="List what each pin of one board can do.")] = False,
    sensors: Annotated[
        bool, Option("--sensors", help="Scan one board's I2C bus, and name the parts on it.")
    ] = False,
    i2c: Annotated[
        str, Option("--i2c", metavar="SDA,SCL", help="The pins to scan. [default: the chip's]")
    ] = "",
    board: options.Board = None,
    as_json: options.Json = False,
) -> None:
    """List the attached and simulated boards, their firmware and their problems."""
    from ..survey import survey

    if pins and (sensors or i2c):
        raise InputError("--pins and --sensors are separate lists. Use one of them.")
    if sensors or i2c:
        return _print_sensors(board, i2c, as_json)
    if pins or board:
        return _print_pins(board, as_json)
    board_infos = survey()
    if as_json:
        print_json({"boards": [asdict(info) for info in board_infos]})
        return
    name_width = max(len(info.name) for info in board_infos)
    for info in board_infos:
        version = f", MicroPython {info.micropython}" if info.micropython else ""
        print(f"{info.name:{name_width}}  {info.description}{version}")
        if note := info.problem or _PACKAGE_STATE_MESSAGES.get(info.package or ""):
            print(f"{'':{name_width}}  {note}")
    if all(info.kind == "simulated" for info in board_infos):
        print(
            "\nNo board is attached. Use a cable that carries data. A Pico with no MicroPython "
            "shows only if you hold BOOTSEL while you plug it in."
        )


def _print_sensors(board: str | None, i2c: str, as_json: bool) -> None:
    from ..acquisition.sensor_catalog import SENSOR_TYPES
    from ..survey import query_sensors

    pins = list(map(int, options.parse_number_list(i2c, int, "--i2c"))) if i2c else None
    (sda, scl), parts = query_sensors(board, pins)
    if as_json:
        return print_json({"sda": sda, "scl": scl, "parts": [asdict(part) for part in parts]})
    hint = ":" if parts else " has no part. Check 3V3 and GND, or give other pins with --i2c."
    print(f"I2C with SDA on pin {sda} and SCL on pin {scl}{hint}")
    for part in parts:
        readings = ", ".join(f"{name} ({unit})" for name, unit in part.readings.items())
        known = f"{part.title}: --sensor {part.sensor} reads {readings}"
        print(
            f"  {part.address:#04x}  {known if part.sensor else 'unknown: write a --sensor file'}"
        )
    others = (name for name, sensor_type in SENSOR_TYPES.items() if not sensor_type.addresses)
    print(f"A scan cannot find {', '.join(others)}.")


def _print_pins(board: str | None, as_json: bool) -> None:
    from ..survey import query_pins

    chip, pins = query_pins(board)
    if as_json:
        return print_json({"chip": chip, "pins": [asdict(pin) for pin in pins]})
    print(f"The pins of this {chip}. An output can also be PWM.")
    for pin in pins:
        print(f"  {pin.number:2}  {', '.join(pin.uses) or '-':28}{pin.note}".rstrip())
