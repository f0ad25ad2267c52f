"""The window modality: readings are segmented into windows, and each window yields features."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, override

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinceptron_device.core.config import Config
from pinceptron_device.core.formats import INPUT_BITS, MAX_POLL_RATE_HZ
from pinceptron_device.features.feature_drift import estimate_drifts
from pinceptron_device.fine_tuning.range_extension import RangeExtender
from pinceptron_device.motion import Motion
from pinceptron_device.scaling.scale_format import UNSCALED
from pinceptron_device.storage import modelfile
from pinceptron_device.window import (
    FEATURE_NOISE,
    UNIT_COUNT,
    UNIT_RATIO,
    UNIT_VALUE,
    Window,
    get_crossing_weight,
    unpack_window,
)

from ... import samples
from ...errors import InputError, convert_to_input_error
from ...formatting import format_names
from ...reference import Floats, Integers, features
from ...tables import Table
from ..scaling import Scaling
from ..table_reader import fit_channel_scaling
from .base import (
    STRIDE_ERROR,
    FeatureExtractor,
    InputOptions,
    NameReader,
    Traits,
    check_no_microphone,
)
from .gestures import GestureModality, GestureSegmenter
from .perturbation import perturb_windows
from .sample_rate import infer_window_rate, resolve_polling_rate
from .segmentation import infer_window_trigger
from .window_table import WindowTable, segment_windows

_DEVICE_MODULES = (
    *("window_input", "block_window_input", "sensor_window_input", "motion"),
    *("window", "windows", "window_features", "spectrum", "correlation"),
)
_GOLDEN_RATIO = 1.618034  # the fractional parts of its multiples form a low-discrepancy sequence
_MIN_OSCILLATION_CROSSINGS = 3  # of the mean, in each window of a periodic signal


@dataclass(frozen=True, eq=False)
class WindowExtractor(FeatureExtractor):
    """Each example is a window of consecutive readings, which are scaled channel by channel."""

    config: Window = field()  # removes the inherited default
    channels: tuple[str, ...]
    scaling: Scaling
    deployed_trigger: float | None = None  # the options may override that of `config`
    traits = Traits(needs_fixed_rate=True, buffer_dtype="<i2", device_modules=_DEVICE_MODULES)
    example_noun, feature_noise = "window", FEATURE_NOISE
    modality = GestureModality(
        name="gesture",
        segmenter_type=GestureSegmenter,
        # Three classes, so that one can be left untrained to show rejection.
        create_demo_table=partial(samples.make_gestures, ("circle", "shake", "lift"), 30),
        default_rate_hz=50,
        has_trigger=True,
        example_pins="adc26, adc27, adc28",
        recording_hint=", and make the gesture. Keep still between examples.",
        prediction_title="The last gesture",
        no_segment_message=(
            "No movement began while you held the button. Keep still, hold it, and then move. "
            "If that fails, lower the motion trigger; a steady vibration needs 0."
        ),
    )

    @override
    @classmethod
    def from_options(cls, channels: tuple[str, ...], options: InputOptions) -> Self | None:
        if not isinstance(window := options.config, Window):
            return None
        if options.table:
            if window.channels != len(channels):
                raise InputError(
                    f"The window must have {len(channels)} channels, as the table has."
                )
            if window.trigger and window.stride != window.length:
                raise InputError(STRIDE_ERROR)
            window = infer_window_trigger(infer_window_rate(window, options.table), options.table)
        return cls(window, channels, Scaling([UNSCALED] * window.channels))

    @override
    @classmethod
    def from_sections(
        cls, sections: dict[bytes, bytes], input_count: int, read_names: NameReader
    ) -> Self | None:
        if modelfile.WINDOW not in sections:
            return None
        window, packed = unpack_window(sections.pop(modelfile.WINDOW), input_count)
        return cls(window, read_names(window.channels), Scaling.unpack(packed, window.channels))

    @override
    def pack_sections(self) -> dict[bytes, bytes]:
        return {modelfile.WINDOW: self.config.pack_section(self.scaling.pack())}

    @override
    def format_summary(self) -> list[str]:
        window, names = self.config, format_names(self.channels)
        stride = f", one every {window.stride:,}" if window.stride != window.length else ""
        rate = f" at {window.rate:g} Hz" if window.rate else ""
        rest = "; rest is classified too" if window.has_rest_class else ""
        return [
            f"Each window: {window.length:,} readings of {names}{rate}{stride}",
            *([f"Trigger: a motion of {window.trigger:g}{rest}"] if window.trigger else []),
            f"Features: {window.count:,} ({', '.join(window.features)})",
        ]

    @override
    def to_json(self) -> dict[str, object]:
        return {
            "length": self.length,
            "stride": self.config.stride,
            "channels": self.channels,
            "rate_hz": self.rate_hz,
            "trigger": self.config.trigger or None,
        }

    @property
    @override
    def example_shape(self) -> tuple[int, ...]:
        return self.config.length, self.config.channels

    @property
    @override
    def features(self) -> tuple[str, ...]:
        names = [
            feature.format_label(part) if feature.format_label else feature.name
            for feature, part_count in self.config.layout
            for part in range(part_count)
        ]
        pairs = zip(self.channels, self.channels[1:] + self.channels[:1], strict=True)
        return tuple(
            f"{channel} {name.format(next=next_channel)}"
            for channel, next_channel in pairs
            for name in names
        )

    @property
    @override
    def units(self) -> tuple[Floats, Floats]:
        units = np.array([feature.unit for feature in self.config.get_channel_features()])
        offsets = self.scaling.centres[:, None] * (units == UNIT_VALUE)
        steps = self.scaling.scales[:, None] / (features.FEATURE_SCALE << INPUT_BITS)
        steps = np.where(units == UNIT_COUNT, 1 / get_crossing_weight(self.length), steps)
        return offsets.ravel(), np.where(units == UNIT_RATIO, 1 / features.ONE, steps).ravel()

    @override
    def extract_examples(self, readings: Table | ArrayLike) -> WindowTable:
        if isinstance(readings, WindowTable):
            return readings
        window = self.config
        if not isinstance(readings, Table):  # the caller has segmented them, as on a board
            window = copy(window)
            window.trigger = 0
        return self.compute_features(segment_windows(self.to_table(readings), window))

    @override
    def compute_features(self, examples: Table, *, jitter: bool = False) -> WindowTable:
        assert isinstance(examples, WindowTable)
        windows = self._jitter_starts(examples) if jitter else examples
        scaled = self.scaling.scale_exactly(windows.readings)[0]
        rows = np.empty((len(windows.starts), self.config.count))
        for block, values in windows.iter_blocks(scaled):
            rows[block] = features.extract_exact_features(self.config, values)
        clipped_count = self.scaling.scale_exactly(windows.get_readings())[1]
        return replace(windows, features=self.features, rows=rows, clipped_count=clipped_count)

    @override
    def segment_training_table(self, table: Table, *, has_fixed_classes: bool) -> WindowTable:
        # Features are deferred, because only the training windows may determine the scaling.
        windows = segment_windows(table, self.config)
        assert table.targets is not None and windows.targets is not None
        if table.classes and len(missing := np.setdiff1d(table.targets, windows.targets)):
            raise InputError(
                f"The class {table.classes[missing[0]]!r} has no unbroken run of {self.length:,} "
                "readings. Record longer runs of it, or use a shorter window."
            )
        return windows

    @override
    def fit_scaling(self, examples: Table) -> Self:
        assert isinstance(examples, WindowTable) and examples.targets is not None
        windows = [examples.readings[start : start + self.length] for start in examples.starts]
        labels = examples.targets.tolist() if examples.classes else None
        return self._with_scaling(fit_channel_scaling(windows, labels))

    @override
    def estimate_drifts(self, config: Config, rows: Floats, targets: NDArray[Any]) -> list[int]:
        return estimate_drifts(self.config, self.scaling.pack(), config, [*rows], targets.tolist())

    @override
    def perturb_examples(self, config: Config, examples: Table, training: Table) -> Table:
        assert isinstance(examples, WindowTable) and training.targets is not None
        if config.is_one_class or not config.labels:  # a change of gain may be a fault, or a target
            return examples
        drifts = self.estimate_drifts(config, training.rows, training.targets)
        scaled, rng = self.scaling.scale_exactly(examples.readings)[0], np.random.default_rng(0)
        rows = np.empty_like(examples.rows)
        for block, values in examples.iter_blocks(scaled):
            perturbed = perturb_windows(self.config, values, drifts, rng)
            rows[block] = features.extract_exact_features(self.config, perturbed)
        return replace(examples, rows=rows)

    @override
    def extend_scaling(self, examples: Table, extender: RangeExtender) -> Self:
        assert isinstance(examples, WindowTable) and examples.targets is not None
        blocks = (values for _, values in examples.iter_blocks(examples.readings))
        extremes = np.concatenate([np.stack([b.min(axis=1), b.max(axis=1)], 1) for b in blocks])
        packed = extender.extend_channel_ranges(
            self.config, self.scaling.pack(), extremes.tolist(), examples.targets.tolist()
        )
        return self._with_scaling(packed)

    @override
    def configure_deployment(self, options: InputOptions) -> tuple[Self, float]:
        check_no_microphone(options)
        window = self.config
        if options.stride not in (None, window.stride):
            with convert_to_input_error():
                window = Window(
                    window.channels, window.length, options.stride, window.features, window.rate
                )
        if options.trigger:
            if options.stride is not None:
                raise InputError(STRIDE_ERROR)
            with convert_to_input_error():
                Motion(options.trigger)  # validates the level
        rate_hz, trigger = resolve_polling_rate(window, options.rate_hz), options.trigger
        needs_every_window = options.stride is not None or options.is_smoothed
        if trigger is None and not needs_every_window and rate_hz <= MAX_POLL_RATE_HZ:
            trigger = window.trigger
        return replace(self, config=window, deployed_trigger=trigger or None), rate_hz

    @override
    def get_deployment_settings(self) -> dict[str, object]:
        window = self.config
        names = None if window.has_default_features else list(window.features)
        layout = [window.channels, window.length, window.stride, names]
        rest = {"has_rest_class": True} if window.has_rest_class else {}
        return {"window": layout, "trigger": self.deployed_trigger, **rest}

    @override
    @classmethod
    def get_sampling_key(cls, settings: dict[str, Any]) -> list[Any]:
        signals = settings.get("signals") or {}
        window = signals.get("window")
        return [window[1], settings["rate"], signals["trigger"] is not None] if window else []

    @override
    def decode_buffer(self, values: Floats) -> Floats:
        return self.scaling.unscale(values / (1 << INPUT_BITS))

    def _with_scaling(self, packed: bytes) -> Self:
        return replace(self, scaling=Scaling.unpack(packed, self.config.channels))

    def _jitter_starts(self, windows: WindowTable) -> WindowTable:
        """Shift each window of a continuous signal by a different part of the gap to the next.

        A tone whose period divides the stride would otherwise be learned at one phase only.
        """
        is_tiled = self.config.stride == self.length
        if not windows.classes or self.config.trigger:
            return windows
        if is_tiled and not self._is_oscillating(windows):
            return windows
        assert windows.targets is not None
        gaps = np.diff(windows.starts)
        is_same_run = (np.diff(windows.runs) == 0) & (np.diff(windows.targets) == 0)
        is_contiguous = is_same_run & (gaps <= self.length)
        shifts = (np.arange(len(gaps)) * _GOLDEN_RATIO % 1 * gaps).astype(np.int64)
        return replace(windows, starts=windows.starts + np.append(shifts * is_contiguous, 0))

    def _is_oscillating(self, windows: WindowTable) -> bool:
        """Return whether each non-constant channel oscillates in every one of `windows`."""
        config = Window(self.config.channels, self.length, features=["crossings"])
        crossings = replace(self, config=config).compute_features(windows).rows
        threshold = _MIN_OSCILLATION_CROSSINGS * get_crossing_weight(self.length)
        is_constant = np.ptp(windows.get_readings(), axis=0) == 0
        return bool(((crossings >= threshold).all(axis=0) | is_constant).all())

    @override
    def _assign_runs(self, values: Floats) -> Integers:
        """A list of readings is one run. In a list of windows, each window is a run."""
        length, channel_count = self.example_shape
        if not values.size or values.shape[1:] not in ((channel_count,), self.example_shape):
            raise InputError(
                f"rows has the shape {values.shape}. This model answers for windows of {length} "
                f"readings: give a list of readings, each with {channel_count} numbers, "
                "or a list of such windows."
            )
        reading_count = values.size // channel_count
        return np.arange(reading_count) // (length if values.ndim == 3 else reading_count)
