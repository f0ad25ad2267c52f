"""Presentation of recordings as a file's rows, so that they are selected and joined as any are."""

from collections.abc import Iterator
from typing import override

import numpy as np

from .csv_reader import CsvReader, RowBlock
from .dialects import Dialect
from .layout import SAMPLE_LINE_COUNT, Layout
from .recording import RecordingSet
from .sources import DataSource
from .text import MemoryFile

_BLOCK_ROWS = 4096


class RecordingReader(CsvReader):
    """Reads `content`, the recordings of `source`. Nothing about their layout is detected."""

    def __init__(self, source: DataSource, content: RecordingSet) -> None:
        self._recordings = content.recordings
        file = MemoryFile(source.path, ())
        file.max_line_count += sum(len(recording.values) for recording in content.recordings)
        head = content.recordings[0].values[:SAMPLE_LINE_COUNT]
        layout = Layout(
            Dialect(",", has_timestamps=True),  # the rows are chronological
            content.channels,
            header=None,
            preamble=[],
            first_line_number=1,
            samples=[tuple(map(str, column)) for column in head.T.tolist()],
            numeric_columns=[],
            units={},
            decimal_separator=".",
            is_separator_assumed=False,
            rates_hz=[content.rate_hz] if content.rate_hz else [],
        )
        super().__init__(source, file, layout)
        self.has_header = content.has_channel_names

    @override
    def iter_blocks(self) -> Iterator[RowBlock]:
        for run, recording in enumerate(self._recordings):
            for start in range(0, len(recording.values), _BLOCK_ROWS):
                rows = recording.values[start : start + _BLOCK_ROWS]
                yield RowBlock(
                    recording.lines[start : start + _BLOCK_ROWS].tolist(),
                    np.full(len(rows), run),
                    [list(map(str, column)) for column in rows.T.tolist()],
                    recording.label,
                )
