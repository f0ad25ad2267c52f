"""Model queries for the figures. All `rows` are features in the user's units."""

from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pinceptron_device.core.formats import INPUT_BITS, INPUT_LIMIT, SOFTMAX, SUM_BITS
from pinceptron_device.novelty.detector import UNKNOWN

from ..model import Model
from ..reference import Floats
from ..reference.floating import apply_output_function

_TIE_BREAK = 1e-9
_MAX_INPUT = INPUT_LIMIT / (1 << INPUT_BITS)  # of a model without scaling


def find_misclassified(model: Model, rows: Floats, targets: NDArray[Any]) -> NDArray[np.bool_]:
    """Return a mask of the `rows` for which `model` does not predict the index in `targets`."""
    return model.predict_raw(model.feature_extractor.from_user_units(rows)) != targets


def compute_scores(model: Model, rows: Floats) -> Floats:
    """Return a score per label of `model` for each of `rows`, or a regression's value.

    The label that the board predicts has the highest score. A class's score is the board's
    weighted sum, so a boundary can be interpolated between rows.
    """
    rows = model.feature_extractor.from_user_units(rows)
    if not model.scaling:
        rows = rows.clip(-_MAX_INPUT, _MAX_INPUT)
    predictions = model.predict_raw(rows)
    if not model.classes:
        return model.decode_predictions(predictions)[:, None]
    scores = model.create_network().forward(model.scale_inputs(rows))[-1].sums.T / (1 << SUM_BITS)
    if scores.shape[1] == 1:
        scores = np.hstack([np.full_like(scores, model.threshold_logit), scores])
    if model.can_reject:
        scores = _add_unknown_scores(model, rows, scores)
    # This decides exact ties, and those that the board's rounding of probabilities causes.
    scores[np.arange(len(rows)), predictions] = scores.max(axis=1) + _TIE_BREAK
    return scores


def _add_unknown_scores(model: Model, rows: Floats, scores: Floats) -> Floats:
    """Return `scores` with a column for "unknown", which is the highest where `model` rejects."""
    margins = model.compute_relative_distances(rows, scores.argmax(axis=1)) - 1
    if model.min_confidence:
        confidences = apply_output_function(scores, SOFTMAX).max(axis=1)
        margins = np.maximum(margins, model.min_confidence - confidences)
    scores = np.pad(scores, ((0, 0), (0, len(model.labels) - scores.shape[1])), "edge")
    scores[:, model.labels.index(UNKNOWN)] = scores.max(axis=1) + margins
    return scores


def estimate_input_stds(model: Model, rows: Floats | None) -> Floats:
    """Return each input term's standard deviation over `rows`, or else from `model`'s scaling."""
    if rows is not None and len(rows) > 1:
        return (model.scaling.compute_terms(rows) if model.scaling else rows).std(axis=0)
    scales = model.scaling.scales if model.scaling else np.ones(model.config.inputs)
    return scales * model.feature_extractor.units[1]


def rank_inputs(model: Model, rows: Floats | None, max_count: int) -> list[int]:
    """Return the indices of the `max_count` most influential inputs of `model`, strongest first.

    Influence is an input's standard deviation over `rows` (see `estimate_input_stds`) times its
    absolute gain, summed over all paths to the outputs.
    """
    gains = reduce(np.matmul, [abs(layer[:, 1:]) for layer in model.term_layers()[::-1]])
    influence = gains.sum(axis=0) * estimate_input_stds(model, rows)
    return np.argsort(-influence, kind="stable")[:max_count].tolist()
