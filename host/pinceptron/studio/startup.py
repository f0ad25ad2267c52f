"""Selects the initial project: the directory's last autosave, adjusted to the command's options."""

from binascii import crc32
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from ..acquisition.examples import parse_class_names
from ..acquisition.sampler import compute_period_us
from ..acquisition.sensor_spec import NamedSensor, SensorSpecs, format_sensor, parse_sensors
from ..acquisition.wiring import parse_pin_names
from ..boards.connection import Connection
from ..errors import InputError
from ..formatting import format_count
from ..model import Model
from .notifications import Notification
from .project import DEFAULT_MODALITY, Project
from .project_file import load_project, merge_projects, serialize_project
from .sensor_session import SensorSession
from .source_manager import SourceManager
from .storage import Storage


class StartupOptions(NamedTuple):
    """The options of `pinceptron studio` that configure the sensors page. See docs/studio.md."""

    inputs: str = ""
    sensor: SensorSpecs = None
    classes: str | Sequence[str] = ()
    resume: Model | Path | str | None = None
    replay: Path | str | None = None
    rate: float | None = None  # in Hz


def start_session(
    connection: Connection, storage: Storage, options: StartupOptions
) -> tuple[SensorSession, Notification]:
    """Return a session on `connection` for the last project in `storage`, and its first message.

    If `options` select another example set, the stored one stays in the project, inactive.
    """
    _validate_options(options)
    # A project stores named parts, but not files.
    sensor = None if _list_parts(options.sensor) else options.sensor
    sources = SourceManager(connection, sensor, options.rate, options.replay)
    empty = Project.create_empty(DEFAULT_MODALITY, options.rate)
    try:
        stored, notification = storage.load_latest() or empty, Notification()
    except InputError as error:
        stored, notification = empty, Notification(str(error), is_error=True)
    project = _apply_rate(_select_example_set(stored, empty, sources, options), options.rate)

    session = SensorSession(connection, storage, sources, stored)
    message = None
    if project is not stored:
        if options.inputs or options.sensor or options.replay or options.rate:
            sources.sync_stream(project)  # rejects the options before anything is saved
        message = session.commit_project(project)
    if message or (options.resume and project.notes):
        notification = Notification(" ".join([*project.notes, message or ""]).strip())
    elif project.batches:
        examples = format_count(sum(project.example_counts), "example")
        notification = Notification(f"Continuing with this directory's {examples}.")
    return session, notification


def _validate_options(options: StartupOptions) -> None:
    if options.rate is not None:
        compute_period_us(options.rate)
    if options.replay and (options.inputs or options.sensor):
        raise InputError("--replay stands in for --inputs and --sensor. Omit one of them.")
    if options.classes and options.resume:
        raise InputError("What --resume names has its own classes. Omit --classes.")
    if options.classes and len(parse_class_names(options.classes)) < 2:
        raise InputError("Give --classes two names or more, as in day,night.")


def _select_example_set(
    stored: Project, empty: Project, sources: SourceManager, options: StartupOptions
) -> Project:
    """Return the set that `options` ask for: one of `stored`, an opened file, or else `empty`.

    --classes and --resume apply only once, so the same command continues after any edit.
    """
    names = parse_class_names(options.classes) if options.classes else ()
    opened = load_project(options.resume, sources.recording or empty) if options.resume else None
    key = f"{crc32(serialize_project(opened)):08x}" if opened else ",".join(names)
    inputs, parts = ", ".join(parse_pin_names(options.inputs)), _list_parts(options.sensor)
    sets = [stored, *reversed(stored.inactive_sets)]  # the most recently used is first
    continued = [item for item in sets if key and item.startup_key == key]
    # The sets that were started on the page since these --classes last applied also continue them.
    recent = list(takewhile(lambda item: not item.startup_key, sets))
    if names and continued and continued[0] is sets[len(recent)]:
        continued += recent

    def rank_set(item: Project) -> tuple[bool, bool]:
        if options.replay:
            return _is_replayed(item, sources), item in continued
        return inputs in ("", item.inputs) and parts in ((), item.sensors), item in continued

    previous = max(sets, key=rank_set)
    is_continued = previous in continued
    project = _apply_source(previous, sources, options) if is_continued or not opened else empty
    if opened and project.is_empty:
        opened, is_continued = merge_projects(opened, stored), False
        project = _apply_source(opened, sources, options)
        if project.is_empty and not opened.is_empty:
            option = "--replay" if options.replay else "--inputs"
            raise InputError(f"What --resume names has other inputs than {option}. Check both.")
        project = replace(project, inactive_sets=opened.inactive_sets)
    has_fixed_classes = project.base_model and not set(names) <= set(project.classes)
    is_unrelated = (
        names and not is_continued and (has_fixed_classes or set(names).isdisjoint(project.classes))
    )
    if not opened and (
        project.set_id != previous.set_id or (is_unrelated and not project.is_empty)
    ):
        project, is_continued = _apply_source(empty, sources, options), False  # with no old setting
    if is_continued or not key:
        return project
    if names and project.is_empty:
        project = replace(project, classes=names)
    elif new_names := [name for name in names if name not in project.classes]:
        project = project.with_model_options(
            classes=parse_class_names([*project.classes, *new_names])
        )
    return replace(project, startup_key=key)


def _apply_source(project: Project, sources: SourceManager, options: StartupOptions) -> Project:
    """Return `project` reading the source that `options` name, as a new set if they conflict."""
    if recording := sources.recording:
        if options.resume:
            project = replace(project, inputs="", sensors=())
        elif not _is_replayed(project, sources):
            project = recording.without_examples()
        return sources.switch_to_replay(project)
    if options.inputs or options.sensor:
        parts = _list_parts(options.sensor) if options.sensor else None
        return sources.switch_to_pins(project, options.inputs or project.inputs, parts)
    return project


def _is_replayed(project: Project, sources: SourceManager) -> bool:
    """Return whether `project` reads the simulated sensor, and --replay can continue it."""
    has_recording = project.is_simulated and not sources.is_synthetic(project.modality)
    return has_recording and sources.can_replay(project)


def _list_parts(specs: SensorSpecs) -> tuple[str, ...]:
    """Return each of the sensors `specs` if all are named parts, or else none."""
    sensors = parse_sensors(specs)
    are_named = all(isinstance(sensor, NamedSensor) for sensor in sensors)
    return tuple(map(format_sensor, sensors)) if are_named else ()


def _apply_rate(project: Project, rate_hz: float | None) -> Project:
    rate_hz = project.modality.resolve_rate(rate_hz or project.rate_hz)
    if rate_hz == project.rate_hz or project.is_simulated:
        return project
    if project.required_rate_hz:
        raise InputError(
            f"These {project.modality.name}s have {project.rate_hz:g} readings a second. "
            "Omit --rate, or name another --folder."
        )
    return replace(project, rate_hz=rate_hz)
