"""Samples a `SensorSet` for the host."""

from time import ticks_diff, ticks_us

from ..core.protocols import Pins
from ..core.viper import Any, const
from .samplers import ReadingSampler

_MAX_POLL_INTERVAL_US = const(10_000)
_MAX_DRAIN_US = const(40_000)  # then the server gets to run for half as long


class SensorSampler(ReadingSampler):
    """Samples `pins` every `period_us`, from when all of their sensors are ready.

    Unless it `may_repeat` a slow sensor's measurement, a sample waits for a new one.
    """

    def __init__(self, pins: Pins, period_us: int, may_repeat: bool):
        self._sensors: Any = pins.sensor
        self._may_repeat, self._sampled_count = may_repeat, None
        self._last_poll_us, self._rest_us = ticks_us(), 0
        self._overflow_count = None
        poll_interval_us = period_us // -(-period_us // _MAX_POLL_INTERVAL_US)  # divides the period
        if self._sensors.fifo_driver:
            poll_interval_us = _MAX_POLL_INTERVAL_US
        self._early_us = poll_interval_us // 2
        super().__init__(pins, period_us, poll_interval_us)

    def _sample(self, _: Any):
        sensors = self._sensors
        if 0 <= ticks_diff(ticks_us(), self._last_poll_us) < self._rest_us:
            return
        try:
            if not sensors.poll():
                return
            if self._sampled_count is None:  # the start-up time is no gap in the recording
                self._sampled_count, self._due_us = -1, ticks_us()
            if sensors.fifo_driver:
                self._drain_fifo(sensors.fifo_driver)
            elif ticks_diff(self._due_us, ticks_us()) > self._early_us:
                return
            elif self._may_repeat or sensors.sample_count != self._sampled_count:
                earlier_tick = self._tick
                super()._sample(None)
                if self._tick != earlier_tick:
                    self._sampled_count = sensors.sample_count
        except Exception as error:
            self.error, self._overflow_count = repr(error), -1

    def _drain_fifo(self, driver: Any):
        pins, start_us = self._pins, ticks_us()
        while ticks_diff(ticks_us(), start_us) < _MAX_DRAIN_US and driver.poll_fifo():
            if self._tick and driver.overflow_count != self._overflow_count:
                # Readings were lost since `_due_us`, which is the time of the last one.
                self._tick += max(1, ticks_diff(start_us, self._due_us) // self._period_us - 1)
            self._overflow_count, self._due_us = driver.overflow_count, start_us
            if self._count_free_slots():
                self._push_item((self._tick, tuple(pins.read()), pins.pressed()))
            self._tick += 1
        self._last_poll_us = ticks_us()
        self._rest_us = ticks_diff(self._last_poll_us, start_us) // 2
