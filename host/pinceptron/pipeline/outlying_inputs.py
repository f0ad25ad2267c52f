"""Explains novelty detection: the input that made an example novel, and the inputs' relations."""

from dataclasses import replace

from pinceptron_device.novelty.relations import PRODUCT_FLAG, iter_relations

from ..formatting import format_names
from ..reference import Floats, novelty
from .extractors.descriptions import describe_features
from .stages import Pipeline


def find_outlying_inputs(model: Pipeline, rows: Floats) -> list[str | None] | None:
    """Return the description of the input that is most out of line, for each row of features.

    A row in `rows` that is not novel gets None. Return None if `model` has no novelty detector, or
    classifies sounds, whose features mean nothing to a user.
    """
    detector = model.novelty_detector
    if not (detector and (descriptions := describe_features(model.feature_extractor))):
        return None
    classes = replace(model, novelty_detector=None).predict_raw(rows)
    indices = novelty.find_outlying_values(
        detector, model.get_novelty_inputs(rows), classes, model.novelty_input_limit
    )
    return [None if index < 0 else descriptions[index] for index in indices.tolist()]


def describe_relations(model: Pipeline) -> list[tuple[str, str, str]]:
    """Return the class, the predicted input and the predictors of each relation of `model`."""
    if not (detector := model.novelty_detector):
        return []
    classes, rows = [*range(len(detector.thresholds)), *detector.cluster_classes], []
    for relation in iter_relations(detector.relations):
        names = [model.features[entry[0] & ~PRODUCT_FLAG] for entry in relation.entries]
        if predictors := list(dict.fromkeys(names[1:])):  # a range has none
            label = model.classes[classes[relation.cluster]]
            rows.append((label, names[0], format_names(predictors)))
    return list(dict.fromkeys(rows))
