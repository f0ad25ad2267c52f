"""Edge Impulse exports: a JSON, CBOR, CSV or WAV file for each sample, listed in info.labels."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pinceptron_device.core.formats import SOUND_RATE

from ...errors import InputError
from ...formatting import format_count, format_quoted_names
from ..cells import fold_case
from ..layout import LABEL_COLUMN_NAMES
from ..limits import MAX_CELLS, check_limit
from ..recording import FormatOptions, Recording, RecordingSet
from ..sources import DataSource, get_name_prefix
from ..text import read_head
from ..timestamps import estimate_rate_hz, find_common_rate
from .parsing import parse_document, read_numeric_columns
from .resampling import choose_rate, create_time_grid, interpolate_channels

_TOOL = "Edge Impulse"
_MANIFEST_NAME = "info.labels"
_CATEGORIES = ("training", "testing")
_PLACEHOLDER_LABELS = ("", "testing")  # live classification labels its samples "testing"
_PAYLOAD_HEAD = re.compile(r"payload.*interval_ms", re.DOTALL)
_TIMED_CSV_HEAD = re.compile(r'\s*"?timestamp"? *[,;\t].*\s+"?0(\.0*)?"? *[,;\t]')
_MIN_AUDIO_RATE_HZ = 1000


@dataclass
class _Span:
    startIndex: int
    endIndex: int  # inclusive
    label: str


@dataclass
class _Label:
    label: str = ""  # absent if the sample is unlabelled, or has several labels
    labels: list[_Span] = field(default_factory=list)


@dataclass
class _Entry:
    path: str
    category: str = ""
    label: _Label = field(default_factory=_Label)


@dataclass
class _Manifest:
    files: list[_Entry]


@dataclass
class _Sensor:
    name: str
    units: str = ""


@dataclass
class _Payload:
    interval_ms: float
    sensors: list[_Sensor]
    values: list[float | list[float]]


@dataclass
class _Message:
    payload: _Payload


def is_sample(path: Path) -> bool:
    """Return whether the file at `path` is an exported sample."""
    suffix = path.suffix.lower()
    if suffix not in (".json", ".cbor", ".csv", ".wav") or not path.is_file():
        return False
    if ".ingestion-" in path.name or _find_entry(path):
        return True
    if suffix == ".csv":
        return path.parent.name in _CATEGORIES and _is_signal_csv(path)
    return suffix == ".cbor" or (suffix == ".json" and bool(_PAYLOAD_HEAD.search(read_head(path))))


def select_sources(sources: Sequence[DataSource]) -> list[DataSource]:
    """See `Format`."""
    return [source for source in sources if is_sample(source.path)]


def read_sources(
    sources: Sequence[DataSource], options: FormatOptions, notes: list[str]
) -> Iterator[DataSource]:
    """See `Format`."""
    samples, cell_count = [], 0
    for source, label in _select_labelled(list(map(_apply_manifest, sources)), options, notes):
        samples.append((source := _read_sample(source, options, notes), label))
        if isinstance(source.content, RecordingSet):
            cell_count += source.content.recordings[0].values.size
            check_limit(source.path, cell_count, MAX_CELLS, "cells")
        elif label.labels and options.labelled:
            raise InputError(
                f"{source.path} is a sound with several labels. Split it in {_TOOL}, and export "
                "it again."
            )
    contents = (source.content for source, _ in samples)
    rates_hz = [each.rate_hz for each in contents if isinstance(each, RecordingSet)]
    known_hz = list(filter(None, rates_hz))
    rate_hz = choose_rate(known_hz, options.rate_hz, notes) if known_hz else None
    for source, label in samples:
        if isinstance(content := source.content, RecordingSet):
            spans = label.labels if options.labelled is not False else []
            source = replace(source, content=_cut_spans(source.path, content, spans, rate_hz))
        yield source


def _find_entry(path: Path) -> _Entry | None:
    for directory in path.absolute().parents[:2]:
        if (manifest_path := directory / _MANIFEST_NAME).is_file():
            entries = _read_manifest(manifest_path, manifest_path.stat().st_mtime_ns)
            relative_stem = path.absolute().relative_to(directory).with_suffix("").parts
            if entry := entries.get(relative_stem) or entries.get(relative_stem[-1:]):
                return entry
    return None


@lru_cache(maxsize=4)
def _read_manifest(path: Path, _mtime_ns: int) -> dict[tuple[str, ...], _Entry]:
    """Return the entries by their paths' parts, without a suffix: an export may convert a file."""
    entries = parse_document(path, _Manifest, _TOOL).files
    paths = (PureWindowsPath(entry.path) for entry in entries)  # accepts both separators
    return {(*p.parts[:-1], p.stem): entry for p, entry in zip(paths, entries, strict=True)}


def _apply_manifest(source: DataSource) -> tuple[DataSource, _Label]:
    """Return `source` with its stated label and split. Without an entry, its path gives them."""
    entry, directory = _find_entry(source.path), source.path.absolute().parent.name
    if not entry:
        has_class_directory = source.label == directory and directory not in _CATEGORIES
        name = source.label if has_class_directory else get_name_prefix(source.path)
        entry = _Entry("", label=_Label(name))
    category = entry.category if entry.category in _CATEGORIES else directory
    name = entry.label.labels[0].label if entry.label.labels else entry.label.label
    is_test = source.is_test or category == "testing"
    return replace(source.with_content(None, label=name), is_test=is_test), entry.label


