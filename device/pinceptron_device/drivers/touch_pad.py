"""An ESP32's capacitive touch pad, through the firmware's driver."""

import machine

from ..core.viper import Any, const
from ..sensors.sensor_driver import SensorDriver

_FIRST_MEASUREMENT_MS = const(100)


class TouchPad(SensorDriver):
    """Reads the counts of the pin of the option "pin"."""

    is_slow = False

    def iter_steps(self) -> Any:
        self._pad = machine.TouchPad(machine.Pin(self.options["pin"]))  # pyright: ignore
        yield _FIRST_MEASUREMENT_MS
        self.publish_values([self._pad.read()])

    def measure(self):
        self.values[0] = self._pad.read()
