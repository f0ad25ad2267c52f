"""Sensor Logger's JSON export, which holds the rows of all the CSV files of one recording."""

import csv
import re
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..text import read_head
from .parsing import parse_document

_HEAD = re.compile(r'\s*\[\s*\{(?=.*"sensor"\s*:).*"seconds_elapsed"\s*:', re.DOTALL)
_SENSOR_NAME = re.compile(r"[\w-]{1,100}")  # becomes a file's name
_MAX_SENSORS, _MAX_COLUMNS = 200, 100


def is_export(path: Path) -> bool:
    """Return whether the file at `path` is such an export, judged by its name and head."""
    return path.suffix.lower() == ".json" and path.is_file() and bool(_HEAD.match(read_head(path)))


def unpack_export(path: Path, directory: Path) -> None:
    """Write the export at `path` to `directory`, as the app's CSV file for each sensor."""
    sensors: dict[str, list[dict[str, Any]]] = {}
    for record in parse_document(path, list[dict[str, Any]], "Sensor Logger"):
        name = record.pop("sensor", None)
        if not (isinstance(name, str) and _SENSOR_NAME.fullmatch(name)):
            raise InputError(f"{path} has a record without a valid sensor name. Export it again.")
        sensors.setdefault(name, []).append(record)
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "Metadata.csv").touch()  # identifies the directory as a recording
    for name, records in sensors.items():
        columns = list(dict.fromkeys(key for record in records for key in record))
        if len(sensors) > _MAX_SENSORS or len(columns) > _MAX_COLUMNS:
            raise InputError(
                f"{path} exceeds the limit of {_MAX_SENSORS} sensors with {_MAX_COLUMNS} values "
                "each. Record fewer sensors."
            )
        csv_path = directory / f"{name}.csv"
        with csv_path.open("w", encoding="utf-8", errors="replace", newline="") as stream:
            writer = csv.DictWriter(stream, columns)
            writer.writeheader()
            writer.writerows(records)
