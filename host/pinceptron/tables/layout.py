"""Detection of a file's layout from its first lines: header, first row and column formats."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pinceptron_device.core.formats import MAX_INPUTS

from ..errors import InputError
from ..formatting import quote_text
from .cells import fold_case, is_id_column, is_missing, is_number, normalize_text, parse_numbers
from .dialects import Dialect, Row, detect_dialect, is_boot_message, is_json
from .number_format import UNIT_PATTERN, detect_decimal_separator, detect_units, strip_unit
from .text import SAVE_AS_CSV_HINT, TextFile
from .timestamps import parse_rate_comment

LABEL_COLUMN_NAMES = ("label", "class", "target")
MIN_GENERATED_ROWS = 20  # a table this long is taken to be written by a program, not typed
SAMPLE_LINE_COUNT = 200  # non-blank lines from which the layout is detected
_SAMPLE_CHARACTER_COUNT = 2**19  # bounds that sample for wide tables
_MAX_COLUMNS = 2 * MAX_INPUTS  # leaves room for excluded columns
_QUOTED_ROW_NUMBER = re.compile(r'"\d+".*[,;\s]-?\d[\d.]*([,;\t]|\s*$| ["\d-])')
_NOT_COLUMN_NAME = re.compile(r"\w:\S|\.\.\.|^[>`]|^sep=")


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    names: tuple[str, ...]  # for each column; "" where the file gives none
    header: Row | None
    preamble: list[Row]  # the other rows above the table
    first_line_number: int
    samples: list[tuple[str, ...]]  # each column's first cells, without their unit
    numeric_columns: list[int]  # those that hold mostly numbers
    units: dict[int, str]  # by column index
    decimal_separator: str | None  # None if the samples are ambiguous
    is_separator_assumed: bool  # it may be a thousands separator
    rates_hz: list[float]  # from comments above the table


def detect_layout(file: TextFile) -> Layout:
    """Return the layout of `file`, or raise InputError if it does not start with a table."""
    head = _read_head(file)
    lines = ["\n" if parse_rate_comment(line) else line for line in head]
    _reject_other_formats(file.path, lines)
    dialect = detect_dialect(lines)
    all_rows = dialect.parse_sample(lines)
    rows = [row for row in all_rows if not is_boot_message(row.cells)]
    units = detect_units([row.cells for row in rows])
    for _, cells in rows if units else ():
        cells[:] = [strip_unit(cell, units.get(column)) for column, cell in enumerate(cells)]

    schema = _RowSchema(file.path, rows)
    header = None if dialect.keys else _find_header(rows, schema)
    body = [row for row in rows if header is None or row.line_number > header.line_number]
    if not any(map(schema.is_data_row, body)):
        raise _make_no_data_error(file.path)
    is_captured = dialect.is_log or (header is None and len(rows) >= MIN_GENERATED_ROWS)
    start = _find_first_row(body, schema, is_captured).line_number
    preamble = [row for row in all_rows if row.line_number < start and row is not header]
    data_rows = [row for row in body if row.line_number >= start and schema.is_data_row(row)]
    samples = list(zip(*(row.cells[: schema.width] for row in data_rows), strict=True))

    if header:
        names = _parse_header(file.path, header, samples, lines[start - 1])
    elif dialect.keys:
        names = list(map(normalize_text, dialect.keys))
    elif preamble and len(cells := preamble[-1].cells) > 2 and all(map(str.isidentifier, cells)):
        raise _make_header_width_error(file.path, preamble[-1], schema.width)
    else:
        names = [""] * len(samples)
    while not names[-1] and not any(samples[-1]):  # a trailing delimiter is not a column
        del names[-1], samples[-1]
    numeric_columns = [column for column in schema.numeric_columns if column < len(samples)]
    return Layout(
        dialect,
        tuple(names),
        header,
        preamble,
        start,
        samples,
        numeric_columns,
        units,
        *detect_decimal_separator([samples[i] for i in numeric_columns], dialect.delimiter),
        list(filter(None, map(parse_rate_comment, head[:start]))),
    )


def _read_head(file: TextFile) -> list[str]:
    """Return the lines to detect the layout from. The hard limits apply to blank or huge lines."""
    lines: list[str] = []
    non_blank_count = character_count = 0
    for line in file.iter_lines():
        lines.append(line.lstrip("\ufeff"))
        non_blank_count += bool(line.strip())
        character_count += len(line)
        if (
            non_blank_count == SAMPLE_LINE_COUNT
            or (non_blank_count > MIN_GENERATED_ROWS and character_count > _SAMPLE_CHARACTER_COUNT)
            or len(lines) == 10 * SAMPLE_LINE_COUNT
            or character_count > 8 * _SAMPLE_CHARACTER_COUNT
        ):
            break
    return lines


def _reject_other_formats(path: Path, lines: Sequence[str]) -> None:
    if 4 * sum(line.count("\0") for line in lines) > sum(map(len, lines)):
        raise InputError(f"{path} is not plain text. {SAVE_AS_CSV_HINT}")
    if is_json(lines):
        raise InputError(
            f"{path} holds JSON or JSON lines, not a table. Convert it to CSV, with a column "
            "for each key: pandas.read_json(FILE, lines=True).to_csv(NEW, index=False) does so."
        )


def _make_no_data_error(path: Path) -> InputError:
    return InputError(
        f"{path} has no rows of numbers in its first {SAMPLE_LINE_COUNT} lines. "
        "It should hold one example per line, such as 23.5,410,on."
    )


def _make_header_width_error(path: Path, header: Row, width: int) -> InputError:
    return InputError(
        f"{path}, line {header.line_number}: the header names {len(header.cells)} columns, but the "
        f"rows have {width}. Give each column one name. If the numbers have decimal commas, "
        "separate the columns with semicolons."
    )


class _RowSchema:
    """The width and column types of the majority of the `rows` that contain a number."""

    def __init__(self, path: Path, rows: Sequence[Row]) -> None:
        candidates = [row.cells for row in rows if any(map(is_number, row.cells))]
        if not candidates:
            raise _make_no_data_error(path)
        # A line with several numbers has two votes, so that data rows outvote other text.
        votes: Counter[int] = Counter()
        for cells in candidates:
            votes[len(cells)] += min(sum(map(is_number, cells[:8])), 2)
        self.width = max(votes, key=lambda width: (votes[width], width))
        if self.width > _MAX_COLUMNS:
            raise InputError(
                f"{path} has {self.width:,} columns, and the limit is {MAX_INPUTS:,} inputs. "
                "Put each example on a separate line, with fewer columns."
            )
        columns = list(zip(*(row for row in candidates if len(row) == self.width), strict=True))
        counts = [sum(map(is_number, cells)) for cells in columns]
        self.numeric_columns = [i for i, count in enumerate(counts) if 2 * count >= max(counts)]
        # The first candidate is left out of these two, since it may be a header of numbers.
        self.text_values = {
            i: set(cells[1:]) - {""} for i, cells in enumerate(columns) if not counts[i]
        }
        self.has_float_column = any(all("." in cell for cell in cells[1:]) for cells in columns)

    def has_width(self, row: Row) -> bool:
        return len(row.cells) >= self.width and not any(row.cells[self.width :])

    def is_valid_row(self, row: Row) -> bool:
        return self.has_width(row) and all(is_number(row.cells[i]) for i in self.numeric_columns)

    def is_data_row(self, row: Row) -> bool:
        """Return whether `row` belongs to the table, even if it has invalid cells."""
        if not self.has_width(row):
            return False
        cells = [row.cells[i] for i in self.numeric_columns]
        value_count = sum(is_number(cell) or (cell != "" and is_missing(cell)) for cell in cells)
        # A known label identifies a row without valid readings. But "y" also heads y/n columns.
        has_label = any(row.cells[i] in values - {"y"} for i, values in self.text_values.items())
        has_only_label = not any(cells) and bool(row.cells[self.width - 1])
        return has_label or has_only_label or 2 * value_count >= len(cells)


def _find_header(rows: Sequence[Row], schema: _RowSchema) -> Row | None:
    first_valid = next((i for i, row in enumerate(rows) if schema.is_valid_row(row)), len(rows))
    if candidates := [row for row in rows[:first_valid] if _is_text_header(row, schema)]:
        return max(candidates, key=_rank_header)
    leading_rows = filter(schema.has_width, rows[: min(first_valid + 1, len(rows) - 1)])
    return next((row for row in leading_rows if _is_numeric_header(row, schema)), None)


def _is_text_header(row: Row, schema: _RowSchema) -> bool:
    names = [cell for cell in row.cells if cell]
    used_count = len(schema.numeric_columns) + sum(map(bool, schema.text_values.values()))
    return (
        abs(len(row.cells) - schema.width) <= 1
        and len(names) >= max(used_count - 1, min(used_count, 2))
        and not schema.is_data_row(row)
        and 2 * sum(map(is_number, names)) < len(names)
        and not _NOT_COLUMN_NAME.search(names[0])
    )


def _rank_header(row: Row) -> tuple[int, int]:
    """Prefer the row with most names that are not units, then the one nearest to the data."""
    names = {cell for cell in row.cells if cell and not UNIT_PATTERN.fullmatch(cell)}
    return len(names), row.line_number


def _is_numeric_header(row: Row, schema: _RowSchema) -> bool:
    """Match a header such as "400,410,class", or the "0,1,2" that pandas writes by default."""
    has_label_name = any(
        fold_case(cell) in LABEL_COLUMN_NAMES and cell not in schema.text_values.get(column, ())
        for column, cell in enumerate(row.cells)
    )
    names = row.cells if row.cells[0] else row.cells[1:]
    is_range = len(names) > 2 and names == [str(index) for index in range(len(names))]
    differs_from_data = schema.has_float_column or bool(schema.text_values) or not row.cells[0]
    return has_label_name or (is_range and differs_from_data)


def _find_first_row(rows: Sequence[Row], schema: _RowSchema, is_captured: bool) -> Row:
    """Return the table's first row. A malformed row counts, so that it is reported.

    If the file `is_captured` from a stream, a first line that lacks its start is skipped.
    """
    first_index = next(i for i, row in enumerate(rows) if schema.is_data_row(row))
    malformed = [row for row in rows[:first_index] if _is_mostly_numeric(row)]
    if is_captured and malformed and len(malformed[0].cells) < schema.width:
        del malformed[0]  # the capture started in mid-line
    elif is_captured and not (malformed or rows[first_index].cells[0]):
        # It started just before a delimiter.
        first_index += 0 in schema.numeric_columns and first_index + 1 < len(rows)
    return malformed[0] if malformed else rows[first_index]


def _is_mostly_numeric(row: Row) -> bool:
    cells = [cell for cell in row.cells if cell]
    return is_number(cells[0]) and 2 * sum(map(is_number, cells)) >= len(cells)


def _parse_header(
    path: Path, header: Row, samples: Sequence[Sequence[str]], first_data_line: str
) -> list[str]:
    """Return one name for each column of `samples`."""
    first_name = re.sub(r"^#\s+|^#(?=[^\W\d])", "", header.cells[0])  # NumPy comments it out
    names = [normalize_text(cell) for cell in (first_name, *header.cells[1:])]
    if len(names) > len(samples) and names[0] == "#":
        del names[0]
    elif len(names) > len(samples) and not names[-1]:
        del names[-1]  # only the header has a trailing delimiter
    elif len(names) < len(samples) and names[-1] and not any(samples[-1]):
        names.append("")  # only the data rows have one
    elif len(names) < len(samples) and _is_row_name_column(samples[0], first_data_line):
        names.insert(0, "")  # R writes no header cell over its row names
    if len(names) != len(samples):
        raise _make_header_width_error(path, header, len(samples))
    for name, count in Counter(map(fold_case, filter(None, names))).items():
        if count > 1:
            raise InputError(
                f"{path}, line {header.line_number}: {count} columns are called "
                f"{quote_text(name)}. Give each a unique name."
            )
    return names


def _is_row_name_column(cells: Sequence[str], first_data_line: str) -> bool:
    """Match a first column of unique text, unique quoted integers or a row counter."""
    if not any(map(is_number, cells)) or _QUOTED_ROW_NUMBER.match(first_data_line):
        return is_id_column(cells)
    steps = np.diff(parse_numbers(cells, "."))
    return is_id_column(cells) and bool((steps > 0).all() and 2 * (steps == 1).sum() >= len(steps))
