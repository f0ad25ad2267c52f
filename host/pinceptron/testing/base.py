"""The `board` fixture's interface, and the parts of it that are independent of the board."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

from pinceptron_device.gpio.chips import get_pin_numbers, parse_pin

from .. import pins
from ..acquisition.examples import narrow_to_integers
from ..acquisition.wiring import PinNames, parse_pin_names
from ..boards import Board
from ..boards.connection import Connection
from ..boards.simulation.board import OTHER_BOARDS_HINT, reject_feature
from ..boards.simulation.buses import Buses
from ..boards.simulation.stimuli import FULL_SCALE
from ..errors import InputError
from ..model import Model
from .devices import (
    Encoder,
    I2CDevice,
    RegisterDevice,
    Registers,
    Responder,
    SPIDevice,
    UARTDevice,
    write_sensor,
)
from .program import Answer, Program, Recording

_BOOT_S = 1  # a program that teaches takes over half a second to start
_POLL_INTERVAL_S = 0.002  # bounds the error of an Answer's time
_SETTLE_S = 0.0005  # covers the gap between one output's fall and the next one's rise
_AFTER_ROWS_S, _AFTER_AUDIO_S = 0.05, 0.5  # cover the latency of the last prediction
_DIGITAL_LEVELS = {"pin": (0, 1), "button": (None, 0)}  # for a reading of 0, and of 1


class BoardHarness(ABC):
    """Drives and observes `board`. Pins are GPIO numbers, and times are on the board's clock."""

    def __init__(self, board: Board) -> None:
        self.board, self.name = board, board.name
        self._output = b""
        self._temp_directory = TemporaryDirectory()
        self._program = Program()
        self._sensor: tuple[RegisterDevice, Encoder] | None = None

    @abstractmethod
    def set(self, pin: int, level: int | None) -> None:
        """Hold the input `pin` at `level`, 0 or 1. None leaves it to its pull resistor."""

    def set_analog(self, pin: int, share: float) -> None:
        """Hold the ADC input `pin` at `share` of full scale, from 0 to 1."""
        if not 0 <= share <= 1:
            raise ValueError(f"an analog level is from 0 to 1, not {share}")
        self._set_analog_input(pin, share)

    @abstractmethod
    def level(self, pin: int) -> int:
        """Return the level of the output `pin`, or 0 if it is not driven."""

    @abstractmethod
    def duty(self, pin: int) -> float:
        """Return the fraction of time for which the output `pin` is high."""

    @abstractmethod
    def _set_analog_input(self, pin: int, fraction: float) -> None: ...

    @abstractmethod
    def _restart_program(self) -> None: ...

    def _get_buses(self) -> Buses:
        pytest.skip("only a simulated board can be given a mock device")

    def start_waveform(self, pin: int, levels: NDArray[np.uint16], rate: float) -> None:
        """Start `levels`, 0 to 65535 at `rate` Hz, on an ADC or microphone `pin`. Do not wait."""
        pytest.skip("only a simulated board can be played a recording")

    def connect(self) -> Connection:
        """Stop the program, and return a connection for calls such as `train`. Do not close it."""
        return Connection(self.board)

    def close(self) -> None:
        """Close the board."""
        with self._temp_directory:
            self.board.close()

    @property
    def printed(self) -> str:
        """The program's output since it started."""
        return self._output.decode(errors="replace").replace("\r\n", "\n")

    def wait(self, seconds: float) -> None:
        """Let the program run for `seconds`."""
        deadline = self.board.get_time_s() + seconds
        while (remaining_s := deadline - self.board.get_time_s()) > 0:
            self._output += self.board.read(remaining_s)

    def expect(self, pin: int, level: int, within_s: float = 2) -> None:
        """Wait up to `within_s` seconds (2) for the output `pin` to be at `level`, or fail."""
        self._wait_until(
            lambda: self.level(pin) == level, within_s, lambda: f"pin {pin} did not go to {level}"
        )

    def _wait_until(
        self, condition: Callable[[], bool], timeout_s: float, describe_failure: Callable[[], str]
    ) -> None:
        deadline = self.board.get_time_s() + timeout_s
        while not condition():
            if self.board.get_time_s() > deadline:
                raise AssertionError(
                    f"{describe_failure()} within {timeout_s} s. "
                    f"The board printed {self.printed[-1000:]!r}"
                )
            self.wait(_POLL_INTERVAL_S)

    def press(self, *button_pins: int, seconds: float = 0.1) -> None:
        """Hold `button_pins` at ground for `seconds` (0.1), then release them for 0.1 s."""
        for level, duration_s in ((0, seconds), (None, 0.1)):
            for pin in button_pins:
                self.set(pin, level)
            self.wait(duration_s)

    def power_cycle(self, wait_s: float = _BOOT_S) -> None:
        """Restart the program with only its files, and let it run for `wait_s` seconds (1)."""
        self._output = b""
        self._restart_program()
        self.wait(wait_s)

    def deploy(
        self, model: Model | None = None, wait_s: float = _BOOT_S, **options: Any
    ) -> pins.DeploymentResult:
        """Pass `model` and `options` to `pins.deploy`, power-cycle; wait `wait_s` seconds (1)."""
        result = pins.deploy(model, self.connect(), confirm=lambda _: True, **options)
        self._program = Program.from_deployment(result, model.columns if model else result.features)
        self._attach_microphone(self._program)
        self.power_cycle(wait_s)
        return result

    def run(self, program: Path | str, *other_files: Path | str, wait_s: float = _BOOT_S) -> None:
        """Copy `other_files`, and `program` as main.py; power-cycle; wait `wait_s` seconds (1)."""
        files = self.connect().files
        for path in map(Path, other_files):
            files.write(path.name, path.read_bytes())
        files.write("main.py", Path(program).read_bytes())
        self._program = Program()
        self.power_cycle(wait_s)

    def pull(self, source: str | None = None) -> pins.PullResult:
        """Stop the program, and fetch the model file `source`; by default, the deployed one."""
        return pins.pull(self.connect(), source)

    def i2c(
        self, address: int, registers: Registers | None = None, encode: Encoder | None = None
    ) -> I2CDevice:
        """Stand in for the I2C device at `address`, with the initial values `registers`.

        `encode` maps a reading's numbers to registers. With it, this is the sensor that `sense` and
        `play` drive.
        """
        bus = self._get_buses().i2c
        if not bus:
            reject_feature(self.name, "board.i2c or board.sensor", OTHER_BOARDS_HINT)
        return self._attach_sensor(I2CDevice(bus, address, registers or {}), encode)

    def spi(
        self,
        cs: int | None,
        registers: Registers | None = None,
        encode: Encoder | None = None,
        *,
        respond: Responder | None = None,
        address_mask: int = 0x7F,
        read_level: int = 1,
    ) -> SPIDevice:
        """Stand in for an SPI device that is selected while pin `cs` is low; always, for None.

        A transfer's first byte addresses `registers` with the bits of `address_mask` (0x7F), and is
        a read if its bit 7 equals `read_level` (1). `encode` is as for `i2c`. For another protocol,
        `respond` maps the bytes of a transfer so far to the response from the transfer's start.
        """
        bus = self._get_buses().spi
        if not bus:
            reject_feature(self.name, "board.spi", OTHER_BOARDS_HINT)
        device = SPIDevice(bus, cs, registers or {}, respond, address_mask, read_level)
        return self._attach_sensor(device, encode)

    def uart(
        self,
        uart_id: int,
        respond: Responder | None = None,
        *,
        terminator: bytes = b"\n",
        rx: int | None = None,
        baudrate: int = 115_200,
    ) -> UARTDevice:
        """Stand in for the device on `machine.UART(uart_id)`.

        `respond` gets each request up to and including `terminator` (a newline), and returns the
        response or None. If `terminator` is empty, a request grows byte by byte until it has a
        response. An emulated ESP32 needs the program's `rx` pin and `baudrate` (115,200), unless
        the program sends first.
        """
        lines = self._get_buses().uarts
        if uart_id not in lines:
            reject_feature(self.name, f"board.uart({uart_id})", f"Its ids are {list(lines)}.")
        if rx is not None:
            lines[uart_id].rx_route = rx, baudrate
        return UARTDevice(lines[uart_id], respond, terminator, self._wait_until)

    def sensor(self, names: str | Sequence[str]) -> Path:
        """Return a file for `deploy(sensor=)`, whose values `names` follow `sense` or `play`."""
        path = Path(self._temp_directory.name, "sensor.py")
        address, encode = write_sensor(path, names.split(",") if isinstance(names, str) else names)
        self.i2c(address, encode=encode)
        return path

    def sense(self, *reading: float) -> None:
        """Hold the mock sensor at `reading`."""
        if not self._sensor:
            raise InputError("Nothing stands in for the sensor. Call sensor, or give encode=.")
        device, encode = self._sensor
        device.update(encode(*reading))

    def play(
        self,
        recording: Recording,
        *,
        rate: float | None = None,
        after_s: float | None = None,
        inputs: PinNames = (),
        outputs: Mapping[int | str, str] | None = None,
    ) -> list[Answer]:
        """Play `recording`, a file, a Table or rows. Return the first answer and each change.

        `rate`, in Hz, overrides the recording's own. The outputs are watched for a further
        `after_s` seconds (0.05, or 0.5 for audio). `inputs` and `outputs`, a label for each pin,
        describe a program that `deploy` did not install.
        """
        program = self._program
        if names := parse_pin_names(inputs):
            program = replace(program, inputs=names, columns=names)
        if outputs:
            program = replace(program, outputs={str(pin): label for pin, label in outputs.items()})
        self._attach_microphone(program)
        if after_s is None:
            after_s = _AFTER_AUDIO_S if program.has_microphone else _AFTER_ROWS_S
        return self._play_rows(program, *program.load_recording(recording, rate), after_s)

    def _play_rows(
        self, program: Program, rows: NDArray[np.float64], rate: float, after_s: float
    ) -> list[Answer]:
        read_prediction = partial(program.read_prediction, self.level, self.duty)
        answers = [Answer(0.0, read_prediction())]
        # Digital inputs and the sensor cannot follow a waveform, so the host sets them row by row.
        is_host_driven = self._start_analog_inputs(program.inputs, rows, rate) < rows.shape[1]
        start_s, applied_index = self.board.get_time_s(), -1
        while (time_s := self.board.get_time_s() - start_s) < len(rows) / rate + after_s:
            due_index = int(time_s * rate)
            if is_host_driven and applied_index < min(due_index, len(rows) - 1):
                applied_index = min(due_index, len(rows) - 1)
                self._apply_row(program.inputs, rows[applied_index].tolist())
            if (value := read_prediction()) != answers[-1].value:
                self.wait(_SETTLE_S)
                if value == read_prediction():
                    answers.append(Answer(time_s, value))
            next_row_s = max(1e-6, start_s + (due_index + 1) / rate - self.board.get_time_s())
            self.wait(min(_POLL_INTERVAL_S, next_row_s) if is_host_driven else _POLL_INTERVAL_S)
        return answers

    def _start_analog_inputs(
        self, inputs: tuple[str, ...], rows: NDArray[np.float64], rate: float
    ) -> int:
        """Start a waveform on each analog or audio input, and return their count."""
        columns = [i for i, name in enumerate(inputs) if parse_pin(name)[0] not in _DIGITAL_LEVELS]
        for column in columns:
            name, levels = inputs[column], rows[:, column].round()
            if not 0 <= levels.min() <= levels.max() <= FULL_SCALE:
                raise InputError(f"The recording goes beyond what {name} can read. Scale it.")
            self.start_waveform(get_pin_numbers(name)[-1], levels.astype(np.uint16), rate)
            if name.startswith("adc"):
                self.set_analog(get_pin_numbers(name)[-1], levels[-1] / FULL_SCALE)
        return len(columns)

    def _apply_row(self, inputs: tuple[str, ...], row: list[float]) -> None:
        """Hold the digital `inputs` and the sensor at `row`."""
        for (pin_type, pin), reading in zip(map(parse_pin, inputs), row, strict=False):
            if pin_type in _DIGITAL_LEVELS:
                self.set(pin, _DIGITAL_LEVELS[pin_type][bool(reading)])
        if sensor_reading := row[len(inputs) :]:
            self.sense(*narrow_to_integers(sensor_reading))

    def _attach_sensor[T: RegisterDevice](self, device: T, encode: Encoder | None) -> T:
        if encode:
            self._sensor = device, encode
        return device

    def _attach_microphone(self, program: Program) -> None:
        """Bias any analog microphone of `program` at mid-scale, which is silence."""
        for pin_type, pin in map(parse_pin, program.inputs):
            if pin_type == "mic":
                self.set_analog(pin, 0.5)
