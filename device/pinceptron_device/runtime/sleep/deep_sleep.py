"""An ESP32's deep sleep, which ends in a restart. RTC memory and pad hold carry state across it."""

import json
import time

import machine
from machine import Pin

from ...core.protocols import Settings
from ...core.viper import Any
from ..watchdog import IDLE, Watchdog

_esp32 = __import__("esp32")


class DeepSleep:
    """Sleeps as a deployment's `settings` describe. `watchdog` owns RTC memory's first byte.

    `is_resumed` is whether this start continues an earlier one, and so follows neither a power cut
    nor a press of the reset button. `due_ms` is the `ticks_ms` of the scheduled decision.
    """

    def __init__(self, settings: Settings, watchdog: Watchdog):
        self._settings = settings["every"]
        self._memory: Any = machine.RTC().memory  # pyright: ignore[reportAttributeAccessIssue]
        if machine.reset_cause() != machine.DEEPSLEEP_RESET and not watchdog.hang_context:
            self._memory(b"")
        self._state: dict[str, Any] = json.loads(self._memory()[1:] or "{}")
        self._objects: dict[str, Any] = {}
        self.is_resumed, self._is_held = bool(self._state), True
        # The wall clock runs during sleep. It is used for nothing else, as TLS or NTP may set it.
        remaining_ms = self._state["due"] - _get_wall_time_ms() if self._state else 0
        interval_ms = self._settings["interval_ms"]
        self.due_ms = time.ticks_add(
            time.ticks_ms(), max(-interval_ms, min(remaining_ms, interval_ms))
        )
        if machine.reset_cause() == machine.DEEPSLEEP_RESET:  # which may have released a hold
            for number, level in self._state.get("levels", ()):
                Pin(number, Pin.OUT, value=level)
                _set_hold(number, True)
        for _, numbers in self._settings["wake_sources"]:
            for number in numbers:
                _set_hold(number, False)

    def retain(self, key: str, objects: Any):
        """Restore the `retained_names` of each of `objects` but None, and save them under `key`."""
        self._objects[key] = objects = [each for each in objects if each]
        for each, values in zip(objects, self._state.get(key, ())):
            for name, value in zip(each.retained_names, values):
                setattr(each, name, value)

    def discard_state(self):
        """Retain nothing but the schedule."""
        self._state, self._objects = {}, {}

    def release_outputs(self):
        """Let the outputs show their present levels, in place of those from before the sleep."""
        self._hold_outputs(False)

    def sleep(self, wake_ms: int, due_ms: int):
        """Restart at `wake_ms`, or for a button. That and the next `due_ms` are in `ticks_ms`."""
        for key, objects in self._objects.items():
            self._state[key] = [
                [getattr(each, name) for name in each.retained_names] for each in objects
            ]
        if not self._is_held:
            pins = self._settings["fault_levels"]
            self._state["levels"] = [(number, Pin(number)()) for number, _ in pins]
        self._state["due"] = _get_wall_time_ms() + time.ticks_diff(due_ms, time.ticks_ms())
        self._memory(bytes((IDLE,)) + json.dumps(self._state).encode())
        self._hold_outputs(True)
        self._enable_wake_sources()
        if hasattr(_esp32, "gpio_deep_sleep_hold"):  # without it, `deploy` has checked the pins
            _esp32.gpio_deep_sleep_hold(True)
        machine.deepsleep(max(1, time.ticks_diff(wake_ms, time.ticks_ms())))

    def _hold_outputs(self, is_held: bool):
        if is_held != self._is_held:  # holding a pad again would first release it
            self._is_held = is_held
            for number, _ in self._settings["fault_levels"]:
                _set_hold(number, is_held)

    def _enable_wake_sources(self):
        for name, numbers in self._settings["wake_sources"]:
            pins = [Pin(number, Pin.IN, Pin.PULL_UP) for number in numbers]
            for number in numbers:
                _set_hold(number, True)
            pins = [pin for pin in pins if pin()]  # a stuck button would wake it at once
            if pins:
                getattr(_esp32, name)(pins[0] if name == "wake_on_ext0" else pins, False)


def _set_hold(number: int, is_held: bool):
    Pin(number).init(hold=is_held)  # pyright: ignore[reportCallIssue]


def _get_wall_time_ms() -> int:
    return time.time_ns() // 1_000_000
