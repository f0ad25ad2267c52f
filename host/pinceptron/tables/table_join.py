"""Concatenation of the selected columns of several files into one table."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError
from ..formatting import format_quoted_names, quote_text
from .cells import parse_number
from .column_roles import classify_metadata
from .columns import ColumnSelection
from .csv_reader import CsvReader, RowBlock
from .labels import LabelEncoder
from .missing_values import MissingValueFilter
from .summary_rows import find_summary_rows, has_totals_row
from .table import Table
from .timestamps import analyze_timestamps, find_common_rate

_MAX_FILES_WITH_NOTES = 5  # the notes on further files are summarized in one


def join_files(
    selections: Sequence[ColumnSelection],
    features: Sequence[str],
    target: str | None,
    encoder: LabelEncoder | None,
    missing_filter: MissingValueFilter,
    *,
    has_targets: bool = True,
) -> Table:
    """Read `selections`, one for each file, into a table with the names `features` and `target`.

    `missing_filter` drops rows. If the table `has_targets` (default True), `encoder` encodes them
    as classes; with None, they are numbers.
    """
    _check_units(selections)
    readers = [selection.reader for selection in selections]
    rows, targets, runs, files, lines = _read_rows(selections, encoder, missing_filter, has_targets)
    notes = [*_iter_file_notes(readers), *missing_filter.iter_notes(kept_count=len(rows))]
    classes: tuple[str, ...] = ()
    if has_targets and encoder:
        classes, targets, label_notes = encoder.finalize(targets)
        notes += label_notes
    # Renumber the runs from 0, across files and without gaps.
    np.cumsum((runs[1:] != runs[:-1]) | (files[1:] != files[:-1]), out=runs[1:])
    runs[:1] = 0
    is_chronological, rates_hz = _analyze_timing(selections)
    return Table(
        features=tuple(features),
        rows=rows,
        target=target,
        classes=classes,
        targets=targets if has_targets else None,
        runs=runs,
        files=files,
        left_out={
            selection.reader.names[column]: reason
            for selection in selections
            for column, reason in selection.excluded.items()
        },
        notes=tuple(notes),
        paths=tuple(reader.path for reader in readers),
        lines=lines,
        timed=is_chronological,
        rate_hz=find_common_rate(rates_hz),
        rates_hz=tuple(rates_hz),
        is_signal=all(reader.source.is_signal for reader in readers),
    )


def _read_rows(
    selections: Sequence[ColumnSelection],
    encoder: LabelEncoder | None,
    missing_filter: MissingValueFilter,
    has_targets: bool,
) -> list[NDArray[Any]]:
    """Return the rows, targets, runs, files and lines. Preallocation halves the peak memory."""
    capacity = sum(selection.reader.file.max_line_count for selection in selections)
    rows = np.empty((capacity, len(selections[0].inputs)))
    targets: NDArray[Any] = np.empty(capacity, np.int64 if encoder else np.float64)
    runs, files, lines = (np.empty(capacity, np.int32) for _ in range(3))
    row_count = 0
    for file_index, selection in enumerate(selections):
        reader, file_start = selection.reader, row_count
        for block in _iter_example_blocks(selection, missing_filter):
            span = slice(row_count, row_count := row_count + len(block.runs))
            if row_count > capacity:
                raise InputError(f"{reader.path} is still being written. Stop that first.")
            for input_index, column in enumerate(selection.inputs):
                rows[span, input_index] = reader.parse_column(block, column)
            if has_targets:
                targets[span] = _parse_targets(reader, selection.target, block, encoder)
            runs[span], files[span], lines[span] = block.runs, file_index, block.line_numbers
        if has_targets and has_totals_row(rows[file_start:row_count]):
            raise InputError(
                f"{reader.path}, line {lines[row_count - 1]}: this row holds the totals of the "
                "rows above it, and is not an example. Delete it."
            )
    return [array[:row_count] for array in (rows, targets, runs, files, lines)]


def _iter_example_blocks(
    selection: ColumnSelection, missing_filter: MissingValueFilter
) -> Iterator[RowBlock]:
    """Yield a file's blocks, without summary rows and rows with missing values."""
    reader = selection.reader
    used = [column for column in (*selection.inputs, selection.target) if column is not None]
    dropped_count = 0
    for block in reader.iter_blocks():
        block.runs += dropped_count  # each row dropped from an earlier block ended a run
        kept = block.drop_rows(_scan_excluded_columns(selection, block))
        cells = {reader.names[column]: reader.strip_units(kept, column) for column in used}
        kept = kept.drop_rows(missing_filter.find_rows(cells, reader.decimal_separator))
        dropped_count += len(block.runs) - len(kept.runs)
        if kept.line_numbers:
            yield kept


