"""Temporary extraction of ZIP archives, which are then read as directories."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from lzma import LZMAError
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile

from ..errors import InputError
from .limits import MAX_ARCHIVE_BYTES, MAX_ARCHIVE_FILES
from .sources import iter_files
from .text import convert_read_errors

# RuntimeError: the archive is encrypted, or its compression method is unknown.
_ARCHIVE_ERRORS = (BadZipFile, zlib.error, LZMAError, EOFError, RuntimeError, ValueError)


def is_archive(path: Path) -> bool:
    """Return whether `path` is named as a ZIP archive."""
    return path.suffix.lower() == ".zip" and not path.is_dir()


@contextmanager
def open_archive(path: Path) -> Iterator[ZipFile]:
    """Open the ZIP file at `path`. Damage that is found within the context raises InputError."""
    try:
        with convert_read_errors(path), ZipFile(path) as archive:
            yield archive
    except InputError:
        raise
    except _ARCHIVE_ERRORS as error:
        raise InputError(
            f"Cannot unpack {path}: {error}. Save or download it again, without a password."
        ) from None


class ArchiveExtractor(ExitStack):
    """Owns the extracted files until it exits. An InputError then names their archives."""

    def __init__(self) -> None:
        super().__init__()
        self._archives_by_directory: dict[Path, Path] = {}
        self._byte_count = self._file_count = 0
        self.push(self._restore_error_paths)

    def extract(
        self, root: Path, archives: Sequence[Path], unpack: Callable[[Path, Path], None]
    ) -> Path:
        """Return a directory like `root` in which each of `archives` is a subdirectory.

        If `root` is the only archive, return the directory of its contents. `unpack(path,
        directory)` extracts those that are not ZIP files.
        """
        temp_directory = Path(self.enter_context(TemporaryDirectory()))
        name = root.stem if root in archives else root.resolve().name
        mirror = temp_directory / name
        self._archives_by_directory[mirror] = root
        for path in archives:
            directory = mirror / path.relative_to(root).with_suffix("") if path != root else mirror
            self._archives_by_directory[directory] = path
            if not is_archive(path):
                unpack(path, directory)
                continue
            with open_archive(path) as archive:
                self._check_limits(path, archive)
                archive.extractall(directory)  # confines the members' paths, and creates no links
        # An archive of a directory holds that directory.
        top_entries = {file.relative_to(mirror).parts[0] for file in iter_files(mirror)}
        inner = mirror / top_entries.pop() if len(top_entries) == 1 else mirror
        return inner if is_archive(root) and inner.is_dir() else mirror

    def restore_paths(self, text: str) -> str:
        """Return `text` with each extracted file's path as ARCHIVE.zip/MEMBER."""
        for directory, archive in reversed(self._archives_by_directory.items()):
            head, *tails = text.split(str(directory))
            # take1 must not match the start of take10.
            text = head + "".join(
                f"{directory if tail[:1].isalnum() else archive}{tail}" for tail in tails
            )
        return text

    def _restore_error_paths(self, _type: object, error: object, _traceback: object) -> None:
        if isinstance(error, InputError) and self._archives_by_directory:
            raise InputError(self.restore_paths(str(error))) from None

    def _check_limits(self, path: Path, archive: ZipFile) -> None:
        self._byte_count += sum(member.file_size for member in archive.infolist())
        self._file_count += len(archive.infolist())
        if self._byte_count > MAX_ARCHIVE_BYTES or self._file_count > MAX_ARCHIVE_FILES:
            raise InputError(
                f"With {path} the archives hold {self._byte_count >> 20:,} MB in "
                f"{self._file_count:,} files; the limits are {MAX_ARCHIVE_BYTES >> 20:,} MB and "
                f"{MAX_ARCHIVE_FILES:,} files. Unpack it, and use a subset."
            )
