"""Encoding of label text as class indices."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinceptron_device.core.formats import MAX_CLASSES

from ..errors import InputError
from ..formatting import format_quoted_names, quote_text
from .cells import fold_case, is_boolean, is_missing, normalize_text, parse_number

_TRAILING_PUNCTUATION = re.compile(r"(?<=[^\W\d_])[.,;\N{IDEOGRAPHIC FULL STOP}]+$")


class LabelEncoder:
    """Assigns codes to labels in order of appearance; `finalize` maps them to sorted classes.

    If `classes` are given (default: none), any other label is an error.
    """

    def __init__(self, classes: Sequence[str] = ()) -> None:
        self._fixed_classes = tuple(classes)
        self._spellings: list[Counter[str]] = [Counter() for _ in classes]  # by code
        self._first_locations: list[str] = []  # by code
        self._codes = {
            _fold_label(_canonicalize(name, ".")): code for code, name in enumerate(classes)
        }
        self._first_literals: dict[str, str] = {}  # how each non-integer label was first written

    def encode(
        self,
        cells: Sequence[str],
        format_location: Callable[[int], str],
        decimal_separator: str | None = ".",
        *,
        are_names: bool = False,
    ) -> list[int]:
        """Return a code for each of `cells`.

        `format_location` describes the cell at an index, for error messages.
        `decimal_separator` (default ".") applies to numeric labels. If `cells` `are_names` of
        files or directories (default False), one such as "null" is a class, not a missing value.
        """
        code_by_cell = {}
        for cell, count in Counter(cells).items():
            label = _canonicalize(cell, decimal_separator)
            code = self._codes.get(_fold_label(label))
            if label in self._fixed_classes:  # a model's classes may differ only in case
                code = self._fixed_classes.index(label)
            if error := self._validate_text(cell, label) or (
                code is None and self._validate_new_class(label, are_names)
            ):
                raise InputError(f"{format_location(cells.index(cell))}: {error}")
            if code is None:
                code = self._codes[_fold_label(label)] = len(self._spellings)
                self._spellings.append(Counter())
                self._first_locations.append(format_location(cells.index(cell)))
            self._spellings[code][label] += count
            code_by_cell[cell] = code
        return [code_by_cell[cell] for cell in cells]

    def _validate_text(self, cell: str, label: str) -> str | None:
        """Return an error message if `cell` is a malformed or ambiguous spelling of `label`."""
        if "\n" in cell.strip():  # an unmatched quotation mark may have merged rows
            return "the label spans lines. Put it on one."
        value, literal = _parse_label_value(label), normalize_text(cell)
        if value is None or value.is_integer():
            return None
        first_literal = self._first_literals.setdefault(label, literal)
        if first_literal.endswith("0") == literal.endswith("0"):
            return None
        return (  # 1.1 and 1.10 may be one value, or two version numbers
            f"the labels {quote_text(first_literal)} and {quote_text(literal)} are the same "
            "number. If they are one class, write them identically. If not, prefix each label "
            f"with a letter, as in v{label}."
        )

    def _validate_new_class(self, label: str, is_name: bool) -> str | None:
        """Return an error message if `label` cannot become a new class."""
        if is_missing(label) and not (is_name and label):
            token = f" ({quote_text(label)})" if label else ""
            return f"the label is missing{token}. Fill it in, or skip such rows with --missing NaN."
        if self._fixed_classes:
            return (
                f"the label {quote_text(label)} was not seen in training, where the classes were "
                f"{format_quoted_names(self._fixed_classes)}. "
                "Correct it, or train with examples of it."
            )
        if len(self._spellings) < MAX_CLASSES:
            return None
        hint = (
            "Check that --target names the label."
            if _parse_label_value(label) is None
            else "To predict a number, add --regress. "
            "Or name the label with --target or --label-from-name."
        )
        return f"there are more than {MAX_CLASSES} different labels, which is the limit. {hint}"

    def finalize(self, codes: ArrayLike) -> tuple[tuple[str, ...], NDArray[np.int64], list[str]]:
        """Return the sorted classes, `codes` as indices into them, and notes for the user."""
        codes = np.asarray(codes, np.int64)
        notes = [
            f"The labels {format_quoted_names(list(spellings))} differ only in letter case, "
            "character width or final punctuation, and are one class."
            for spellings in self._spellings
            if len(spellings) > 1
        ]
        if self._fixed_classes:
            return self._fixed_classes, codes, notes
        names = [spellings.most_common(1)[0][0] for spellings in self._spellings]
        values = {name: value for name in names if (value := _parse_label_value(name)) is not None}
        text_codes = [code for code, name in enumerate(names) if name not in values]
        text_count = sum(self._spellings[code].total() for code in text_codes)
        if text_count == 1 and len(codes) > len(names) > 2:
            raise InputError(
                f"{self._first_locations[text_codes[0]]}: {quote_text(names[text_codes[0]])} is "
                "the only label that is not a number. Correct it or delete the row."
            )
        classes = tuple(sorted(names, key=str.casefold if text_codes else values.__getitem__))
        return classes, np.array([classes.index(name) for name in names], np.int64)[codes], notes


def _fold_label(label: str) -> str:
    """Return the key by which `label` is compared: "Empty." and a full-width "empty" share one."""
    narrow = (
        unicodedata.normalize("NFKC", character)
        if unicodedata.east_asian_width(character) == "F"
        else character
        for character in label
    )
    return _TRAILING_PUNCTUATION.sub("", fold_case("".join(narrow)))


def _parse_label_value(label: str, decimal_separator: str | None = ".") -> float | None:
    # TRUE is 1 as an input, but text as a label. Beyond 2**53, distinct integers would collide.
    value = None if is_boolean(label) else parse_number(label, decimal_separator)
    return value if value is not None and math.isfinite(value) and abs(value) < 2**53 else None


def _canonicalize(cell: str, decimal_separator: str | None) -> str:
    """Normalize a label, so that 007, 7 and 7.0 are equal."""
    label = normalize_text(cell)
    value = _parse_label_value(label, decimal_separator)
    if value is None:
        return label
    return str(int(value)) if value.is_integer() else repr(value)
