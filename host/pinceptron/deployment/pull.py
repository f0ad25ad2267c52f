"""Fetches a board's model, its taught examples and its low-confidence examples."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from pinceptron_device.training.example import PackedExample
from pinceptron_device.training.replay_buffer import EXAMPLES_SECTION

from ..acquisition.examples import LABEL_COLUMN, Example, ExampleFile
from ..boards import Board
from ..boards.connection import Connection
from ..boards.unsaved_examples import UnsavedExamples
from ..crosscheck.replay import check_replay
from ..errors import CrossCheckError, InputError
from ..files import check_model_output_path, find_unused_path
from ..model import Model
from ..pipeline.companion import move_model_aside
from ..pipeline.recorded_sensors import attach_sensors, format_sensor_comment, get_model_sensors
from ..pipeline.taught_examples import load_replay_buffer
from ..session import abort_on_unsaved, back_up_examples, ensure_connection
from .board_directory import BoardDirectory
from .low_confidence import unpack_low_confidence_rows


@dataclass(frozen=True, eq=False)
class PullResult:
    """What `pull` fetched. After a `cross_check_error` it has the examples, but no model."""

    source: str  # the model's path on the board
    model: Model | None  # None until two classes have been taught
    features: tuple[str, ...]
    other_paths: list[str]  # of the taught models that deployments have displaced
    window_length: int  # this many consecutive examples are one window
    rate: float | None  # of a window's readings, in Hz
    least_sure: list[Example]  # the low-confidence examples, whose labels are empty
    examples: list[Example] = field(default_factory=list)
    is_cross_checked: bool = False  # possible only for a model that this release trained
    cross_check_error: CrossCheckError | None = None
    save_error: str | None = None  # why the board had its latest examples only in RAM

    def save(self, path: Path | str) -> dict[str, Path]:
        """Write the model to `path`, and the examples to new CSV files beside it.

        Returns the paths written: "model", its "companion", "examples", "least_sure", "earlier" for
        a different model that was at `path` and has been moved aside with its companion, and
        "displaced_companion" for a companion that belonged to neither.
        """
        path, paths = Path(path), {}
        check_model_output_path(path)
        if self.model:
            paths["model"] = path
        if self.model and not _contains_model(path, self.model):
            if path.exists() and path.stat().st_size:
                paths["earlier"] = move_model_aside(path)
            saved = self.model.save(path)
            companions = {"companion": saved.companion, "displaced_companion": saved.displaced}
            paths |= {name: companion for name, companion in companions.items() if companion}
        if self.examples:
            paths["examples"] = self._write_table(path.with_suffix(".csv"), self.examples)
        if self.least_sure:
            table_path = path.with_name(f"{path.stem}-unsure.csv")
            paths["least_sure"] = self._write_table(table_path, self.least_sure)
        return paths

    def _write_table(self, path: Path, examples: list[Example]) -> Path:
        path = find_unused_path(path)
        rows: list[Example | None] = []
        for index, example in enumerate(examples):
            starts_window = self.window_length > 1 and index and index % self.window_length == 0
            rows += [None, example] if starts_window else [example]
        target = (self.model and self.model.target) or LABEL_COLUMN
        comment = format_sensor_comment(get_model_sensors(self.model) if self.model else ())
        ExampleFile(path, self.features, self.rate, target, comment).append(rows)
        return path


def pull(
    board: Connection | Board | str | None = None,
    source: str | None = None,
    *,
    report: Callable[[str], None] = lambda _: None,
) -> PullResult:
    """Fetch the file `source` from `board`: by default the deployed model, or the last one taught.

    If the board could not save its latest examples there, they are fetched from its RAM. `report`
    receives progress messages.
    """

    def handle_unsaved(unsaved: UnsavedExamples) -> object:
        return (back_up_examples if source in (None, unsaved.path) else abort_on_unsaved)(unsaved)

    with ensure_connection(board, report=report, on_unsaved=handle_unsaved) as connection:
        directory, unsaved = BoardDirectory(connection.files), connection.unsaved_examples
        report("Fetching the model")
        if unsaved and source in (None, unsaved.path):
            path, model_data, save_error = unsaved.path, unsaved.model_data, unsaved.error
        else:
            path, save_error = _resolve_source(directory, source), None
            model_data = connection.files.read(path)
        sampler_settings = {} if source else directory.settings.get("least_sure") or {}
        sampler_path = directory.find_file(sampler_settings.get("path"))
        sampler_data = connection.files.read(sampler_path) if sampler_path else b""
    try:
        model = Model.from_bytes(model_data)
    except ValueError as error:
        raise InputError(f"Cannot load the board's {path}: {error}.") from None
    if path == directory.settings.get("taught"):  # the board created it
        model = attach_sensors(model, directory.settings.get("sensor_specs", ()))
    low_confidence_rows = []
    if sampler_data:
        try:
            low_confidence_rows = unpack_low_confidence_rows(
                sampler_data, sampler_settings["count"], model.feature_extractor
            )
        except ValueError:
            report(f"Skipping {sampler_path}, which is damaged")
    extractor = model.feature_extractor.replay_extractor
    result = PullResult(
        source=path,
        model=model,
        features=extractor.channels,
        other_paths=[other for other in directory.list_files("taught") if other != path],
        window_length=extractor.length,
        rate=extractor.rate_hz,
        least_sure=[_create_example(row, "") for row in low_confidence_rows],
        save_error=save_error,
    )
    return _add_taught_examples(result, model) if EXAMPLES_SECTION in model.sections else result


def _contains_model(path: Path, model: Model) -> bool:
    """Whether the file is `model`, perhaps with the examples that deployment omits."""
    try:
        stored = Model.load(path)
    except InputError:
        return False
    return model.to_bytes() in (stored.to_bytes(), stored.without_examples().to_bytes())


def _resolve_source(directory: BoardDirectory, source: str | None) -> str:
    taught_paths, settings = directory.list_files("taught"), directory.settings
    listing = ", ".join(taught_paths)
    if source and not directory.files.exists(source):
        raise InputError(
            f"The board has no file {source}. It keeps {listing or 'no taught model'}."
        )
    defaults = [settings.get("taught"), settings.get("model")] if settings else taught_paths[::-1]
    if path := source or next(filter(directory.find_file, defaults), None):
        return path
    hint = f" --from fetches one that is set aside: {listing}." if listing else ""
    raise InputError(f"The board holds no model yet. Deploy one, or teach it.{hint}")


def _add_taught_examples(result: PullResult, model: Model) -> PullResult:
    """Add the examples of the taught `model` to `result`, and cross-check it against them."""
    buffer, width = load_replay_buffer(model), len(result.features)
    examples = [
        _create_example(row, label)
        for label, class_buffer in zip(model.classes, buffer.class_buffers, strict=True)
        for _, packed in class_buffer
        for row in np.array(list(PackedExample(packed, buffer.channels)), object).reshape(-1, width)
    ]
    result = replace(result, examples=examples)
    if not model.epochs:
        return replace(result, model=None)
    if buffer.checksum != int(model.checksum, 16):  # it was trained further after it was taught
        return result
    try:
        check_replay(model, buffer)
    except CrossCheckError as error:
        return replace(result, model=None, cross_check_error=error)
    return replace(result, is_cross_checked=True)


def _create_example(readings: Iterable[float], label: str) -> Example:
    """Use the shortest decimal for a board's 32-bit float: 23.1, not 23.100000381469727."""
    values = (int(x) if x == int(x) else float(str(np.float32(x))) for x in readings)
    return Example(tuple(values), label)
