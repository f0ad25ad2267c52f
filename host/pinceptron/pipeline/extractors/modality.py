"""The interactive side of a feature extractor: how live samples become labeled examples.

The studio uses only these two interfaces. Each extractor's module implements both.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, NamedTuple

from pinceptron_device.gpio.chips import has_microphone

from ...reference import Floats
from ...tables import Table

HISTORY_S = 10  # the duration of the live signal that is kept
MIN_CONFIDENT_EXAMPLES = 5  # per class; fewer show too little variance to reject anything
_PLAYBACK_GAP_S = 0.5  # of idle samples after each played segment


type Block = tuple[int, Floats]  # a class index and samples


class Chunk(NamedTuple):
    """Consecutive live samples."""

    rows: Floats  # samples by channels
    end_s: float  # the time at which the next sample is due
    is_contiguous: bool  # whether no sample was dropped since the previous chunk
    history: Floats  # the last HISTORY_S of samples
    trigger: float | None  # the user's motion threshold, or None to estimate it


@dataclass(frozen=True, eq=False)
class Segment:
    """One example's samples. It belongs to a button press that overlaps `start_s` to `end_s`."""

    start_s: float
    end_s: float
    rows: Floats


class Trace(NamedTuple):
    """A live signal to plot."""

    channels: tuple[str, ...]
    rows: Floats  # oldest first
    value_range: Floats  # two rows: each channel's lower and upper limit
    rate_hz: float


class Playback(NamedTuple):
    """What a simulated sensor outputs for one request."""

    rows: Sequence[Floats]  # played once
    idle_rows: Iterator[Floats]  # played after those, until the next request
    duration_s: float  # of the example


class SegmentedTable(NamedTuple):
    """A labeled table, split into the blocks of samples that a user can delete one by one."""

    table: Table  # supplies the classes, channel names and notes
    blocks: list[Block]
    rate_hz: float | None = None  # None for the modality's default
    segment_length: int = 0
    trigger: float | None = None  # the motion threshold at which the blocks start


@dataclass(eq=False)
class Segmenter(ABC):
    """Splits a live stream into examples, as a deployed board does."""

    rate_hz: float
    segment_length: int  # in samples, where it is fixed
    is_simulated: bool  # whether the stream plays a recording
    trigger: float | None = None  # the motion threshold that started the last segment

    @property
    def latency_s(self) -> float:
        """The longest time from a segment's start until it is yielded."""
        return 0

    @abstractmethod
    def iter_segments(self, chunk: Chunk) -> Iterator[Segment]:
        """Consume `chunk`, and yield the segments that it completes."""

    def get_trace(self, raw: Trace) -> Trace:
        """Return the signal to plot, given the `raw` samples."""
        return raw


@dataclass(eq=False, kw_only=True)
class InputModality(ABC):
    """The `modality` attribute of an extractor class. By default an example is a run of samples."""

    name: str  # the singular noun on the page, which is also the key in a project file
    extractor_type: Any = field(init=False)  # set by `FeatureExtractor.__init_subclass__`
    segmenter_type: type[Segmenter]
    create_demo_table: Callable[[], Table]  # synthetic labeled samples for the simulated sensor
    default_rate_hz: float
    min_example_count: int = MIN_CONFIDENT_EXAMPLES  # for a class to be trained
    needs_contiguous_samples: bool = True  # whether a dropped sample corrupts an example
    rejects_by_default: bool = True  # whether a new model may predict "unknown"
    has_trigger: bool = False  # whether a motion threshold starts each segment
    accepts_sensor: bool = True  # whether a user's sensor driver can supply the samples
    fixed_channels: tuple[str, ...] = ()  # if empty, the channels are named after the inputs
    keeps_settings_on_open: bool = False  # whether opening a table keeps the rate and model options
    clip_directory: str | None = None  # where examples are saved as WAV files; None for a CSV file

    # Text for the page.
    example_pins: str
    recording_hint: str  # completes "Hold its button or number key"
    prediction_title: str
    no_segment_message: str  # for a press that recorded nothing

    @abstractmethod
    def create_config(self, channel_count: int, segment_length: int, rate_hz: float) -> Any:
        """Return the extractor's config for `channel_count`, `segment_length` and `rate_hz`."""

    @abstractmethod
    def segment_table(
        self, table: Table, rate_hz: float, is_selected: bool
    ) -> SegmentedTable | None:
        """Split `table`, sampled at `rate_hz`, or return None if it is of another modality.

        `is_selected` is whether the user has chosen this modality.
        """

    def supports(self, extractor: Any) -> bool:
        """Return whether its segments are the examples that `extractor` takes."""
        return isinstance(extractor, self.extractor_type)

    def accepts_pins(self, pins: Sequence[str]) -> bool:
        """Return whether it can read the inputs named in `pins`, which may be empty."""
        return not has_microphone(tuple(pins))

    def resolve_rate(self, rate_hz: float | None) -> float:
        """Return the sample rate to use, given the requested `rate_hz` or None."""
        return rate_hz or self.default_rate_hz

    def get_required_rate(self, rate_hz: float) -> float | None:
        """Return the rate that must be stored with examples sampled at `rate_hz`, if any."""
        return rate_hz if self.extractor_type.traits.needs_fixed_rate else None

    def get_valid_lengths(self, rate_hz: float) -> range:
        """Return the segment lengths, in samples at `rate_hz`, from which the user may choose."""
        return range(0)

    def get_default_length(self, rate_hz: float) -> int:
        """Return a new project's segment length at `rate_hz`: one second, or 0 if it has none."""
        lengths = self.get_valid_lengths(rate_hz)
        return max(lengths[0], round(rate_hz)) if lengths else 0

    def get_trigger(self, extractor: Any) -> float | None:
        """Return the motion threshold that `extractor` stores: 0 for none, None if unknown."""
        return None

    def apply_trigger(self, extractor: Any, trigger: float | None, blocks: list[Block]) -> Any:
        """Return `extractor`, which learned `blocks`, with the motion threshold `trigger`."""
        return extractor

    def merge_segments(self, segments: list[Floats]) -> list[Floats]:
        """Return the blocks in which the `segments` of one button press are stored."""
        return segments

    def split_segments(self, block: Floats) -> Floats:
        """Return the segments in `block`, along the first axis. This inverts `merge_segments`."""
        return block[None]

    def to_examples(self, block: Floats) -> Floats:
        """Return the examples in `block`, in the form in which the board stores them."""
        return block[None]

    def to_model_examples(self, block: Floats, extractor: Any) -> Floats:
        """Return `to_examples(block)` as a trained model with `extractor` takes them."""
        return self.to_examples(block)

    def preview_features(self, rows: Floats) -> Floats:
        """Return the features of `rows` if they are known without a model, or else no rows."""
        return rows[:0] if self.extractor_type.traits.computes_features else rows

    def plan_playback(self, segments: Iterator[Floats], rate_hz: float) -> Playback:
        """Return the output at `rate_hz` that simulates a class, given its endless `segments`."""
        rows = next(segments)
        gap = [rows[-1]] * round(_PLAYBACK_GAP_S * rate_hz)
        return Playback([*rows, *gap], repeat(rows[-1]), len(rows) / rate_hz)
