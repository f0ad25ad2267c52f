"""The studio's output files. Only its own, unmodified autosaves are ever overwritten."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

from ..acquisition.clip_directory import ClipDirectory
from ..acquisition.examples import narrow_to_integers
from ..errors import InputError
from ..files import find_unused_path, write_atomically
from ..formatting import format_count
from ..model import Model
from ..pins import Example, ExampleFile
from ..pipeline.companion import describe_saved_rows, find_unused_model_path
from ..pipeline.recorded_sensors import format_sensor_comment
from .playground_state import PlaygroundState, parse_playground, serialize_playground
from .project import Project
from .project_file import PROJECT_SUFFIX, is_single_set_format, load_project, serialize_project

_AUTOSAVE_PROJECT, _AUTOSAVE_CSV = f"autosave{PROJECT_SUFFIX}", "autosave.csv"
_AUTOSAVE_PLAYGROUND = "autosave.playground"


class Storage:
    """Saves projects, examples and models in the existing `directory`."""

    def __init__(self, directory: Path) -> None:
        if not directory.is_dir():
            raise InputError(
                f"{directory} is not a directory. Create it, or name another with --folder."
            )
        self._directory = directory.resolve()
        # By default file name: each autosave's actual path, and the bytes last written to it.
        self._autosaves: dict[str, tuple[Path, bytes]] = {}
        self._saved_project = Project()
        self._lock = Lock()

    @property
    def backup_path(self) -> Path | None:
        """The autosave that holds every example: the CSV file if it does. None without examples."""
        project = self._saved_project
        has_other_sets = any(item.batches for item in project.inactive_sets)
        csv = None if has_other_sets else self._autosaves.get(_AUTOSAVE_CSV)
        autosave = csv or self._autosaves.get(_AUTOSAVE_PROJECT)
        return autosave[0] if autosave and (project.batches or has_other_sets) else None

    def load_latest(self) -> Project | None:
        """Return the most recently autosaved project, whose files `autosave` then updates."""
        if not (paths := self._list_autosaves(_AUTOSAVE_PROJECT)):
            return None
        project = load_project(path := paths.pop(), self._saved_project)
        self._autosaves[_AUTOSAVE_PROJECT] = path, path.read_bytes()
        if is_single_set_format(path):  # each earlier set is in a file of its own
            for earlier_path in reversed(paths):
                with suppress(InputError):
                    earlier = replace(load_project(earlier_path, project), inactive_sets=())
                    project = replace(project, inactive_sets=(earlier, *project.inactive_sets))
        self._saved_project = project
        with self._translate_os_errors():
            csv = _serialize_csv(project)
            for path in self._list_autosaves(_AUTOSAVE_CSV):
                if csv and path.read_bytes() == csv:
                    self._autosaves[_AUTOSAVE_CSV] = path, csv
        return project

    def load_playground(self) -> PlaygroundState | None:
        """Return the most recently autosaved playground, whose file is then updated."""
        if not (paths := self._list_autosaves(_AUTOSAVE_PLAYGROUND)):
            return None
        path = paths[-1]
        with self._translate_os_errors():
            state = parse_playground(data := path.read_bytes(), path.name)
        self._autosaves[_AUTOSAVE_PLAYGROUND] = path, data
        return state

    def autosave(self, project: Project) -> None:
        """Save `project`, and the examples of its active set as a CSV file."""
        with self._translate_os_errors():
            self._write_autosave(_AUTOSAVE_PROJECT, serialize_project(project))
            self._write_autosave(_AUTOSAVE_CSV, _serialize_csv(project))
        self._saved_project = project

    def autosave_playground(self, state: PlaygroundState) -> None:
        """Save the playground's `state`."""
        with self._translate_os_errors():
            self._write_autosave(_AUTOSAVE_PLAYGROUND, serialize_playground(state))

    def save_examples(self, project: Project) -> str:
        """Save the examples of `project` in a format that `train` reads, and return a message."""
        if not project.batches:
            raise InputError("There are no examples to save yet.")
        with self._translate_os_errors():
            if name := project.modality.clip_directory:
                path = find_unused_path(self._directory / name)
                writer = ClipDirectory(path, int(project.rate_hz), project.classes)
                writer.append(_list_examples(project))
            else:
                path = self._write_new_file("examples.csv", _serialize_csv(project))
        return f"Saved {format_count(sum(project.example_counts), 'example')} as {path}"

    def save_model(self, model: Model | None) -> str:
        """Save `model` under an unused name, and return a message. None raises InputError."""
        if model is None:
            raise InputError("There is no model to save yet. Let the board learn first.")
        with self._translate_os_errors(), self._lock:
            saved = model.save(find_unused_model_path(self._directory / "studio.model"))
        return ". ".join([f"Saved the model as {saved.model}", *describe_saved_rows(model, saved)])

    def _list_autosaves(self, name: str) -> list[Path]:
        """Return the file `name` and its numbered siblings, oldest first, but no user's copy."""
        pattern = re.compile(name.replace(".", r"(-[1-9]\d{0,2})?\."))
        paths = (path for path in self._directory.iterdir() if pattern.fullmatch(path.name))
        return sorted(filter(Path.is_file, paths), key=lambda path: path.stat().st_mtime_ns)

    def _write_autosave(self, name: str, data: bytes) -> None:
        """Overwrite the last autosave of `name`, or with no `data` delete it.

        A file that another program has modified is left alone.
        """
        path, previous_data = self._autosaves.get(name, (None, b""))
        own_path = path if path and path.is_file() and path.read_bytes() == previous_data else None
        if not data:
            self._autosaves.pop(name, None)
            if own_path:
                own_path.unlink()
            return
        if own_path and data != previous_data:
            write_atomically(own_path, data)
        self._autosaves[name] = own_path or self._write_new_file(name, data), data

    def _write_new_file(self, name: str, data: bytes) -> Path:
        with self._lock:
            write_atomically(path := find_unused_path(self._directory / name), data)
        return path

    @contextmanager
    def _translate_os_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Cannot save in {self._directory} ({error.strerror}), so nothing was changed. "
                "Check that the directory exists, is writable and has free space."
            ) from None


def _list_examples(project: Project) -> list[Example | None]:
    """Return one item per sample. None ends a run of contiguous samples."""
    examples: list[Example | None] = []
    for batch in project.batches:
        examples += [Example(narrow_to_integers(row), batch.label) for row in batch.rows.tolist()]
        examples += [None] * project.modality.needs_contiguous_samples
    return examples


def _serialize_csv(project: Project) -> bytes:
    """Return no bytes if `project` has no examples, or saves them as WAV files."""
    if not project.batches or project.modality.clip_directory:
        return b""
    with TemporaryDirectory() as directory:
        path = Path(directory, "examples.csv")
        comment = format_sensor_comment(project.sensors)  # which follows the rate
        rate_hz = project.rate_hz if comment else project.required_rate_hz
        writer = ExampleFile(path, project.channels, rate_hz, comment=comment)
        writer.append(_list_examples(project))
        return path.read_bytes()
