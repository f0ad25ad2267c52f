"""NanoEdge AI Studio's signal files: a window on each line, with its channels interleaved.

Such a file has no signature, so its values must show that it is not a table of many inputs.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...formatting import format_count
from ..csv_reader import CsvReader
from ..limits import MAX_CELLS, check_limit
from ..recording import FormatOptions, Recording, RecordingSet
from ..sources import DataSource
from ..text import TextFile, read_head

_NUMERIC_LINE = re.compile(r"""[-+\d.eE,;|\t "'()]+""")
_FIELD = re.compile(r"[^,;|\s]+")
_POSITIONAL_NAME = re.compile(r"x\d+")
_MIN_WIDTH, _MIN_WINDOW_LENGTH, _MAX_CHANNELS = 16, 16, 12
_MAX_TESTED_LINES = 200  # of each file
_MAX_CLASS_CODES = 16
# Fractions of the variance within lines that the position in the line explains.
_MIN_CHANNEL_EFFECT, _MAX_NO_EFFECT = 0.15, 0.02

type _Lines = NDArray[np.float64]


def select_sources(sources: Sequence[DataSource]) -> list[DataSource]:
    """See `Format`. These are only candidates: all have a long line of numbers."""
    for source in sources:
        lines = filter(_NUMERIC_LINE.fullmatch, read_head(source.path).splitlines())
        if not any(len(_FIELD.findall(line)) >= _MIN_WIDTH for line in lines):
            return []
    return list(sources)


def read_sources(
    sources: Sequence[DataSource], options: FormatOptions, notes: list[str]
) -> Iterator[DataSource]:
    """See `Format`. Sources that turn out to be tables are yielded unchanged."""
    channel_count = options.channel_count
    has_column_options = options.targets or options.ignore or options.inputs
    if options.is_matching:
        is_table = any(map(_POSITIONAL_NAME.fullmatch, options.inputs))
        channel_count = None if is_table else len(options.inputs)
    else:
        is_table = channel_count == 0 or bool(has_column_options and not channel_count)
    first = None if is_table else _open_reader(sources[0], options)
    if first is None or first.has_header or not _is_plausible(first, channel_count, options):
        yield from sources
        return
    files = _read_files(sources, options)
    width = files[0][1].shape[1]
    samples = [values[:_MAX_TESTED_LINES] for _, values, _ in files]
    if not (channel_count := channel_count or _infer_channel_count(sources[0], samples)):
        yield from sources
        return
    if channel_count < 0 or width % channel_count:
        raise InputError(
            f"{sources[0].path} has {width:,} values on a line, which is no multiple of "
            f"{channel_count} channels. Correct --channels."
        )
    if not options.is_matching and has_column_options:
        raise InputError("--channels reads whole lines. Omit --target, --ignore and --columns.")
    if not (options.is_matching or options.channel_count):
        notes.append(
            f"Each line is read as a window of {width // channel_count:,} readings of "
            f"{format_count(channel_count, 'channel')}. If that is wrong, add --channels N, or "
            "--rows for unrelated inputs."
        )
    channels = tuple(f"channel{number}" for number in range(1, channel_count + 1))
    for source, (reader, values, line_numbers) in zip(sources, files, strict=True):
        notes += reader.notes
        recordings = [
            Recording(window, np.full(len(window), number))
            for window, number in zip(
                values.reshape(len(values), -1, channel_count), line_numbers, strict=True
            )
        ]
        content = RecordingSet(channels, recordings, has_channel_names=False)
        yield source.with_content(content)


def _open_reader(source: DataSource, options: FormatOptions) -> CsvReader:
    return CsvReader(source, TextFile(source.path, options.encoding))


