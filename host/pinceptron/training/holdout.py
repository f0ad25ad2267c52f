"""The training and test sets, and the description that accompanies a test score."""

from dataclasses import dataclass, replace
from os.path import realpath
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..formatting import format_count, format_quoted_names
from ..reference import Integers
from ..tables import Table
from .dependence import find_single_recording_classes, is_time_series
from .split import FILES, ROWS, SEGMENTS, explain_no_holdout, split_rows

GIVEN, NONE = "given", "none"  # the values of `Holdout.kind` besides the split strategies

_DEFAULT_FRACTION = 0.25
_MAX_SILENT_FRACTION = 0.4  # a default holdout that is larger gets a note
_MAX_NAMED_FILES = 3  # more are only counted


@dataclass(frozen=True)
class Holdout:
    """How the test set was selected. The fields are keys in --json output."""

    kind: str
    description: str  # completes "Tested on"
    files: tuple[str, ...] = ()  # those that are entirely in the test set
    single_stretch: tuple[str, ...] = ()  # classes recorded once, so confounded with drift
    seen: bool = False  # whether the model was trained on some of the test examples

    @property
    def caveat(self) -> str:
        """Why the test score may be optimistic. It is empty if there is no known reason."""
        if self.seen:
            return (
                "This score is optimistic: the model was trained on some of the same readings. "
                "Give new ones to --test."
            )
        if not self.single_stretch:
            return ""
        verb = "was" if len(self.single_stretch) == 1 else "were each"
        return (
            f"This score may be optimistic: {format_quoted_names(self.single_stretch)} {verb} "
            "recorded in a single stretch, so nothing in the data can tell learning from drift. "
            "Record again, and give that recording to --test."
        )

    @property
    def statement(self) -> str:
        """The description as a sentence, followed by the caveat."""
        return f"Tested on {self.description}. {self.caveat}".strip()


@dataclass(frozen=True)
class TrainTestSplit:
    """The examples to train on and, unless nothing is held out, to test on."""

    train: Table
    test: Table | None
    train_indices: Integers  # into the examples before the split
    holdout: Holdout
    notes: tuple[str, ...] = ()


def use_test_set(train: Table, test: Table, noun: str) -> TrainTestSplit:
    """Pair all of `train` with the user's `test`. `noun` names an example in messages."""
    paths = tuple(str(test.paths[file]) for file in np.unique(test.files)) if test.paths else ()
    source = f" of {_format_paths(paths) or format_count(len(paths), 'file')}" if paths else ""
    description = f"the given {format_count(len(test.rows), noun)}{source}"
    holdout = Holdout(GIVEN, description, paths, seen=bool(_find_shared_rows(train, test).any()))
    return TrainTestSplit(train, test, np.arange(len(train.rows)), holdout)


def hold_out(examples: Table, fraction: float | None, seed: int, noun: str) -> TrainTestSplit:
    """Hold out about `fraction` (default 0.25) of `examples`, unless they are too few.

    By default, data with a split of its own is split that way. `seed` selects the examples, and
    `noun` names one in messages.
    """
    is_test = np.isin(examples.files, examples.test_files)
    if fraction is None and is_test.any() and not is_test.all():
        return _use_own_split(examples, is_test, noun)
    split = split_rows(examples, _DEFAULT_FRACTION if fraction is None else fraction, seed)
    count, test_count = len(examples.rows), len(split.test)
    if reason := explain_no_holdout(examples) or (not test_count and "nothing is held out"):
        note = f"The table is used whole, as {reason}: the model is tested on its training rows."
        holdout = Holdout(NONE, f"its training rows, as {reason}")
        return TrainTestSplit(examples, None, np.arange(count), holdout, (note,))
    train, test, notes = examples.take(split.train), examples.take(split.test), []
    if unused_count := count - len(split.train) - test_count:
        notes.append(f"{unused_count:,} windows overlap held-out ones, and were not used.")
    if fraction is None and test_count > _MAX_SILENT_FRACTION * count:
        notes.append(
            f"With so few recordings, {test_count / count:.0%} of the data was held out. "
            "To learn from all of it, train again with --holdout 0."
        )
    holdout = _describe_holdout(examples, train, test, split.strategies, noun)
    return TrainTestSplit(train, test, split.train, holdout, tuple(notes))


