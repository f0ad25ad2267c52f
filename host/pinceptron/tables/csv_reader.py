"""Streaming of one file's rows in blocks, with a note for each line that is skipped."""

import csv
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import batched, compress, islice

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..formatting import quote_text
from .cells import fold_case, is_missing, is_number, parse_number, parse_numbers
from .dialects import is_boot_message
from .layout import MIN_GENERATED_ROWS, Layout, detect_layout
from .number_format import is_quantity, parse_unit, strip_unit, vote_decimal_separator
from .sources import DataSource
from .text import TextFile
from .timestamps import parse_rate_comment

# These keep a block within the processor's cache.
_MAX_BLOCK_ROWS = 256
_MAX_BLOCK_CELLS = 2**17
_MAX_SKIP_NOTES = 5  # per file; further skipped lines are only counted


@dataclass
class RowBlock:
    """Consecutive rows of one file, stored by column."""

    line_numbers: Sequence[int]
    runs: NDArray[np.int64]  # each row's run within the file; the numbering may have gaps
    columns: list[Sequence[str]]
    label: str | None = None  # of all its rows, if their format states one

    def drop_rows(self, indices: set[int]) -> RowBlock:
        """Return the block without the rows at `indices`, each of which ends a run."""
        if not indices:
            return self
        is_kept = np.array([index not in indices for index in range(len(self.runs))])
        return RowBlock(
            list(compress(self.line_numbers, is_kept)),
            (self.runs + (~is_kept).cumsum())[is_kept],
            [list(compress(cells, is_kept)) for cells in self.columns],
            self.label,
        )


