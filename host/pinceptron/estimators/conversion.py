"""Conversion of a fitted scikit-learn model to one that a board can run and fine-tune."""

import math
import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_regressor
from sklearn.preprocessing import StandardScaler

from pinceptron_device.core.formats import FACTOR_BITS, INPUT_BITS, WEIGHT_BITS
from pinceptron_device.scaling.ranges import make_standard_column
from pinceptron_device.scaling.scale_format import UNSCALED

from ..errors import InputError
from ..model import Model
from ..pipeline.calibration_fit import extend_ranges
from ..pipeline.scaling import Scaling
from ..reference import Floats
from ..reference.network import prepend_bias
from ..tables.table import to_finite_array
from .base import get_class_labels, get_input_spec
from .weight_extraction import (
    NO_PROBABILITIES_HINT,
    Layers,
    extract_network,
    get_centre_and_divisor,
    make_layer,
    split_pipeline,
)

# Inputs and hidden units saturate at 8, and weights at 32. These leave headroom for unseen rows.
_MAX_SCALED_INPUT = 5.0
_MAX_ACTIVATION = 4.0
_MAX_WEIGHT = 31.0

# The tolerances between the original model and its quantized copy.
_ROWS_PER_MISMATCH = 100
_MAX_PROBABILITY_ERROR = 0.05
_MAX_RELATIVE_RMSE = 0.02  # relative to the target's scale
_COLLINEARITY_HINT = "Drop nearly collinear columns"
_REGULARISATION_HINT = "fit it behind a StandardScaler with a stronger penalty"


def from_sklearn(
    fitted: Any,
    rows: ArrayLike,
    *,
    features: Sequence[str] | None = None,
    target: str | None = None,
    probabilities: bool = True,
) -> Model:
    """Convert a fitted scikit-learn model to a `Model`.

    Args:
        fitted: A linear model or an MLP, alone or in a Pipeline after a scaler.
        rows: The unscaled rows that it was fitted on. They set the fixed-point ranges, and
            InputError is raised unless both models predict them alike.
        features: The inputs' names. Default: those that `fitted` has, or x1, x2...
        target: The target column's name. Default: none.
        probabilities: Preserve a classifier's probabilities (default). False preserves only its
            decisions, which more models allow.
    """
    scaler, estimator = split_pipeline(fitted)
    first_step = scaler or estimator
    readings = _validate_rows(rows, features, first_step.n_features_in_)
    probabilities = probabilities and hasattr(estimator, "predict_proba")
    scaling, target_scaling = _fit_scaling(readings, scaler), None
    inputs = scaling.scale_unrounded(readings)

    options, layers = extract_network(estimator, probabilities)
    layers[0] = _fold_scaler(layers[0], scaler, scaling)
    if options.get("activation") == "relu":
        _rescale_hidden_units(layers, inputs)
    if is_regressor(estimator):
        target_scaling = _fit_scaling(fitted.predict(rows).reshape(-1, 1), None)
        layers[-1][:, 0] -= target_scaling.centres
        layers[-1] /= target_scaling.scales
        model_type, options["regress"] = "adaline", True
    else:
        layers[-1] = (
            _centre_softmax_weights(layers[-1]) if probabilities else _rescale_output_layer(layers)
        )
        model_type, options["classes"] = (
            "logistic" if probabilities else "perceptron",
            get_class_labels(estimator),
        )
    _check_weight_range(layers, probabilities)

    names = get_input_spec(first_step) if features is None else features
    weights = np.concatenate([layer.ravel() for layer in layers])
    model = Model.create("mlp" if layers[1:] else model_type, names, weights=weights, **options)
    model.scaling, model.target_scaling, model.target = scaling, target_scaling, target
    model.epochs = 1  # so that further training can keep these weights as its best
    model.config.mean_squared_norm = min(inputs.shape[1], math.ceil((inputs**2).sum(axis=1).mean()))
    model.config.choose_rate(1)
    if target_scaling:
        if not layers[1:]:  # a formula uses every bit of a weight
            model.weights = np.round(weights * (1 << WEIGHT_BITS)).astype(np.int64)
        _calibrate_ranges(model, readings, fitted.predict(rows).ravel())
    (_check_values_match if target_scaling else _check_labels_match)(model, fitted, rows)
    if probabilities:
        _check_probabilities_match(model, fitted, rows)
    return model


def _validate_rows(rows: ArrayLike, features: Sequence[str] | None, input_count: int) -> Floats:
    readings = to_finite_array(rows, "rows")
    if readings.shape[1:] != (input_count,) or not len(readings):
        raise InputError(
            f"rows has the shape {readings.shape}. Give the rows that the model was fitted on, "
            f"each with {input_count} readings."
        )
    if features is not None and len(features) != input_count:
        raise InputError(f"features must name each of the {input_count} inputs.")
    return readings


