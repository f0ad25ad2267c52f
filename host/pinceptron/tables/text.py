"""A file as lines of text. Its size is checked before it is decoded."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import override

import charset_normalizer

from ..errors import InputError
from .limits import MAX_FILE_BYTES, MAX_LINE_BYTES

SAVE_AS_CSV_HINT = "Save the table as CSV, in UTF-8."
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_BLOCK_BYTES = 2**16
_HEAD_BYTES = 2**13
# ZIP (.xlsx, .ods), OLE (.xls), gzip, PDF, NumPy and Parquet.
_BINARY_SIGNATURES = (
    b"PK\x03\x04",
    b"\xd0\xcf\x11\xe0",
    b"\x1f\x8b",
    b"%PDF",
    b"\x93NUMPY",
    b"PAR1",
)


class TextFile:
    """The regular file at `path`, in the codec `encoding` (None: detected)."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        self.requested_encoding = encoding
        with convert_read_errors(path):
            if path.stat().st_size > MAX_FILE_BYTES:
                raise InputError(
                    f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MB a file. "
                    "Use a subset of its rows."
                )
            if not path.is_file():
                raise InputError(f"{path} is a stream. Save it to a file first.")
            lf_count, cr_count = _count_line_endings(path)
        # Splitting at LF alone keeps CR CR LF, which Windows programs write, to one line.
        self._newline = "\n" if lf_count else "\r"
        self.max_line_count = (lf_count or cr_count) + 1

    @cached_property
    def encoding(self) -> str:
        # A table has too few words to be scored by language, which takes some valid UTF-8 for
        # cp1252. With a one-character sample, the byte-order mark and validity alone decide.
        return self.requested_encoding or str(
            charset_normalizer.from_path(
                self.path,
                steps=1,
                chunk_size=1,
                threshold=100,
                cp_isolation=_ENCODINGS,
                preemptive_behaviour=False,
            )[0].encoding
        )

    def iter_lines(self) -> Iterator[str]:
        """Yield each line, with its line ending."""
        try:
            with (
                convert_read_errors(self.path),
                self.path.open(encoding=self.encoding, newline=self._newline) as stream,
            ):
                yield from stream
        except UnicodeError as error:
            raise InputError(
                f"{self.path} is not in {self.encoding}. Give its encoding with --encoding, "
                "or save it in UTF-8."
            ) from error
        except LookupError:
            raise InputError(
                f"--encoding {self.encoding!r} is not a text encoding. "
                "Use a name such as cp1250, cp1251 or shift_jis."
            ) from None


class MemoryFile(TextFile):
    """The `lines` into which a format reader converted the file at `path`."""

    encoding = "utf_8"

    def __init__(self, path: Path, lines: Sequence[str]) -> None:
        self.path, self._lines, self.requested_encoding = path, lines, None
        self.max_line_count = len(lines) + 1

    @override
    def iter_lines(self) -> Iterator[str]:
        return iter(self._lines)


def read_head(path: Path) -> str:
    """Return the ASCII characters at the start of `path`, by which its format is recognized.

    A stream, which can be read only once, and a missing file have none.
    """
    with convert_read_errors(path):
        if not path.is_file():
            return ""
        with path.open("rb") as stream:
            return stream.read(_HEAD_BYTES).decode("ascii", "ignore").replace("\0", "")


def _count_line_endings(path: Path) -> tuple[int, int]:
    """Return the counts of LF and, if there is none, of CR. Reject what cannot be a table."""
    lf_count = cr_count = 0
    with path.open("rb") as stream:
        if stream.peek().startswith(_BINARY_SIGNATURES):
            raise InputError(f"{path} is not plain text. {SAVE_AS_CSV_HINT}")
        while block := stream.read(_BLOCK_BYTES):
            line_tail = stream.readline(MAX_LINE_BYTES)
            if len(line_tail) == MAX_LINE_BYTES and b"\r" not in line_tail:
                raise InputError(
                    f"{path} has a line longer than {MAX_LINE_BYTES >> 20} MB. {SAVE_AS_CSV_HINT}"
                )
            block += line_tail
            lf_count += block.count(b"\n")
            cr_count += 0 if lf_count else block.count(b"\r")
    return lf_count, cr_count


@contextmanager
def convert_read_errors(path: Path) -> Iterator[None]:
    """Re-raise an OSError as an InputError that names its file, by default `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot read {error.filename or path}: {error.strerror}. "
            "Check its name and permissions."
        ) from error
