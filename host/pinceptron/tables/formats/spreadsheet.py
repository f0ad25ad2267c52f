"""Excel workbooks: the first sheet, as the text that saving it as CSV would give."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from io import StringIO
from pathlib import Path

from ...errors import InputError
from ...formatting import quote_text
from ..archives import open_archive
from ..limits import MAX_CELLS, MAX_FILE_BYTES, check_limit
from ..recording import FormatOptions
from ..sources import DataSource
from ..text import SAVE_AS_CSV_HINT, MemoryFile

SUFFIXES = (".xlsx", ".xlsm")
# The column and the row of a cell that has a value.
_CELL_REFERENCE = re.compile(rb"""[<:]c (?:[^>]{0,99} )?r=["']([A-Z]+)(\d+)["'][^>/]{0,99}>""")


def select_sources(sources: Sequence[DataSource]) -> list[DataSource]:
    """See `Format`."""
    return [source for source in sources if source.path.suffix.lower() in SUFFIXES]


def read_sources(
    sources: Sequence[DataSource], options: FormatOptions, notes: list[str]
) -> Iterator[DataSource]:
    """See `Format`. A formula has the value that was last calculated for it."""
    import python_calamine as calamine

    for source in sources:
        _check_size(source.path)
        try:
            with calamine.CalamineWorkbook.from_path(source.path) as workbook:
                names = [
                    sheet.name
                    for sheet in workbook.sheets_metadata
                    if sheet.typ == calamine.SheetTypeEnum.WorkSheet
                    and sheet.visible == calamine.SheetVisibleEnum.Visible
                ]
                sheet = workbook.get_sheet_by_name(
                    names[0] if names else "", load_merged_cells=False
                )
                rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        except calamine.CalamineError as error:
            raise InputError(
                f"Cannot read {source.path} as a workbook: {error}. {SAVE_AS_CSV_HINT}"
            ) from None
        if len(names) > 1:
            notes.append(f"{source.path}: read only the first sheet, {quote_text(names[0])}.")
        first_column = sheet.start[1] if sheet.start else 0
        text = StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            [
                cell.value if isinstance(cell, calamine.CellError) else _format_cell(cell)
                for cell in row[first_column:]
            ]
            for row in rows
        )
        yield replace(source, content=MemoryFile(source.path, text.getvalue().splitlines(True)))


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.15g}"  # Excel's precision
    return " ".join(str(cell).split())  # a sheet's row stays one line


def _check_size(path: Path) -> None:
    """The parser allocates the rectangle up to a sheet's last cell, however sparse the sheet is."""
    with open_archive(path) as archive:
        byte_count = sum(member.file_size for member in archive.infolist())
        check_limit(path, byte_count >> 20, MAX_FILE_BYTES >> 20, "MB")
        for name in (name for name in archive.namelist() if "sheet" in name):
            columns, row_count = {b"A"}, 0
            for reference in _CELL_REFERENCE.finditer(archive.read(name)):
                columns.add(reference[1][:9])
                row_count = max(row_count, int(reference[2][:12]))
            column_count = max(
                sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(each[::-1]))
                for each in columns
            )
            check_limit(path, row_count * column_count, MAX_CELLS, "cells")
