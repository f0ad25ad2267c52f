"""The entry points, which read files and directories for training or to match a model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..formatting import format_quoted_names, quote_text
from .archives import ArchiveExtractor
from .audio import AUDIO_CHANNEL_NAME, NOT_AUDIO_ERROR, is_audio_dataset, read_clip_table
from .cells import fold_case, is_number
from .column_roles import is_label_column
from .columns import (
    EXTRA_COLUMN_REASON,
    ColumnSelection,
    has_label_column,
    match_columns,
    select_columns,
)
from .csv_reader import CsvReader
from .discovery import find_sources
from .labels import LabelEncoder
from .limits import MAX_CELLS, MAX_LINES, check_limit
from .missing_values import MissingValueFilter, check_sentinels
from .quality_checks import iter_quality_notes
from .recording import FormatOptions, RecordingSet
from .recording_reader import RecordingReader
from .sources import DataSource, Paths
from .table import Table, check_input_count
from .table_join import join_files
from .text import TextFile

_MAX_NUMERIC_CLASSES = 10  # more numeric labels than digits are more likely a quantity


def read_table(
    paths: Paths,
    *,
    target: str | None = None,
    other_targets: Sequence[str] = (),
    ignore: Sequence[str] = (),
    columns: Sequence[str] = (),
    channels: int | None = None,
    label_from_name: bool = False,
    regress: bool = False,
    classify: bool = False,
    new_classes: bool = False,
    missing: Sequence[str | float] = (),
    keep_marks: bool = False,
    encoding: str | None = None,
) -> Table:
    """Read training files and directories into one table, joined by column name.

    Args:
        paths: One or more files or directories.
        target: The column to predict, by name or number from 1. Default: the last.
        other_targets: Columns that other tables predict from the same rows. Default: none.
        ignore: Columns to exclude, by name or number from 1. Default: none.
        columns: The inputs, in order, by name or number from 1. Default: all other columns.
        channels: How many channels are interleaved on a line that holds a window, or 0 if lines
            never do. Default: inferred from the values.
        label_from_name: Label the rows of punch.csv "punch". A directory whose files have no
            label column implies this, and there punch/1.csv has that label too. Default: False.
        regress: The targets are numbers to predict. Default: False.
        classify: Each numeric target is a class, however many there are. Default: False.
        new_classes: Keep an export's test recordings of labels that training lacks. Default: False.
        missing: Drop the rows with one of these values, NaN or an empty cell. Default: drop none.
        keep_marks: Accept recurring outliers, such as -200, as real values. Default: False.
        encoding: The files' codec. Default: Unicode or, if they are not valid as such, cp1252.
    """
    if label_from_name and target is not None:
        raise InputError("--target and --label-from-name both give the label. Use one of them.")
    if regress and classify:
        raise InputError("--regress and --classify contradict each other. Use one of them.")
    options = FormatOptions(
        regress=regress,
        encoding=encoding,
        targets=[] if target is None else [str(target), *other_targets],
        new_classes=new_classes,
        ignore=[ignore] if isinstance(ignore, str) else list(map(str, ignore)),
        inputs=[columns] if isinstance(columns, str) else list(map(str, columns)),
        channel_count=channels,
    )
    with ArchiveExtractor() as extractor:
        sources, notes = find_sources(paths, options, extractor)
        if is_audio_dataset(sources):
            if options.targets or options.ignore or options.inputs or regress:
                raise InputError(
                    "A sound's class is its directory. Omit --target, --ignore, --columns and "
                    "--regress."
                )
            return _attach_origin(
                read_clip_table(sources, LabelEncoder(), notes), sources, extractor
            )
        table = _join_training_files(sources, options, label_from_name, missing)
        assert table.targets is not None
        notes += table.notes
        notes += () if classify else _check_numeric_classes(table)
        notes += () if keep_marks else check_sentinels(table)
        notes += iter_quality_notes(table.features, table.rows, table.classes, table.targets)
        return _attach_origin(replace(table, notes=tuple(notes)), sources, extractor)


def _join_training_files(
    sources: Sequence[DataSource],
    options: FormatOptions,
    label_from_name: bool,
    missing: Sequence[str | float],
) -> Table:
    target, regress = next(iter(options.targets), None), options.regress
    ignore = [*options.ignore, *options.targets[1:]]
    readers = _open_readers(sources, options.encoding)
    # The first file with a header defines the columns, and the others must match it.
    primary_reader = next((reader for reader in readers if reader.has_header), readers[0])
    label_from_name = label_from_name or (
        target is None and _is_labelled_by_path(sources, primary_reader, ignore, regress)
    )
    primary = select_columns(
        primary_reader, target, ignore, options.inputs, has_target=not label_from_name
    )
    check_input_count(len(primary.inputs))
    return join_files(
        [_match_training_file(reader, primary) for reader in readers],
        primary.input_names,
        primary.target_name,
        None if regress else LabelEncoder(),
        MissingValueFilter(missing),
    )


def read_matching(
    paths: Paths,
    *,
    features: Sequence[str],
    target: str | None,
    classes: Sequence[str],
    regress: bool = False,
    labelled: bool | None = True,
    label_from_name: bool = False,
    new_classes: bool = False,
    rate_hz: float | None = None,
    is_audio: bool = False,
    missing: Sequence[str | float] = (),
    keep_marks: bool = False,
    encoding: str | None = None,
) -> Table:
    """Read files to test or predict, with the columns and classes of a table or model.

    Args:
        paths: One or more files or directories.
        features: The input columns' names. A file without a header is matched by position.
        target: The target column's name, or None if training had no such column.
        classes: The known classes.
        labelled: True (default) requires labels. False allows a label column but does not read
            it. None reads labels if every file has them.
        new_classes: The table gets the files' classes, even those not in `classes`.
            Default: False.
        rate_hz: The rate to which other tools' recordings are resampled. Default: their own.
        is_audio: The files must be sounds. Default: False.
        regress, label_from_name, missing, keep_marks, encoding: As for `read_table`.
    """
    options = FormatOptions(
        regress=regress,
        encoding=encoding,
        targets=[target] if target else [],
        inputs=features,
        is_matching=True,
        new_classes=new_classes,
        classes=classes,
        rate_hz=rate_hz,
        labelled=labelled,
    )
    with ArchiveExtractor() as extractor:
        sources, notes = find_sources(paths, options, extractor)
        sources = [replace(source, label=source.match_label(classes)) for source in sources]
        encoder = None if regress else LabelEncoder(() if new_classes else classes)
        if is_audio_dataset(sources):
            if tuple(features) != (AUDIO_CHANNEL_NAME,):
                raise InputError(
                    f"{sources[0].path} is a sound, but the inputs are "
                    f"{format_quoted_names(features)}. Give a table."
                )
            if labelled is None:
                labelled = any(_has_known_label(source, classes) for source in sources)
            clips = read_clip_table(sources, encoder if labelled else None, notes)
            clips = clips if labelled else replace(clips, classes=tuple(classes))
            return _attach_origin(clips, sources, extractor)
        if is_audio:
            raise InputError(NOT_AUDIO_ERROR)
        selections = [
            match_columns(reader, features, target) for reader in _open_readers(sources, encoding)
        ]
        if labelled is None:
            labelled = label_from_name or _has_labels(selections, target, classes)
        reads_target = labelled and not label_from_name
        selections = [
            replace(each, target=_resolve_target(each, target, classes) if reads_target else None)
            for each in selections
        ]
        table = join_files(
            selections,
            features,
            target if reads_target else None,
            encoder,
            MissingValueFilter(missing),
            has_targets=labelled,
        )
        notes += [*table.notes, *(() if keep_marks else check_sentinels(table))]
        classes = table.classes if labelled or regress else classes
        table = replace(table, classes=tuple(classes), notes=tuple(notes))
        return _attach_origin(table, sources, extractor)


def read_like(table: Table, paths: Paths, *, new_classes: bool, **options: Any) -> Table:
    """Read the test files `paths` with the columns and classes of the training `table`.

    `new_classes` and `options` are as for `read_matching`.
    """
    return read_matching(
        paths,
        features=table.features,
        target=table.target,
        classes=table.classes,
        regress=not table.classes,
        rate_hz=table.rate_hz,
        new_classes=new_classes or table.is_open_set,
        **options,
    )


def _attach_origin(
    table: Table, sources: Sequence[DataSource], extractor: ArchiveExtractor
) -> Table:
    """Return `table` with the split of its `sources`, and with paths that outlive `extractor`."""
    return replace(
        table,
        paths=tuple(Path(extractor.restore_paths(str(path))) for path in table.paths),
        notes=tuple(map(extractor.restore_paths, table.notes)),
        test_files=tuple(index for index, source in enumerate(sources) if source.is_test),
    )


def _open_readers(sources: Sequence[DataSource], encoding: str | None) -> list[CsvReader]:
    readers: list[CsvReader] = []
    line_count = cell_count = 0
    for source in sources:
        content, reader = source.content, None
        if isinstance(content, RecordingSet):
            file = (reader := RecordingReader(source, content)).file
        else:
            file = content if isinstance(content, TextFile) else TextFile(source.path, encoding)
        line_count += file.max_line_count - 1
        check_limit(source.path, line_count, MAX_LINES, "lines")  # before the file is decoded
        readers.append(reader or CsvReader(source, file))
        cell_count += (file.max_line_count - 1) * len(readers[-1].names)
        check_limit(source.path, cell_count, MAX_CELLS, "cells")
    return readers


def _is_labelled_by_path(
    sources: Sequence[DataSource], reader: CsvReader, ignore: Sequence[str], regress: bool
) -> bool:
    """Return whether file or directory names are the labels, though no option says so."""
    if all(source.is_signal for source in sources):
        return True
    labels = [source.label for source in sources]
    has_directory = any(source.has_path_label for source in sources)
    if not has_directory or (regress and not all(map(is_number, labels))):
        return False
    # A subdirectory's name is a label. monday.csv, or log.1.csv beside log.2.csv, may not be.
    is_ambiguous = all(source.label == source.path.stem for source in sources) or (
        len(set(labels)) == 1 and labels[0] != reader.path.absolute().parent.name
    )
    return not has_label_column(reader, ignore, reject_codes=is_ambiguous)


def _has_known_label(source: DataSource, classes: Sequence[str]) -> bool:
    return fold_case(source.label) in map(fold_case, classes)


def _has_labels(
    selections: Sequence[ColumnSelection], target: str | None, classes: Sequence[str]
) -> bool:
    """Return whether the files to predict have expected labels, in a column or in their paths."""
    sources = [selection.reader.source for selection in selections]
    return all(
        selection.target is not None
        and (target or is_label_column(selection.reader, selection.target))
        and not selection.reader.is_column_empty(selection.target)
        for selection in selections
    ) or (
        all(source.has_path_label or not target for source in sources)
        and any(_has_known_label(source, classes) for source in sources)
    )


def _resolve_target(
    selection: ColumnSelection, target: str | None, classes: Sequence[str]
) -> int | None:
    """Return the index of a test file's label column, or None if its path gives the label."""
    reader, column = selection.reader, selection.target
    has_path_label = reader.source.has_path_label or (
        not target and _has_known_label(reader.source, classes)
    )
    if reader.source.is_signal and not target:
        return None
    if column is not None and (target or not has_path_label or is_label_column(reader, column)):
        return column
    if not has_path_label:
        raise _make_no_label_error(reader, target)
    return None


