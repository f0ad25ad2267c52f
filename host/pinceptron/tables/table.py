"""The in-memory table of examples, and the validation of arrays that callers pass in."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinceptron_device.core.formats import MAX_INPUTS

from ..errors import InputError
from .cells import fold_case, normalize_text
from .labels import LabelEncoder
from .limits import MAX_CELLS
from .quality_checks import iter_quality_notes


@dataclass(frozen=True, eq=False)
class Table:
    """Examples for training or prediction, with the origin of each row."""

    features: tuple[str, ...]  # "x1", "x2", ... by position, if a file has no header
    rows: NDArray[np.float64]  # shape (row count, len(features)), all finite
    target: str | None  # the target column's name, if there is such a column
    classes: tuple[str, ...]  # sorted; empty for regression
    targets: NDArray[Any] | None  # int64 indices into classes, or float64 for regression
    runs: NDArray[np.signedinteger]  # each row's contiguous run of samples, counted from 0
    files: NDArray[np.signedinteger]  # each row's file, counted from 0
    left_out: dict[str, str]  # excluded column's name -> reason
    notes: tuple[str, ...]  # complete sentences for the user
    _: KW_ONLY
    paths: tuple[Path, ...] = ()  # indexed by `files`; empty for rows from memory
    lines: NDArray[np.signedinteger] | None = None  # each row's line in its file, counted from 1
    timed: bool = False  # timestamps or a rate comment show every file to be chronological
    rate_hz: float | None = None  # the sample rate, if all of `rates_hz` agree
    clipped_count: int = 0  # samples outside their channel's range, if rows are window features
    rates_hz: tuple[float, ...] = ()  # every sample rate found in the files
    is_signal: bool = False  # the files' format says that each run is a recording of a signal
    test_files: tuple[int, ...] = ()  # those that the data's own split holds out

    is_open_set: ClassVar[bool] = False  # whether test data may always have other classes

    def take(self, indices: ArrayLike | slice) -> Self:
        """Return a table of the rows that `indices` selects: integers, a mask or a slice."""
        selection = self._to_index(indices)
        return replace(
            self,
            rows=self.rows[selection],
            targets=None if self.targets is None else self.targets[selection],
            runs=self.runs[selection],
            files=self.files[selection],
            lines=None if self.lines is None else self.lines[selection],
        )

    def find_recordings(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return each recording's first row and row count. A gap, a file or a class starts one."""
        is_boundary = (np.diff(self.runs) != 0) | (np.diff(self.files) != 0)
        if self.targets is not None and self.classes:
            is_boundary |= np.diff(self.targets) != 0
        starts = np.concatenate([[0], np.flatnonzero(is_boundary) + 1])
        return starts, np.diff(starts, append=len(self.rows))

    # A subclass whose rows summarize several readings overrides the next four methods.

    def get_readings(self) -> NDArray[np.float64]:
        """Return the readings that the rows were computed from, each once."""
        return self.rows

    def get_extents(self) -> tuple[NDArray[np.int64], int]:
        """Return each row's start and their common length. Overlapping rows share readings."""
        return np.arange(len(self.rows)), 1

    def get_locations(self) -> dict[str, list[Any]]:
        """Return the columns that locate each row within its file, by name."""
        return {} if self.lines is None else {"line": self.lines.tolist()}

    def get_source_arrays(self) -> tuple[NDArray[Any], ...]:
        """Return the arrays that hold the table's input data."""
        return (self.rows,)

    @staticmethod
    def _to_index(indices: ArrayLike | slice) -> Any:
        """NumPy converts an empty list to floats, which cannot index."""
        if isinstance(indices, slice):
            return indices
        return np.asarray(indices) if np.size(indices) else slice(0)

    @classmethod
    def from_arrays(
        cls,
        rows: ArrayLike,
        targets: ArrayLike,
        *,
        features: Sequence[str] | None = None,
        regress: bool = False,
    ) -> Table:
        """Create a table from a copy of the 2-D array `rows`, with one of `targets` for each row.

        `features` names the columns (default: x1, x2...). With `regress` (default False), the
        targets are numbers to predict, and otherwise labels.

        >>> Table.from_arrays([[0, 0], [1, 1]], ["off", "on"]).classes
        ('off', 'on')
        """
        rows = to_finite_array(rows, "rows").copy()
        if rows.ndim != 2 or not rows.size:
            raise InputError(
                f"rows has the shape {rows.shape}. Give a list of rows, each a list of inputs."
            )
        row_count, input_count = rows.shape
        check_input_count(input_count)
        if rows.size > MAX_CELLS:
            raise InputError(f"rows has more than the limit of {MAX_CELLS:,} values. Use a subset.")
        names = resolve_input_names(features, input_count)
        values: NDArray[Any] = (
            to_finite_array(targets, "targets").copy() if regress else np.asarray(targets, object)
        )
        if values.shape != (row_count,):
            raise InputError(
                f"targets has the shape {values.shape}. Give one for each of {row_count} rows."
            )
        classes, values, notes = ((), values, []) if regress else _encode_labels(values)
        notes += iter_quality_notes(names, rows, classes, values)
        runs, files = np.zeros((2, row_count), np.int64)
        return cls(names, rows, None, classes, values, runs, files, {}, tuple(notes))


def _encode_labels(labels: NDArray[Any]) -> tuple[tuple[str, ...], NDArray[Any], list[str]]:
    encoder = LabelEncoder()
    cells = ["" if label is None else str(label) for label in labels]
    return encoder.finalize(encoder.encode(cells, lambda index: f"targets[{index}]"))


def check_input_count(input_count: int) -> None:
    """Raise InputError if `input_count` exceeds what a model supports."""
    if input_count > MAX_INPUTS:
        raise InputError(
            f"The table has {input_count:,} inputs; the limit is {MAX_INPUTS:,}. Use fewer."
        )


def to_finite_array(values: ArrayLike, name: str) -> NDArray[np.float64]:
    """Return `values` as a C-ordered float64 array, copied only if necessary.

    Raise InputError, with `name` as the argument's name, unless all are finite numbers.
    """
    try:
        array = np.array(values, np.float64, order="C", ndmin=1, copy=None)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{name} must hold only numbers, in rows of one length: {error}"
        ) from error
    if not (is_finite := np.isfinite(array)).all():
        index = np.unravel_index(is_finite.argmin(), array.shape)
        raise InputError(
            f"{name}{list(map(int, index))} is {array[index]}. Correct it or drop that row."
        )
    return array


def resolve_input_names(features: Sequence[str] | None, input_count: int) -> tuple[str, ...]:
    """Return `input_count` unique names: the normalized `features` or, for None, x1, x2..."""
    if features is None:
        return tuple(f"x{number}" for number in range(1, input_count + 1))
    names = tuple(normalize_text(str(name)) for name in features)
    if len(names) != input_count or len(set(map(fold_case, names)) - {""}) != input_count:
        raise InputError(f"features must give each of the {input_count} inputs a name of its own.")
    return names
