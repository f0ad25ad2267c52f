"""Avia's HX711, from its datasheet: channel A at a gain of 128."""

from machine import Pin, disable_irq, enable_irq

from ..core.viper import Any, const, micropython
from ..sensors.sensor_driver import SensorDriver

_SETTLING_MS = const(400)
_POLL_INTERVAL_MS = const(5)
_MAX_POLLS = const(60)  # it converts every 100 ms
_FULL_SCALE = const(0x7FFFFF)


@micropython.viper
def _shift_in(clock, data) -> int:
    """Return the 24 data bits, followed by the level of `data` after the 25th pulse."""
    bits = 0
    state = disable_irq()  # a pulse of over 60 us powers the part down
    for _ in range(25):
        clock(1)
        clock(0)
        bits = bits << 1 | int(data())
    enable_irq(state)
    return bits


def _read_conversion(clock: Pin, data: Pin) -> Any:
    """A generator of delays. It returns the next counts, or None if the transfer lost a pulse."""
    for _ in range(_MAX_POLLS):
        yield _POLL_INTERVAL_MS
        if not data():
            bits = _shift_in(clock, data)
            return (bits >> 1 ^ 0x800000) - 0x800000 if bits & 1 else None
    raise OSError


class HX711(SensorDriver):
    """Reads signed 24-bit counts from the pins of the options "dout" and "sck".

    A conversion that ends during a late transfer corrupts it, and there is no checksum. So each
    reading is the median of the last three.
    """

    def power_down(self):
        Pin(self.options["sck"], Pin.OUT, value=1)

    def iter_steps(self) -> Any:
        clock = Pin(self.options["sck"], Pin.OUT, value=0)
        data = Pin(self.options["dout"], Pin.IN, Pin.PULL_UP)
        history: list[int] = []
        reset_count = 0
        while reset_count < 2:
            reset_count += 1
            clock(1)  # a power-down restores the channel, the gain and the count of pulses
            yield 1
            clock(0)
            yield _SETTLING_MS
            while (counts := (yield from _read_conversion(clock, data))) is not None:
                history, reset_count = history[-2:] + [counts], 0
                if len(history) == 3:
                    median = sorted(history)[1]
                    if abs(median) >= _FULL_SCALE:
                        raise ValueError("is saturated, as with a disconnected load cell")
                    self.publish_values((median,))
        raise OSError  # DOUT is stuck low