def _make_no_label_error(reader: CsvReader, target: str | None) -> InputError:
    return InputError(
        f"{reader.path} lacks the label column{f' {quote_text(target)}' if target else ''}. "
        "Add it or, if the file's name is its label, use --label-from-name."
    )


def _match_training_file(reader: CsvReader, primary: ColumnSelection) -> ColumnSelection:
    """Select the columns of a training file, which must have exactly the inputs of `primary`."""
    primary_names, target = primary.reader.names, primary.target_name
    has_same_layout = not reader.has_header and len(reader.names) == len(primary_names)
    if reader is primary.reader or has_same_layout:
        return replace(primary, reader=reader)
    selection = match_columns(reader, primary.input_names, target)
    if target is not None and selection.target is None:
        raise _make_no_label_error(reader, target)
    primary_reasons = {
        fold_case(primary_names[i]): reason for i, reason in primary.excluded.items()
    }
    excluded = {
        column: primary_reasons.get(fold_case(reader.names[column]), reason)
        for column, reason in selection.excluded.items()
    }
    if extra := [
        reader.names[i] for i, reason in excluded.items() if reason == EXTRA_COLUMN_REASON
    ]:
        raise InputError(
            f"{reader.path} has the column {format_quoted_names(extra)}, which "
            f"{primary.reader.path} lacks. Give every file the same columns."
        )
    return replace(
        selection, target=None if target is None else selection.target, excluded=excluded
    )


def _check_numeric_classes(table: Table) -> Iterator[str]:
    """Reject many numeric labels as a likely quantity. Consecutive integers only get a note."""
    classes, count = table.classes, len(table.classes)
    if (
        count <= _MAX_NUMERIC_CLASSES
        or not table.target
        or fold_case(table.target) in ("label", "class")
        or not all(map(is_number, classes))
    ):
        return
    finding = f"The target {quote_text(table.target)} holds {count} different numbers"
    if all(classes != tuple(map(str, range(start, start + count))) for start in (0, 1)):
        raise InputError(
            f"{finding}, from {classes[0]} to {classes[-1]}. To predict a number, add "
            "--regress. To make each a separate class, add --classify."
        )
    yield f"{finding}, and each is taken as a class. To predict a number, add --regress."
