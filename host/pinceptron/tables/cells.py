"""Parsing and classification of one cell's text: number, date, missing value or name."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

_BOOLEANS = {"true": 1.0, "false": 0.0}
_MISSING_TOKENS = {"", "?", "na", "n/a", "#n/a", "nan", "-nan", "null", "inf", "-inf"}
_ACCOUNTING_NEGATIVE = re.compile(r"\(([\d.,' ]+)\)|([\d.,' ]+)-")
_TO_ASCII = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")
# A number with thousands separators, by its decimal separator.
_GROUPED_NUMBER = {
    decimal: re.compile(rf"[+-]?[1-9]\d{{0,2}}(?:[{thousands}' ]\d{{3}})+(?:[{decimal}]\d*)?")
    for decimal, thousands in (".,", ",.")
}
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE_OR_TIME = re.compile(
    rf"""(?:[a-z]{{3,9}},?\ )?
    (?: \d{{1,4}}([-/.])\d\d?\1\d{{1,4}} | \d\d?:\d(?:\d|:\d) | \d{{8}}T\d{{4}}
      | \d\d?\.?[-\ ]{_MONTH}[-\ ,]+\d\d | {_MONTH}\ +\d\d?\b )""",
    re.VERBOSE | re.IGNORECASE,
)
# ANSI colour codes, control characters, zero-width spaces and byte-order marks.
_NON_PRINTING = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f\x7f-\x9f\u200b\ufeff]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
_FORMULA_PREFIX = re.compile(r"'*[=+\-@\t\r]")


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    is_formula = _FORMULA_PREFIX.match(text) and not _NEGATIVE_NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def normalize_text(cell: str) -> str:
    """Return `cell` in NFC, without extra whitespace, control characters or a formula escape."""
    text = unicodedata.normalize("NFC", _NON_PRINTING.sub("", " ".join(cell.split()))).strip()
    return text[1:] if text.startswith("'") and _FORMULA_PREFIX.match(text) else text


def fold_case(cell: str) -> str:
    """Return the normalized, case-folded form of `cell`, by which names are compared."""
    return normalize_text(cell).casefold()


def is_missing(cell: str) -> bool:
    """Return whether `cell` is empty or a missing-value token, such as NA. Na is sodium."""
    text = normalize_text(cell)
    return text != "Na" and text.casefold() in _MISSING_TOKENS


def is_date(cell: str) -> bool:
    """Return whether `cell` starts with a date or a time of day."""
    return bool(_DATE_OR_TIME.match(cell.strip()))


def is_boolean(cell: str) -> bool:
    """Return whether `cell` is TRUE or FALSE, in any case."""
    return fold_case(cell) in _BOOLEANS


def is_number(cell: str) -> bool:
    """Return whether `cell` parses with either decimal separator. NaN and infinity do."""
    return parse_number(cell, ".") is not None or parse_number(cell, ",") is not None


def parse_number(cell: str, decimal_separator: str | None) -> float | None:
    """Return the value of `cell`, or None if it is not a number.

    `decimal_separator` is "." or ",". With None, a cell whose value depends on it is not a number.
    """
    if decimal_separator is None:
        values = {parse_number(cell, "."), parse_number(cell, ",")} - {None}
        return values.pop() if len(values) == 1 else None
    if decimal_separator == "." and (value := _parse_float(cell)) is not None:
        return value
    text = fold_case(unicodedata.normalize("NFKC", cell)).translate(_TO_ASCII)
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    if negative := _ACCOUNTING_NEGATIVE.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
    if _GROUPED_NUMBER[decimal_separator].fullmatch(text):
        text = re.sub(rf"[^-\d{decimal_separator}]", "", text)
    if decimal_separator == "," and "." in text:
        return None
    return _parse_float(text.replace(decimal_separator, "."))


def _parse_float(text: str) -> float | None:
    try:
        # Python parses 1_2 as 12; in a table it is a name.
        return None if "_" in text else float(text)
    except ValueError:
        return None


def parse_numbers(cells: Sequence[str], decimal_separator: str | None) -> NDArray[np.float64]:
    """Apply `parse_number` with `decimal_separator` to all `cells`. A non-number becomes NaN."""
    joined = "\0".join(cells)
    if "_" not in joined and (decimal_separator == "." or "." not in joined):  # the fast path
        literals = joined.replace(",", ".").split("\0") if decimal_separator == "," else cells
        with suppress(ValueError):
            return np.fromiter(map(float, literals), np.float64, len(cells))
    values = {cell: parse_number(cell, decimal_separator) for cell in set(cells)}
    return np.array([values[cell] for cell in cells], np.float64)


def is_id_column(cells: Sequence[str]) -> bool:
    """Return whether `cells` are unique, and each is text or an integer."""
    values = filter(None, (parse_number(cell, ".") or parse_number(cell, ",") for cell in cells))
    return len(set(cells)) == len(cells) and all(value.is_integer() for value in values)
