"""The base class of a named sensor's driver, which never waits for its hardware."""

from time import ticks_diff, ticks_ms

from ..core.viper import Any, const

_RETRY_DELAY_MS = const(100)


class SensorDriver:
    """`options` come from the host's table of sensors.

    A subclass implements `iter_steps`, and `measure` if it can be read at any time. It raises
    OSError if the part is absent, and ValueError with a predicate, such as "fails its CRC".
    """

    is_slow = True  # whether `iter_steps` makes the measurements, and `values` holds the last one
    uses_fifo = False

    def __init__(self, options: dict):
        self.options = options
        self.values: Any = None  # None until the part is set up, and again after a failure
        self.has_new_values = False
        self.error: str | None = None  # remains until the part gives values again
        self._steps, self._step_ms, self._delay_ms = self.iter_steps(), ticks_ms(), 0

    def iter_steps(self) -> Any:
        """Set up the part and, if `is_slow`, measure forever. Yield each delay, in ms."""
        raise NotImplementedError

    def measure(self):
        """Update `values` now. This is called only if not `is_slow`."""

    def power_down(self):
        """Put the part in its lowest power mode, from which `iter_steps` starts it again."""

    def restart(self, delay_ms: int):
        """Discard `values`, and start again from the setup after `delay_ms`."""
        self._steps, self._step_ms, self._delay_ms = self.iter_steps(), ticks_ms(), delay_ms
        self.values = None

    def poll(self):
        """Run the next step if it is due."""
        if self._steps and not 0 <= ticks_diff(ticks_ms(), self._step_ms) <= self._delay_ms:
            try:
                self._delay_ms, self._step_ms = next(self._steps), ticks_ms()
            except StopIteration:
                self._steps = None
            except Exception as error:
                self.fail(error)

    def publish_values(self, values: Any):
        """Make `values` the present readings, which ends a fault."""
        self.values, self.has_new_values, self.error = values, True, None

    def fail(self, error: Exception):
        """Record `error`, and start again from the setup, which a part loses with its power."""
        self.restart(_RETRY_DELAY_MS)
        if isinstance(error, OSError):
            cause = "does not respond"
        else:
            cause = str(error) if isinstance(error, ValueError) else "raised %r" % error
        self.error = "%s %s: check %s" % (self.options["name"], cause, self.options["wiring"])
