"""The Sensor Logger app: a directory for each recording, with a CSV file for each sensor."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...formatting import format_quoted_names
from ..cells import fold_case, parse_number
from ..csv_reader import CsvReader
from ..limits import MAX_CELLS, check_limit
from ..recording import FormatOptions, Recording, RecordingSet
from ..sources import SPLIT_NAMES, DataSource
from ..text import TextFile, read_head
from ..timestamps import estimate_rate_hz
from .parsing import read_numeric_columns
from .resampling import choose_rate, create_time_grid, interpolate_channels

_METADATA_NAME, _ANNOTATION_NAME = "Metadata.csv", "Annotation.csv"
_TIME_COLUMN = "seconds_elapsed"
_UNCALIBRATED = "Uncalibrated"
# In the order of the channels. A board's trigger watches the first three.
_COMMON_SENSORS = (
    "Accelerometer",
    "AccelerometerUncalibrated",
    "Gyroscope",
    "GyroscopeUncalibrated",
    "TotalAcceleration",
    "Gravity",
    "Magnetometer",
    "Orientation",
    "Barometer",
    "Light",
    "Microphone",
)
_AXES = ("x", "y", "z")
# From an iPhone's signs and units to Android's, which the app's "standardisation" also gives.
_IOS_FACTORS = {"Accelerometer": -1, "Gravity": -1, "AccelerometerUncalibrated": -9.80665}
_START_TIME = re.compile(r"[ _-]*\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d.*")
_SEQUENCE_NUMBER = re.compile(r"(?<=[^\W\d_])[ _#-]*\(?\d+\)?$")
_MAX_CLOCK_ERROR = 0.015
_MIN_GAP_S, _MIN_GAP_INTERVALS = 0.5, 10  # a pause, which ends a recording, exceeds both

type _Sensors = dict[str, list[str]]  # sensor -> its columns


@dataclass(frozen=True, eq=False)
class _Stream:
    times_s: NDArray[np.float64]  # increasing
    values: NDArray[np.float64]


def is_member(path: Path) -> bool:
    """Return whether `path` is a CSV file in the directory of a recording."""
    if path.suffix != ".csv":
        return False
    directory = path.absolute().parent
    files = [file for name in _COMMON_SENSORS if (file := directory / f"{name}.csv").is_file()]
    is_export = (
        len(files) > 1
        or (directory / _METADATA_NAME).exists()
        or _START_TIME.search(directory.name)
    )
    return bool(is_export) and any(_TIME_COLUMN in read_head(file)[:200] for file in files)


def select_sources(sources: Sequence[DataSource]) -> list[DataSource]:
    """See `Format`. A sensor's file that is named directly is a plain table."""
    return [source for source in sources if source.is_from_directory and is_member(source.path)]


def read_sources(
    sources: Sequence[DataSource], options: FormatOptions, notes: list[str]
) -> Iterator[DataSource]:
    """See `Format`."""
    by_directory = {source.path.parent: source for source in sources}
    sensors = _select_sensors([source.path for source in sources], options, notes)
    channels = tuple(_format_channel(name, axis) for name in sensors for axis in sensors[name])
    streams, cell_count = {}, 0
    for path in by_directory:
        streams[path] = _read_streams(path, sensors, options, notes)
        cell_count += sum(stream.values.size for stream in streams[path])
        check_limit(path, cell_count, MAX_CELLS, "cells")
    rate_hz = choose_rate(
        [_measure_rate(each) for each in streams.values()], options.rate_hz, notes
    )
    labels = _find_labels(list(by_directory), options)
    for (path, source), label in zip(by_directory.items(), labels, strict=True):
        annotations = [] if options.labelled is False else _read_annotations(path, options)
        if annotations and _get_name(path):
            notes.append(f"{path} is labelled by its name, and its annotations were not used.")
            annotations = []
        elif annotations:
            notes.append(f"{path} has no name, so each annotation labels the time until the next.")
            label = annotations[0][1]
        recordings = _join_streams(path, streams.pop(path), rate_hz, annotations)
        content = RecordingSet(channels, recordings, rate_hz)
        yield replace(source, path=path).with_content(content, label=label)
    notes[:] = dict.fromkeys(notes)


