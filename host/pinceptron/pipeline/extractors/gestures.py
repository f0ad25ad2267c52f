"""The interactive side of the window modality: live samples and tables become gestures."""

from collections import Counter
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, override

import numpy as np

from pinceptron_device.motion import LAG
from pinceptron_device.window import (
    Window,
)

from ...errors import InputError, convert_to_input_error
from ...reference import Floats
from ...tables import Table
from .modality import Block, Chunk, InputModality, Segment, SegmentedTable, Segmenter
from .segmentation import infer_window_trigger
from .trigger import estimate_live_trigger, find_onset, has_rest_class
from .window_length import MAX_GESTURE_S, choose_window_length
from .window_table import segment_windows

_MIN_GESTURE_LENGTH = 4  # in samples
_MAX_GESTURE_LEAD_S = 0.25  # by which a gesture may start before its button press


@dataclass(eq=False)
class GestureSegmenter(Segmenter):
    """A segment is a window that starts when the motion exceeds the trigger."""

    _unconsumed: Floats | None = None

    @property
    @override
    def latency_s(self) -> float:
        return self.segment_length / self.rate_hz + 0.2

    @override
    def iter_segments(self, chunk: Chunk) -> Iterator[Segment]:
        rows, length = chunk.rows, self.segment_length
        if chunk.is_contiguous and self._unconsumed is not None:
            rows = np.vstack([self._unconsumed, rows])
        trigger = estimate_live_trigger(chunk.history) if chunk.trigger is None else chunk.trigger
        while trigger is not None and (start := find_onset(rows, trigger)) + length <= len(rows):
            start_s, self.trigger = chunk.end_s - (len(rows) - start) / self.rate_hz, trigger
            yield Segment(start_s, start_s + _MAX_GESTURE_LEAD_S, rows[start : start + length])
            rows = rows[start + length :]
        self._unconsumed = rows[-length - 2 * LAG :]


class GestureModality(InputModality):
    """An example is a window of fixed length, one second by default."""

    @override
    def create_config(self, channel_count: int, segment_length: int, rate_hz: float) -> Window:
        with convert_to_input_error():
            return Window(channel_count, segment_length, rate=rate_hz)

    @override
    def segment_table(
        self, table: Table, rate_hz: float, is_selected: bool
    ) -> SegmentedTable | None:
        """Unless selected, accept recordings, or a rate with mostly short runs of one length."""
        run_lengths = np.unique(table.runs + table.files, return_counts=True)[1].tolist()
        [(length, count)] = Counter(run_lengths).most_common(1)
        is_segmented = (
            len(run_lengths) > len(table.classes)
            and 2 * count * length > len(table.rows)
            and length in self.get_valid_lengths(rate_hz)
        )
        is_saved_project = is_segmented and table.rate_hz and not table.is_signal
        if not is_saved_project and (chosen_length := choose_window_length(table)):
            rate_hz = rate_hz if table.rate_hz or is_selected else self.default_rate_hz
            length = min(chosen_length, self.get_valid_lengths(rate_hz)[-1])
        elif not (is_selected or is_saved_project):
            return None
        elif not is_segmented:
            length = self.get_default_length(rate_hz)
        try:
            window = infer_window_trigger(Window(len(table.features), length), table)
            windows = segment_windows(table, window)
        except ValueError as error:
            cause = str(error).split(". ")[0]
            raise InputError(
                f"Cannot cut this into gestures. {cause}. For single readings, choose Readings."
            ) from None
        assert windows.targets is not None
        starts = zip(windows.targets, windows.starts, strict=True)
        blocks = [(target, windows.readings[start : start + length]) for target, start in starts]
        return SegmentedTable(windows, blocks, rate_hz, length, window.trigger)

    @override
    def get_trigger(self, extractor: Any) -> float | None:
        return extractor.config.trigger

    @override
    def apply_trigger(self, extractor: Any, trigger: float | None, blocks: list[Block]) -> Any:
        window = copy(extractor.config)
        window.trigger = trigger
        labels = np.array([label for label, _ in blocks])
        window.has_rest_class |= has_rest_class([rows for _, rows in blocks], labels, trigger or 0)
        return replace(extractor, config=window)

    @override
    def get_valid_lengths(self, rate_hz: float) -> range:
        return range(
            _MIN_GESTURE_LENGTH, max(_MIN_GESTURE_LENGTH, int(MAX_GESTURE_S * rate_hz)) + 1
        )
