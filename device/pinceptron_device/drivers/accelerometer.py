"""What the motion sensors share: decoding, and resampling their FIFO to the requested rate."""

from array import array
from time import ticks_diff, ticks_ms

from ..core.viper import Any, const, int32, micropython, ptr8, ptr32
from ..sensors.i2c_driver import I2CDriver

OVERFLOW = -1
_GAIN_BITS = const(12)
_PHASE_BITS = const(16)
_FIFO_TIMEOUT_MS = const(250)  # over six frames at the lowest output data rate
_BURST_FRAMES = const(4)  # a longer backlog is read this many frames at a time
_CHECK_INTERVAL_MS = const(10)  # for how long a FIFO's count, or a check of the settings, is valid


@micropython.viper
def _decode_frame(data: ptr8, start: int, axes: ptr32, end: int):
    """Each axis has four words, up to `end`: offset, gain, previous value and current value."""
    for index in range(0, end, 4):
        high = start + int32(axes[index])
        counts = ((data[high] << 8 | data[high ^ 1]) ^ 0x8000) - 0x8000
        axes[index + 2] = axes[index + 3]
        axes[index + 3] = counts * int32(axes[index + 1]) >> _GAIN_BITS


@micropython.viper
def _interpolate_values(axes: ptr32, phase: int, values: ptr32, count: int):
    """`phase` is the reading's time after the current frame, which is not positive."""
    weight = phase >> _PHASE_BITS - _GAIN_BITS
    for index in range(count):
        current = int32(axes[4 * index + 3])
        values[index] = current + ((current - int32(axes[4 * index + 2])) * weight >> _GAIN_BITS)


class Accelerometer(I2CDriver):
    """Reads milli-g and, with the option "gyro", degrees a second.

    The options "rate" (Hz) and "range" (g) configure the part. With "fifo", its own clock paces the
    readings: `poll_fifo` steps through them, and `overflow_count` counts the gaps.
    """

    is_slow = False
    output_register = fifo_register = 0
    burst_frames = _BURST_FRAMES

    def __init__(self, options: dict):
        super().__init__(options)
        self.uses_fifo, self.has_gyro = options["fifo"], bool(options.get("gyro"))
        self.range_index = (2, 4, 8, 16).index(options["range"])
        self.overflow_count = self._checked_ms = 0
        self.readings = array("i", [0] * (6 if self.has_gyro else 3))  # `values`, unless it is None
        self.status = bytearray(1)

    def configure(self, rate_hz: float) -> "tuple[float, int]":
        """Start the part at `rate_hz` or above. Return its rate in Hz, and its start-up time in ms.

        It sets `gains`, which are each reading's units per 4096 counts, and `offsets`, which are
        the indices of their high bytes in a frame. `last_setting` is a register and its value.
        """
        raise NotImplementedError

    gains: "tuple[int, ...]"
    offsets: "tuple[int, ...]"
    last_setting: "tuple[int, int]"

    def reset_fifo(self):
        """Empty the FIFO, and enable it if `uses_fifo`."""
        raise NotImplementedError

    def count_frames(self) -> int:
        """Return the number of frames in the FIFO, or OVERFLOW if some were lost.

        Up to `headroom_frames` arrive before the next call. A FIFO that an overflow misaligns also
        reports OVERFLOW if it has no room for those.
        """
        raise NotImplementedError

    def read_status(self, register: int) -> int:
        """Return the byte in `register`, without allocating."""
        self.bus.readfrom_mem_into(self.address, register, self.status)
        return self.status[0]

    def iter_steps(self) -> Any:
        self.part_id = self.connect()
        rate_hz = self.options["rate"]
        frame_rate_hz, startup_ms = self.configure(max(25, rate_hz))
        self.write_register(*self.last_setting)
        self.headroom_frames = int(frame_rate_hz * (_CHECK_INTERVAL_MS + 2) / 1000)
        yield startup_ms
        self._frame = bytearray((max(self.offsets) | 1) + 1)
        self._burst = bytearray(len(self._frame) * (self.burst_frames if self.uses_fifo else 0))
        axes = zip(self.offsets, self.gains)
        self._axes = array("i", [word for axis in axes for word in axis + (0, 0)])
        self._phase_step = round(frame_rate_hz / rate_hz * (1 << _PHASE_BITS))
        self._restart_fifo()
        while self.uses_fifo and not self.count_frames():
            self._check_fifo_timeout()
            yield 0
        self._check_settings()
        self.publish_values(self.readings)

    def measure(self):
        if not self.uses_fifo:
            self.bus.readfrom_mem_into(self.address, self.output_register, self._frame)
            _decode_frame(self._frame, 0, self._axes, len(self._axes))
            _interpolate_values(self._axes, 0, self.readings, len(self.readings))
            # After a reset an MPU-6500 measures in another range, and the other parts read zeros.
            if self._is_check_due() or not any(self.values):
                self._checked_ms = ticks_ms()
                self._check_settings()

    def poll_fifo(self) -> bool:
        """Advance `values` to the next reading, and return True; or return False if none is due."""
        if self.values is None:
            return False
        while self._phase > 0:
            if self._offset == len(self._buffer) and not self._try_fill_buffer():
                return False
            _decode_frame(self._buffer, self._offset, self._axes, len(self._axes))
            self._offset += len(self._frame)
            self._phase -= 1 << _PHASE_BITS
        _interpolate_values(self._axes, self._phase, self.readings, len(self.readings))
        self._phase += self._phase_step
        return True

    def _try_fill_buffer(self) -> bool:
        try:
            return self._fill_buffer()
        except (OSError, ValueError) as error:
            self.fail(error)
            return False

    def _fill_buffer(self) -> bool:
        count = self._unread_count
        if not count or self._is_check_due():
            self._checked_ms = ticks_ms()
            count = self.count_frames()
        if count == OVERFLOW:
            self.overflow_count += 1
            self._restart_fifo()
        elif count:
            is_burst = count >= self.burst_frames
            self._buffer = self._burst if is_burst else self._frame
            self._unread_count = count - (self.burst_frames if is_burst else 1)
            self._offset, self._frame_ms = 0, ticks_ms()
            self.bus.readfrom_mem_into(self.address, self.fifo_register, self._buffer)
        else:
            self._check_fifo_timeout()
        return count > 0

    def _restart_fifo(self):
        self.reset_fifo()
        self._buffer: Any = b""
        self._unread_count = 0
        self._offset, self._phase, self._frame_ms = 0, 1 << _PHASE_BITS, ticks_ms()

    def _is_check_due(self) -> bool:
        return not 0 <= ticks_diff(ticks_ms(), self._checked_ms) < _CHECK_INTERVAL_MS

    def _check_fifo_timeout(self):
        if ticks_diff(ticks_ms(), self._frame_ms) > _FIFO_TIMEOUT_MS:
            self._check_settings()
            raise ValueError("does not fill its FIFO")

    def _check_settings(self):
        if self.read_status(self.last_setting[0]) != self.last_setting[1]:
            raise ValueError("lost power")