def _scan_excluded_columns(selection: ColumnSelection, block: RowBlock) -> set[int]:
    """Return the indices of the summary rows. Raise InputError at a value in an "empty" column."""
    reader = selection.reader
    summary_rows: set[int] = set()
    for column, reason in selection.excluded.items():
        cells = block.columns[column]
        # The column may have been classified from its first rows, or from another file.
        for line_number, cell in (
            zip(block.line_numbers, cells, strict=True) if reason == "empty" else ()
        ):
            if cell.strip():
                raise InputError(
                    f"{reader.format_location(line_number, column)}: {quote_text(cell)} is in an "
                    "otherwise empty column. Delete it, or use --ignore."
                )
        summary_rows |= find_summary_rows(cells, reader.layout.samples[column], reason)
    for index in sorted(summary_rows):
        row = [cells[index] for cells in block.columns]
        reader.note_skipped_line(block.line_numbers[index], row, "a summary")
    return summary_rows


def _parse_targets(
    reader: CsvReader, column: int | None, block: RowBlock, encoder: LabelEncoder | None
) -> ArrayLike:
    """Return the block's targets or, if `column` is None, the one that the file's name gives."""
    if column is not None:
        if encoder is None:
            return reader.parse_column(block, column)
        return encoder.encode(
            block.columns[column],
            lambda index: reader.format_location(block.line_numbers[index], column),
            reader.decimal_separator,
        )
    label, location = block.label or reader.source.label, f"The name of {reader.path}"
    if encoder:
        return encoder.encode([label], lambda _: location, are_names=True)
    value = parse_number(label, ".")
    if value is None or not np.isfinite(value):
        raise InputError(f"{location} is not a number, as --regress needs. Rename it.")
    return value


def _check_units(selections: Sequence[ColumnSelection]) -> None:
    """Raise InputError if two files give one input in different units."""
    first_units: dict[int, tuple[str, CsvReader]] = {}
    for selection in selections:
        reader = selection.reader
        for input_index, column in enumerate(selection.inputs):
            if unit := reader.layout.units.get(column):
                first_unit, first_reader = first_units.setdefault(input_index, (unit, reader))
                if unit != first_unit:
                    raise InputError(
                        f"{reader.path} gives {quote_text(reader.names[column])} in "
                        f"{quote_text(unit)}, and {first_reader.path} in "
                        f"{quote_text(first_unit)}. Convert one of them."
                    )


def _iter_file_notes(readers: Sequence[CsvReader]) -> Iterator[str]:
    if legacy_files := [
        reader.file
        for reader in readers
        if not (reader.file.requested_encoding or reader.file.encoding.startswith("utf"))
    ]:
        yield (
            f"Read {format_quoted_names([file.path.name for file in legacy_files])} as "
            f"{legacy_files[0].encoding} (Western European), since not all of the text is valid "
            "Unicode. If names look garbled, add --encoding, such as cp1250 for Polish or cp1251 "
            "for Russian. If a file mixes encodings, save it in UTF-8."
        )
    with_notes = [reader for reader in readers if reader.notes]
    for reader in with_notes[:_MAX_FILES_WITH_NOTES]:
        yield from reader.notes
    if names := [reader.path.name for reader in with_notes[_MAX_FILES_WITH_NOTES:]]:
        yield f"There are more such notes on {format_quoted_names(names)}."


def _analyze_timing(selections: Sequence[ColumnSelection]) -> tuple[bool, list[float]]:
    """Return whether every file is chronological, and the sample rates found, in Hz."""
    is_file_sorted, rates_hz = [], []
    for selection in selections:
        reader, layout = selection.reader, selection.reader.layout
        results = [
            analyze_timestamps(
                layout.units.get(column, reader.names[column]),
                layout.samples[column],
                reader.decimal_separator,
            )
            for column in selection.excluded
            if classify_metadata(reader, column) in ("date", "time")
        ]
        # Of a date column and a time-of-day column, the latter gives the higher, correct rate.
        rates_hz += reader.rates_hz or sorted(rate for _, rate in results if rate)[-1:]
        if len(layout.samples[0]) > 1:
            is_sorted = any(is_sorted for is_sorted, _ in results)
            is_file_sorted.append(is_sorted or reader.rates_hz or layout.dialect.has_timestamps)
    return bool(is_file_sorted) and all(is_file_sorted), rates_hz
