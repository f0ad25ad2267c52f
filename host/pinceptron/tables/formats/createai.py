"""micro:bit CreateAI and ML Machine: a JSON list of actions, each with its recordings."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np

from ...errors import InputError
from ...formatting import format_quoted_names, quote_text
from ..recording import FormatOptions, Recording, RecordingSet
from ..sources import DataSource
from ..text import read_head
from .parsing import parse_document

_HEAD = re.compile(r'\s*[\[{].*?"recordings"\s*:\s*\[', re.DOTALL)
# The file states no rate. CreateAI tells its two recording formats apart by their length.
_RATE_HZ = 50
_MIN_LEGACY_LENGTH, _LEGACY_DURATION_S = 80, 1.8


@dataclass
class _Axes:
    x: list[float]
    y: list[float]
    z: list[float]


@dataclass
class _Sample:
    data: _Axes


@dataclass
class _Action:
    name: str
    recordings: list[_Sample]


@dataclass
class _Project:  # dataset.json in a MakeCode project
    data: list[_Action]


def is_export(path: Path) -> bool:
    """Return whether the file at `path` starts as a list of actions does."""
    return path.suffix.lower() == ".json" and bool(_HEAD.match(read_head(path)))


def select_sources(sources: Sequence[DataSource]) -> list[DataSource]:
    """See `Format`."""
    return [source for source in sources if is_export(source.path)]


def read_sources(
    sources: Sequence[DataSource], options: FormatOptions, notes: list[str]
) -> Iterator[DataSource]:
    """See `Format`."""
    for source in sources:
        document: list[_Action] | _Project = parse_document(
            source.path,
            list[_Action] | _Project,  # type: ignore[arg-type]
            "CreateAI",
        )
        actions = document if isinstance(document, list) else document.data
        recordings = list(_iter_recordings(source.path, actions))
        if not recordings:
            raise InputError(f"{source.path} has no recordings. Record some, and export it again.")
        if empty := [action.name for action in actions if not action.recordings]:
            notes.append(f"{source.path} has no recordings of {format_quoted_names(empty)}.")
        length = median(len(recording.values) for recording in recordings)
        is_legacy = length >= _MIN_LEGACY_LENGTH
        rate_hz = 5 * round(length / _LEGACY_DURATION_S / 5) if is_legacy else _RATE_HZ
        content = RecordingSet(("x", "y", "z"), recordings, rate_hz)
        yield source.with_content(content, label=recordings[0].label)


def _iter_recordings(path: Path, actions: Sequence[_Action]) -> Iterator[Recording]:
    reading_count = 0
    for action in actions:
        for number, sample in enumerate(action.recordings, 1):
            axes = sample.data.x, sample.data.y, sample.data.z
            lengths = [len(axis) for axis in axes]
            if not (action.name.strip() and 0 < min(lengths) == max(lengths)):
                raise InputError(
                    f"{path}: recording {number} of {quote_text(action.name)} needs a name and "
                    f"equally many x, y and z values, and has {lengths}. Correct it in CreateAI."
                )
            numbers = reading_count + 1 + np.arange(lengths[0])
            reading_count += lengths[0]
            yield Recording(np.column_stack(axes), numbers, action.name)
