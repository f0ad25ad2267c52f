"""Joins the readings of named sensors and of users' sensor files."""

from ..core.protocols import Readings
from ..core.viper import Any


def _create_driver(options: dict) -> Any:
    module_name, class_name = options["driver"].split(".")
    module = getattr(__import__("pinceptron_device." + module_name), module_name)
    return getattr(module, class_name)(options)


class SensorSet:
    """The `sensor` of a `Pins`. Call it only while `poll` returns True.

    Each of `entries` is a driver's options, or else the argument with which `open_script` returns a
    file's `read` function. `fifo_driver` is the driver whose FIFO paces the readings, or None.
    `sample_count` changes whenever every slow sensor has made a new measurement. `is_slow` is
    whether the readings change only then.
    """

    def __init__(self, entries: Any, open_script: Any):
        self._sources = [
            _create_driver(entry) if isinstance(entry, dict) else open_script(entry)
            for entry in entries
        ]
        self._drivers: list[Any] = [source for source in self._sources if not callable(source)]
        self._slow_drivers = [driver for driver in self._drivers if driver.is_slow]
        self.fifo_driver: Any = ([None] + [d for d in self._drivers if d.uses_fifo])[-1]
        self.is_slow = len(self._slow_drivers) == len(entries)
        self.source_count, self.sample_count = len(entries), 0
        self._values: list[Any] = []

    def poll(self) -> bool:
        """Advance each driver, and return whether all have values. Raise OSError for a fault."""
        is_ready, error = True, None
        for driver in self._drivers:
            driver.poll()
            is_ready, error = is_ready and driver.values is not None, error or driver.error
        if is_ready:
            self._count_sample()
            return True
        while self.fifo_driver and self.fifo_driver.poll_fifo():
            pass  # these readings have no values of the other sensors
        if error:
            raise OSError(error)
        return False

    def power_down(self):
        """Put the parts to sleep. The next `poll` starts them again."""
        for driver in self._drivers:
            try:
                if driver.values is not None:
                    driver.power_down()
            except OSError:
                pass  # the next start reports a missing part
            driver.restart(-1)

    def __call__(self) -> Readings:
        end = 0
        for source in self._sources:
            values = self._read_source(source)
            if self.source_count == 1:
                return values
            end = self._store_values(values, end)
        while len(self._values) > end:
            self._values.pop()
        return self._values

    def _read_source(self, source: Any) -> Any:
        if callable(source):
            values = source()
            return (values,) if values is None or isinstance(values, (int, float, bool)) else values
        try:
            source.measure()
        except (OSError, ValueError) as error:
            source.fail(error)
        if source.error:
            raise OSError(source.error)
        return source.values

    def _store_values(self, values: Any, index: int) -> int:
        """Copy `values` to `index` of the reused list, and return the next index."""
        for value in values:
            if index == len(self._values):
                self._values.append(value)
            self._values[index] = value
            index += 1
        return index

    def _count_sample(self):
        for driver in self._slow_drivers:
            if not driver.has_new_values:
                return
        for driver in self._slow_drivers:
            driver.has_new_values = False
        self.sample_count = self.sample_count + 1 & 0xFFFFFF
