"""Attaches mock sensors to simulated boards: I2C parts to unix, and pin-level ones to the Pico."""

from pathlib import Path

from pinceptron.acquisition.sensor_catalog import SENSOR_TYPES

_MOCK_SOURCE = Path(__file__).with_name("mock_motion_sensors.py").read_text()


def attach_motion_sensor(storage, name, signal, prelude=""):
    """Give the unix board in `storage` the part `name`. `signal` is an expression of `time_ms`."""
    address = SENSOR_TYPES[name].addresses[-1]
    setup = f"{prelude}\nPARTS[{address}] = {name.upper()}(lambda time_ms: {signal})\n"
    (storage / "lib/_i2c.py").write_text(_MOCK_SOURCE + setup)


def read_samples(sampler, count):
    samples = []
    while len(samples) < count:
        samples += sampler.read()
    return samples[:count]


class SingleWirePart:
    """A part on the open-drain `pin` of `pico`, whose low pulses go to `handle_pulse`."""

    def __init__(self, pico, pin):
        self.is_plugged = True
        self._clock, self._pad = pico.mcu.clock, pico.mcu.gpio[pin]
        self._is_low, self._fall_ns = False, 0
        self._pad.set_input_value(True)
        self._pad.add_listener(self._handle_change)

    def pull_low(self, start_us, duration_us):
        for delay_us, level in (start_us, False), (start_us + duration_us, True):
            alarm = self._clock.create_alarm(lambda level=level: self._pad.set_input_value(level))
            alarm.schedule(1000 * delay_us)

    def handle_fall(self):
        pass

    def _handle_change(self, *_):
        is_low = self._pad.output_enable and not self._pad.output_value
        if self.is_plugged and is_low != self._is_low:
            self._is_low = is_low
            if is_low:
                self._fall_ns = self._clock.nanos
                self.handle_fall()
            else:
                self.handle_pulse((self._clock.nanos - self._fall_ns) / 1000)


class MockDHT22(SingleWirePart):
    """Responds with `frame`, at the shortest timings of its manual."""

    frame = b""
    start_us = 20  # of the response; a negative time simulates a board that listens late

    def handle_pulse(self, width_us):
        if 800 <= width_us <= 20_000:
            if self.start_us > 0:
                self.pull_low(self.start_us, 75)
            start_us = self.start_us + 75 + 75
            for bit in f"{int.from_bytes(self.frame):040b}0":
                self.pull_low(start_us, 48)
                start_us += 48 + (68 if bit == "1" else 22)


class MockDS18B20(SingleWirePart):
    """Its scratchpad becomes `measurement` 750 ms after CONVERT T."""

    measurement, scratchpad = b"", bytes.fromhex("50054b467fff0c101c")
    _input_bits, _output_bits = "", ()

    def handle_fall(self):
        if self._output_bits and self._output_bits.pop(0) == "0":
            self.pull_low(1, 20)

    def handle_pulse(self, width_us):
        if width_us > 470:  # the firmware times 480 us by a clock of whole microseconds
            self._input_bits = ""
            return self.pull_low(30, 120)
        self._input_bits = str(int(width_us < 15)) + self._input_bits
        command = int(self._input_bits, 2) if len(self._input_bits) == 16 else None
        if command == 0x44CC:
            alarm = self._clock.create_alarm(lambda: setattr(self, "scratchpad", self.measurement))
            alarm.schedule(750e6)
        elif command == 0xBECC:
            self._output_bits = list(f"{int.from_bytes(self.scratchpad, 'little'):072b}"[::-1])


class MockHX711:
    """Converts every 100 ms, giving `counts` and then one more each time.

    `corruptions` are the 25 bits that replace the next conversions. It has a gain of 64, as another
    program may leave it, until a long pulse powers it down.
    """

    def __init__(self, pico, dout, sck, counts):
        self.counts, self.corruptions, self.pulse_widths_us = counts - 1, [], []
        self._clock, self._data, self._sck = pico.mcu.clock, pico.mcu.gpio[dout], pico.mcu.gpio[sck]
        self._bits, self._rise_ns, self._gain = [], None, 64
        self._alarm = self._clock.create_alarm(self._convert)
        self._sck.add_listener(self._handle_clock)
        self._convert()

    def _convert(self):
        if len(self._bits) in (0, 25):
            self.counts += 1
            bits = f"{self.counts * self._gain // 128 & 0xFFFFFF:024b}1"
            self._bits = list(self.corruptions.pop(0) if self.corruptions else bits)
            self._data.set_input_value(False)
        self._alarm.schedule(100e6)

    def _handle_clock(self, *_):
        if self._sck.output_value:
            self._rise_ns = self._clock.nanos
            self._data.set_input_value(not self._bits or self._bits.pop(0) == "1")
        elif self._rise_ns:
            self.pulse_widths_us.append((self._clock.nanos - self._rise_ns) / 1000)
            self._rise_ns = None
            if self.pulse_widths_us[-1] > 60:
                self._bits, self._gain = [], 128
                self._data.set_input_value(True)
                self._alarm.schedule(400e6)
