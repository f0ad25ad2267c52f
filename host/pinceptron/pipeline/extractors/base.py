"""The interface of a feature extractor, the pipeline stage that converts readings to examples."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinceptron_device.core.config import Config
from pinceptron_device.fine_tuning.range_extension import RangeExtender
from pinceptron_device.gpio.chips import has_microphone

from ...errors import InputError
from ...formatting import format_names
from ...reference import Floats, Integers
from ...tables import Paths, Table, read_matching
from ...tables.audio import AudioClipTable
from ...tables.table import to_finite_array
from .modality import InputModality

type NameReader = Callable[[int], tuple[str, ...]]  # returns that many column names from a file

STRIDE_ERROR = "--stride spaces windows that have no --trigger. Omit it."
TRIGGER_ERROR = "--trigger starts a window, and there is none. Add --window, or omit it."
MICROPHONE_ERROR = "Sound needs a microphone. Give --inputs mic26, or i2s10-11-12."


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    """The user's options that select and configure an extractor. None means "not given"."""

    config: Any = None  # a device `Window` or `Sound`
    steady: bool | None = None  # --steady or --short
    table: Table | None = None  # the training data, in `train`
    # The rest applies to `deploy`.
    inputs: tuple[str, ...] = ()  # pin names
    rate_hz: float | None = None
    stride: int | None = None  # in readings
    trigger: float | None = None  # in the readings' unit
    is_smoothed: bool = False  # --hold or --vote


@dataclass(frozen=True, kw_only=True)
class Traits:
    """The constants of a modality by which generic code is parameterized."""

    # Features are integers that the board computes, not readings in the user's units. The novelty
    # detector then measures them unscaled.
    computes_features: bool = True
    # A perceptron stops at the first separating hyperplane, which is arbitrary with few examples.
    default_model_type: str = "logistic"
    supports_model_selection: bool = True  # examples are numerous enough to compare learners
    is_open_set: bool = False  # untaught inputs are common, so a new model always rejects them
    needs_fixed_rate: bool = False  # the board must poll its inputs at exact intervals
    buffer_dtype: str = "<f4"  # in which a deployed board buffers an example's readings
    device_modules: tuple[str, ...] = ()  # those that no other modality needs