def _select_labelled(
    samples: list[tuple[DataSource, _Label]], options: FormatOptions, notes: list[str]
) -> list[tuple[DataSource, _Label]]:
    """Drop the unlabelled samples, and the test samples of a label that training lacks."""
    trained = {
        fold_case(name)
        for source, label in samples
        for name in (source.label, *(span.label for span in label.labels))
        if not source.is_test
    }
    kept, unlabelled_count, untrained = [], 0, Counter[str]()
    for source, label in samples:
        is_trained = fold_case(source.label) in trained
        if not source.label or (source.label in _PLACEHOLDER_LABELS and not is_trained):
            unlabelled_count += 1
        elif trained and not (is_trained or options.regress or options.new_classes):
            untrained[source.label] += 1
        else:
            kept.append((source, label))
    if options.labelled is False or not (kept or options.labelled):
        return samples
    if not kept:
        raise InputError(
            f"No {_TOOL} sample in {samples[0][0].path.parent} has a label. Label some, and "
            "export them again."
        )
    if unlabelled_count:
        notes.append(f"Left out {format_count(unlabelled_count, 'unlabelled recording')}.")
    if untrained:
        notes.append(
            f"Left out {format_count(untrained.total(), 'test recording')} of "
            f"{format_quoted_names(list(untrained))}, which no training recording has as its label."
        )
    return kept


def _is_signal_csv(path: Path) -> bool:
    """Match timestamps that start at 0, in a table of numbers with no label column."""
    header, first_row, *_ = *read_head(path).casefold().splitlines(), "", ""
    return (
        bool(_TIMED_CSV_HEAD.match(f"{header}\n{first_row}"))
        and not re.search("[a-df-z]", first_row)
        and set(re.findall(r"\w+", header)).isdisjoint(LABEL_COLUMN_NAMES)
    )


def _read_sample(source: DataSource, options: FormatOptions, notes: list[str]) -> DataSource:
    """Return `source` with its content, unless it is a WAV file or a table without time."""
    path, suffix = source.path, source.path.suffix.lower()
    if suffix == ".wav" or (suffix == ".csv" and not _is_signal_csv(path)):
        return source
    if suffix == ".csv":
        (_, times_ms), *columns = read_numeric_columns(path, options.encoding, notes).items()
        channels, values = tuple(dict(columns)), np.column_stack(list(dict(columns).values()))
        rate_hz = estimate_rate_hz(np.diff(times_ms) / 1000)
    else:
        decoder = {"decode": _decode_cbor} if suffix == ".cbor" else {}
        payload = parse_document(path, _Message, _TOOL, **decoder).payload
        channels = tuple(sensor.name for sensor in payload.sensors)
        values = _convert_values(path, payload)
        rate_hz = float(f"{1000 / payload.interval_ms:.6g}") if payload.interval_ms > 1e-3 else None
        is_sound = len(channels) == 1 and "wav" in payload.sensors[0].units
        if (is_sound or channels == ("audio",)) and rate_hz and rate_hz >= _MIN_AUDIO_RATE_HZ:
            return replace(source, content=_convert_sound(path, values[:, 0], rate_hz))
    recording = Recording(values, np.arange(len(values)) + 1 + (suffix == ".csv"))
    return replace(source, content=RecordingSet(channels, [recording], rate_hz))


def _decode_cbor(data: bytes) -> Any:
    import cbor2

    try:
        return cbor2.loads(data)
    except cbor2.CBORError as error:
        raise ValueError(error) from None


def _convert_values(path: Path, payload: _Payload) -> NDArray[np.float64]:
    """Return a row for each reading. One sensor's readings may be plain numbers."""
    channel_count = len(payload.sensors)
    with suppress(ValueError):  # the readings differ in length
        values = np.array(payload.values, np.float64)
        if values.size and (values.shape[1:] or (1,)) == (channel_count,):
            return values.reshape(-1, channel_count)
    raise InputError(
        f"{path} must have readings with a value for each of its {channel_count} sensors. "
        "Export it again, or remove it."
    )


def _convert_sound(path: Path, samples: NDArray[np.float64], rate_hz: float) -> NDArray[np.int16]:
    import soxr

    if not np.isfinite(samples).all():
        raise InputError(f"{path} has samples that are not numbers. Export it again.")
    signal = samples if rate_hz == SOUND_RATE else soxr.resample(samples, rate_hz, SOUND_RATE)
    peak = abs(signal).max(initial=2**15)  # beyond full scale, it is attenuated
    return np.rint(signal * (2**15 / peak)).clip(max=2**15 - 1).astype(np.int16)


def _cut_spans(
    path: Path, content: RecordingSet, spans: Sequence[_Span], rate_hz: float | None
) -> RecordingSet:
    """Return `content` at `rate_hz`, with a recording for each of `spans` if there are any."""
    [whole] = content.recordings
    recordings = []
    for span in spans or [_Span(0, len(whole.values), "")]:
        if not 0 <= span.startIndex <= min(span.endIndex, len(whole.values) - 1):
            raise InputError(
                f"{path} has {len(whole.values):,} readings, but {_MANIFEST_NAME} labels those "
                f"from {span.startIndex:,} to {span.endIndex:,}. Export it again."
            )
        selection = slice(span.startIndex, span.endIndex + 1)
        values, lines = whole.values[selection], whole.lines[selection]
        if rate_hz and content.rate_hz and not find_common_rate([content.rate_hz, rate_hz]):
            times_s = np.arange(len(values)) / content.rate_hz
            grid_s = create_time_grid(path, 0, times_s[-1], rate_hz, len(content.channels))
            values = interpolate_channels(grid_s, times_s, values)
            lines = lines[0] + (grid_s * content.rate_hz).astype(np.int64)
        recordings.append(Recording(values, lines, span.label or None))
    return replace(content, recordings=recordings, rate_hz=content.rate_hz and rate_hz)
