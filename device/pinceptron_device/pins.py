"""A board's pins, by name. All are validated against the chip before any is configured."""

from time import ticks_diff, ticks_ms

from .core.formats import MAX_INPUTS, NO_BUTTON, SEVERAL_BUTTONS
from .core.protocols import PinNames, Readings
from .core.values import check_callback, check_range
from .core.viper import Any, const, micropython, ptr32
from .network.layers import allocate_zeros

_DEBOUNCE_MS = const(20)
_OVERSAMPLING_BITS = const(3)  # an ADC reading is the mean of 2^3 conversions
_MAX_EDGE_POLLS = const(100)  # bounds how long Ctrl-C waits for native code to return
_NUMBER_TYPES = (int, float, bool)


def _create_poller(readers: tuple, reader_count: int, values: Any, max_polls: int, default: Any):
    """Return a function that calls `reader_count` `readers` into `values`, up to `max_polls` times.

    It returns `values` as soon as one has changed, or else `default`.
    """

    @micropython.viper
    def poll():
        words, count, remaining_polls = ptr32(values), int(reader_count), int(max_polls)
        has_changed = False
        while remaining_polls:
            remaining_polls -= 1
            for index in range(count):
                value = int(readers[index]())
                if value != words[index]:
                    words[index] = value
                    has_changed = True
            if has_changed:
                return values
        return default

    return poll


def _create_oversampler(read: Any) -> Any:
    @micropython.viper
    def read_mean() -> int:
        total = 0
        for _ in range(1 << _OVERSAMPLING_BITS):
            total += int(read())
        return total >> _OVERSAMPLING_BITS

    return read_mean


class DebouncedButton:
    """An active-low `pin` whose first edge counts at once, and whose bounces are ignored."""

    def __init__(self, pin: Any):
        self._pin = pin
        self._is_pressed = 0
        self._changed_ms: Any = None

    def read(self) -> int:
        """Return 1 while the button is down, else 0."""
        if self._changed_ms is not None:
            if 0 <= ticks_diff(ticks_ms(), self._changed_ms) < _DEBOUNCE_MS:
                return self._is_pressed
            self._changed_ms = None
        if self._pin() == self._is_pressed:
            self._is_pressed ^= 1
            self._changed_ms = ticks_ms()
        return self._is_pressed


def _create_reader(pin: Any, kind: str) -> Any:
    """Return a function that reads `pin`, an input of this `kind`."""
    if kind == "adc":
        return _create_oversampler(pin.read_u16)
    return DebouncedButton(pin).read if kind == "button" else pin


class Pins:
    """Pins(inputs=["adc26", "button2"], outputs=[15], teach=[10, 11], sensor=read)

    `inputs`, `outputs` and `teach` list pin names; `teach` has a button for each class. `sensor` is
    a callable that returns numbers, which follow the inputs' readings. `fault` is the pin that a
    Controller raises in its fault state. `count` is the number of readings; without it, the sensor
    is read once to find out. `order` has the indices of those that `read` returns, by default all.

    Each of `drivers` sets one output's level or duty. It is None for the output "-".
    """

    def __init__(
        self,
        inputs: PinNames = (),
        outputs: PinNames = (),
        teach: PinNames = (),
        sensor: Any = None,
        *,
        fault: "int | str | None" = None,
        count: "int | None" = None,
        order: "list[int] | None" = None,
    ):
        from .gpio.pin_setup import open_pins

        check_callback("sensor", sensor)
        if count is not None:
            check_range("count", count, len(inputs), MAX_INPUTS)
        self.inputs, self.outputs, self.teach, self.sensor = inputs, outputs, teach, sensor
        driven_names = list(outputs) + ["-" if fault is None else fault]
        input_pins, self.drivers, self._button_pins, kinds = open_pins(inputs, driven_names, teach)
        self.fault_driver = self.drivers.pop()
        self.is_digital = bool(inputs) and not sensor and "adc" not in kinds
        self.is_pwm = [kind == "pwm" for kind in kinds[len(inputs) : -1]]
        readers = tuple(map(_create_reader, input_pins, kinds))
        self._pin_values = allocate_zeros("i", len(inputs))
        self._read_pins = _create_poller(
            readers, len(readers), self._pin_values, 1, self._pin_values
        )
        self.poll_edge = _create_poller(
            readers, len(readers), self._pin_values, _MAX_EDGE_POLLS, None
        )
        count = (count or len(inputs) + len(self._read_sensor())) if sensor else len(inputs)
        self._sensor_count, self.order = count - len(inputs), order
        self.count = len(order) if order else count
        self.latest: Any = [0] * self.count if sensor else self._pin_values
        self._button_mask, self._mask_changed_ms = 0, None
        # `read()` returns the present readings, in a sequence that the next call overwrites.
        self.read = self._read_all if sensor else self._read_pins
        self.read_button_mask = self.read_button_mask  # an instance attribute is found faster

    def read_button_mask(self) -> "int | None":
        """Return a bit for each teaching button that is down, or None while they bounce."""
        mask, bit = 0, 1
        for read_level in self._button_pins:
            if not read_level():
                mask |= bit
            bit <<= 1
        if mask != self._button_mask:
            self._button_mask, self._mask_changed_ms = mask, ticks_ms()
        if self._mask_changed_ms is not None:
            if ticks_diff(ticks_ms(), self._mask_changed_ms) < _DEBOUNCE_MS:
                return None
            self._mask_changed_ms = None
        return mask

    def pressed(self) -> int:
        """Return the index of the teaching button that is down; -1 for none, -2 for several."""
        return self.get_button_index(self.read_button_mask() or 0)

    def get_button_index(self, mask: int) -> int:
        """Return the index of the single bit in `mask`, or NO_BUTTON, or SEVERAL_BUTTONS."""
        if mask & (mask - 1):
            return SEVERAL_BUTTONS
        index = NO_BUTTON
        while mask:
            mask >>= 1
            index += 1
        return index

    def _read_all(self) -> Readings:
        self._read_pins()
        return self._merge_readings(self._read_sensor())

    def _merge_readings(self, sensor_values: Readings) -> Readings:
        pin_count = len(self._pin_values)
        if len(sensor_values) != self._sensor_count:
            raise ValueError(
                "the sensor gave %d numbers, not %d" % (len(sensor_values), self._sensor_count)
            )
        for index in range(self.count):
            source = (self.order[index] if self.order else index) - pin_count
            value = self._pin_values[source] if source < 0 else sensor_values[source]
            if not isinstance(value, _NUMBER_TYPES) or value - value:  # or it is NaN or infinite
                raise ValueError("the sensor gave %r" % (value,))
            self.latest[index] = value + 0  # True becomes 1
        return self.latest

    def _read_sensor(self) -> Readings:
        values = self.sensor()
        if values is None or isinstance(values, str):
            raise ValueError("the sensor gave %r" % values)
        return (values,) if isinstance(values, _NUMBER_TYPES) else values