class FeatureExtractor:
    """Converts readings to examples. The defaults treat each row of readings as one example.

    A subclass is a frozen dataclass. It overrides what differs, but none of the final members.
    """

    channels: tuple[str, ...]  # the names of the input columns
    scaling: Any  # the channels' `Scaling`, or None
    config: Any = None  # the device's configuration object for this stage
    traits: ClassVar[Traits]
    modality: ClassVar[InputModality]  # how the studio records its examples
    example_noun = "row"  # in messages
    feature_noise = 0  # the quantization noise of a feature, which scaling must not amplify

    def __init_subclass__(cls) -> None:
        if "modality" in vars(cls):
            cls.modality.extractor_type = cls

    # Construction and serialization

    @classmethod
    def from_options(cls, channels: tuple[str, ...], options: InputOptions) -> Self | None:
        """Return an untrained extractor of `channels`, or None unless `options` select `cls`."""
        return None

    @classmethod
    def from_sections(
        cls, sections: dict[bytes, bytes], input_count: int, read_names: NameReader
    ) -> Self | None:
        """Pop this modality's section from `sections` and parse it. Return None if it is absent.

        `input_count` is the network's, and `read_names` supplies the channels' names.
        """
        return None

    def pack_sections(self) -> dict[bytes, bytes]:
        """Return this stage's sections of the model file."""
        return {}

    def format_summary(self) -> list[str]:
        """Return the lines that describe this stage in a command's output."""
        return [f"Inputs: {format_names(self.channels)}"]

    def to_json(self) -> dict[str, object] | None:
        """Return the value of the key "window" in --json output."""
        return None

    # Shapes and units

    @property
    def example_shape(self) -> tuple[int, ...]:
        """The shape of one example's readings."""
        return (len(self.channels),)

    @property
    def features(self) -> tuple[str, ...]:
        """The names of the network's inputs."""
        return self.channels

    @property
    def units(self) -> tuple[Floats, Floats]:
        """Each feature's offset and step size, in the user's units."""
        return np.zeros(len(self.features)), np.ones(len(self.features))

    @property
    def fixed_scaling(self) -> bytes:
        """The features' packed scaling. It is empty if training fits the scaling."""
        return b""

    @property
    def replay_extractor(self) -> FeatureExtractor:
        """The extractor for examples in the form in which a replay buffer stores them."""
        return self

    # Extraction

    def read(self, paths: Paths, **options: Any) -> Table:
        """Read `channels` from the files at `paths`. `options` are those of `read_matching`."""
        return read_matching(paths, features=self.channels, rate_hz=self.rate_hz, **options)

    def extract_examples(self, readings: Table | ArrayLike) -> Table:
        """Return a table with one row of features for each example in `readings`."""
        return self.to_table(readings)

    def compute_features(self, examples: Table, *, jitter: bool = False) -> Table:
        """Return `examples` with features computed under the current channel scaling.

        With `jitter`, which is for training sets, examples may be shifted in time first.
        """
        return examples

    def get_unanswered_labels(self, examples: Table) -> tuple[str, ...]:
        """Return the label of each file behind `examples` that yielded none of them."""
        return ()

    # Training

    def get_default_options(self, model_type: str, classes: Any) -> dict[str, Any]:
        """Return the options of a `model_type` with novelty detection and the labels `classes`."""
        return {}

    def segment_training_table(self, table: Table, *, has_fixed_classes: bool) -> Table:
        """Return the labeled examples in `table`, whose features need not be computed yet.

        A class with no example is an error or, unless `has_fixed_classes`, may be dropped.
        """
        return self.extract_examples(table)

    def fit_scaling(self, examples: Table) -> Self:
        """Return this extractor with its channel scaling fitted to the training `examples`."""
        return self

    def estimate_drifts(self, config: Config, rows: Floats, targets: NDArray[Any]) -> list[int]:
        """Return how far each computed feature may move on a later day, or nothing if unknown.

        `rows` of features and their `targets` are the training set of the network `config`.
        """
        return []

    def perturb_examples(self, config: Config, examples: Table, training: Table) -> Table:
        """Return `examples` as a later day might record them, or themselves if that is unknown.

        The network `config` learns from the examples `training`.
        """
        return examples

    def extend_scaling(self, examples: Table, extender: RangeExtender) -> Self:
        """Return this extractor with its channel ranges extended to `examples` by `extender`."""
        return self

    # Deployment

    def configure_deployment(self, options: InputOptions) -> tuple[Self, float | None]:
        """Return the extractor to deploy with `options`, and the board's polling rate in Hz.

        Raises InputError for options that do not apply to this modality.
        """
        check_no_microphone(options)
        if options.stride is not None:
            raise InputError(STRIDE_ERROR)
        if options.trigger is not None:
            raise InputError(TRIGGER_ERROR)
        return self, options.rate_hz

    def get_deployment_settings(self) -> dict[str, object]:
        """Return this stage's entries for "signals" in a deployment's settings."""
        return {}

    @classmethod
    def get_sampling_key(cls, settings: dict[str, Any]) -> list[Any]:
        """Return this modality's values in a deployment's `settings` that examples depend on."""
        return []

    def decode_buffer(self, values: Floats) -> Floats:
        """Return the readings that a deployed board buffers as `values`."""
        return values

    # Derived from the members above

    @final
    @property
    def length(self) -> int:
        """The number of rows of readings in one example."""
        return math.prod(self.example_shape[:-1])

    @final
    @property
    def rate_hz(self) -> float | None:
        """The required sample rate, if there is one and it is known."""
        return self.config.rate if self.config else None

    @final
    def to_user_units(self, rows: Floats) -> Floats:
        """Convert `rows` of features to the user's units."""
        offsets, steps = self.units
        return rows * steps + offsets

    @final
    def from_user_units(self, rows: Floats) -> Floats:
        """Convert `rows` in the user's units to features."""
        offsets, steps = self.units
        return np.rint((rows - offsets) / steps) if self.traits.computes_features else rows

    @final
    def to_table(self, readings: Table | ArrayLike) -> Table:
        """Validate numeric `readings`, and return them as a table with the columns `channels`."""
        if isinstance(readings, AudioClipTable):
            raise InputError("This model takes readings, not sounds. Give it a table.")
        if not isinstance(readings, Table):
            values = to_finite_array(readings, "rows")
            runs = self._assign_runs(values)
            rows = values.reshape(-1, len(self.channels))
            return Table(self.channels, rows, None, (), None, runs, 0 * runs, {}, ())
        self._assign_runs(readings.rows)  # validates the shape
        if readings.features == self.channels or set(readings.features) != set(self.channels):
            return readings
        order = list(map(readings.features.index, self.channels))
        return replace(readings, features=self.channels, rows=readings.rows[:, order])

    def _assign_runs(self, values: Floats) -> Integers:
        """Return each reading's contiguous run. Raise InputError if `values` has a wrong shape."""
        if values.shape[1:] != self.example_shape:
            raise InputError(
                f"rows has the shape {values.shape}. "
                f"Give a list of rows, each with {len(self.channels)} readings."
            )
        return np.zeros(len(values), np.int64)


def get_table_fields(table: Table) -> dict[str, Any]:
    """Return the fields that `table` has as a `Table`, to construct a subclass's instance."""
    return {field.name: getattr(table, field.name) for field in fields(Table)}


def check_no_microphone(options: InputOptions) -> None:
    """Raise InputError if `options` deploy a model of numeric readings as one of audio."""
    if has_microphone(options.inputs):
        raise InputError("This model takes readings, not sounds. Train one on WAV files.")
    if options.steady is not None:
        raise InputError(MICROPHONE_ERROR)
