"""The fault log of a running board, for its console, its fault pin and `pinceptron watch`."""

from .protocols import Callable
from .viper import const

_MAX_PRINTED = const(8)  # messages; printing to an open but unread console would block the loop
_MAX_MESSAGE_LENGTH = const(120)  # characters


class Faults:
    """`active` maps each faulty component to its message. `count` and `last_message` persist.

    `drive_pin(level)` sets the fault pin. It is None if there is no such pin.
    """

    retained_names = "active", "count", "last_message"  # across a deep sleep

    def __init__(self, drive_pin: "Callable[[int], object] | None" = None):
        self._drive_pin, self._pin_level = drive_pin, 0
        self.active: dict[str, str] = {}
        self.count = self._printed_count = 0
        self.last_message: str | None = None

    def report(self, name: str, error: object):
        """Record `error`, a message or an exception, as the fault of the component `name`."""
        message = (error if isinstance(error, str) else repr(error))[:_MAX_MESSAGE_LENGTH]
        self.count += name not in self.active
        self.active[name] = message
        if message != self.last_message and self._printed_count < _MAX_PRINTED:
            self._printed_count += 1
            print("pinceptron:", message)
        self.last_message = message
        self.set_pin(self._pin_level)

    def clear(self, name: str):
        """Remove the fault of the component `name`, if it has one."""
        if self.active.pop(name, None):
            self.set_pin(self._pin_level)

    def set_pin(self, level: int):
        """Drive the fault pin to `level`, 0 or 1. It stays high while examples cannot be saved."""
        self._pin_level = level
        if self._drive_pin:
            self._drive_pin(level or "save" in self.active)
