"""Fits a model's scaling to a table, by the board's own algorithm."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pinceptron_device.scaling.drift_floors import apply_drift_floors
from pinceptron_device.scaling.scale_fitting import iter_scale_fit_steps, run_to_completion

from ..formatting import format_count
from ..reference import Floats
from .scaling import Scaling
from .stages import Pipeline
from .table_reader import TableReader


def fit_model_scaling(
    model: Pipeline, rows: Floats, targets: NDArray[Any], report: Callable[[str], None]
) -> list[str]:
    """Fit `model`'s scaling to `rows` and `targets`, and pass progress messages to `report`.

    Returns a note for each column that gets a logarithm or has outliers.
    """
    config, extractor = model.config, model.feature_extractor
    noise = extractor.feature_noise
    steps = iter_scale_fit_steps(config, TableReader(rows, report), targets.tolist(), noise)
    packed, drifts = run_to_completion(steps), extractor.estimate_drifts(config, rows, targets)
    model.set_scaling(apply_drift_floors(config, packed, drifts))
    assert model.scaling
    notes = [
        f"Column {model.features[index]!r} has readings of very different sizes, so the model "
        "takes its logarithm."
        for index in model.scaling.logarithms
    ]
    if not noise:
        notes += _describe_outliers(model.scaling, model.features, rows)
    if model.target_scaling:
        name = model.target or "target"
        notes += _describe_outliers(model.target_scaling, [name], targets[:, None])
    return notes


def _describe_outliers(scaling: Scaling, names: Sequence[str], rows: Floats) -> Iterator[str]:
    lows, highs = scaling.unscale(np.outer([-8, 8], np.ones(len(names))))
    for index in np.flatnonzero((rows.min(axis=0) < lows) | (rows.max(axis=0) > highs)).tolist():
        values = rows[:, index]
        outliers = values[(values < lows[index]) | (values > highs[index])]
        yield (
            f"Column {names[index]!r} has {format_count(len(outliers), 'value')} far from all the "
            f"others, such as {outliers[0]:g}. Its scale leaves such values out, and they are "
            "clipped."
        )
