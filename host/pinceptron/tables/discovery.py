"""Expansion of the user's paths into sources: which of a directory's files are its data."""

import re
from collections.abc import Sequence
from os import PathLike
from os.path import realpath
from pathlib import Path

from ..errors import InputError
from ..formatting import format_quoted_names
from .archives import ArchiveExtractor, is_archive
from .formats import createai, is_export_member, read_formats, sensor_logger_json, spreadsheet
from .recording import FormatOptions
from .sources import (
    DECODABLE_SUFFIXES,
    TABLE_SUFFIXES,
    TEXT_SUFFIXES,
    UNDECODABLE_SUFFIXES,
    DataSource,
    Paths,
    iter_files,
    label_files,
)
from .text import convert_read_errors, read_head

_NON_DATA_NAME = re.compile(
    r"thumbs\.db|.*\.(md|rst|pdf|html|png|jpe?g|svg|py|ipynb|ino|ini|model|mpy|labels)",
    re.IGNORECASE,
)
_DOCUMENT_NAME = re.compile(
    r"(read[ _-]?me|licen[cs]e|copying|changelog|requirements|metadata|manifest|labels)\b.*"
    r"|notes?\.txt",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"(?<![\w.])\d[\d.]*(?:e[+-]?\d+)?", re.IGNORECASE)
_MAX_ARCHIVE_DEPTH = 2  # an archive of archives


def find_sources(
    paths: Paths, options: FormatOptions, extractor: ArchiveExtractor
) -> tuple[list[DataSource], list[str]]:
    """Return the sources in `paths`, in order, and notes on what was skipped or converted.

    Other tools' formats are read with `options`. `extractor` unpacks archives.
    """
    sources: list[DataSource] = []
    notes: list[str] = []
    for path in map(Path, [paths] if isinstance(paths, str | PathLike) else paths):
        with convert_read_errors(path):
            sources += _expand_path(path, options, extractor, notes, _MAX_ARCHIVE_DEPTH)
    if not sources:
        raise InputError("No data file was given. Name at least one.")
    if not options.is_matching:
        sources = _deduplicate_sources(sources, extractor, notes)
    return read_formats(sources, options, notes), notes


def _expand_path(
    path: Path, options: FormatOptions, extractor: ArchiveExtractor, notes: list[str], depth: int
) -> list[DataSource]:
    if not (path.is_dir() or _is_packed(path)):
        return [DataSource(path, path.stem)]
    found = list(iter_files(path)) if path.is_dir() else [path]
    found = [file for file in found if not _NON_DATA_NAME.fullmatch(file.name)]
    files = _select_data_files(found)
    if not files and depth and (archives := list(filter(_is_packed, found))):
        directory = extractor.extract(path, archives, sensor_logger_json.unpack_export)
        return _expand_path(directory, options, extractor, notes, depth - 1)
    skipped = [
        str(file.relative_to(path))
        for file in sorted({*found} - {*files})
        if file.suffix.lower() in TABLE_SUFFIXES or not _DOCUMENT_NAME.fullmatch(file.name)
    ]
    if not files:
        contents = f", only {format_quoted_names(skipped)}" if skipped else ""
        raise InputError(
            f"The directory {path} has no data files{contents}. Their names must end in "
            f"{', '.join(TABLE_SUFFIXES + TEXT_SUFFIXES)}, .xlsx or .wav. "
            "Name other files individually."
        )
    if skipped:
        notes.append(
            f"{path}: skipped as empty or of another type: {format_quoted_names(skipped)}."
        )
    return label_files(path, files, options.regress)


def _is_packed(path: Path) -> bool:
    return is_archive(path) or sensor_logger_json.is_export(path)


def _select_data_files(found: Sequence[Path]) -> list[Path]:
    """Return the most numerous of exported files, tables and audio, or else the next best type."""
    is_exported = {file: is_export_member(file) for file in found}

    def select(suffixes: Sequence[str]) -> list[Path]:
        files = (f for f in found if f.suffix.lower() in suffixes and not is_exported[f])
        return [file for file in files if file.stat().st_size]

    exported = [file for file in found if is_exported[file]]
    return (
        max(exported, _drop_documents(select(TABLE_SUFFIXES)), select(DECODABLE_SUFFIXES), key=len)
        or [file for file in select([".json"]) if createai.is_export(file)]
        or _drop_documents(select(TEXT_SUFFIXES))
        or select(spreadsheet.SUFFIXES)
        or select(UNDECODABLE_SUFFIXES)
    )


def _drop_documents(files: Sequence[Path]) -> list[Path]:
    """Drop files named as a licence or an index would be, unless they start as the others do."""
    suspects = {file for file in files if _DOCUMENT_NAME.fullmatch(file.name)}
    signatures = {_get_signature(file) for file in files if suspects and file not in suspects}
    return [file for file in files if file not in suspects or _get_signature(file) in signatures]


def _get_signature(path: Path) -> int | str:
    """Return how many numbers the first line has or, if it has none, its text."""
    first_line = next(iter(read_head(path).strip().splitlines()), "")
    return len(_NUMBER.findall(first_line)) or first_line.casefold()


def _deduplicate_sources(
    sources: Sequence[DataSource], extractor: ArchiveExtractor, notes: list[str]
) -> list[DataSource]:
    """Drop repeated files, which could end up in both the training and the test set."""
    unique: dict[str, DataSource] = {}
    if duplicates := [
        str(source.path)
        for source in sources
        if unique.setdefault(realpath(extractor.restore_paths(str(source.path))), source)
        is not source
    ]:
        notes.append(f"Given more than once, and read once: {format_quoted_names(duplicates)}.")
    return list(unique.values())