class CsvReader:
    """Reads the rows of `file`, which holds the text of `source`, by `layout` (None: detected)."""

    def __init__(self, source: DataSource, file: TextFile, layout: Layout | None = None) -> None:
        self.source, self.path, self.file = source, source.path, file
        self.layout = layout = layout or detect_layout(file)
        self.decimal_separator = layout.decimal_separator
        self.has_header = any(layout.names)
        prefix = "column " if self.has_header else "x"  # a header may itself contain "x1"
        self.names = [name or f"{prefix}{number}" for number, name in enumerate(layout.names, 1)]
        self.notes: list[str] = []
        self.rates_hz = list(layout.rates_hz)
        self._line_number = self._skip_count = 0
        header_cells = layout.header.cells if layout.header else []
        self._header_names = [fold_case(cell) for cell in header_cells if cell]
        # A board that restarts prints its preamble again.
        self._preamble = {tuple(row.cells) for row in layout.preamble}
        for row in layout.preamble:
            self.note_skipped_line(row.line_number, row.cells, "above the table")
        if layout.is_separator_assumed:
            self.notes.append(
                f"{self.path}: assumed that {self.decimal_separator!r} is the decimal separator. "
                "If it separates thousands, save the file without it."
            )

    def iter_blocks(self) -> Iterator[RowBlock]:
        """Yield blocks of rows that have one cell for each column."""
        block_size = min(_MAX_BLOCK_ROWS, _MAX_BLOCK_CELLS // len(self.names))
        block = None
        for batch in batched(self._iter_rows(), block_size, strict=False):
            line_numbers, runs, rows = zip(*batch, strict=True)
            block = RowBlock(line_numbers, np.array(runs), list(zip(*rows, strict=True)))
            if self.decimal_separator is None:  # the earlier rows may have held only integers
                self.decimal_separator = vote_decimal_separator(
                    [self.strip_units(block, column) for column in self.layout.numeric_columns]
                )
            yield block
        if (unlisted_count := self._skip_count - _MAX_SKIP_NOTES) > 0:
            self.notes.append(
                f"{self.path}: skipped {unlisted_count:,} more lines that are not rows."
            )
        if block is None:
            raise InputError(f"{self.path} has no complete row. Record or export it again.")

    def is_column_empty(self, column: int) -> bool:
        """Return whether the column at index `column` is empty in the whole file."""
        return not any(self.layout.samples[column]) and column not in self._non_empty_columns

    @cached_property
    def _non_empty_columns(self) -> set[int]:
        lines = islice(self.file.iter_lines(), self.layout.first_line_number - 1, None)
        columns: set[int] = set()
        with suppress(csv.Error):  # `iter_blocks` reports it
            for cells in self.layout.dialect.split_lines(lines):
                if len(cells) >= len(self.names) and any(map(is_quantity, cells)):
                    columns.update(column for column, cell in enumerate(cells) if cell.strip())
        return columns

    def strip_units(self, block: RowBlock, column: int) -> Sequence[str]:
        """Return the cells of `block` at index `column`, without the column's unit."""
        cells, unit = block.columns[column], self.layout.units.get(column)
        return [strip_unit(cell, unit) for cell in cells] if unit else cells

    def parse_column(self, block: RowBlock, column: int) -> NDArray[np.float64]:
        """Return the values of `block` at index `column`, which must all be finite."""
        cells, unit = self.strip_units(block, column), self.layout.units.get(column)
        values = parse_numbers(cells, self.decimal_separator)
        is_valid = np.isfinite(values)
        if unit:  # 950 among 1.2k and 3.4k is not 950k
            had_unit = [new != old for new, old in zip(cells, block.columns[column], strict=True)]
            is_valid &= had_unit | (values == 0)
        if not is_valid.all():
            index = int(is_valid.argmin())
            location = self.format_location(block.line_numbers[index], column)
            raise InputError(f"{location}: {self._explain_invalid(cells[index].strip(), unit)}")
        return values

    def format_location(self, line_number: int, column: int) -> str:
        """Describe the cell on `line_number` at index `column`, for an error message."""
        name = quote_text(self.names[column])
        return f"{self.path}, line {line_number}, column {column + 1} ({name})"

    def note_skipped_line(self, line_number: int, cells: Sequence[str], reason: str) -> None:
        """Record that `line_number`, which holds `cells`, was skipped for `reason`."""
        is_data_loss = reason == "truncated"  # which is always listed
        self._skip_count += not is_data_loss
        if is_data_loss or self._skip_count <= _MAX_SKIP_NOTES:
            self.notes.append(
                f"{self.path}: skipped line {line_number} ({reason}): {self._quote_row(cells)}."
            )

    def _quote_row(self, cells: Sequence[str]) -> str:
        return quote_text((self.layout.dialect.delimiter or " ").join(cells))

    def _explain_invalid(self, cell: str, unit: str | None) -> str:
        """Return why `cell` is not a valid number in a column of `unit`, with the remedy."""
        token = shlex.quote(cell) if cell.isprintable() and 0 < len(cell) < 20 else "NaN"
        hint = (
            f"Correct it, or exclude such rows with --missing {token} or the column with --ignore."
        )
        quoted_cell, separator = quote_text(cell), self.decimal_separator
        if not cell:
            return f"the cell is empty. {hint}"
        if is_missing(cell) or np.isinf(parse_numbers([cell], ".")[0]):
            return f"{quoted_cell} is not a finite number. {hint}"
        if unit and is_quantity(cell) and (parse_unit(cell) or parse_number(cell, separator)):
            return (
                f"{quoted_cell} is not in {quote_text(unit)}, as the other rows are. Use one unit."
            )
        if not is_number(cell):
            return f"{quoted_cell} is not a number. {hint}"
        if separator is None:
            return (
                f"{quoted_cell} could contain a decimal or a thousands separator. Save the file "
                "with commas between columns, decimal points and no thousands separators."
            )
        return (
            f"{quoted_cell} does not use the decimal separator of the other rows, {separator!r}. "
            "Use one separator in the whole file."
        )

    def _iter_lines(self) -> Iterator[str]:
        """Yield the table's lines, tracking `_line_number`. A rate comment becomes a blank line."""
        self._line_number = self.layout.first_line_number - 1
        for line in islice(self.file.iter_lines(), self._line_number, None):
            self._line_number += 1
            text = line.lstrip("\ufeff")  # concatenated files keep their byte-order marks
            if "#" in text and (rate_hz := parse_rate_comment(text)):
                self.rates_hz.append(rate_hz)
                text = "\n"
            yield text

    def _iter_rows(self) -> Iterator[tuple[int, int, list[str]]]:
        """Yield each data row's line number, run and cells, except a truncated last row."""
        layout, width, last_line_number = self.layout, len(self.names), self.file.max_line_count
        # A row that starts like the header or a preamble line does not take the fast path.
        non_data_starts = {row.cells[0] for row in [*layout.preamble, layout.header] if row}
        line_number, run = layout.first_line_number, 0
        previous_cells: list[str] = []
        try:
            for cells in layout.dialect.split_lines(self._iter_lines()):
                if self._line_number == last_line_number and self._is_truncated(
                    cells, previous_cells
                ):
                    self.note_skipped_line(line_number, cells, "truncated")
                elif len(cells) == width and cells[-1].strip() and cells[0] not in non_data_starts:
                    yield line_number, run, cells
                elif self._accept_row(line_number, cells):
                    yield line_number, run, cells[:width]
                else:
                    run += 1
                line_number, previous_cells = self._line_number + 1, cells
        except csv.Error as error:
            raise InputError(
                f"{self.path}, line {line_number}: the line cannot be split into cells ({error}). "
                "Look for an unmatched quotation mark or a line break."
            ) from error

    def _is_truncated(self, cells: Sequence[str], previous_cells: Sequence[str]) -> bool:
        """Return whether a last line without a line ending was still being written."""
        samples = self.layout.samples[-1][:-1]  # the last sample may be from this line
        if not (self.layout.dialect.is_log or len(samples) >= MIN_GENERATED_ROWS) or not any(cells):
            return False
        if len(cells) != len(self.names):
            return len(cells) < len(self.names)
        last_cell = cells[-1].strip()
        if last_cell in samples or cells[-1:] == previous_cells[-1:]:
            return False
        if not all(map(is_number, samples)):
            return any(label.startswith(last_cell) for label in samples)
        precisions = {len(cell.partition(".")[2]) for cell in samples}
        lacks_digits = len(precisions) == 1 and len(last_cell.partition(".")[2]) < min(precisions)
        return lacks_digits or last_cell in ("", "-")

    def _accept_row(self, line_number: int, cells: Sequence[str]) -> bool:
        """Return whether an irregular line is a data row. Raise InputError if it is ragged."""
        # 0x1A is the DOS end-of-file character.
        non_empty_cells = [cell for cell in map(str.strip, cells) if cell not in ("", "\x1a")]
        if not non_empty_cells:
            return False
        if self._is_annotation(cells, non_empty_cells):
            self.note_skipped_line(line_number, cells, "not a row")
            return False
        width = len(self.names)
        if len(cells) < width or any(map(str.strip, cells[width:])):
            raise InputError(
                f"{self.path}, line {line_number}: the table has {width} columns, but this line "
                f"has {len(cells)}: {self._quote_row(cells)}. Correct or delete it."
            )
        return True

    def _is_annotation(self, cells: Sequence[str], non_empty_cells: Sequence[str]) -> bool:
        """Match a comment, a boot or log message, a repeated header or a footer."""
        first_cell = non_empty_cells[0]
        if first_cell.startswith(("# ", "```")) or is_boot_message(non_empty_cells):
            return True
        if any(map(is_quantity, non_empty_cells)):
            return False
        is_header = list(map(fold_case, non_empty_cells)) == self._header_names
        if is_header or tuple(map(str.strip, cells)) in self._preamble:
            return True
        if self.layout.dialect.is_log or self._preamble:
            return len(cells) != len(self.names)
        is_sentence = " " in first_cell and first_cell[0].isalpha()
        return len(non_empty_cells) == 1 and is_sentence and bool(cells[0])
