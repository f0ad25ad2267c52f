"""Aosong's DHT22, or AM2302, from its manual.

The firmware's driver sleeps for 268 ms for each reading, so a motion sensor's FIFO would overflow.
"""

from time import sleep_us

from machine import Pin, disable_irq, enable_irq, time_pulse_us

from ..core.viper import Any, const, micropython, ptr8
from ..sensors.sensor_driver import SensorDriver

_INTERVAL_MS = const(2000)  # the least that the part allows
_START_PULSE_US = const(1100)
_PULSE_TIMEOUT_US = const(250)
_MIN_ONE_US = const(48)  # a 0 is high for 26 us, and a 1 for 70 us


@micropython.viper
def _receive_bits(pin, data: ptr8) -> bool:
    """Release `pin`, shift its last 40 high pulses into `data`, and return whether 40 arrived.

    Up to two pulses precede those. Code that is not yet in the flash cache may miss them.
    """
    measure_pulse = time_pulse_us
    measure_pulse(pin, 1, 0)  # loads its code into the cache
    pin(1)
    for count in range(43):
        width_us = int(measure_pulse(pin, 1, _PULSE_TIMEOUT_US))
        if width_us < 0:
            return count >= 40
        carry = int(width_us >= _MIN_ONE_US)
        for offset in range(5):
            carry |= data[4 - offset] << 1
            data[4 - offset] = carry
            carry >>= 8
    return False


class DHT22(SensorDriver):
    """Reads degrees Celsius and percent relative humidity from the pin of the option "pin"."""

    def iter_steps(self) -> Any:
        pin = Pin(self.options["pin"], Pin.OPEN_DRAIN, Pin.PULL_UP, value=1)
        yield _INTERVAL_MS // 2
        self._read_values(pin)  # each response has the measurement of the previous request
        has_failed = False
        while True:
            yield _INTERVAL_MS
            values = self._read_values(pin)
            if values:
                self.publish_values(values)
            elif has_failed or self.values is None:  # noise corrupts a single response often
                raise OSError
            has_failed = not values

    def _read_values(self, pin: Pin) -> Any:
        """Return None unless a valid response arrives."""
        data = bytearray(5)
        pin(0)
        sleep_us(_START_PULSE_US)
        state = disable_irq()
        try:
            is_complete = _receive_bits(pin, data)
        finally:
            enable_irq(state)
        if not is_complete or not any(data) or sum(data[:4]) & 0xFF != data[4]:
            return None
        humidity, tenths = data[0] << 8 | data[1], data[2] << 8 | data[3]
        if tenths & 0x8000:  # sign and magnitude, except in some copies of the part
            tenths = tenths - 0x10000 if tenths & 0x4000 else 0x8000 - tenths
        if humidity > 1000 or not -400 <= tenths <= 1250:
            raise ValueError("is out of range, as a DHT11 would be")
        return tenths / 10, humidity / 10
