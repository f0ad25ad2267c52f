"""Streams live readings from a board, at a rate that its own clock keeps."""

import struct
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np

from pinceptron_device.core.formats import MAX_POLL_RATE_HZ
from pinceptron_device.gpio.chips import has_microphone
from pinceptron_device.link.frames import BLOCK_HEADER

from ..boards.connection import Connection
from ..boards.rpc import rpc_pins, rpc_sensors
from ..errors import BoardError, InputError
from .sensor_loading import load_sensor_names
from .sensor_settings import check_sensor_rate, limit_rate
from .sensor_spec import SensorSpecs
from .user_modules import remove_uploaded_imports
from .wiring import PinNames, Wiring, translate_device_errors

DEFAULT_RATE_HZ, DEFAULT_AUDIO_RATE_HZ = 50, 8000
_MIN_RATE_HZ, _MAX_BLOCK_RATE_HZ, _MAX_AUDIO_RATE_HZ = 0.01, 20_000, 48_000
_SAMPLE_TIMEOUT_S = 3  # how long a board may deliver nothing, or nothing but errors
_SAMPLES_PER_BLOCK = 160


class Sample(NamedTuple):
    tick: int  # counts periods from 0; a jump shows that samples were dropped
    readings: tuple[float, ...]
    button: int | None  # the index of the one button that was held


def compute_period_us(rate: float) -> int:
    """Return the period in microseconds for polling at `rate` Hz, which must be in range."""
    _check_rate(rate, MAX_POLL_RATE_HZ)
    return round(1e6 / rate)


def needs_block_sampling(wiring: Wiring, rate: float) -> bool:
    """Whether hardware must clock the inputs of `wiring` at `rate` Hz, which must be in range."""
    if has_microphone(wiring.inputs):
        if not (DEFAULT_AUDIO_RATE_HZ <= rate <= _MAX_AUDIO_RATE_HZ and rate == int(rate)):
            raise InputError(f"A microphone's --rate is an integer, 8000 to 48000, not {rate:g}.")
        return True
    if not wiring.sensors and all(name.startswith("adc") for name in wiring.inputs):
        _check_rate(rate, _MAX_BLOCK_RATE_HZ)
    else:
        hint = f" With adc inputs alone, it may be {_MAX_BLOCK_RATE_HZ}."
        _check_rate(rate, MAX_POLL_RATE_HZ, hint)
    return rate > MAX_POLL_RATE_HZ


def _check_rate(rate: float, max_rate: int, hint: str = "") -> None:
    if not _MIN_RATE_HZ <= rate <= max_rate:
        raise InputError(
            f"--rate must be from {_MIN_RATE_HZ} to {max_rate} a second, not {rate:g}.{hint}"
        )