def _fit_scaling(readings: Floats, scaler: Any) -> Scaling:
    """Standardise each column, widening its scale so that none of `readings` is clipped."""
    centres, scales = readings.mean(axis=0), readings.std(axis=0)
    if isinstance(scaler, StandardScaler) and scaler.with_std:
        # The scaler may have seen more rows than these.
        centres, scales = scaler.mean_, np.maximum(scales, scaler.scale_)
    scales = np.maximum(scales, abs(readings - centres).max(axis=0) / _MAX_SCALED_INPUT)
    return Scaling(
        UNSCALED
        if np.isin(column, (0, 1)).all() and 0 <= centre <= 1 and scale <= 1
        else make_standard_column(float(centre), float(scale))
        for column, centre, scale in zip(readings.T, centres, scales, strict=True)
    )


def _fold_scaler(layer: Floats, scaler: Any, scaling: Scaling) -> Floats:
    """Convert a first layer from the output of `scaler` to that of the board's `scaling`."""
    centre, divisor = get_centre_and_divisor(scaler)
    weights = layer[:, 1:] / divisor
    return make_layer(layer[:, 0] + weights @ (scaling.centres - centre), weights * scaling.scales)


def _rescale_hidden_units(layers: Layers, activations: Floats) -> None:
    """Bring ReLU activations into range, in place, by relu(x) = d * relu(x / d) for d > 0."""
    for layer, next_layer in pairwise(layers):
        activations = np.maximum(prepend_bias(activations, 1.0) @ layer.T, 0)
        divisors = np.maximum(
            activations.max(axis=0) / _MAX_ACTIVATION, abs(layer).max(axis=1) / _MAX_WEIGHT
        ).clip(min=0.25)  # a unit that these rows hardly activate may be active for others
        layer /= divisors[:, None]
        activations /= divisors
        next_layer[:, 1:] *= divisors


def _centre_softmax_weights(layer: Floats) -> Floats:
    """Minimise the weights' magnitude: softmax depends only on the differences between sums."""
    return layer - (layer.max(axis=0) + layer.min(axis=0)) / 2 if len(layer) > 1 else layer


def _rescale_output_layer(layers: Layers) -> Floats:
    """Return the last layer scaled into range. A positive factor does not change decisions."""
    layer = layers[-1]
    max_weight = abs(layer).max() or 1.0
    if len(layers) == 1:
        layer = np.ldexp(layer, 3 - math.frexp(max_weight)[1])  # integer weights stay exact
    else:
        layer = layer / max(1, max_weight / _MAX_WEIGHT)
    layer[:, 0] -= 2.0**-FACTOR_BITS  # scikit-learn assigns a sum of 0 to the first class
    return layer


def _check_weight_range(layers: Layers, probabilities: bool) -> None:
    for layer in layers:
        if (max_weight := abs(layer).max()) >= 32:
            hint = f"{NO_PROBABILITIES_HINT}, or" if probabilities else f"{_COLLINEARITY_HINT}, or"
            hint = hint if layer is layers[-1] else "Use ReLU, or"
            raise InputError(
                f"The model needs a weight of {max_weight:.3g} on the board's scale, "
                f"and the limit is 32. {hint} {_REGULARISATION_HINT}."
            )


def _check_labels_match(model: Model, fitted: Any, rows: ArrayLike) -> None:
    predictions = fitted.classes_[model.predict_raw(model.validate_rows(rows))]
    row_count, mismatch_count = len(predictions), int((predictions != fitted.predict(rows)).sum())
    summary = f"After quantization, {mismatch_count} of {row_count} predictions differ"
    if mismatch_count > row_count // _ROWS_PER_MISMATCH + (row_count >= 20):
        raise InputError(
            f"{summary}: the model depends on differences below 1/{1 << INPUT_BITS} "
            f"of a column's scale. {_COLLINEARITY_HINT}, or {_REGULARISATION_HINT}."
        )
    if mismatch_count:
        warnings.warn(f"{summary}.", stacklevel=3)


def _calibrate_ranges(model: Model, readings: Floats, predictions: Floats) -> None:
    assert model.calibration
    extend_ranges(model.calibration, model.build_records(readings, predictions)[0])
    model.calibration.is_precise = model.calibration.supports_formula()


def _check_values_match(model: Model, fitted: Any, rows: ArrayLike) -> None:
    assert model.target_scaling
    rmse = np.sqrt(np.nanmean((model.predict(rows) - fitted.predict(rows).ravel()) ** 2))
    if rmse > _MAX_RELATIVE_RMSE * model.target_scaling.scales[0]:
        raise InputError(
            f"After quantization, the predictions would differ by {rmse:.3g} (RMS). "
            f"{_COLLINEARITY_HINT}, or {_REGULARISATION_HINT}."
        )


def _check_probabilities_match(model: Model, fitted: Any, rows: ArrayLike) -> None:
    max_error = abs(model.probabilities(rows) - fitted.predict_proba(rows)).max()
    if max_error > _MAX_PROBABILITY_ERROR:
        raise InputError(
            f"The board's probabilities would differ by up to {max_error:.2f}. "
            f"{NO_PROBABILITIES_HINT}, or {_REGULARISATION_HINT}."
        )
