"""The end of a regression's fit, as the device's calibrate.py does it, on whole tables."""

import numpy as np

from pinceptron_device.core.formats import (
    COARSE_SHIFT,
    INPUT_BITS,
    INPUT_LIMIT,
    SUM_BITS,
    TERM_BITS,
)
from pinceptron_device.regression.calibration import Calibration
from pinceptron_device.regression.least_squares import (
    record_residual,
    solve_weights,
    uses_least_squares,
)
from pinceptron_device.scaling.scale_format import UNSCALED

from ..reference import FloatNetwork, Floats, Integers
from ..reference.network import iter_blocks, prepend_bias
from .regression import compute_terms
from .scaling import Scaling
from .stages import Pipeline

_MOMENT_BLOCK_ROWS = 4096  # whose products, of 50 bits each, fit 63 bits


def extend_ranges(calibration: Calibration, records: Integers) -> None:
    """Extend the ranges of `calibration` to the values in `records` that are not saturated."""
    ranges = np.frombuffer(calibration.ranges, np.int16).reshape(-1, 2)[: records.shape[1]]
    is_valid = abs(records) < INPUT_LIMIT
    ranges[:, 0] = np.minimum(ranges[:, 0], records.min(0, where=is_valid, initial=INPUT_LIMIT))
    ranges[:, 1] = np.maximum(ranges[:, 1], records.max(0, where=is_valid, initial=-INPUT_LIMIT))


def rescale_calibration(old: Pipeline, new: Pipeline) -> Calibration:
    """Return a calibration for the scaling of `new`, with the trained ranges of `old`."""
    calibration = Calibration(new.config)
    if old.calibration and old.calibration.is_fitted():
        extremes = np.array(old.calibration.ranges).reshape(-1, 2).T
        extend_ranges(calibration, new.build_records(*old.unscale_records(extremes))[0])
    return calibration


def calibrate(
    model: Pipeline, records: Integers, rows: Floats, targets: Floats, epochs: int | None
) -> None:
    """Complete the fit of `model` to `rows` and `targets`, scaled as `records`, for `epochs`."""
    model.calibration = calibration = model.calibration or Calibration(model.config)
    extend_ranges(calibration, records)
    takes_features = model.feature_extractor.traits.computes_features
    calibration.is_precise = calibration.supports_formula() and not takes_features
    if not calibration.is_precise:
        calibration.set_residual_variance(_compute_network_variance(model, records))
        return
    moments, weights = _sum_moments(model, rows, targets), model.weights.tolist()
    if not uses_least_squares(model.config, epochs):
        record_residual(calibration, moments, weights)
        return
    column = model.target_scaling.columns[0] if model.target_scaling else UNSCALED
    weights, new_column = solve_weights(calibration, moments, weights, column)
    model.weights = np.array(weights, np.int64)
    if new_column != column:
        model.scaling = model.scaling or Scaling([UNSCALED] * model.config.inputs)
        model.target_scaling = Scaling([new_column])


def add_replayed_residual(model: Pipeline, stored: Pipeline, replayed_fraction: float) -> None:
    """Add to the residual of `model` that of `stored`, for `replayed_fraction` of its rows.

    Those rows have the predictions of `stored` as their targets, and so lack its errors.
    """
    assert model.calibration
    unit = (model.target_scaling.scales[0] if model.target_scaling else 1) / (1 << TERM_BITS)
    variance = replayed_fraction * ((stored.residual_std or 0) / unit) ** 2
    model.calibration.set_residual_variance(model.calibration.residual_std**2 + int(variance))


def solve_in_float(network: FloatNetwork, records: Floats) -> None:
    """Give the linear `network` the least-squares weights for the unsaturated of `records`."""
    records = records[(abs(records) < INPUT_LIMIT / (1 << INPUT_BITS)).all(axis=1)]
    inputs = prepend_bias(records[:, :-1], 1.0)
    residuals = records[:, -1] - inputs @ network.weights
    network.weights[:] += np.linalg.lstsq(inputs, residuals, rcond=2.0**-TERM_BITS)[0]


def _compute_network_variance(model: Pipeline, records: Integers) -> int:
    network, total = model.create_network(), 0
    for block in iter_blocks(len(records), max(model.config.layer_sizes)):
        targets = records[block, -1].astype(np.int64) << SUM_BITS - INPUT_BITS
        residuals = targets - network.compute_outputs(records[block, :-1])[:, 0]
        total += int((residuals**2).sum())
    return (total << 2 * (TERM_BITS - SUM_BITS)) // len(records)


def _sum_moments(model: Pipeline, rows: Floats, targets: Floats) -> list[list[int]]:
    moments = np.zeros((model.config.inputs + 2,) * 2, object)
    for start in range(0, len(rows), _MOMENT_BLOCK_ROWS):
        block = slice(start, start + _MOMENT_BLOCK_ROWS)
        terms = prepend_bias(compute_terms(model.scaling, rows[block]), 1 << TERM_BITS)
        values = np.hstack([terms, compute_terms(model.target_scaling, targets[block, None])])
        values = values[(abs(values) < INPUT_LIMIT << COARSE_SHIFT).all(axis=1)]
        moments += (values.T @ values).astype(object)
    return [row[: index + 1] for index, row in enumerate(moments.tolist())]
