"""The .studio file format, and projects created from a model, a table or a directory of audio."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from pinceptron_device.storage.modelfile import MAGIC

from ..acquisition.sensor_spec import is_file_spec
from ..acquisition.wiring import find_pin_columns
from ..errors import InputError
from ..formatting import quote_text
from ..model import Model
from ..pipeline.companion import describe_missing_rows
from ..pipeline.extractors import MODALITIES
from ..pipeline.recorded_sensors import get_model_sensors, read_recorded_sensors
from ..tables import Table, read_table
from .notifications import strip_cli_hints
from .project import ExampleBatch, Project

PROJECT_SUFFIX = ".studio"
_FORMAT_VERSION = 2
_FIELD_BY_KEY = {  # the scalar settings in the file, and the `Project` field that each one stores
    "inputs": "inputs",
    "simulated": "is_simulated",
    "from_file": "is_from_file",
    "rate": "rate_hz",
    "length": "segment_length",
    "trigger": "trigger",
    "kind": "model_type",
    "unknown": "can_reject",
    "startup": "startup_key",
}
_MAX_TABLE_ROWS = 50_000  # every edit retrains and saves the whole project
_TABLE_HINT = "Save it as plain numbers, with the class in the last column."


def load_project(source: Model | Path | str, current: Project) -> Project:
    """Return the project for `source`: a model, or the path of a project, model, table or audio.

    `current` supplies the modality and the rate where `source` does not determine them.
    """
    if isinstance(source, Model):
        return _convert_model(source, current)
    path = Path(source)
    if path.suffix.lower() == ".model" or _has_signature(path, MAGIC):
        model = Model.load(path)
        notes = tuple(describe_missing_rows(model, path))
        return replace(_convert_model(model, current), notes=notes)
    if path.suffix.lower() == PROJECT_SUFFIX:
        return _read_archive(path)
    try:
        project = convert_table(table := read_table(path, classify=True), current)
    except InputError as error:
        raise InputError(strip_cli_hints(str(error), _TABLE_HINT)) from None
    return replace(project, sensors=_select_parts(read_recorded_sensors(table.paths)))


def merge_projects(opened: Project, current: Project) -> Project:
    """Return `opened` with the inactive sets of `current` too, for `current.switch_to`.

    A set of `opened` that equals one of `current` takes its identity, so that none is duplicated.
    """

    def serialize_set(item: Project) -> bytes:
        return serialize_project(replace(item, inactive_sets=(), startup_key=""))

    existing = {serialize_set(item): item for item in (*current.inactive_sets, current)}
    new_sets = [item for item in opened.inactive_sets if serialize_set(item) not in existing]
    match = existing.get(serialize_set(opened), opened)
    kept_sets = [item for item in current.inactive_sets if item is not match]
    return replace(opened, set_id=match.set_id, inactive_sets=(*kept_sets, *new_sets))


def is_single_set_format(path: Path) -> bool:
    """Return whether the valid project file at `path` has format 1, which holds one example set."""
    with np.load(path) as archive:
        return bool(json.loads(str(archive["settings"]))["format"] == 1)


def serialize_project(project: Project) -> bytes:
    """Return `project` as a NumPy archive: JSON settings, the base model and each batch's rows.

    Each inactive set is such an archive, within this one.
    """
    settings = {key: getattr(project, name) for key, name in _FIELD_BY_KEY.items()} | {
        "features": project.channels,
        "classes": project.classes,
        "sensors": project.sensors,
        "format": _FORMAT_VERSION,
        "subject": project.modality.name,
        "labels": [batch.label for batch in project.batches],
        "sources": [(batch.simulated_class, batch.is_synthetic) for batch in project.batches],
        "inactive": len(project.inactive_sets),
    }
    files = {f"set_{i}": _serialize_inactive(item) for i, item in enumerate(project.inactive_sets)}
    files["start"] = project.base_model.to_bytes() if project.base_model else b""
    arrays: dict[str, Any] = {name: np.frombuffer(data, np.uint8) for name, data in files.items()}
    rows = (batch.original_rows for batch in project.batches)
    np.savez(stream := BytesIO(), *rows, settings=json.dumps(settings), **arrays)
    return stream.getvalue()


_serialize_inactive = lru_cache(32)(serialize_project)  # a recording saves ten times a second


def convert_table(table: Table, current: Project) -> Project:
    """Return a project with the labeled rows of `table`, in the last modality that accepts them.

    `current` supplies the selected modality, and the rate if `table` states none.
    """
    if len(table.rows) > _MAX_TABLE_ROWS:
        raise InputError(
            f"The studio opens up to {_MAX_TABLE_ROWS:,} rows. Train a model; open that."
        )
    rate_hz = table.rate_hz or current.rate_hz
    modality, (table, blocks, required_rate_hz, length, trigger) = next(
        (modality, result)
        for modality in reversed(MODALITIES)
        if (result := modality.segment_table(table, rate_hz, modality is current.modality))
    )
    if modality is current.modality and modality.keeps_settings_on_open:
        project = current.without_examples(is_simulated=False, sensors=(), startup_key="")
    else:
        project = Project.create_empty(
            modality, required_rate_hz, segment_length=length, trigger=trigger
        )
    omitted = (
        f"Left out {quote_text(name)} ({reason})." for name, reason in table.left_out.items()
    )
    project = replace(project, classes=table.classes, notes=(*omitted, *table.notes))
    batches = [ExampleBatch(table.classes[target], rows) for target, rows in blocks]
    return _assign_channels(project, table.features).with_batches(batches)


def _has_signature(path: Path, signature: bytes) -> bool:
    with suppress(OSError), path.open("rb") as stream:
        return stream.read(len(signature)) == signature
    return False


def _convert_model(model: Model, current: Project) -> Project:
    extractor = model.feature_extractor
    modality = next((modality for modality in MODALITIES if modality.supports(extractor)), None)
    if not (model.classes and modality):
        raise InputError("The studio opens models of readings, gestures and words, with classes.")
    project = Project.create_empty(
        modality,
        extractor.rate_hz or (current.rate_hz if modality is current.modality else None),
        segment_length=extractor.length,
        trigger=modality.get_trigger(extractor),
        classes=model.classes[: len(model.classes) - model.is_detector],
        model_type=model.config.kind,
        can_reject=model.can_reject,
        sensors=_select_parts(get_model_sensors(model)),
        base_model=model,
        model=model,
    )
    return _assign_channels(project, model.columns)


def _select_parts(specs: Iterable[str]) -> tuple[str, ...]:
    """Omit each of the sensors `specs` that is a file, as opening a project must run no code."""
    return tuple(spec for spec in specs if not is_file_spec(spec))


def _assign_channels(project: Project, columns: tuple[str, ...]) -> Project:
    """Take the channels from a file's `columns`, and the inputs too if those name pins."""
    channels = project.modality.fixed_channels or columns
    inputs = ", ".join(find_pin_columns(channels))
    return replace(project, channels=channels, is_from_file=True, inputs=inputs)


