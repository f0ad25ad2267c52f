"""A directory's files, each with the label and the split that its path implies."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .cells import fold_case, parse_number
from .recording import RecordingSet
from .text import MemoryFile

type Paths = str | Path | Sequence[str | Path]
type Content = RecordingSet | MemoryFile | NDArray[np.int16] | None  # an array is a sound

DECODABLE_SUFFIXES = (".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".aif", ".aiff", ".mp3")
UNDECODABLE_SUFFIXES = (".m4a", ".aac", ".wma", ".amr", ".3gp", ".webm")  # to be converted
TABLE_SUFFIXES = (".csv", ".tsv")
TEXT_SUFFIXES = (".txt", ".log", ".dat", ".data")  # beside tables or audio, these are notes
_TRAINING_NAMES, _TEST_NAMES = {"train", "training"}, {"test", "testing"}
_VALIDATION_NAMES = {"val", "valid", "validation"}
SPLIT_NAMES = _TRAINING_NAMES | _TEST_NAMES | _VALIDATION_NAMES
_HIDDEN_NAME = re.compile(r"[.~$].*|__\w+__|__MACOSX|@eaDir|System Volume Information")
_SEQUENCE_NUMBER = re.compile(r"\d{3,}")


@dataclass(frozen=True, eq=False)
class DataSource:
    path: Path
    label: str  # applies if the file has no label column
    is_from_directory: bool = False  # it was found in a directory, not named directly
    is_test: bool = False  # the data's own split makes it test data
    content: Content = None  # what a format reader made of it; None if it is read from `path`
    has_stated_label: bool = False  # its format has no label column

    @property
    def is_audio(self) -> bool:
        """Whether it is a sound."""
        has_audio_suffix = self.path.suffix.lower() in DECODABLE_SUFFIXES + UNDECODABLE_SUFFIXES
        return has_audio_suffix or isinstance(self.content, np.ndarray)

    @property
    def has_path_label(self) -> bool:
        """Whether `label` applies without --label-from-name."""
        return self.is_from_directory or self.has_stated_label

    @property
    def is_signal(self) -> bool:
        """Whether its format says that it holds recordings of a signal, each with one label."""
        return self.has_stated_label and isinstance(self.content, RecordingSet)

    def with_content(self, content: Content, label: str | None = None) -> DataSource:
        """Return it with `content`, which has no label column, and `label` (default: its own)."""
        label = self.label if label is None else label
        return replace(self, content=content, label=label, has_stated_label=True)

    def match_label(self, classes: Sequence[str]) -> str:
        """Return its label, name prefix or directory name, whichever is first in `classes`.

        If none is, return its label.
        """
        known = set(map(fold_case, classes))
        candidates = self.label, get_name_prefix(self.path), self.path.absolute().parent.name
        return next((name for name in candidates if fold_case(name) in known), self.label)


def iter_files(directory: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the visible files under `directory`, whose real `ancestors` are being listed."""
    if (real_path := directory.resolve()) in ancestors:  # a symbolic link cycle
        return
    for entry in sorted(directory.iterdir(), key=_get_natural_sort_key):
        if not _HIDDEN_NAME.fullmatch(entry.name):
            yield from iter_files(entry, (*ancestors, real_path)) if entry.is_dir() else [entry]


def _get_natural_sort_key(path: Path) -> tuple[str, str]:
    """Sort take2 before take10, identically on every platform."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), fold_case(path.name)), path.name


def label_files(root: Path, files: Sequence[Path], regress: bool) -> list[DataSource]:
    """Return a source for each of `files`, which are in the directory `root`.

    With `regress`, numeric file names are targets, never sequence numbers.
    """
    is_test_by_directory = _find_split_directories(root, files)

    def get_class_directory(file: Path) -> Path:
        return next(parent for parent in file.parents if parent not in is_test_by_directory)

    # In normal/0001.csv and normal/0002.csv, the label is the directory's name.
    top_level_stems = [file.stem for file in files if get_class_directory(file) == root]
    is_numbered = not regress and all(map(_SEQUENCE_NUMBER.fullmatch, top_level_stems))
    sources = []
    for file in files:
        if (directory := get_class_directory(file)) != root:
            label = directory.name
        else:
            label = root.resolve().name if is_numbered else get_name_prefix(file)
        is_test = any(map(is_test_by_directory.get, file.parents))
        sources.append(DataSource(file, label, is_from_directory=True, is_test=is_test))
    return sources


def _find_split_directories(root: Path, files: Sequence[Path]) -> dict[Path, bool]:
    """Return the directories that form a split, each with whether it holds the test data.

    A split has a training directory and a sibling to test on, so "train" beside "bus" is a class.
    """
    directories = {root / each for file in files for each in file.relative_to(root).parents[:-1]}
    candidates = [each for each in directories if fold_case(each.name) in SPLIT_NAMES]
    is_test_by_directory = {}
    for directory in candidates:
        names = {fold_case(each.name) for each in candidates if each.parent == directory.parent}
        test_names = names & _TEST_NAMES or names & _VALIDATION_NAMES
        if test_names and names & _TRAINING_NAMES:
            is_test_by_directory[directory] = fold_case(directory.name) in test_names
    return is_test_by_directory


def get_name_prefix(path: Path) -> str:
    """Return "coffee" for coffee.3f2a.csv, but "2.5" for 2.5.csv."""
    is_short_number = len(path.stem) < 8 and parse_number(path.stem, ".") is not None
    return path.stem if is_short_number else path.name.partition(".")[0]
