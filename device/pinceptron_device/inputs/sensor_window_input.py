"""The window modality for a `SensorSet`, which a motion sensor's FIFO may pace."""

from ..core.protocols import Controller, Readings, Settings, Smoother
from ..core.viper import Any, const
from .base_input import Input
from .window_input import WindowInput

_POLL_INTERVAL_US = const(4000)  # leaves a FIFO of 32 frames at 200 Hz room for a pause of 150 ms


class SensorWindowInput(WindowInput):
    """With a FIFO, a late step catches up, and only an overflow restarts the window."""

    @classmethod
    def from_settings(cls, settings: Settings, smooth: "Smoother | None") -> Input:
        source = super().from_settings(settings, smooth)
        drivers = (entry for entry in settings["sensor"] if isinstance(entry, dict))
        source.has_backlog = any(options.get("fifo") for options in drivers)
        return source

    def attach(self, controller: Controller):
        super().attach(controller)
        self._sensors: Any = self._pins.sensor
        self._fifo_driver = self._sensors.fifo_driver
        self._overflow_count, self._is_waiting = 0, True
        self._read_sensors = self._pins.read
        if self._fifo_driver and not self._pins.order and self._sensors.source_count == 1:
            # Copying and validating each reading would take a Pico longer than all the rest.
            self.latest_readings = readings = self._fifo_driver.readings
            self._read_sensors = lambda: readings
        self.poll_readings = self.poll_readings  # an instance attribute is found faster

    def poll_readings(self) -> "Readings | None":
        fifo_driver, was_waiting = self._fifo_driver, self._is_waiting
        self._is_waiting = True
        if (was_waiting or not fifo_driver) and not self._sensors.poll():
            return None
        if not fifo_driver:
            self._is_waiting = False
            return super().poll_readings()
        if fifo_driver.poll_fifo():
            readings = self._read_sensors()
            self._is_waiting = False
            return readings
        if fifo_driver.overflow_count != self._overflow_count:
            self._overflow_count = fifo_driver.overflow_count
            self.stream.overruns += 1
            self.stream.restart()
        return None

    def get_wait_time_us(self) -> int:
        if self._is_waiting:
            return _POLL_INTERVAL_US
        return 0 if self._fifo_driver else min(super().get_wait_time_us(), _POLL_INTERVAL_US)