def _read_archive(path: Path) -> Project:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    try:
        return _parse_archive(data)
    except OSError, EOFError, BadZipFile, LookupError, RuntimeError, TypeError, ValueError:
        raise InputError(
            f"Cannot read {path.name}: it is damaged, or from a later pinceptron. "
            "Open the CSV file beside it."
        ) from None


def _parse_archive(data: bytes) -> Project:
    with np.load(BytesIO(data)) as archive:
        settings, model_bytes = json.loads(str(archive["settings"])), archive["start"].tobytes()
        if settings["format"] == 1:
            sources = [(label * settings["simulated"], False) for label in settings["labels"]]
            settings |= {"sources": sources, "inactive": 0, "startup": "", "sensors": []}
        elif settings["format"] != _FORMAT_VERSION:
            raise ValueError
        items = enumerate(zip(settings["labels"], settings["sources"], strict=True))
        inactive = (archive[f"set_{index}"].tobytes() for index in range(settings["inactive"]))
        project = Project(
            modality={modality.name: modality for modality in MODALITIES}[settings["subject"]],
            channels=tuple(settings["features"]),
            classes=tuple(settings["classes"]),
            sensors=_select_parts(settings["sensors"]),
            batches=tuple(ExampleBatch(label, archive[f"arr_{i}"], *s) for i, (label, s) in items),
            base_model=Model.from_bytes(model_bytes) if model_bytes else None,
            is_stale=True,
            inactive_sets=tuple(map(_parse_archive, inactive)),
            **{name: settings[key] for key, name in _FIELD_BY_KEY.items()},
        )
    return project.with_segment_length(project.segment_length)
