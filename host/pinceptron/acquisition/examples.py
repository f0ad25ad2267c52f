"""Labelled readings on the host, and the CSV file from which `train` reads them."""

import csv
import io
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pinceptron_device.core.formats import MAX_CLASSES

from ..errors import InputError
from ..files import check_output_path
from ..formatting import format_quoted_names, quote_text
from ..tables.cells import (
    escape_formula,
    fold_case,
    is_boolean,
    is_missing,
    normalize_text,
    parse_number,
)
from ..tables.timestamps import parse_rate_comment

LABEL_COLUMN = "label"
_MAX_HEADER_LENGTH = 100_000  # characters read from each of an existing file's first two lines


class Example(NamedTuple):
    readings: tuple[float, ...]
    label: str


def parse_class_names(classes: str | Iterable[str | int]) -> tuple[str, ...]:
    """Return the names in `classes`, a list or a string such as "day,night".

    Raises InputError unless a table would read each of them back as a distinct class.
    """
    items = classes.split(",") if isinstance(classes, str) else classes
    names = tuple(normalize_text(str(item)) for item in items)
    if len(names) > MAX_CLASSES:
        raise InputError(f"Give at most {MAX_CLASSES} classes, not {len(names)}.")
    name_by_key: dict[object, str] = {}
    for name in names:
        if is_missing(name):
            raise InputError(f"{quote_text(name)} reads as a missing label. Choose another name.")
        number = None if is_boolean(name) else parse_number(name, ".")
        if (key := fold_case(name) if number is None else number) in name_by_key:
            reason = ", as letter case does not count" if number is None else ", the same number"
            detail = f" by {quote_text(name_by_key[key])}{reason}" * (name != name_by_key[key])
            raise InputError(f"The name {quote_text(name)} is taken{detail}. Choose another.")
        name_by_key[key] = name
    return names


def narrow_to_integers(readings: Iterable[float]) -> tuple[float, ...]:
    """Return `readings`, with each integral value as an int."""
    return tuple(int(reading) if reading.is_integer() else reading for reading in readings)


class ExampleFile:
    """An append-only CSV file at `path`, which is created with its first example.

    Its columns are `features` and then `target` (default "label"). A new file records the sample
    `rate` in Hz, if there is one, followed by `comment`. An existing file that records another
    rate is rejected.
    """

    drop_hint = "A lower --rate drops fewer"  # follows the count of dropped samples
    warning = None  # about the data that was written

    def __init__(
        self,
        path: Path | str,
        features: Sequence[str],
        rate: float | None = None,
        target: str = LABEL_COLUMN,
        comment: str = "",
    ) -> None:
        self.path, self._rate, self._comment = Path(path), rate, comment
        if fold_case(target) in map(fold_case, features):
            raise InputError(f"An input is named {target!r}, as the last column is. Rename it.")
        self._header = list(map(escape_formula, (*features, target)))
        check_output_path(self.path, b"", "a table")
        if self.path.exists() and self.path.stat().st_size:
            self._check_existing_header()

    def format_counts(self, row_counts: Mapping[str, int], window_length: int) -> str:
        """Describe `row_counts`, by label, in rows or in windows of `window_length` rows."""
        unit = " windows" * (window_length > 1)
        parts = (f"{n // window_length:,}{unit} of {label!r}" for label, n in row_counts.items())
        return ", ".join(parts) or f"no{unit or ' rows'}"

    def to_json(self) -> dict[str, object]:
        """Return this writer's keys in the output of `record --json`."""
        return {}

    def append(self, examples: Iterable[Example | None]) -> None:
        """Write `examples` and sync them to disk. None writes a blank line: a gap in time."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        with self.path.open("a+b") as stream:
            if stream.seek(0, os.SEEK_END):
                stream.seek(-1, os.SEEK_END)
                text.write("" if stream.read(1) == b"\n" else "\n")
            else:
                text.write(f"# rate: {self._rate:g} Hz{self._comment}\n" if self._rate else "")
                writer.writerow(self._header)
            writer.writerows(
                [*example.readings, escape_formula(example.label)] if example else []
                for example in examples
            )
            stream.write(text.getvalue().encode())
            stream.flush()
            os.fsync(stream.fileno())

    def _check_existing_header(self) -> None:
        try:
            text = io.StringIO(self.path.read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError:
            raise InputError(
                f"{self.path} exists, and is not in UTF-8 as new rows would be. "
                "Save it as CSV UTF-8, or choose another file."
            ) from None
        lines = text.readline(_MAX_HEADER_LENGTH), text.readline(_MAX_HEADER_LENGTH)
        file_rate = parse_rate_comment(lines[0])
        header = next(csv.reader([lines[1] if file_rate else lines[0]]), [])
        if list(map(fold_case, header)) != list(map(fold_case, self._header)):
            raise InputError(
                f"{self.path} exists, and its columns are not {format_quoted_names(self._header)}. "
                "Choose another file."
            )
        if file_rate and self._rate and f"{file_rate:g}" != f"{self._rate:g}":
            raise InputError(
                f"{self.path} was recorded at {file_rate:g} a second, not {self._rate:g}. "
                f"Give --rate {file_rate:g}, or choose another file."
            )