class Sampler:
    """Samples the pins `inputs` and `sensor` through `connection`, until `close`.

    `sensor` is a part's name or a file, as for `--sensor`, or a list of those. `buttons` are pins
    that label samples. `rate` is in Hz: by default 50, or less for a slow sensor, or 8000 for a
    microphone. Other calls may use the connection meanwhile.

    `features` names the readings, and `dropped` counts the samples that were never received.
    `sensor_error` is the last exception that the sensor raised, each of which drops a sample.
    """

    def __init__(
        self,
        connection: Connection,
        inputs: PinNames = (),
        *,
        sensor: SensorSpecs = None,
        buttons: PinNames = (),
        rate: float | None = None,
    ) -> None:
        self.connection = connection
        self.wiring = Wiring.parse(inputs, buttons, sensor)
        self.is_audio = has_microphone(self.wiring.inputs)
        default_rate = DEFAULT_AUDIO_RATE_HZ if self.is_audio else DEFAULT_RATE_HZ
        self.rate = limit_rate(self.wiring.sensors, default_rate) if rate is None else rate
        self.sensor_error: str | None = None
        self._uses_blocks = needs_block_sampling(self.wiring, self.rate)
        check_sensor_rate(self.wiring.sensors, bool(self.wiring.inputs), self.rate)
        self._next_tick = 0
        self._last_sample_time_s = connection.board.get_time_s()
        self._is_sensor_failing = False  # whether it has raised since its last reading
        try:
            connection.run_with_reconnect(self._start)
        except InputError:
            remove_uploaded_imports(connection, self.wiring.sensors)
            raise
        self.dropped = self._tick_offset = 0

    def read(self, wait_s: float = 0.04) -> list[Sample]:
        """Return the samples since the last call. If there are none, retry once after `wait_s`.

        If the connection is lost, this waits for the board and resumes sampling.
        """
        samples = self.connection.run_with_reconnect(self._fetch_samples)
        if not samples and wait_s:
            samples = self.connection.run_with_reconnect(lambda: self._fetch_samples(wait_s))
        return samples

    def close(self) -> None:
        """Stop sampling."""
        with suppress(BoardError):
            self.connection.call(rpc_pins.stop_sampling)
            remove_uploaded_imports(self.connection, self.wiring.sensors)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self) -> None:
        connection, wiring = self.connection, self.wiring
        self.features = wiring.check(connection, load_sensor_names(connection, wiring.sensors))
        pins = wiring.inputs, wiring.teach
        if self._uses_blocks:
            with translate_device_errors():
                connection.call(rpc_pins.start_block_sampling, *pins, self.rate, _SAMPLES_PER_BLOCK)
        elif wiring.sensors:
            wiring.start_sensors(connection, self.rate, is_continuous=True)
            may_repeat = self.rate > limit_rate(wiring.sensors, self.rate)
            period_us = compute_period_us(self.rate)
            connection.call(rpc_sensors.start_sampling, *pins, period_us, may_repeat)
        else:
            connection.call(rpc_pins.start_sampling, *pins, compute_period_us(self.rate))
        self._start_time_s = connection.board.get_time_s()
        self._reconnect_count = connection.reconnect_count
        # The board counts ticks from 0 again, so the outage must show as dropped samples.
        outage_s = self._start_time_s - self._last_sample_time_s
        self._tick_offset = self._next_tick + int(outage_s * self.rate) + 1

    def _fetch_samples(self, wait_s: float = 0) -> list[Sample]:
        connection = self.connection
        if self._reconnect_count != connection.reconnect_count:
            self._start()
        if wait_s:
            connection.board.read(wait_s)  # advances the board's time, simulated or not
        records, error = (
            (self._fetch_blocks(), None)
            if self._uses_blocks
            else connection.call(rpc_pins.read_samples)
        )
        samples = [
            Sample(self._tick_offset + tick, tuple(readings), button if button >= 0 else None)
            for tick, readings, button in records
        ]
        self.sensor_error = error or self.sensor_error
        self._is_sensor_failing = not samples and (self._is_sensor_failing or bool(error))
        if samples:
            self.dropped += samples[-1].tick + 1 - self._next_tick - len(samples)
            self._next_tick = samples[-1].tick + 1
            self._last_sample_time_s = connection.board.get_time_s()
        else:
            self._check_timeout()
        return samples

    def _fetch_blocks(self) -> list[Any]:
        """Return records as `rpc_pins.read_samples` does, with ADC readings from 0 to 65535."""
        block_format = f"{BLOCK_HEADER}{2 * _SAMPLES_PER_BLOCK * len(self.features)}s"
        blocks, records = self.connection.call(rpc_pins.read_blocks), []
        for tick, button, data in struct.iter_unpack(block_format, blocks):
            rows = np.frombuffer(data, "<i2").reshape(_SAMPLES_PER_BLOCK, -1).astype(int)
            rows += 0 if self.is_audio else 32768
            records += [(tick + index, row, button) for index, row in enumerate(rows.tolist())]
        return records

    def _check_timeout(self) -> None:
        board = self.connection.board
        elapsed_s = board.get_time_s() - max(self._last_sample_time_s, self._start_time_s)
        if elapsed_s <= _SAMPLE_TIMEOUT_S + 3 / self.rate:
            return
        if self._is_sensor_failing:
            raise BoardError(
                f"The sensor keeps failing with {self.sensor_error}. Check its wiring."
            )
        raise BoardError(
            f"{board.name} has taken no sample for {elapsed_s:.0f} s, so its timer is not firing. "
            "A sensor's file must not use timer 0, and an ESP32-C6 needs MicroPython 1.26 or "
            "later: `pinceptron flash --firmware` installs it."
        )
