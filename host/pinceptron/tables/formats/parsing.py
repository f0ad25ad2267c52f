"""Parsers that several formats share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ..cells import parse_numbers
from ..csv_reader import CsvReader
from ..limits import MAX_CELLS, MAX_DOCUMENT_BYTES, check_limit
from ..sources import DataSource
from ..text import TextFile, convert_read_errors


def parse_document[T](
    path: Path, schema: type[T], tool: str, decode: Callable[[bytes], Any] = json.loads
) -> T:
    """Return the file at `path` as `schema`, a type made of dataclasses.

    `decode` (default: JSON) raises ValueError at invalid bytes. `tool` is for error messages.
    """
    import msgspec

    with convert_read_errors(path):
        if path.stat().st_size > MAX_DOCUMENT_BYTES:
            raise InputError(
                f"{path} is larger than the limit of {MAX_DOCUMENT_BYTES >> 20} MB for JSON and "
                "CBOR files. Export shorter or fewer recordings."
            )
        data = path.read_bytes()
    try:
        return msgspec.convert(decode(data), schema)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(
            f"{path} is not a valid {tool} file: {str(error)[:200]}. Export it again."
        ) from None


def read_numeric_columns(
    path: Path, encoding: str | None, notes: list[str]
) -> dict[str, NDArray[np.float64]]:
    """Return the columns of the CSV file at `path` by name. A cell with no number is NaN.

    `encoding` is as for `TextFile`. Skipped lines are described in `notes`.
    """
    reader = CsvReader(DataSource(path, ""), TextFile(path, encoding))
    check_limit(path, reader.file.max_line_count * len(reader.names), MAX_CELLS, "cells")
    blocks = [
        [parse_numbers(cells, reader.decimal_separator) for cells in block.columns]
        for block in reader.iter_blocks()
    ]
    notes += reader.notes
    return dict(zip(reader.names, np.hstack(blocks), strict=True))
