"""Notes on likely mistakes in a valid table: constant inputs, label leakage and typos."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..formatting import format_quoted_names, quote_text
from .cells import parse_number
from .layout import MIN_GENERATED_ROWS

_ID_NAME = re.compile(r"(.*[ _.-])?id", re.IGNORECASE)
_MIN_LEAKAGE_ROWS = 10  # in a truth table, an input may legitimately equal the output
_PREFILTER_ROW_COUNT = 256  # enough to rule out leakage in most columns


def iter_quality_notes(
    features: Sequence[str],
    rows: NDArray[np.float64],
    classes: Sequence[str],
    targets: NDArray[Any],
) -> Iterator[str]:
    """Yield notes on a table. `features`, `rows`, `classes` and `targets` are `Table`'s fields."""
    is_varying = rows.min(axis=0) < rows.max(axis=0)
    if constant := [features[column] for column in np.flatnonzero(~is_varying).tolist()]:
        yield (
            "Nothing can be learned from an input that never changes: "
            f"{format_quoted_names(constant)}."
        )
    for column in np.flatnonzero(is_varying).tolist():
        name, values = quote_text(features[column]), rows[:, column]
        if len(values) >= _MIN_LEAKAGE_ROWS and _is_target_copy(values, targets, classes):
            yield (
                f"Column {name} looks like a copy of the label, which would make the accuracy "
                "meaningless. Unless it is a real input, exclude it with --ignore."
            )
        elif len(values) >= MIN_GENERATED_ROWS and (values[1:] > values[:-1]).all():
            yield (
                f"Column {name} increases in every row. If it is a timestamp or a counter, "
                "exclude it with --ignore."
            )
        elif _ID_NAME.fullmatch(features[column]) and len(np.unique(values)) == len(values):
            yield f"Column {name} is an input. If it is an identifier, exclude it with --ignore."
    if classes:
        counts = np.bincount(targets, minlength=len(classes))
        singletons = [classes[index] for index in np.flatnonzero(counts == 1).tolist()]
        is_numeric = all(parse_number(name, ".") is not None for name in singletons)
        if is_numeric and 2 * len(singletons) > max(len(classes), 4):
            yield "Most labels are numbers that occur once. To predict a number, add --regress."
        elif singletons and len(targets) >= MIN_GENERATED_ROWS:
            yield (
                "Check the spelling of the labels that occur only once: "
                f"{format_quoted_names(singletons)}."
            )


def _is_target_copy(
    values: NDArray[np.float64], targets: NDArray[Any], classes: Sequence[str]
) -> bool:
    if not classes:
        return np.array_equal(values, targets)
    strides = len(values) // _PREFILTER_ROW_COUNT + 1, 1
    return all(_is_one_to_one(values[::stride], targets[::stride]) for stride in strides)


def _is_one_to_one(values: NDArray[np.float64], targets: NDArray[Any]) -> bool:
    """Return whether each class has exactly one value, which no other class has."""
    value_by_class = np.zeros(targets.max() + 1)
    value_by_class[targets] = values
    used_values = value_by_class[np.bincount(targets) > 0]
    is_function = np.array_equal(value_by_class[targets], values)
    return is_function and len(set(used_values)) == len(used_values)
