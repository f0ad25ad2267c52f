"""The row modality: each set of readings is one example."""

from time import ticks_add, ticks_diff, ticks_ms, ticks_us

from ..core.protocols import Controller, ExampleFormat, Readings, Settings, Smoother
from ..core.viper import Any, const
from .base_input import Input

_DEFAULT_RATE_HZ = const(100)
_EXAMPLE_INTERVAL_MS = const(50)  # between examples while a teaching button is down


class RowFormat:
    """The ExampleFormat of rows, which need no feature extractor."""

    feature_config = None
    reserve_bytes = 0

    def prepare(self):
        from ..scaling import scale_fitting  # noqa: F401

    def adopt_features(self, saved_config: object):
        pass

    def has_same_features(self, feature_config: object) -> bool:
        return not feature_config

    def wrap_model(self, model: Any) -> Any:
        return model

    def convert_example(self, example: Readings) -> Readings:
        return example


class RowInput(Input):
    """Reads the pins at every `Controller.step`, and under `run` at a fixed rate or at each edge.

    `rate` in Hz applies if `run` is given none. With neither, digital inputs are read at each edge
    unless they are smoothed or taught, and all others at 100 Hz.
    """

    max_press_ms = 60_000

    def __init__(self, smooth: "Smoother | None" = None, rate: "float | None" = None):
        super().__init__(smooth)
        self._rate, self._period_us = rate, 0
        self._example_ms = ticks_ms()

    @classmethod
    def from_settings(cls, settings: Settings, smooth: "Smoother | None") -> Input:
        return cls(smooth)

    def create_example_format(self, settings: Settings) -> ExampleFormat:
        return RowFormat()

    def attach(self, controller: Controller):
        super().attach(controller)
        if self._model.feature_config:
            raise ValueError("this model answers for windows: run it with a Watcher")
        self._check_reading_count(self._model.config.inputs)
        self.poll_readings = self._pins.read
        if not self.smooth:
            self.decide = self._model.predict  # saves three calls between an edge and its output

    def start(self, rate: "float | None"):
        rate = rate or self._rate
        needs_clock = rate or self.smooth or self._buttons  # edges alone would never end a Hold
        self.is_edge_triggered = self._pins.is_digital and not needs_clock
        self.poll_readings = self._pins.poll_edge if self.is_edge_triggered else self._poll_clock
        self._period_us, self._due_us = round(1_000_000 / (rate or _DEFAULT_RATE_HZ)), ticks_us()
        self.reset_state()

    def get_wait_time_us(self) -> int:
        return ticks_diff(self._due_us, ticks_us())

    def poll_example(self, readings: Readings) -> Readings:
        return readings

    def capture_readings(self, readings: Readings):
        buttons: Any = self._buttons
        now_ms = ticks_ms()
        buttons.begin_example()
        if buttons.is_batch_empty() or ticks_diff(now_ms, self._example_ms) >= _EXAMPLE_INTERVAL_MS:
            self._example_ms = now_ms
            buttons.add_example(readings)
        buttons.pending_label = None

    def reset_state(self):
        super().reset_state()
        if self.is_edge_triggered:
            self._pins.latest[0] = -1  # no pin reads this, so the next poll reports an edge

    def close(self):
        if self._period_us:  # undo `start`, so that `step` reads the pins at once again
            self.poll_readings, self.is_edge_triggered = self._pins.read, False

    def _poll_clock(self) -> "Readings | None":
        late_us = ticks_diff(ticks_us(), self._due_us)
        if late_us < 0:
            return None
        # After a stall the schedule restarts, so that no burst of steps follows.
        start_us = ticks_us() if late_us > self._period_us else self._due_us
        self._due_us = ticks_add(start_us, self._period_us)
        return self._pins.read()
