"""The window modality: consecutive readings at a fixed rate form one example."""

from array import array
from time import ticks_diff, ticks_ms

from ..core.manifest import WINDOW_KERNELS, WINDOW_STAGE
from ..core.protocols import (
    Controller,
    ExampleFormat,
    Prediction,
    Readings,
    Rows,
    Settings,
    Smoother,
    TeachingButtons,
    Trigger,
)
from ..core.viper import Any, const
from ..network.layers import allocate_zeros
from ..stream import Stream
from ..window import Window
from .base_input import Input

_MAX_EXACT_FLOAT = const(1 << 24)  # a 32-bit float holds every integer up to this
_EARLY_WAKE_US = const(1000)  # sleep_ms may overshoot by this much


class WindowFormat:
    """The ExampleFormat of lists of readings with the layout `window`."""

    reserve_bytes = 18_000  # mostly for fitting the channels' scales

    def __init__(self, window: Window):
        self.feature_config = window

    def prepare(self):
        from ..scaling import channel_scales  # noqa: F401

    def adopt_features(self, saved_config: Window):
        window = self.feature_config
        if window.has_default_features:
            layout = window.channels, window.length, window.stride
            features = saved_config.features
            self.feature_config = Window(*layout, features, window.rate, window.trigger)
            self.feature_config.has_rest_class = window.has_rest_class

    def has_same_features(self, feature_config: Window) -> bool:
        window = self.feature_config
        return (feature_config.features, feature_config.stride) == (window.features, window.stride)

    def wrap_model(self, model: Any) -> Any:
        from ..scaling.ranges import pack_columns
        from ..scaling.scale_format import UNSCALED
        from ..windows import Windowed

        # A placeholder scaling lets it be saved with too few examples to train. `fit` replaces it.
        window = self.feature_config
        return Windowed(window, model, pack_columns([UNSCALED] * window.channels))

    def convert_example(self, example: Rows) -> Rows:
        return example


class CaptureBuffer:
    """The last `length` unscaled readings of `channels` numbers, as a sequence, oldest first.

    They share one array, since a tuple for each would fragment the heap.
    """

    def __init__(self, length: int, channels: int):
        self._values: Any = allocate_zeros("f", length * channels)
        self._channels, self._oldest_index, self._is_list = channels, 0, False
        self.add = self.add  # binding it for each reading would allocate

    def add(self, readings: Readings):
        """Overwrite the oldest entry with `readings`."""
        values, index = self._values, self._oldest_index
        for reading in readings:
            if abs(reading) > _MAX_EXACT_FLOAT and not self._is_list:
                self._values = values = list(values)
                self._is_list = True
            values[index] = reading
            index += 1
        self._oldest_index = index % len(values)

    def __len__(self) -> int:
        return len(self._values) // self._channels

    def __getitem__(self, index: int) -> Readings:
        start = (self._oldest_index + index * self._channels) % len(self._values)
        return self._values[start : start + self._channels]

    def __iter__(self) -> Any:
        return (self[index] for index in range(len(self)))


