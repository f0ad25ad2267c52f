"""Selection of a file's input and target columns, from options or to match a model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import InputError
from ..formatting import format_quoted_names, quote_text
from .cells import fold_case
from .column_roles import (
    find_metadata_columns,
    get_text_samples,
    has_class_codes,
    has_label_name,
    is_label_column,
)
from .csv_reader import CsvReader
from .layout import LABEL_COLUMN_NAMES

EXTRA_COLUMN_REASON = "not an input"
_POSITIONAL_NAME = re.compile(r"x([1-9]\d{0,3})")


@dataclass(frozen=True)
class ColumnSelection:
    """The role of each column of `reader`, by index."""

    reader: CsvReader
    inputs: list[int]
    target: int | None
    excluded: dict[int, str]  # index -> reason

    @property
    def input_names(self) -> list[str]:
        return [self.reader.names[column] for column in self.inputs]

    @property
    def target_name(self) -> str | None:
        return None if self.target is None else self.reader.names[self.target]


def select_columns(
    reader: CsvReader,
    target: str | None,
    ignore: Sequence[str],
    columns: Sequence[str],
    *,
    has_target: bool,
) -> ColumnSelection:
    """Select the columns of `reader`, the file that defines a table.

    `target`, `ignore` and `columns` are names, or numbers counted from 1. Any `columns` are the
    inputs. If `target` is None and the file `has_target`, it is the last other column that is
    not excluded.
    """
    ignored = {_find_column(reader, name): "ignored" for name in ignore}
    excluded = find_metadata_columns(reader) | ignored
    selected = list(dict.fromkeys(_find_column(reader, name) for name in columns))
    kept = [i for i in range(len(reader.names)) if i not in excluded and i not in selected]
    target_column = None
    if target is not None:
        target_column = _find_column(reader, target)
        if target_column in ignored:
            raise InputError(f"{quote_text(target)} is both the target and ignored. Choose one.")
        excluded.pop(target_column, None)
    elif has_target and kept:
        target_column = kept[-1]
        _check_default_target(reader, kept, excluded)
    inputs = [column for column in kept if column != target_column]
    if selected:
        excluded |= dict.fromkeys(inputs, "not in --columns")
        inputs = [
            column for column in selected if column != target_column and column not in ignored
        ]
        excluded = {column: reason for column, reason in excluded.items() if column not in inputs}
    if has_target and target_column is None and inputs:
        raise InputError(
            f"{reader.path} has no column left to use as the label. Remove it from --columns."
        )
    if not inputs:
        raise InputError(
            f"{reader.path} has no column left to use as an input, out of "
            f"{format_quoted_names(reader.names)}. "
            "If the file's name is its label, add --label-from-name."
        )
    for column in inputs:
        if samples := get_text_samples(reader, column):
            raise InputError(
                f"{reader.path}, column {column + 1} ({quote_text(reader.names[column])}) holds "
                f"text such as {quote_text(samples[0])}, and inputs must be numbers. If it is the "
                f"label, add --target {column + 1}; to exclude it, add --ignore {column + 1}."
            )
    return ColumnSelection(reader, inputs, target_column, dict(sorted(excluded.items())))


def _check_default_target(reader: CsvReader, kept: Sequence[int], excluded: dict[int, str]) -> None:
    """Raise InputError if the label may be another column than the last of `kept`."""
    last, names = kept[-1], reader.layout.names
    # If the label column was never filled in, the last input must not become the label.
    empty = [column for column, reason in excluded.items() if reason == "empty" and names[column]]
    empty_labels = [i for i in empty if fold_case(names[i]) in (*LABEL_COLUMN_NAMES, "y")]
    trailing = [column for column in empty if column > last]
    if len(trailing) == 1 and not (is_label_column(reader, last) or has_class_codes(reader, last)):
        empty_labels += trailing
    if empty_labels:
        raise InputError(
            f"{reader.format_location(reader.layout.first_line_number, empty_labels[0])}: the "
            "label is missing, in every row. Fill it in, or name another column with --target."
        )
    named = max((column for column in kept if has_label_name(reader, column)), default=last)
    if named != last:
        raise InputError(
            f"{reader.path}: the label could be {quote_text(names[named])} or the last column, "
            f"{quote_text(reader.names[last])}. Add --target {named + 1} or --target {last + 1}."
        )


def has_label_column(reader: CsvReader, ignore: Sequence[str], *, reject_codes: bool) -> bool:
    """Return whether `reader` has a label column, apart from those that `ignore` names.

    With `reject_codes`, a last column of small integers is ambiguous, and raises InputError.
    """
    excluded = {*find_metadata_columns(reader), *(_find_column(reader, name) for name in ignore)}
    kept = [column for column in range(len(reader.names)) if column not in excluded]
    if any(is_label_column(reader, column) for column in kept):
        return True
    if reject_codes and len(kept) > 1 and has_class_codes(reader, last := kept[-1]):
        raise InputError(
            f"{reader.path}: the label could be the file's name or the last column, "
            f"{quote_text(reader.names[last])}. Add --label-from-name or --target {last + 1}."
        )
    return False


def _find_column(reader: CsvReader, name_or_number: str) -> int:
    """Return the index of the column with this name or, failing that, this number."""
    key, width = fold_case(str(name_or_number)), len(reader.names)
    keys = [*map(fold_case, reader.names), *map(str, range(1, width + 1))]
    if key not in keys:
        raise InputError(
            f"{reader.path} has no column {quote_text(key)}. Use one of "
            f"{format_quoted_names(reader.names)}, or a number from 1 to {width}."
        )
    return keys.index(key) % width


def match_columns(
    reader: CsvReader, features: Sequence[str], target: str | None
) -> ColumnSelection:
    """Find the columns named `features` and `target` in `reader`, by position if it has no header.

    The selection's target is None if the file lacks it. If `target` is None, it is a spare column.
    """
    index_by_name = {fold_case(name): column for column, name in enumerate(reader.names)}
    absent = [name for name in features if fold_case(name) not in index_by_name]
    positions = _parse_positions([*features, target] if target else features)
    metadata = find_metadata_columns(reader)
    kept = [column for column in range(len(reader.names)) if column not in metadata]
    if not reader.has_header or (positions and len(absent) == len(features)):
        matched = _match_by_position(reader, len(features), positions, kept)
        inputs, candidates = matched[: len(features)], matched[len(features) :]
    elif absent:
        raise InputError(
            f"{reader.path} lacks the column {format_quoted_names(absent)}. It has "
            f"{format_quoted_names(reader.names)}. Use the same names in every file."
        )
    else:
        inputs = [index_by_name[fold_case(name)] for name in features]
        spare = sorted(set(kept) - set(inputs))
        candidates = [column for column in spare if has_label_name(reader, column)] or spare
        if target:
            candidates = [i for name, i in index_by_name.items() if name == fold_case(target)]
    target_column = candidates[-1] if candidates else None
    unused = sorted(set(range(len(reader.names))) - {*inputs, target_column})
    excluded = {column: metadata.get(column, EXTRA_COLUMN_REASON) for column in unused}
    return ColumnSelection(reader, inputs, target_column, excluded)


def _parse_positions(names: Sequence[str]) -> list[int]:
    """Return the column indices if all `names` are x1, x2... from a headerless file, else []."""
    indices = [int(match[1]) - 1 for name in names if (match := _POSITIONAL_NAME.fullmatch(name))]
    return indices if len(indices) == len(names) else []


def _match_by_position(
    reader: CsvReader, input_count: int, positions: list[int], kept: list[int]
) -> list[int]:
    """Return the indices of the inputs, followed by the target's if the file has one."""
    width = len(reader.names)
    if width == input_count:
        return list(range(width))
    if positions and max(kept, default=0) <= max(positions) < width:
        return positions
    if positions[input_count:] == [width] and max(positions[:input_count]) < width:
        return positions[:input_count]  # the same columns, without the trailing label
    if len(kept) in (input_count, input_count + 1):
        return kept
    raise InputError(
        f"{reader.path} has {width} columns, which cannot be matched by position to {input_count} "
        "inputs and a label. Give every file the same columns, or a header that names them."
    )
