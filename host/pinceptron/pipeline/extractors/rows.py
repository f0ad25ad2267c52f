"""The row modality: each row of readings is one example."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import override

import numpy as np

from ... import samples
from ...reference import Floats
from ...tables import Table
from ..scaling import Scaling
from .base import FeatureExtractor, Traits
from .modality import Chunk, InputModality, Playback, Segment, SegmentedTable, Segmenter


class RowSegmenter(Segmenter):
    """Every sample is a segment."""

    @override
    def iter_segments(self, chunk: Chunk) -> Iterator[Segment]:
        # A real sample is valid until the next, but a simulated one may be of the previous class.
        duration_s = (-0.5 if self.is_simulated else 2) / self.rate_hz
        for index, row in enumerate(chunk.rows):
            start_s = chunk.end_s - (len(chunk.rows) - index) / self.rate_hz
            yield Segment(start_s, start_s + duration_s, row[None])


class ReadingModality(InputModality):
    """Every sample is an example. One button press records one block of them."""

    @override
    def create_config(self, channel_count: int, segment_length: int, rate_hz: float) -> None:
        """Rows need no feature extraction."""

    @override
    def segment_table(self, table: Table, rate_hz: float, is_selected: bool) -> SegmentedTable:
        """Accept any table, as one block per class."""
        indices = range(len(table.classes))
        return SegmentedTable(table, [(i, table.rows[table.targets == i]) for i in indices])

    @override
    def merge_segments(self, segments: list[Floats]) -> list[Floats]:
        return [np.vstack(segments)]

    @override
    def split_segments(self, block: Floats) -> Floats:
        return block[:, None]

    @override
    def to_examples(self, block: Floats) -> Floats:
        return block

    @override
    def plan_playback(self, segments: Iterator[Floats], rate_hz: float) -> Playback:
        """Stay with the class until another is requested."""
        return Playback([], chain.from_iterable(segments), 2 / rate_hz)


@dataclass(frozen=True, eq=False)
class RowExtractor(FeatureExtractor):
    """The identity: each row of readings is one example, and its readings are the features."""

    channels: tuple[str, ...]
    scaling: Scaling | None = None
    traits = Traits(computes_features=False, default_model_type="perceptron")
    modality = ReadingModality(
        name="reading",
        segmenter_type=RowSegmenter,
        create_demo_table=samples.room,
        default_rate_hz=20,
        min_example_count=1,
        needs_contiguous_samples=False,
        rejects_by_default=False,
        keeps_settings_on_open=True,
        example_pins="adc26, adc27",
        recording_hint=" while the sensor measures it.",
        prediction_title="The answer now",
        no_segment_message="No reading came while you held the button. Hold it again.",
    )
