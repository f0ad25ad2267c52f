"""Segments a live signal into windows, and keeps the clock at which it is read."""

from time import ticks_add, ticks_diff, ticks_us

from .core.protocols import Prediction, Readings, Smoother, Trigger
from .core.values import check_callback, check_range
from .core.viper import Any, const

_MAX_TOLERANCE_US = const(1 << 28)  # half of the longest interval that ticks can measure


class Stream:
    """Feeds `model`, a `Windowed`, which predicts once a stride, or after each `trigger`.

    `rate` is the readings a second for `poll`, by default the model's. `trigger` receives each
    reading between windows, and returns true for a window's first. False is no trigger, and the
    default is the model's, except with `smooth`, a `Hold` or a `Vote`. `overruns` counts the
    windows that were dropped because a reading came too late.
    """

    def __init__(
        self,
        model: Any,
        rate: "float | None" = None,
        *,
        trigger: "Trigger | bool | None" = None,
        smooth: "Smoother | None" = None,
    ):
        window = model.feature_config
        if not window:
            raise ValueError("this model takes single readings: call its predict")
        if trigger is None and window.trigger and not smooth:
            from .motion import Motion

            trigger = Motion(window.trigger)
        check_callback("trigger", trigger or None)
        check_callback("smooth", smooth)
        self.model, self.smooth = model, smooth
        self.trigger: Any = trigger
        self.has_rest_windows = window.has_rest_class  # if so, a window that never fires ends too
        self._length, self.stride = window.length, window.stride
        self.overruns = self.period_us = self._period_256ths = self._tolerance_us = 0
        if rate is None and window.rate and 0.01 <= window.rate <= 20_000:
            rate = window.rate
        if rate is not None:
            check_range("rate", rate, 0.01, 20_000.0)
            self.period_us, self._period_256ths = divmod(round(256e6 / rate), 256)
            self._tolerance_us = min(self.period_us * (1 + self._length // 64), _MAX_TOLERANCE_US)
        self._due_us: Any = None
        self._due_256ths = 0
        self._last_pause_us = ticks_add(ticks_us(), -_MAX_TOLERANCE_US)
        self.advance = self.advance  # an instance attribute is found faster
        self.restart()

    def add(self, readings: Readings) -> Prediction:
        """Consume `readings`. Return the answer if they complete a window, and otherwise None."""
        if self._remaining_count > 1:  # the common case of `advance`, whose call takes 13 us
            self.model.add(readings)
            self._remaining_count -= 1
            return None
        if not self.advance(readings, self.model.add):
            return None
        answer = self.model.decide()
        return self.smooth(answer) if self.smooth else answer

    def poll(self, read: Any) -> Prediction:
        """Return `add(read())` if a reading is due, else None. Call it more often than the rate."""
        if not self.poll_clock():
            return None
        try:
            return self.add(read())
        except Exception:
            self.restart()  # a reading is missing
            raise

    def advance(self, readings: Readings, add_reading: Any) -> bool:
        """Call `add_reading(readings)` unless it awaits a trigger. Return if a window ends."""
        remaining_count = self._remaining_count
        if not remaining_count:
            if not self.trigger(readings):
                if not self.has_rest_windows:
                    return False
                add_reading(readings)
                self._rest_count = (self._rest_count + 1) % self._length
                return not self._rest_count
            remaining_count, self._rest_count = self._length, 0
        add_reading(readings)
        if remaining_count > 1:
            self._remaining_count = remaining_count - 1
            return False
        self._remaining_count = 0 if self.trigger else self.stride
        return True

    def skip_readings(self, max_count: int) -> int:
        """Return how many readings, up to `max_count`, reach the next start or end of a window.

        The caller adds all but the last of them to the model itself, and passes that to `advance`.
        """
        gap_count = self._remaining_count - self._length
        count = min(max_count, self._remaining_count if gap_count < 0 else gap_count + 1)
        self._remaining_count -= count - 1
        return count

    def poll_clock(self) -> bool:
        """Return whether a reading is due. If so, the caller must take it."""
        if not self._tolerance_us:
            raise ValueError("polling needs a rate: Stream(model, rate)")
        now_us = ticks_us()
        if self._due_us is None:
            self._due_us = now_us
        late_us = ticks_diff(now_us, self._due_us)
        if late_us > self._tolerance_us or late_us < -self.period_us - 1:  # or ticks have wrapped
            # A window with missing readings would resemble another class, so it restarts. A short
            # pause between two windows loses neither, but frequent ones keep a trigger from firing.
            length, period_us = self._length, self.period_us
            interval_us = ticks_diff(now_us, self._last_pause_us)
            is_frequent = self.trigger and 0 <= interval_us // length < period_us
            if self.is_filling() or is_frequent or not 0 <= late_us // length < period_us:
                self.overruns += 1
            self.restart()
            self._due_us = self._last_pause_us = now_us
        elif late_us < 0:
            return False
        self._due_256ths = (self._due_256ths & 255) + self._period_256ths
        self._due_us = ticks_add(self._due_us, self.period_us + (self._due_256ths >> 8))
        return True

    def get_wait_time_us(self) -> int:
        """Return the time until the next reading is due, which is negative if it is late."""
        return ticks_diff(self._due_us, ticks_us())

    def is_filling(self) -> bool:
        """Whether the next window already has some of its readings."""
        return 0 < self._remaining_count < self._length

    def restart(self):
        """Discard the readings of the incomplete window."""
        self._remaining_count, self._rest_count = 0 if self.trigger else self._length, 0
        if hasattr(self.trigger, "reset"):
            self.trigger.reset()
