"""The interval of a deployment that sleeps, its checks, and the settings that it becomes."""

import json
import math
import re
from dataclasses import dataclass, replace
from typing import Any, Self, final

from pinceptron_device.gpio.chips import has_microphone, parse_pin

from ..acquisition.sampler import needs_block_sampling
from ..acquisition.wiring import Wiring
from ..boards.connection import Connection
from ..boards.repl import AWAKE_AFTER_RESET_S
from ..boards.rpc import rpc_pins
from ..errors import InputError
from ..model import Model
from .signals import Signals

_UNITS_S = {"s": 1, "m": 60, "h": 3600}
_MAX_INTERVAL_S = 86_400
_SENSOR_TIMEOUT_S = 4  # allows a DHT22 a second attempt
_HEARTBEAT_S = 3600
_EXPIRY_HEARTBEATS = 2.5  # so that one heartbeat may be lost
_MAX_VOTE_BYTES = 600  # of an ESP32's 2,048 bytes of RTC memory

# The pins that can end a deep sleep, and the function of the module `esp32` that enables them
_RTC_PINS = {
    "ESP32": ((0, 2, 4, 12, 13, 14, 15, 25, 26, 27, 32, 33), "wake_on_ext1"),
    "ESP32S2": (range(22), "wake_on_ext1"),
    "ESP32S3": (range(22), "wake_on_ext1"),
    "ESP32C3": (range(6), "wake_on_gpio"),
    "ESP32C5": (range(7), "wake_on_ext1"),
    "ESP32C6": (range(8), "wake_on_ext1"),
}
# These hold their other pads only after `gpio_deep_sleep_hold`, which some firmware lacks.
_GLOBAL_HOLD_CHIPS = ("ESP32", "ESP32S2", "ESP32S3", "ESP32C3")


@final
@dataclass(frozen=True)
class SleepPlan:
    """A board wakes every `interval_s`, and has `timeout_s` to find its answer."""

    interval_s: int
    timeout_s: float
    is_deep: bool = False  # whether each wake is a restart, as on an ESP32
    wake_sources: tuple[tuple[str, tuple[int, ...]], ...] = ()  # functions, each with its pins

    @classmethod
    def from_options(
        cls, every: str, model: Model, wiring: Wiring, signals: Signals, rate: float | None
    ) -> Self:
        """Return the plan for the interval `every`, such as "5m", or raise InputError.

        The board runs `model` with `signals`, and reads `wiring` at `rate` Hz.
        """
        match = re.fullmatch(r"(\d{1,6}(?:\.\d{1,6})?)([smh])", str(every).strip())
        interval_s = round(float(match[1]) * _UNITS_S[match[2]], 3) if match else 0
        if not 1 <= interval_s <= _MAX_INTERVAL_S or interval_s % 1:
            raise InputError("--every takes whole seconds from 1s to 24h, as in 30s, 5m or 2h.")
        _check_compatibility(model, wiring, signals, rate)
        extractor = model.feature_extractor
        window_s = extractor.length / rate if rate and extractor.traits.needs_fixed_rate else 0
        if window_s >= interval_s:
            raise InputError(f"A window takes {window_s:g} s, so --every must be longer than that.")
        return cls(int(interval_s), _SENSOR_TIMEOUT_S + 2 * window_s)

    @property
    def heartbeat_s(self) -> int:
        """The longest time between two reports over MQTT: a whole number of intervals."""
        return max(1, _HEARTBEAT_S // self.interval_s) * self.interval_s

    @property
    def expiry_s(self) -> int:
        """The silence after which Home Assistant shows the board as unavailable."""
        return math.ceil(_EXPIRY_HEARTBEATS * self.heartbeat_s)

    @property
    def wake_pins(self) -> tuple[int, ...] | None:
        """The buttons that end a deep sleep, or None if the chip uses none."""
        return sum((pins for _, pins in self.wake_sources), ()) if self.is_deep else None

    def adapt_to_chip(self, connection: Connection, wiring: Wiring) -> Self:
        """Return this plan for the chip of `connection`, or raise unless `wiring` suits it."""
        if connection.identity.platform != "esp32":
            return self
        chip_name = connection.call(rpc_pins.check_pins, (), (), ())
        wake_pins, function = _RTC_PINS.get(chip_name, ((), ""))
        functions = connection.repl.run("result=dir(__import__('esp32'))")
        if chip_name in _GLOBAL_HOLD_CHIPS and "gpio_deep_sleep_hold" not in functions:
            for name in _list_driven_pins(wiring):
                if parse_pin(name)[1] not in wake_pins:
                    raise InputError(
                        f"With this firmware the {chip_name} cannot hold {name} during sleep. "
                        f"Use one of the pins {', '.join(map(str, wake_pins))}."
                    )
        if not wiring.teach:
            return replace(self, is_deep=True)
        if function not in functions:
            raise InputError(
                f"No button can wake the {chip_name} with this firmware. Omit --teach or --every."
            )
        numbers = [parse_pin(name)[1] for name in wiring.teach if name != "-"]
        if not (usable := tuple(number for number in numbers if number in wake_pins)):
            raise InputError(
                f"None of the --teach buttons can wake the {chip_name}. Put at least one on "
                f"any of the pins {', '.join(map(str, wake_pins))}."
            )
        sources: tuple[tuple[str, tuple[int, ...]], ...] = ((function, usable),)
        if chip_name == "ESP32":  # whose EXT1 fires only when all of its pins are low
            sources = ("wake_on_ext0", usable[:1]), (function, usable[1:2])
        return replace(self, is_deep=True, wake_sources=sources)

    def to_settings(self, wiring: Wiring, unknown_pin: str | None) -> dict[str, Any]:
        """Return the settings' "every" for `wiring`, whose output `unknown_pin` shows "unknown"."""
        names = _list_driven_pins(wiring)
        return {
            "interval_ms": 1000 * self.interval_s,
            "timeout_ms": round(1000 * self.timeout_s),
            "heartbeat_ms": 1000 * self.heartbeat_s,
            "awake_ms": 1000 * AWAKE_AFTER_RESET_S,
            "wake_sources": self.wake_sources,
            "fault_levels": [
                (parse_pin(name)[1], int(name in (wiring.fault_pin, unknown_pin))) for name in names
            ],
        }


def _list_driven_pins(wiring: Wiring) -> list[str]:
    return [name for name in (*wiring.outputs, wiring.fault_pin) if name and name != "-"]


def _check_compatibility(
    model: Model, wiring: Wiring, signals: Signals, rate: float | None
) -> None:
    traits = model.feature_extractor.traits
    if has_microphone(wiring.inputs) or (traits.computes_features and not traits.needs_fixed_rate):
        raise InputError("A sleeping board cannot listen, and would miss sounds. Omit --every.")
    if signals.trigger is not None:
        raise InputError("A sleeping board would miss the movement of --trigger. Omit --every.")
    if rate is not None and needs_block_sampling(wiring, rate):
        raise InputError(
            f"--rate {rate:g} needs DMA, which cannot pause for sleep. Lower it, or omit --every."
        )
    if any(name.startswith("pwm") for name in wiring.outputs):
        raise InputError("PWM stops while a board sleeps. Use plain --outputs, or omit --every.")
    label_bytes = max((len(json.dumps(label)) + 2 for label in model.classes), default=1)
    if (signals.vote or 0) > (max_count := _MAX_VOTE_BYTES // max(label_bytes, len('"unknown", '))):
        raise InputError(f"A sleeping board keeps up to {max_count} answers. Lower --vote.")
