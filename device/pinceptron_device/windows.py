"""The pipeline stage that extracts a window's features for a model."""

from _thread import allocate_lock
from array import array

from .core.manifest import DRIFT_MODULES, WINDOW_NOVELTY_MODULES
from .core.protocols import (
    Callable,
    Indexable,
    Integers,
    Pipeline,
    Readings,
    Rows,
    Scaler,
    Steps,
    Target,
    Targets,
)
from .core.stage import Stage
from .core.viper import Any, micropython
from .features.window_features import create_ring_buffer, push_reading
from .storage.modelfile import WINDOW
from .training.presets import create_scaler, set_scaling
from .window import FEATURE_NOISE, Window, unpack_window


class Windowed(Stage):
    """Feeds the features of `window` to `model`, which must have `window.count` inputs.

    window = Window(channels=3, length=50)
    wand = Windowed(window, Logistic(window.count, classes=("circle", "shake")))
    wand.fit(windows, labels)

    `scaling` is the channels' packed scaling. By default the first `fit` determines it. A method's
    `window` is a list of `length` readings, each with one number per channel.
    """

    def __init__(self, window: Window, model: Pipeline, scaling: "bytes | None" = None):
        if model.config.inputs != window.count:
            raise ValueError("the model needs window.count inputs, which is %d" % window.count)
        super().__init__(model)
        self.feature_config: Window = window  # pyright: ignore[reportIncompatibleVariableOverride]
        self.ring = create_ring_buffer(window)
        self._scaler: Any = None
        self._add_state: Any = None  # all that `_add` needs, since an attribute lookup takes 3 us
        self._reading = array("h", bytes(2 * window.channels))
        self._missing_count = window.length
        # A timer callback may add readings during a prediction, so each has its own lock.
        self._add_lock, self._lock = allocate_lock(), allocate_lock()
        self.add, self._add = self.add, self._add  # found faster in the instance
        if model.novelty_detector:
            self.monitor_features(window, self.ring.features)
        if scaling:
            self.set_channel_scaling(scaling)

    def set_channel_scaling(self, packed: bytes):
        """Set the channels' scaling, which is `packed` as in the model file."""
        self._scaler = create_scaler(self.feature_config.channels, packed)
        lock, ring = self._add_lock, self.ring
        buffers = self._reading, ring.readings, ring.state
        self._add_state = (lock.acquire, lock.release, self._scaler.scale_into) + buffers
        self.sections[WINDOW] = self.feature_config.pack_section(packed)

    def add(self, readings: Readings):
        """Append `readings`, one for each channel, and drop the oldest."""
        self._add(readings)

    def reserve_readings(self, count: int) -> "Scaler | None":
        """Return the scaler with which the caller must scale and push `count` readings itself.

        Return None if the model is untrained or busy.
        """
        if self._add_lock.locked() or not self._scaler:
            return None
        self._missing_count = max(0, self._missing_count - count)
        return self._scaler

    def decide(self) -> Target:
        """Return the prediction for the most recently added readings."""
        if self._missing_count:
            raise ValueError("the window needs %d more readings" % self._missing_count)
        return self._apply(self.model.predict, None)

    def predict(self, window: Rows) -> Target:
        """Return the prediction for `window`."""
        return self._apply(self.model.predict, self.check_window(window))

    def probabilities(self, window: Rows) -> "list[float]":
        """Return each class's probability for `window`."""
        return self._apply(self.model.probabilities, self.check_window(window))

    def learn(self, window: Rows, target: Target) -> bool:
        """Learn that `window` has `target`, and return whether the prediction was wrong."""
        return self._apply(lambda row: self.model.learn(row, target), self.check_window(window))

    def features(self, window: Rows) -> array:
        """Return the features of `window`, in an array that the next call overwrites."""
        return self._apply(lambda row: row, self.check_window(window))

    def iter_fit_steps(
        self,
        windows: "Indexable[Any]",
        targets: Targets,
        epochs: "int | None",
        order: "Integers | None",
    ) -> Steps:
        """Fit the channels' scaling, and train the model on the features of `windows`.

        `targets`, `epochs` and `order` are as for `Model.iter_fit_steps`. With an `order`, the
        windows are a replay buffer's packed examples, which it has already validated.
        """
        from .core.module_unloader import unload_modules
        from .scaling.channel_scales import iter_channel_fit_steps
        from .scaling.column_reader import ColumnReader
        from .scaling.scale_fitting import iter_scale_fit_steps

        model, config = self.base_model, self.config
        if not order:
            self._check_examples(windows, targets)
        rows = [array("h", self.ring.features) for _ in windows]
        if not (self._scaler and model.is_scaled):
            labels = config.labels and targets
            read = type(windows[0]).read_channel if order else _read_channel
            steps = iter_channel_fit_steps(windows, labels, read, ColumnReader.from_column)
            self.set_channel_scaling((yield from steps))
        for row, window in zip(rows, windows):
            row[:] = self.features(window)
            yield
        packed = b""
        if not model.is_scaled:
            steps = iter_scale_fit_steps(config, ColumnReader(rows), targets, FEATURE_NOISE)
            packed = yield from steps
        drifts = self._allow_for_drift(packed, rows, targets)
        unload_modules(DRIFT_MODULES)
        yield
        if detector := self.novelty_detector:
            detector.drifts = drifts
        yield from self.model.iter_fit_steps(rows, targets, epochs, order)
        if detector:
            detector.drifts = ()
            unload_modules(WINDOW_NOVELTY_MODULES)

    def save(self, path: str):
        """Write the model, which must be trained, to the file `path`."""
        if not self._scaler:
            self._raise_unavailable()
        super().save(path)

    def check_window(self, window: Rows) -> Rows:
        """Return `window`, or raise ValueError if it is not a list of `length` readings."""
        length, channels = self.feature_config.length, self.feature_config.channels
        if len(window) != length or isinstance(window[0], (int, float)):
            raise ValueError(
                "expected a window: a list of %d readings, each of %d numbers. "
                "A Stream takes them one at a time" % (length, channels)
            )
        return window

    @micropython.viper  # in bytecode, each call would allocate its frame on the heap
    def _add(self, readings):
        acquire, release, scale, reading, ring, state = self._add_state or self._raise_unavailable()
        if not acquire(False):
            self._raise_unavailable()
        try:
            scale(readings, reading)
            push_reading(ring, reading, state)
            missing_count = int(self._missing_count)
            if missing_count:
                self._missing_count = missing_count - 1
        finally:
            release()

    def _allow_for_drift(self, packed: bytes, rows: list, targets: Targets) -> "list[int]":
        """Return the drifts of the features `rows`, and set any `packed` scaling, with floors."""
        from .features.feature_drift import estimate_drifts
        from .scaling.drift_floors import apply_drift_floors

        config = self.config
        drifts = estimate_drifts(self.feature_config, self._scaler.packed, config, rows, targets)
        if packed:
            set_scaling(self.base_model, apply_drift_floors(config, packed, drifts))
        return drifts

    def _check_examples(self, windows: "Indexable[Rows]", targets: Targets):
        channels = self.feature_config.channels
        if not len(windows) or len(windows) != len(targets):
            raise ValueError("expected one window for each of %d targets" % len(targets))
        for window, target in zip(windows, targets):
            if self.config.labels:
                self.base_model.encode_target(target)  # reject a label before the scaling is set
            if any(len(readings) != channels for readings in self.check_window(window)):
                raise ValueError("each reading must have %d numbers" % channels)

    def _apply(self, function: "Callable[[array], Any]", window: "Rows | None") -> Any:
        """Return `function` of the features of `window` or, if that is None, of the ring buffer."""
        if not (self._scaler and self._lock.acquire(False)):
            self._raise_unavailable()
        try:
            return function(self.ring.extract_features() if window is None else self._load(window))
        finally:
            self._lock.release()

    def _load(self, window: Rows) -> array:
        """Push all of `window` into the ring buffer, and return its features."""
        if not self._add_lock.acquire(False):
            self._raise_unavailable()
        try:
            ring = self.ring
            for readings in window:
                self._scaler.scale_into(readings, self._reading)
                push_reading(ring.readings, self._reading, ring.state)
            self._missing_count = 0
            return ring.extract_features()
        finally:
            self._add_lock.release()

    def _raise_unavailable(self) -> Any:
        if not self._scaler:
            raise ValueError("the model has not been taught: fit it first")
        raise RuntimeError("the model is in use by a timer or another thread")


def load_stage(model: Pipeline, section: bytes) -> Windowed:
    """Return `model` wrapped in the stage that the model file's `section` describes."""
    window, scaling = unpack_window(section, model.config.inputs)
    return Windowed(window, model, scaling)


def _read_channel(window: Rows, channel: int) -> "list[float]":
    return [readings[channel] for readings in window]