def _format_channel(sensor: str, column: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", f"{sensor}_{column}").lower()


def _normalize_name(column: str) -> str:
    return column.lower().replace(" ", "_")


def _list_columns(path: Path, options: FormatOptions) -> list[str]:
    """Return the numeric columns of a sensor's file, or [] if it has no readings."""
    # A sensor that the phone did not run may still have one stale reading.
    if path.name in (_METADATA_NAME, _ANNOTATION_NAME) or len(read_head(path).split()) < 3:
        return []
    try:
        reader = CsvReader(DataSource(path, ""), TextFile(path, options.encoding))
    except InputError:
        if path.stem in _COMMON_SENSORS:
            raise
        return []  # such as a log of Bluetooth messages
    names = (reader.names[column] for column in reader.layout.numeric_columns)
    return sorted(name for name in names if _normalize_name(name) not in ("time", _TIME_COLUMN))


def _select_sensors(files: Sequence[Path], options: FormatOptions, notes: list[str]) -> _Sensors:
    """Return the requested sensors or, by default, the three-axis ones of every recording."""
    directories = {file.parent for file in files}
    found: _Sensors = {}
    present: dict[str, set[Path]] = {}
    for file in files:
        if columns := _list_columns(file, options):
            found.setdefault(file.stem, columns)
            present.setdefault(file.stem, set()).add(file.parent)
    order = [name for name in dict.fromkeys((*_COMMON_SENSORS, *sorted(found))) if name in found]
    shared = [name for name in order if present[name] == directories]
    requested = {
        name: columns
        for name in order
        if (columns := [c for c in found[name] if options.is_requested(_format_channel(name, c))])
    }
    for name in requested.keys() - shared:
        raise InputError(
            f"{min(directories - present[name])} has no readings in {name}.csv. Remove that "
            "recording, or choose other inputs with --columns."
        )
    # An uncalibrated sensor repeats its calibrated one.
    calibrated = [
        name for name in shared if name.removesuffix(_UNCALIBRATED) not in {*shared} - {name}
    ]
    defaults = [
        name for name in calibrated if tuple(map(str.lower, found[name])) == _AXES
    ] or calibrated
    sensors = {name: found[name] for name in defaults} | requested
    sensors = requested if options.inputs and requested else sensors
    if not sensors:
        raise InputError(
            f"No sensor has readings in each of the {len(directories):,} recordings, such as "
            f"{min(directories)}. Remove the recordings that were made with other sensors."
        )
    recorded = {file.stem for file in files if file.name not in (_METADATA_NAME, _ANNOTATION_NAME)}
    for names, reason in (
        (sorted(recorded - {*shared}), "lack readings in some recording"),
        ([name for name in shared if name not in sensors], "only --columns selects"),
    ):
        if names and not options.inputs:
            notes.append(f"Left out the sensors that {reason}: {format_quoted_names(names)}.")
    return sensors


def _read_records(path: Path, options: FormatOptions) -> list[dict[str, str]]:
    try:
        lines = TextFile(path, options.encoding).iter_lines() if path.exists() else ()
        return list(csv.DictReader((line.lstrip("\ufeff") for line in lines), restval=""))
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV: {error}. Export it again.") from None


def _read_annotations(directory: Path, options: FormatOptions) -> list[tuple[float, str]]:
    """Return each annotation's time in seconds and its text, in order."""
    return sorted(
        (time_s, record["text"])
        for record in _read_records(directory / _ANNOTATION_NAME, options)
        if (time_s := parse_number(record.get(_TIME_COLUMN, ""), ".")) is not None
        and record.get("text", "").strip()
    )


def _read_streams(
    directory: Path, sensors: _Sensors, options: FormatOptions, notes: list[str]
) -> list[_Stream]:
    metadata = next(iter(_read_records(directory / _METADATA_NAME, options)), {})
    is_ios = metadata.get("platform") == "ios" and metadata.get("standardisation") != "true"
    if is_ios and sensors.keys() & _IOS_FACTORS.keys():
        notes.append("Accelerations from iOS were converted to Android's signs and units.")
    streams = []
    for sensor, names in sensors.items():
        path = directory / f"{sensor}.csv"
        parsed = read_numeric_columns(path, options.encoding, notes)
        columns = {_normalize_name(name): values for name, values in parsed.items()}
        absent = np.full(len(next(iter(columns.values()))), np.nan)
        keys = _TIME_COLUMN, *map(_normalize_name, names)
        rows = np.column_stack([columns.get(key, absent) for key in keys])
        is_valid = np.isfinite(rows).all(axis=1)
        times_s, indices = np.unique(rows[is_valid, 0], return_index=True)
        if len(times_s) < 2:
            raise InputError(
                f"{path} has fewer than 2 readings of {format_quoted_names(names)}. Remove that "
                "recording, or choose other inputs with --columns."
            )
        if invalid_count := np.count_nonzero(~is_valid):
            notes.append(f"{path}: left out {invalid_count:,} rows that lack a number.")
        factor = _IOS_FACTORS.get(sensor, 1) if is_ios else 1
        streams.append(_Stream(times_s, rows[is_valid][indices, 1:] * factor))
    return streams


def _measure_rate(streams: Sequence[_Stream]) -> float:
    """Return the fastest sensor's rate in Hz, without a phone's clock error."""
    intervals_s = [np.diff(stream.times_s) for stream in streams]
    rate_hz = max(estimate_rate_hz(each) or 1 / float(np.median(each)) for each in intervals_s)
    rounded_hz = (float(f"{rate_hz:.{digit_count}g}") for digit_count in (1, 2, 3))
    return next(each for each in rounded_hz if abs(each / rate_hz - 1) < _MAX_CLOCK_ERROR)


def _join_streams(
    path: Path, streams: Sequence[_Stream], rate_hz: float, annotations: list[tuple[float, str]]
) -> list[Recording]:
    """Interpolate `streams` where all have readings. A pause or an annotation ends a recording."""
    start_s = max(stream.times_s[0] for stream in streams)
    start_s = max(start_s, annotations[0][0]) if annotations else start_s
    end_s = min(stream.times_s[-1] for stream in streams)
    channel_count = sum(stream.values.shape[1] for stream in streams)
    grid_s = create_time_grid(path, start_s, end_s, rate_hz, channel_count)
    is_covered = np.ones(len(grid_s), bool)
    for stream in streams:
        intervals_s = np.diff(stream.times_s)
        is_gap = intervals_s > max(_MIN_GAP_S, _MIN_GAP_INTERVALS * float(np.median(intervals_s)))
        is_covered &= ~is_gap[np.searchsorted(stream.times_s[1:-1], grid_s, "right")]
    indices = np.flatnonzero(is_covered)
    if not len(indices):
        raise InputError(f"The sensors in {path} have no time in common. Remove that recording.")
    grid_s = grid_s[indices]
    values = np.hstack([interpolate_channels(grid_s, s.times_s, s.values) for s in streams])
    marks = np.searchsorted([time_s for time_s, _ in annotations], grid_s, "right") - 1
    starts = np.flatnonzero((np.diff(indices) > 1) | (np.diff(marks) != 0)) + 1
    return [
        Recording(
            values[run], indices[run] + 1, annotations[marks[run[0]]][1] if annotations else None
        )
        for run in np.split(np.arange(len(indices)), starts)
    ]


def _get_name(directory: Path) -> str:
    """Return "walk" for walk_02-2026-01-01_10-00-00, and "" for a recording with no name."""
    return _SEQUENCE_NUMBER.sub("", _START_TIME.sub("", directory.resolve().name))


def _find_labels(directories: Sequence[Path], options: FormatOptions) -> Iterator[str]:
    """Yield each recording's name or, if they are sorted into directories, that of its parent."""
    parents = [directory.resolve().parent.name for directory in directories]
    groups = set(map(fold_case, parents)) - SPLIT_NAMES
    known = set(map(fold_case, options.classes)) or groups
    for directory, parent in zip(directories, parents, strict=True):
        name = _get_name(directory)
        is_grouped = fold_case(parent) in known and (len(known) > 1 or bool(options.classes))
        yield parent if not name or (is_grouped and fold_case(name) not in known) else name
