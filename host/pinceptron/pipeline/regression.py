"""A regression's predictions on whole tables: the reference for its formula and range check."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from pinceptron_device.core.formats import PRODUCT_SHIFT, TERM_BITS, TERM_LIMIT
from pinceptron_device.regression.calibration import Calibration
from pinceptron_device.scaling.scale_format import UNSCALED

from ..reference import ExactNetwork, Floats, Integers
from ..reference.network import prepend_bias
from .scaling import Scaling

NO_ANSWER = -(1 << 63)  # in place of a sum


class Regression(Protocol):
    """The members of a `Pipeline` that this module reads."""

    weights: Integers
    scaling: Scaling | None
    calibration: Calibration | None

    @property
    def feature_extractor(self) -> Any: ...

    @property
    def is_precise(self) -> bool: ...

    def scale_inputs(self, rows: Floats, /) -> Integers: ...


def get_formula(model: Regression) -> list[Any]:
    """Return the `formula` of the device's formula.py for the precise `model`."""
    assert model.calibration
    return model.calibration.create_formula(model.scaling.pack() if model.scaling else None)


def get_input_bounds(model: Regression) -> Integers:
    """Return a row for each scaled input of `model`: the lowest and highest that it answers for."""
    assert model.calibration
    packed = model.scaling.pack() if model.scaling else None
    bounds = model.calibration.compute_bounds(packed, model.feature_extractor.config)
    return np.array(bounds, np.int64).reshape(-1, 2)


def compute_sums(model: Regression, network: ExactNetwork, rows: Floats) -> Integers:
    """Return the sum of `model`, with `network`, for each of `rows`: maybe NO_ANSWER."""
    if model.is_precise:
        terms, weights = compute_terms(model.scaling, rows), model.weights.astype(np.int64)
        lows, highs = np.array([entry[2:] for entry in get_formula(model)]).T
        is_answerable = ((lows <= terms) & (terms <= highs)).all(axis=1)
        # A product has up to 70 bits, so a term's low bits are multiplied separately.
        high_parts, low_parts = np.divmod(prepend_bias(terms, 1 << TERM_BITS), 1 << PRODUCT_SHIFT)
        sums = (high_parts * weights + (low_parts * weights >> PRODUCT_SHIFT)).sum(axis=1)
        return np.where(is_answerable, sums, NO_ANSWER)
    inputs = model.scale_inputs(rows)
    sums = network.compute_outputs(inputs)[:, 0].astype(np.int64)
    if model.calibration:
        lows, highs = get_input_bounds(model).T
        sums[((inputs < lows) | (inputs > highs)).any(axis=1)] = NO_ANSWER
        sums[network.find_saturated_rows(inputs)] = NO_ANSWER
    return sums


def join_predictions(predictions: Sequence[Floats]) -> Floats:
    """Return each output's `predictions` as a column. A row with any NaN is NaN throughout."""
    values = np.column_stack(predictions)
    values[np.isnan(values).any(axis=1)] = np.nan
    return values


def compute_terms(scaling: Scaling | None, rows: Floats) -> Integers:
    """Return a formula's terms for `rows` under `scaling`, clipped just beyond their limit."""
    terms = (scaling or Scaling([UNSCALED])).scale_precisely(rows)
    return terms.clip(-TERM_LIMIT - 1, TERM_LIMIT + 1).astype(np.int64)