class WindowInput(Input):
    """Reads the pins at `rate` Hz, by default the model's. `trigger` is as for a `Stream`.

    The readings go to a sink: the model, the capture buffer while an example is being taught, or
    none while the trainer is busy.
    """

    kernel_modules, stage_modules = WINDOW_KERNELS, (WINDOW_STAGE,)

    def __init__(
        self,
        smooth: "Smoother | None" = None,
        rate: "float | None" = None,
        trigger: "Trigger | bool | None" = None,
    ):
        super().__init__(smooth)
        self._rate, self._trigger = rate, trigger
        self._checked_overruns, self._next_reported_overruns = 0, 1
        self._is_overrun_expected = False
        self._first_overrun_ms = self._last_overrun_ms = ticks_ms()
        self._capture_gap = 0  # readings that are skipped between two taught windows
        self.poll_example = self.poll_example  # an instance attribute is found faster

    @classmethod
    def from_settings(cls, settings: Settings, smooth: "Smoother | None") -> Input:
        rate, level = settings["rate"], settings["signals"]["trigger"]
        if not level:
            return cls(smooth, rate, False)
        from ..motion import Motion

        return cls(smooth, rate, Motion(level))

    def create_example_format(self, settings: Settings) -> ExampleFormat:
        if not settings.get("defers_training"):
            from ..scaling import scale_fitting  # noqa: F401 (native code, so before the trainer)

        signals = settings["signals"]
        window = Window(*signals["window"], rate=settings["rate"], trigger=signals["trigger"])
        window.has_rest_class = signals.get("has_rest_class", False)
        return WindowFormat(window)

    def attach(self, controller: Controller):
        super().attach(controller)
        self._window = window = self._model.feature_config
        self._check_reading_count(window.channels)
        self._rate = self._rate or window.rate
        if not self._rate:
            raise ValueError("windows need the rate at which they were recorded")
        self.stream = Stream(self._model, self._rate, trigger=self._trigger)
        # A gesture's answer lasts as long as the gesture took. Others outlast one lost window.
        is_sporadic = self.stream.trigger and not window.has_rest_class
        lifetime = window.length if is_sporadic else 2 * window.length + window.stride
        self.answer_lifetime = self._remaining_lifetime = self._count_steps(lifetime)
        self.recovery_step_count = self._count_steps(window.length)
        self._capture: Any = self._buttons and CaptureBuffer(window.length, window.channels)
        self._sink: Any = None if self._buttons else self._model

    def poll_readings(self) -> "Readings | None":
        return self._pins.read() if self.stream.poll_clock() else None

    def get_wait_time_us(self) -> int:
        wait_us = self.stream.get_wait_time_us()
        return wait_us - _EARLY_WAKE_US if wait_us > _EARLY_WAKE_US else wait_us

    def poll_example(self, readings: Readings) -> Any:
        stream, sink = self.stream, self._sink
        if stream.overruns != self._checked_overruns:
            self._report_overruns()
        if self._buttons:
            sink = self._select_sink(self._buttons)
        if sink is None or not stream.advance(readings, sink.add):
            return None
        return self._teach_window() if sink is self._capture else sink

    def predict(self, example: Any) -> Prediction:
        """`example` is the model whose ring buffer holds the window."""
        return example.decide()

    def reset_state(self):
        super().reset_state()
        self.stream.restart()

    def request_pause(self) -> bool:
        """Refuse during a gesture. Otherwise the next overrun is not reported as a fault."""
        self._is_overrun_expected = not (self.stream.trigger and self.stream.is_filling())
        return self._is_overrun_expected

    def allocate_snapshot(self) -> array:
        return allocate_zeros("h", self._window.channels * self._window.length)

    def copy_snapshot(self, snapshot: array) -> int:
        return self._sink.ring.copy_to(snapshot)

    def _count_steps(self, reading_count: int) -> int:
        return reading_count

    def _select_sink(self, buttons: TeachingButtons) -> Any:
        stream, trainer, sink = self.stream, self._model, None
        if not (self._sink is self._capture and stream.is_filling()):
            buttons.begin_example()
        if buttons.pending_label is not None:
            sink = self._capture
        elif not trainer.model:
            trainer.fit_store_to_heap()  # so that a board with no room reports that at once
        elif not (trainer.is_stale or buttons.is_teaching()):
            sink = trainer.model
        if sink is not self._sink:
            self._sink, self._answer, self._remaining_lifetime = sink, None, self.answer_lifetime
            is_capturing = sink is self._capture
            window = self._window
            stream.stride = window.length + self._capture_gap if is_capturing else window.stride
            stream.has_rest_windows = window.has_rest_class and not is_capturing
            stream.restart()
        return sink

    def _teach_window(self):
        buttons: Any = self._buttons
        buttons.add_example(self._capture)
        # The gap grows, or a tone whose period divides the window would show only one phase.
        self._capture_gap = self._capture_gap % self._window.length + 1
        self.stream.stride = self._window.length + self._capture_gap

    def _track_overruns(self) -> bool:
        """Record an overrun. Return whether no window has had time to end for two durations."""
        now_ms, window_ms = ticks_ms(), self.stream.period_us * self._window.length // 1000
        if not 0 <= ticks_diff(now_ms, self._last_overrun_ms) <= window_ms:
            self._first_overrun_ms = now_ms
        self._last_overrun_ms = now_ms
        return ticks_diff(now_ms, self._first_overrun_ms) > 2 * window_ms

    def _report_overruns(self):
        stream, controller, faults = self.stream, self._controller, self._controller.faults
        has_just_failed = controller.steps_until_recovery == self.recovery_step_count
        if self._is_overrun_expected or self._sink is None or has_just_failed:
            # Sampling was paused on purpose: to save, to train or for a fault.
            stream.overruns, self._is_overrun_expected = self._checked_overruns, False
            return
        # With a trigger, having no answer is normal.
        is_stalled = self._track_overruns() if stream.trigger else not self._remaining_lifetime
        if controller.steps_until_recovery or is_stalled:
            message = "no window gets done: shorten blocking calls, or lower the rate"
            controller.fail(faults.active.get("loop", message))
        if stream.overruns >= self._next_reported_overruns:  # printing takes time too, so back off
            self._next_reported_overruns = 2 * stream.overruns
            message = "windows that overran: %d. Shorten blocking calls, or lower the rate"
            faults.report("overrun", message % stream.overruns)
            faults.clear("overrun")
        self._checked_overruns = stream.overruns
