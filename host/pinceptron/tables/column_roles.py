"""Detection of what a column holds: a label, or metadata that is not an input."""

import re
from collections.abc import Sequence

import numpy as np

from .cells import fold_case, is_date, is_id_column, is_missing, is_number, parse_numbers
from .csv_reader import CsvReader
from .layout import LABEL_COLUMN_NAMES, MIN_GENERATED_ROWS
from .number_format import UNIT_PATTERN

_ID_NAME = re.compile(r"(.*[ _.-])?id|unnamed: 0|#|row[ _.]?(names?|number|no\.?)?|sampleid")
_COUNTER_NAME = re.compile(r"index|idx|nr\.?|no\.?|seq|line|(sample|record)[ _]?(number|no\.?|#)?")
_TIME_UNIT = r"([ _]?[(\[]?([muμ]?s|sec|(milli|micro)?seconds)[)\]]?)?"
_TIMESTAMP_NAME = re.compile(
    rf"(time[ _]?stamp|date[ _]?(time)?|millis|micros){_TIME_UNIT}|ticks_[mu]s"
)
# These may also name a measured duration, so they are timestamps only if the values increase.
_DURATION_NAME = re.compile(
    rf"(time|elapsed|uptime){_TIME_UNIT}|t[ _][(\[]?[mu]?s[)\]]?|ms|seconds(_elapsed)?"
)
_REMARKS_NAME = re.compile(r"remarks?|comments?|notes|description")
_MAX_ID_RANGE_RATIO = 1.5  # to the row count, which allows for the training part of a split
_MAX_READING = 2**16  # of a 16-bit sensor
_CLASS_CODES = range(-1, 16)
_MIN_INCREASING_COUNT = 8  # fewer may increase by chance; halved for a directory's short files


def find_metadata_columns(reader: CsvReader) -> dict[int, str]:
    """Return the columns of `reader` that are not inputs, as index -> reason."""
    columns = range(len(reader.names))
    return {column: reason for column in columns if (reason := classify_metadata(reader, column))}


def classify_metadata(reader: CsvReader, column: int) -> str | None:
    """Return why the column of `reader` at index `column` is not an input, or None if it may be.

    The name must agree with the values, since a swept voltage counts up like a row number.
    """
    name, cells = fold_case(reader.layout.names[column]), reader.layout.samples[column]
    is_last = column == len(reader.names) - 1  # the default target
    if not any(cells) and (not name or reader.is_column_empty(column)):
        return "empty"
    if column - 1 in reader.layout.numeric_columns and not is_last and _is_unit_column(cells):
        return "unit"
    if 2 * sum(map(is_date, cells)) > len(cells):
        return "date"
    if _REMARKS_NAME.fullmatch(name) and 2 * sum(map(is_number, cells)) < len(cells):
        return "remarks"
    is_unnamed_first = column == 0 and not name
    has_id_name = _ID_NAME.fullmatch(name) or (is_unnamed_first and reader.has_header)
    if has_id_name and is_id_column(cells):
        if not all(map(is_number, cells)):
            return "row name"
        if not name.endswith("id") or _has_identifiers(reader, column):
            return "row number"
    with np.errstate(over="ignore", invalid="ignore"):  # infinities are reported later, by line
        steps = np.diff(parse_numbers(cells, reader.decimal_separator))
    may_be_counter = is_unnamed_first and len(cells) >= MIN_GENERATED_ROWS and len(reader.names) > 2
    if (steps == 1).all() and (may_be_counter or _COUNTER_NAME.fullmatch(name)):
        return "row number"
    min_count = _MIN_INCREASING_COUNT // (2 if reader.source.is_from_directory else 1)
    is_elapsed_time = _DURATION_NAME.fullmatch(name) and len(cells) >= min_count and not is_last
    if _TIMESTAMP_NAME.fullmatch(name) or (is_elapsed_time and (steps > 0).all()):
        return "time"
    return None


def _has_identifiers(reader: CsvReader, column: int) -> bool:
    """Return whether a column of distinct integers is sorted, nearly consecutive, or long keys.

    Otherwise it may be a measurement, such as a motor's current id.
    """
    values = parse_numbers(reader.layout.samples[column], reader.decimal_separator)
    is_sorted = len(np.unique(np.sign(np.diff(values)))) <= 1
    is_dense = np.ptp(values) < _MAX_ID_RANGE_RATIO * reader.file.max_line_count
    return bool(values.min() >= 0 and (is_sorted or is_dense or np.median(values) > _MAX_READING))


def _is_unit_column(cells: Sequence[str]) -> bool:
    """With spaces as the delimiter, the "C" of "23.5 C" is a separate column."""
    is_constant = len(set(cells)) == 1
    return is_constant and not is_missing(cells[0]) and bool(UNIT_PATTERN.fullmatch(cells[0]))


def has_label_name(reader: CsvReader, column: int) -> bool:
    """Return whether the column of `reader` at index `column` is named label, class or target."""
    return fold_case(reader.names[column]) in LABEL_COLUMN_NAMES


def is_label_column(reader: CsvReader, column: int) -> bool:
    """Return whether the column of `reader` at index `column` holds text or has a label's name."""
    return bool(get_text_samples(reader, column)) or has_label_name(reader, column)


def get_text_samples(reader: CsvReader, column: int) -> list[str]:
    """Return the non-missing samples of `reader` at index `column`, or [] if any is a number."""
    cells = [cell for cell in reader.layout.samples[column] if not is_missing(cell)]
    return [] if any(map(is_number, cells)) else cells


def has_class_codes(reader: CsvReader, column: int) -> bool:
    """Return whether the samples of `reader` at index `column` are all small integers."""
    values = parse_numbers(reader.layout.samples[column], reader.decimal_separator)
    return bool(np.isin(values, _CLASS_CODES).all())
