"""The `--sensor` values that a recording keeps after its rate, and a model in a section."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ..tables.timestamps import parse_rate_comment
from .stages import Pipeline

_SECTION = b"SNSR"
_SEPARATOR = "; sensor: "
_MAX_LINE_LENGTH = 4096


def format_sensor_comment(specs: Sequence[str]) -> str:
    """Return the text that follows the rate comment of a recording from the sensors `specs`."""
    return "".join(_SEPARATOR + spec for spec in specs) if all(map(str.isprintable, specs)) else ""


def read_recorded_sensors(paths: Iterable[Path]) -> tuple[str, ...]:
    """Return the sensors of the last of the recordings `paths` that names any."""
    recorded = (_read_comment(path) for path in reversed(list(paths)) if path.is_file())
    return next(filter(None, recorded), ())


def get_model_sensors(model: Pipeline) -> tuple[str, ...]:
    """Return the sensors with which the examples of `model` were recorded, if it knows them."""
    try:
        return tuple(map(str, json.loads(model.sections.get(_SECTION, b"[]"))))
    except TypeError, ValueError, RecursionError:
        return ()


def attach_sensors[AnyModel: Pipeline](model: AnyModel, specs: Sequence[str]) -> AnyModel:
    """Return `model` if `specs` is empty, or else a shallow copy that remembers those sensors."""
    section = {_SECTION: json.dumps(list(specs)).encode()}
    return replace(model, sections=model.sections | section) if specs else model


def _read_comment(path: Path) -> tuple[str, ...]:
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        line = stream.readline(_MAX_LINE_LENGTH)
    # A spreadsheet quotes the comment, and pads it with empty cells.
    return tuple(line.rstrip('",;\t\n').split(_SEPARATOR)[1:]) if parse_rate_comment(line) else ()
