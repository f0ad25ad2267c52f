"""The end of a regression's `fit` on the board: its ranges, least squares and residual."""

import struct

from ..core.formats import COARSE_SHIFT, INPUT_BITS, INPUT_LIMIT, SUM_BITS, TERM_BITS
from ..core.memory_map import Header
from ..core.protocols import Model, RecordBuffer
from ..core.viper import Any
from ..scaling.scale_format import COLUMN_FORMAT, scale_exactly
from .calibration import Calibration, refine_column
from .formula import compute_terms
from .least_squares import record_residual, solve_weights, uses_least_squares
from .regressor import TargetScaler, extend_ranges


def calibrate(model: Model, buffer: RecordBuffer, rows: Any, targets: Any, epochs: "int | None"):
    """Complete the fit of `model` to `rows` and `targets` for `epochs`. `buffer` has their records.

    `rows` is a list of rows or one flat array.
    """
    regressor: Any = model.regressor
    config, weights = model.config, model.network.weights
    regressor.calibration = calibration = regressor.calibration or Calibration(config)
    extend_ranges(calibration.ranges, buffer.records, buffer.capacity, config.inputs + 1)
    calibration.is_precise = calibration.supports_formula() and not regressor.feature_stage
    regressor.invalidate_cache()
    if not calibration.is_precise:
        calibration.set_residual_variance(_compute_network_variance(buffer, config.inputs + 1))
        return
    moments = _sum_moments(model, calibration, rows, targets)
    if not uses_least_squares(config, epochs):
        record_residual(calibration, moments, list(weights))
        return
    target_scaler: Any = model.target_scaler
    solution, column = solve_weights(calibration, moments, list(weights), target_scaler.column)
    if column != target_scaler.column:
        model.target_scaler = TargetScaler(struct.pack(COLUMN_FORMAT, *column))
    for index, weight in enumerate(solution):
        weights[index] = weight
    regressor.invalidate_cache()  # a timer may have predicted meanwhile


def _compute_network_variance(buffer: RecordBuffer, width: int) -> int:
    memory, total = buffer.network.memory, 0
    buffer.configure_pass(buffer.capacity, 0)
    for row in range(buffer.capacity):
        memory[Header.COUNTER] = row
        buffer.run_rows(1)
        target = buffer.records[(row + 1) * width - 1] << SUM_BITS - INPUT_BITS
        total += (target - memory[Header.PREDICTION]) ** 2
    return (total << 2 * (TERM_BITS - SUM_BITS)) // buffer.capacity


def _sum_moments(model: Any, calibration: Calibration, rows: Any, targets: Any) -> list:
    """Return the `moments` of `solve_weights`, without the rows that the scaling found outlying."""
    width, formula = model.config.inputs, calibration.create_formula(model.scaler.packed)
    target_column = refine_column(model.target_scaler.packed, 0)
    moments = [[0] * (index + 1) for index in range(width + 2)]
    is_flat = isinstance(rows[0], (int, float))
    for index, target in enumerate(targets):
        row = rows[index * width : (index + 1) * width] if is_flat else rows[index]
        values = [1 << TERM_BITS] + compute_terms(formula, row)
        values.append(scale_exactly(target_column, target))
        if max(map(abs, values)) < INPUT_LIMIT << COARSE_SHIFT:
            for sums, value in zip(moments, values):
                for column in range(len(sums)):
                    sums[column] += value * values[column]
    return moments
