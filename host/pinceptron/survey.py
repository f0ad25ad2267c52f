"""Discovers the attached boards. It installs nothing, and restarts each board's program."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from serial.tools.list_ports_common import ListPortInfo

from pinceptron_device.gpio.chips import Chip

from .acquisition.sensor_catalog import DEFAULT_PINS
from .acquisition.sensor_scan import DetectedPart, scan_bus
from .boards.esp32.chips import EMULATED_CHIPS, check_emulator
from .boards.install import Identity, identify_board
from .boards.serial_port import has_board_vendor, list_usb_ports
from .boards.simulation.images import PICO_FIRMWARE
from .boards.unix import board as unix
from .errors import InputError, PinceptronError, convert_to_input_error
from .firmware.chip_query import query_remote_chip
from .firmware.drives import format_mount_hint, list_boot_drives, list_unmounted_disks
from .session import open_repl
from .toolchain.compiler import DevicePackage

_MAX_CONCURRENT_PORTS = 16
_ROLE_AND_TYPE_BY_USE = {
    "input": ("input", "pin"),
    "button": ("input", "button"),
    "adc": ("input", "adc"),
    "output": ("output", "pin"),
}


@dataclass(frozen=True)
class BoardInfo:
    """One possible value of `--board`. The fields are the keys of `boards --json`."""

    name: str
    kind: str  # "port", "drive" or "simulated"
    description: str
    micropython: str | None = None
    arch: str | None = None
    package: str | None = None  # "current", "partial", "stale" or "absent"
    problem: str | None = None  # with its remedy


@dataclass(frozen=True)
class PinInfo:
    """One GPIO's capabilities. The fields are the keys of `boards --pins --json`."""

    number: int
    uses: tuple[str, ...]  # of "input", "button", "adc" and "output", which includes PWM
    note: str  # why it has no use, or a warning


def survey() -> list[BoardInfo]:
    """Describe every USB serial port, every boot drive, and the simulated boards."""
    with ThreadPoolExecutor(_MAX_CONCURRENT_PORTS) as pool:
        ports = list(pool.map(_probe_port, list_usb_ports()))
    return [*ports, *_describe_drives(), *_describe_simulated_boards()]


def query_pins(board_name: str | None) -> tuple[str, list[PinInfo]]:
    """Return the chip's name and its pins, for `board_name` or else the only attached board."""
    with open_repl(board_name) as repl:
        chip_description = query_remote_chip(repl)
    with convert_to_input_error():
        chip = Chip(*chip_description)
    return chip.name, [_describe_pin(chip, number) for number in range(chip.last_pin + 1)]


def query_sensors(
    board_name: str | None, pins: Sequence[int] | None = None
) -> tuple[Sequence[int], list[DetectedPart]]:
    """Scan I2C on `board_name`, or else the only attached board. Return the pins and the parts.

    `pins` are the numbers of SDA and SCL, by default those of the chip's sensors.
    """
    with open_repl(board_name) as repl:
        with convert_to_input_error():
            chip = Chip(*query_remote_chip(repl))
        pins = pins or (DEFAULT_PINS[chip.name]["sda"], DEFAULT_PINS[chip.name]["scl"])
        if len(pins) != 2 or pins[0] == pins[1] or min(pins) < 0:
            raise InputError("--i2c takes the numbers of two pins, SDA and SCL, as in 4,5.")
        for number in pins:
            if reason := chip.get_restriction("output", "pin", number):
                raise InputError(f"Pin {number} {reason} on the {chip.name}. Give another --i2c.")
        return pins, scan_bus(repl, chip, *pins)


def _describe_pin(chip: Chip, number: int) -> PinInfo:
    restrictions = {
        use: chip.get_restriction(role, pin_type, number)
        for use, (role, pin_type) in _ROLE_AND_TYPE_BY_USE.items()
    }
    uses = tuple(use for use, restriction in restrictions.items() if not restriction)
    warning = "read at power-on, or seldom brought out" if number in chip.discouraged_pins else ""
    return PinInfo(number, uses, restrictions["input"] or warning)


def _probe_port(port: ListPortInfo) -> BoardInfo:
    description = f"{port.product or port.description} ({port.vid:04x}:{port.pid:04x})"
    if not has_board_vendor(port):
        problem = "Not a known maker of boards, so it was left alone. To try it, use --board."
        return BoardInfo(port.device, "port", description, problem=problem)
    try:
        with open_repl(port.device) as repl:
            identity = identify_board(repl)
    except PinceptronError as error:
        return BoardInfo(port.device, "port", description, problem=str(error))
    package = None if identity.incompatibility else _get_package_state(identity)
    details = (identity.machine, identity.version, identity.arch, package, identity.incompatibility)
    return BoardInfo(port.device, "port", *details)


def _get_package_state(identity: Identity) -> str:
    package = DevicePackage(identity.arch or "x64")
    builds = package, package.create_fallback()
    if any(identity.has_package(build, identity.entry_modules) for build in builds):
        return "partial" if identity.entry_modules else "current"
    return "stale" if identity.package_file_count else "absent"


def _describe_drives() -> list[BoardInfo]:
    drives = [(drive.path, drive.chip, drive.install_hint) for drive in list_boot_drives()]
    drives += [
        (disk, chip, format_mount_hint(disk)) for disk, chip in list_unmounted_disks().items()
    ]
    return [
        BoardInfo(str(path), "drive", f"{chip} in its bootloader", problem=hint)
        for path, chip, hint in drives
    ]


def _describe_simulated_boards() -> Iterator[BoardInfo]:
    problem = None if unix.is_available() else "It needs x86-64 Linux or macOS. Use pico-emulator."
    yield BoardInfo("unix", "simulated", "MicroPython's unix port", problem=problem)
    yield _describe_emulator(
        "pico-emulator", "Raspberry Pi Pico", PICO_FIRMWARE.is_downloaded, None
    )
    for name, chip in EMULATED_CHIPS.items():
        yield _describe_emulator(name, chip.title, chip.is_downloaded, check_emulator())


def _describe_emulator(
    name: str, title: str, is_downloaded: bool, problem: str | None
) -> BoardInfo:
    note = "" if is_downloaded else ", whose firmware is downloaded on first use"
    return BoardInfo(name, "simulated", f"an emulated {title}{note}", problem=problem)
