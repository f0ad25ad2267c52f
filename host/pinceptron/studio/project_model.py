"""Trains a project's model on the board, and evaluates it on the host."""

from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from pinceptron_device.core.formats import REGRESSION

from ..boards.connection import Connection
from ..errors import InputError
from ..figures.subsampling import sample_indices, sample_stratified_indices
from ..formatting import format_count, quote_text
from ..model import Model
from ..pins import Teaching
from ..pipeline.extractors.modality import Segment
from ..reference import Floats, Integers
from .project import ExampleBatch, Project

_MAX_EXAMPLES_PER_BATCH = 200  # sent to the board, which stores only a few dozen per class


class Prediction(NamedTuple):
    """A predicted `label`, its `confidence` if there is one, and the bar length for each label."""

    label: str
    confidence: float | None
    probabilities: dict[str, float]


def train_project(project: Project, connection: Connection) -> Project:
    """Return `project` with an up-to-date model, trained on the board at `connection`.

    A class with too few examples is excluded, so it is never predicted.
    """
    if not project.is_stale:
        return project
    classes = get_trainable_classes(project)
    if not project.batches or (len(classes) < 2 and not project.base_model):
        return replace(project, model=project.base_model, is_stale=False)
    if project.base_model:
        trainer = Teaching.resume(connection, project.base_model)
    else:
        channels = project.channels
        config = project.modality.create_config(
            len(channels), project.segment_length, project.rate_hz
        )
        stages: dict[str, Any] = {"window": config, "unknown": project.can_reject}
        trainer = Teaching(connection, channels, classes, project.model_type, **stages)
    for batch in project.batches:
        if batch.label in classes:
            trainer.add_examples(_sample_examples(project, batch), batch.label)
    return replace(project, model=trainer.learn(), is_stale=False)


def require_complete_model(project: Project) -> Model:
    """Return the model of `project`, or raise InputError if it lacks a class that has examples."""
    model = project.current_model
    for name, count, missing in zip(
        project.classes, project.example_counts, project.missing_counts, strict=True
    ):
        if count and (name not in model.classes if model else missing):
            remedy = (
                f"Teach {format_count(missing, 'more example')}" if missing else "Teach it again"
            )
            raise InputError(
                f"The model lacks the class {quote_text(name)}. {remedy}, or remove it."
            )
    if not model:
        raise InputError("There is no model yet. Teach until the page answers.")
    return model


def get_trainable_classes(project: Project) -> tuple[str, ...]:
    """Return the classes of `project` that have enough examples and are not shadowed."""
    shadowed = find_shadowed_classes(project)
    counts = zip(project.classes, project.missing_counts, strict=True)
    return tuple(name for name, missing in counts if not missing and name not in shadowed)


def find_shadowed_classes(project: Project) -> set[str]:
    """Return the classes of `project` whose examples were all recorded again under other labels.

    A base model still knows its classes, so with one there are none.
    """
    last_labels = {
        example.tobytes(): batch.label
        for batch in project.batches
        for example in _sample_examples(project, batch)
    }
    labels = {batch.label for batch in project.batches}
    return set() if project.base_model else labels - set(last_labels.values())


@lru_cache(1)
def predict_segment(project: Project, segment: Segment) -> Prediction | None:
    """Return the prediction of `project`'s model for `segment`, or None without a model."""
    if not (model := project.model):
        return None
    features = _extract_features(model, _to_examples(project, segment.rows, model))
    label = model.answer_names[model.predict_raw(features)[0]]
    if project.is_tentative:
        return Prediction(label, None, {})
    if model.config.output <= REGRESSION or label not in model.classes:
        return Prediction(label, None, {label: 1})
    probabilities = dict(zip(model.classes, model.plain().probabilities(features)[0], strict=True))
    return Prediction(label, probabilities[label], probabilities)


def sample_plot_points(project: Project, max_count: int) -> tuple[Floats, Integers]:
    """Return about `max_count` examples of `project` as features in user units, with class indices.

    Without a model, there are none unless the modality can preview its features.
    """
    modality, model = project.modality, project.model
    if not project.batches:
        return np.empty((0, len(model.features if model else project.channels))), np.empty(0, int)
    batches = sorted(project.batches, key=lambda batch: project.classes.index(batch.label))
    targets = np.repeat(np.arange(len(project.classes)), project.example_counts)
    indices = sample_stratified_indices(targets, max_count)
    examples = np.concatenate([_to_examples(project, batch.rows, model) for batch in batches])
    examples = examples[indices]
    if model:
        features = _extract_features(model, examples)
        return model.feature_extractor.to_user_units(features), targets[indices]
    rows = modality.preview_features(examples)
    return rows, targets[indices[: len(rows)]]


def _to_examples(project: Project, rows: Floats, model: Model | None) -> Floats:
    """Return the examples in `rows` for `model`, or for a new model if that is None."""
    if model:
        return project.modality.to_model_examples(rows, model.feature_extractor)
    return project.modality.to_examples(rows)


def _sample_examples(project: Project, batch: ExampleBatch) -> Floats:
    examples = _to_examples(project, batch.rows, project.base_model)
    return examples[sample_indices(len(examples), _MAX_EXAMPLES_PER_BATCH)]


def _extract_features(model: Model, examples: Floats) -> Floats:
    return model.feature_extractor.replay_extractor.extract_examples(examples).rows
