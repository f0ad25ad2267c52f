"""A model on disk: a model file that holds no rows, and a companion file that holds them.

The companion is the complete model in the same format. It therefore identifies the model file that
it belongs to, and remains usable if that file is lost.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from pinceptron_device.storage.modelfile import STATISTICS
from pinceptron_device.training.replay_buffer import is_example_section

from ..errors import InputError
from ..files import COMPANION_SUFFIX, check_not_companion, write_atomically
from . import model_file
from .class_statistics import pack_class_statistics
from .fine_tuning import count_stored_examples, get_replay_sample
from .stages import Pipeline


@dataclass(frozen=True)
class SavedFiles:
    """The paths that saving a model has written."""

    model: Path
    companion: Path | None  # None if the model has no rows
    displaced: Path | None  # the new path of another model's companion, if one had that name


def get_companion_path(model_path: Path | str) -> Path:
    """Return the companion's path for `model_path` or, if that is a symlink, for its target."""
    path = Path(model_path)
    path = path.resolve() if path.is_symlink() else path
    return path.with_name(path.name + COMPANION_SUFFIX)


def find_unused_model_path(path: Path) -> Path:
    """Return `path`, or else name-2.ext, name-3.ext..., where no model and no companion exists."""
    candidates = (path.with_stem(f"{path.stem}-{n}") if n > 1 else path for n in count(1))
    return next(
        each for each in candidates if not (each.exists() or get_companion_path(each).exists())
    )


def has_private_sections(model: Pipeline) -> bool:
    """Return whether `model` has sections that only a companion may store."""
    return any(is_example_section(name) for each in model.outputs for name in each.sections)


def load_with_companion[AnyModel: Pipeline](cls: type[AnyModel], path: Path | str) -> AnyModel:
    """Read the model file at `path` as a `cls`, with the rows of its companion if that matches.

    Raises OSError or ValueError for the model file only: a companion is not needed to predict.
    """
    model = model_file.read_model_file(cls, path)
    return _read_matching_companion(model, path) or model


def save_with_companion(model: Pipeline, path: Path | str) -> SavedFiles:
    """Write `model` to `path`, and its rows to the companion. A failure leaves both as they were.

    The companion of the model that is replaced is replaced too. Any other is renamed.
    """
    check_not_companion(path)
    path, companion = Path(path), get_companion_path(path)
    private_data = model_file.serialize_model(model) if has_private_sections(model) else None
    public_data = model_file.serialize_model(
        _replace_rows_with_statistics(model) if private_data else model
    )
    is_obsolete = _has_matching_companion(path)
    # The earlier companion exists under another name until both files are written, so that a
    # power loss between the two writes loses no rows.
    backup = None
    if companion.is_file():
        with suppress(FileNotFoundError):  # a concurrent save has renamed it
            backup = companion.rename(_find_backup_path(companion))
    try:
        if private_data:
            write_atomically(companion, private_data, permissions_from=backup or path)
        write_atomically(path, public_data)
    except BaseException:
        with suppress(OSError):
            if backup:
                backup.replace(companion)
            else:
                companion.unlink()
        raise
    if backup and (is_obsolete or _has_contents(backup, private_data)):
        backup.unlink(missing_ok=True)
        backup = None
    return SavedFiles(path, companion if private_data else None, backup)


def move_model_aside(path: Path) -> Path:
    """Rename the model file at `path` and its companion to an unused name, and return that."""
    companion, has_companion = get_companion_path(path), _has_matching_companion(path)
    destination = path.rename(find_unused_model_path(path))
    if has_companion:
        companion.rename(get_companion_path(destination))
    return destination


def describe_saved_rows(model: Pipeline, saved: SavedFiles) -> list[str]:
    """Return messages that name the companion files in `saved`, which saving `model` wrote."""
    messages = []
    if saved.displaced:
        messages.append(
            f"{get_companion_path(saved.model)} belonged to another model, and is now "
            f"{saved.displaced}."
        )
    if saved.companion and (row_count := sum(map(count_stored_examples, model.outputs))):
        messages.append(
            f"{saved.companion} holds {row_count:,} of your {_name_examples(model)}, so that a "
            "correction does not make the model forget. Keep it private: to share the model, pass "
            f"on only {saved.model.name}."
        )
    return messages


def describe_stored_rows(model: Pipeline, path: Path) -> list[str]:
    """Return messages that say which file holds the rows of `model`, as loaded from `path`."""
    if _has_matching_companion(path):
        return describe_saved_rows(model, SavedFiles(path, get_companion_path(path), None))
    if row_count := count_stored_examples(model):
        return [
            f"{path} itself holds {row_count:,} of your {_name_examples(model)}. For a copy that "
            "you can share, call Model.load(path).save(new_path) in Python."
        ]
    return describe_missing_rows(model, path)


def describe_missing_rows(model: Pipeline, path: Path | str) -> list[str]:
    """Return a message if `model`, as loaded from `path`, lacks rows that a correction replays."""
    if STATISTICS not in model.sections or has_private_sections(model):
        return []
    companion = get_companion_path(path)
    if companion.exists():
        return [f"{companion} is unreadable or belongs to another model, so it is not used."]
    return [f"There is no {companion}, so a correction replays synthetic {_name_examples(model)}."]


def _name_examples(model: Pipeline) -> str:
    return f"{model.feature_extractor.example_noun}s"


def _find_backup_path(companion: Path) -> Path:
    return get_companion_path(find_unused_model_path(companion.with_suffix("")))


def _has_contents(path: Path, data: bytes | None) -> bool:
    with suppress(OSError):
        return path.read_bytes() == data
    return False


def _has_matching_companion(path: Path) -> bool:
    with suppress(OSError, ValueError):
        return (
            _read_matching_companion(model_file.read_model_file(Pipeline, path), path) is not None
        )
    return False


def _read_matching_companion[AnyModel: Pipeline](
    model: AnyModel, path: Path | str
) -> AnyModel | None:
    if has_private_sections(model):  # a board or an earlier release wrote it
        return None
    with suppress(OSError, ValueError):
        complete = model_file.read_model_file(type(model), get_companion_path(path))
        if model_file.serialize_model(
            model_file.strip_replay_data(complete)
        ) == model_file.serialize_model(model_file.strip_replay_data(model)):
            return complete
    return None


def _replace_rows_with_statistics(model: Pipeline) -> Pipeline:
    statistics = b""
    with suppress(InputError):  # malformed rows are preserved in the companion, and reported on use
        statistics = pack_class_statistics(get_replay_sample(model).records, model.config)
    public = model_file.strip_replay_data(model)
    return replace(
        public,
        sections=public.sections | {STATISTICS: statistics},
        further_outputs=tuple(map(_replace_rows_with_statistics, model.further_outputs)),
    )
