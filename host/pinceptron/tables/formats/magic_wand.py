"""TensorFlow's magic wand logs: lines of x,y,z, with a line -,-,- before each gesture."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from ...errors import InputError
from ...formatting import format_count
from ..limits import MAX_LINES, check_limit
from ..recording import FormatOptions, Recording, RecordingSet
from ..sources import DataSource
from ..text import TextFile, read_head

_DELIMITER = r"[\"\s]*[,;\t][\"\s]*"
_SEPARATOR = re.compile(rf'[" ]*-{_DELIMITER}-{_DELIMITER}-[",;\s\d]*')  # may be numbered
_NUMBER = r"([+-]?\d+(?:\.\d*)?(?:[eE][+-]?\d+)?)"
_READING = re.compile(rf'[" ]*{_NUMBER}{_DELIMITER}{_NUMBER}{_DELIMITER}{_NUMBER}[",;\s]*')
_HEADER = re.compile(r"[^,;\t]*[a-df-z][^,;\t]*([,;\t][^,;\t]+){2}", re.IGNORECASE)
_FILE_NAME = re.compile(r"output_([^_]+)_.+")  # output_GESTURE_PERSON.txt
_MAX_LINE_LENGTH = 200  # bounds the time to match a line


def select_sources(sources: Sequence[DataSource]) -> list[DataSource]:
    """See `Format`. Beside such logs, those of the negative class need no separators."""
    selected, has_separator = [], False
    for source in sources:
        lines = [line[:_MAX_LINE_LENGTH] for line in read_head(source.path).splitlines()[:500]]
        reading_count = sum(bool(_READING.fullmatch(line)) for line in lines)
        has_header = any(map(_HEADER.fullmatch, lines[:1]))
        if not has_header and 2 * reading_count > sum(bool(line.strip()) for line in lines):
            has_separator |= any(map(_SEPARATOR.fullmatch, lines))
            selected.append(source)
        elif not has_separator:
            break
    return selected if has_separator else []


def read_sources(
    sources: Sequence[DataSource], options: FormatOptions, notes: list[str]
) -> Iterator[DataSource]:
    """See `Format`."""
    line_count, skipped = 0, []
    for source in sources:
        file = TextFile(source.path, options.encoding)
        check_limit(source.path, line_count := line_count + file.max_line_count, MAX_LINES, "lines")
        gestures: list[list[tuple[float, ...]]] = [[]]
        for line_number, line in enumerate(file.iter_lines(), 1):
            text = line.strip("\ufeff\0")[:_MAX_LINE_LENGTH]
            if reading := _READING.fullmatch(text):
                gestures[-1].append((line_number, *map(float, reading.groups())))
            elif _SEPARATOR.fullmatch(text):
                gestures.append([])
            elif any(map(str.isalnum, text)):
                skipped.append(f"{source.path}, line {line_number}")
        arrays = [np.array(rows) for rows in gestures if rows]
        if not arrays:
            raise InputError(f"{source.path} has no lines of x,y,z. Record it again.")
        recordings = [Recording(rows[:, 1:], rows[:, 0].astype(np.int64)) for rows in arrays]
        name = _FILE_NAME.fullmatch(source.label)
        content = RecordingSet(("x", "y", "z"), recordings, has_channel_names=False)
        yield source.with_content(content, label=name[1] if name else source.label)
    if skipped:
        notes.append(
            f"Skipped {format_count(len(skipped), 'line')} without three numbers, such as "
            f"{skipped[0]}."
        )
