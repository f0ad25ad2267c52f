"""Size limits, which bound the memory that loading a table can take."""

from pathlib import Path

from ..errors import InputError

MAX_CELLS = 40_000_000  # lines times columns, summed over a table's files
MAX_LINES = 5_000_000  # summed over a table's files
MAX_FILE_BYTES = 512 * 2**20
MAX_LINE_BYTES = 2**20
MAX_SOUND_HOURS = 4  # summed over a table's files
MAX_DOCUMENT_BYTES = 64 * 2**20  # of a JSON or CBOR file, which is parsed whole
MAX_ARCHIVE_BYTES, MAX_ARCHIVE_FILES = 2**31, 100_000  # unpacked, summed over a table's archives


def check_limit(path: Path, count: int, limit: int, unit: str) -> None:
    """Raise InputError if `path` takes the table to a `count` of `unit` above `limit`."""
    if count > limit:
        raise InputError(
            f"With {path} the table has {count:,} {unit}; the limit is {limit:,} {unit}. "
            "Use a subset of the data."
        )