def _list_channel_counts(width: int) -> list[int]:
    """Return the channel counts that give a window length which NanoEdge prefers: a power of 2."""
    lengths = {count: width // count for count in range(1, _MAX_CHANNELS + 1) if not width % count}
    return [c for c, n in lengths.items() if n >= _MIN_WINDOW_LENGTH and n.bit_count() == 1]


def _is_plausible(reader: CsvReader, channel_count: int | None, options: FormatOptions) -> bool:
    width = len(reader.names)
    if options.is_matching and channel_count:
        return not width % channel_count and width >= 4 * channel_count
    # A file that is named directly has its label in the last column, if that holds class codes.
    distinct_counts = [len(set(cells)) for cells in reader.layout.samples[-2:]]
    has_label = not reader.source.is_from_directory and distinct_counts[-1] <= min(
        _MAX_CLASS_CODES, distinct_counts[0] // 2
    )
    is_labelled_table = has_label or (options.regress and not reader.source.is_from_directory)
    return bool(channel_count or (_list_channel_counts(width) and not is_labelled_table))


def _read_files(
    sources: Sequence[DataSource], options: FormatOptions
) -> list[tuple[CsvReader, _Lines, list[int]]]:
    """Return each file's reader, values and line numbers."""
    files: list[tuple[CsvReader, _Lines, list[int]]] = []
    cell_count = 0
    for source in sources:
        reader = _open_reader(source, options)
        width = len(reader.names)
        if files and width != len(files[0][0].names):
            raise InputError(
                f"{source.path} has {width:,} values on a line, and {sources[0].path} has "
                f"{len(files[0][0].names):,}. Give files with lines of one length."
            )
        cell_count += reader.file.max_line_count * width
        check_limit(source.path, cell_count, MAX_CELLS, "cells")
        blocks, line_numbers = [], list[int]()
        for block in reader.iter_blocks():
            blocks.append(np.column_stack([reader.parse_column(block, i) for i in range(width)]))
            line_numbers += block.line_numbers
        files.append((reader, np.vstack(blocks), line_numbers))
    return files


def _measure_effect(files: Sequence[_Lines], period: int) -> float:
    """Return how much of the variance within lines is explained by the position modulo `period`.

    The result is that of the file where it is highest, less what chance would explain.
    """
    effects = []
    for lines in files:
        deviations = lines - lines.mean(axis=1, keepdims=True)
        groups = deviations.reshape(-1, period)
        if len(groups) > 1 and (total := deviations.var()):
            effects.append(1 - groups.var(axis=0, ddof=1).mean() / total)
    return max(effects, default=0)


def _infer_channel_count(source: DataSource, files: Sequence[_Lines]) -> int | None:
    """Return the period at which the values' level or spread repeats, or None for a table."""
    width = files[0].shape[1]
    counts = _list_channel_counts(width)
    spreads = [abs(lines - lines.mean(axis=1, keepdims=True)) for lines in files]
    effects = {n: max(_measure_effect(files, n), _measure_effect(spreads, n)) for n in counts}
    best_effect = max(effects.values())
    if best_effect >= _MIN_CHANNEL_EFFECT:
        count = next(n for n in counts if effects[n] >= 0.9 * best_effect)
        # In a table, each column has its own level, and a period explains little of that.
        if effects[count] >= 0.5 * _measure_effect(files, width):
            return count
    if _measure_effect(files, width) >= _MIN_CHANNEL_EFFECT or not _is_autocorrelated(files):
        return None
    if counts[0] == 1 and best_effect < _MAX_NO_EFFECT:
        return 1
    raise InputError(
        f"{source.path} seems to hold a window of {width:,} values on each line. Give the number "
        f"of channels with --channels: {' or '.join(map(str, counts))}. If the values are "
        "unrelated inputs, add --rows."
    )


def _is_autocorrelated(files: Sequence[_Lines]) -> bool:
    """Return whether, in some file, values resemble those up to `_MAX_CHANNELS` positions away."""
    for lines in files:
        deviations = lines - lines.mean(axis=1, keepdims=True)
        threshold = max(0.2, 5 / np.sqrt(lines.size)) * deviations.var()
        for lag in range(1, _MAX_CHANNELS + 1):
            if abs((deviations[:, lag:] * deviations[:, :-lag]).mean()) > threshold:
                return True
    return False