def _use_own_split(examples: Table, is_test: NDArray[np.bool_], noun: str) -> TrainTestSplit:
    train, test = examples.take(~is_test), examples.take(is_test)
    assert train.targets is not None and test.targets is not None
    if examples.classes and len(untrained := np.setdiff1d(test.targets, train.targets)):
        names = format_quoted_names([examples.classes[index] for index in untrained])
        raise InputError(
            f"Only the test directory has examples of {names}. Move some to the training "
            "directory, add --unknown, or split all of the data again with --holdout 0.25."
        )
    paths = tuple(str(examples.paths[file]) for file in np.unique(test.files))
    description = (
        f"{format_count(len(test.rows), noun)} in {format_count(len(paths), 'file')}, "
        "which the data's own split holds out"
    )
    return TrainTestSplit(train, test, np.flatnonzero(~is_test), Holdout(GIVEN, description, paths))


def split_off_new_classes(table: Table) -> tuple[Table, Table | None]:
    """Return the two parts of the own split of `table`, if only the test part has some class.

    The training part then lacks that class. Otherwise return `table` and None.
    """
    is_test = np.isin(table.files, table.test_files)
    if not table.classes or table.targets is None or is_test.all():
        return table, None
    trained, targets = np.unique(table.targets[~is_test], return_inverse=True)
    if np.isin(table.targets, trained).all():
        return table, None
    classes = tuple(table.classes[index] for index in trained)
    test = table.take(is_test)
    return replace(table.take(~is_test), classes=classes, targets=targets), test


def exclude_test_rows(table: Table, test: Table | None) -> Table:
    """Return `table` without the rows that are also in `test`, if every class has others.

    A directory of training files may contain the test files too.
    """
    if test is None or table.targets is None:
        return table
    is_shared = _find_shared_rows(table, test)
    if not is_shared.any() or is_shared.all():
        return table
    if table.classes and len(np.setdiff1d(table.targets, table.targets[~is_shared])):
        return table
    paths = tuple(str(table.paths[file]) for file in np.unique(table.files[is_shared]))
    names = _format_paths(paths) or format_count(len(paths), "file")
    note = f"Left out of training, to be tested on: {names}."
    return replace(table.take(~is_shared), notes=(*table.notes, note))


def _find_shared_rows(table: Table, other: Table) -> NDArray[np.bool_]:
    """Return a mask of the rows of `table` with the same file and line as a row of `other`."""
    if not (table.paths and other.paths):
        return np.zeros(len(table.rows), bool)
    file_ids: dict[str, int] = {}

    def get_row_ids(source: Table) -> Integers:
        ids = np.array([file_ids.setdefault(realpath(p), len(file_ids)) for p in source.paths])
        return (ids[source.files] << 32) + (0 if source.lines is None else source.lines)

    return np.isin(get_row_ids(table), get_row_ids(other))


def _describe_holdout(
    examples: Table, train: Table, test: Table, strategies: tuple[str, ...], noun: str
) -> Holdout:
    test_files, file_count = np.setdiff1d(test.files, train.files), len(np.unique(examples.files))
    paths = tuple(str(examples.paths[file]) for file in test_files) if examples.paths else ()
    names = f" ({text})" if (text := _format_paths(paths)) else ""
    evidence = (
        "the readings are in time order"
        if examples.timed
        else "each row is much like the one before"
    )
    phrases = {
        FILES: f"in {format_count(len(test_files), 'whole file')} of {file_count:,}{names}",
        SEGMENTS: f"in unbroken stretches, as {evidence}",
        ROWS: "at random, as the rows show no order in time",
    }
    method = ", and ".join(phrases[strategy] for strategy in strategies)
    is_sequential = ROWS not in strategies and is_time_series(examples)
    confounded = find_single_recording_classes(examples) if is_sequential else ()
    description = f"{format_count(len(test.rows), noun)} held out {method}"
    return Holdout(strategies[-1], description, paths, confounded)


def _format_paths(paths: tuple[str, ...]) -> str:
    """List the file names, with their directories if those differ. Return "" for many files."""
    if len(paths) > _MAX_NAMED_FILES:
        return ""
    depth = 2 if len({Path(path).parent for path in paths}) > 1 else 1
    return ", ".join("/".join(Path(path).parts[-depth:]) for path in paths)
