"""The row modality for a `SensorSet`, whose slow sensors repeat their last measurement."""

from ..core.protocols import Controller, Prediction, Readings
from ..core.viper import Any
from .base_input import Input
from .row_input import RowInput


class SensorRowInput(RowInput):
    """Steps at its own rate, so that buttons respond, but teaches each measurement only once.

    If all readings come from slow sensors, each measurement is also predicted only once, so that
    smoothing counts measurements.
    """

    def attach(self, controller: Controller):
        super().attach(controller)
        self._sensors: Any = self._pins.sensor
        self._is_ready, self._taught_count, self._predicted_count = False, None, None
        self._poll_pins, self.poll_readings = self._pins.read, self._poll_sensors
        if self._sensors.is_slow and not self._pins.inputs:
            self.decide = self._decide_once

    def start(self, rate: "float | None"):
        super().start(rate)
        self._poll_pins, self.poll_readings = self._poll_clock, self._poll_sensors

    def get_wait_time_us(self) -> int:
        return super().get_wait_time_us() if self._is_ready else 10_000

    def capture_readings(self, readings: Readings):
        if self._sensors.sample_count != self._taught_count:
            buttons: Any = self._buttons
            was_empty, earlier_ms = buttons.is_batch_empty(), self._example_ms
            super().capture_readings(readings)
            if was_empty or self._example_ms != earlier_ms:
                self._taught_count = self._sensors.sample_count

    def close(self):
        self._poll_pins = self._pins.read

    def _poll_sensors(self) -> "Readings | None":
        self._is_ready = self._sensors.poll()
        return self._poll_pins() if self._is_ready else None

    def _decide_once(self, readings: Readings) -> Prediction:
        if self._sensors.sample_count == self._predicted_count:
            self.has_new_answer = False
            return self._answer
        self._predicted_count = self._sensors.sample_count
        return Input.decide(self, readings)
