"""The last step of fitting a linear regression. Plain Python, shared with the host.

The delta rule sees inputs of 8 fraction bits. Solving the normal equations on the terms of
formula.py brings its weights to the optimum. All numbers are integers, so every target agrees.
"""

from ..core.formats import INPUT_BITS, TERM_BITS, WEIGHT_BITS, WEIGHT_LIMIT
from ..core.protocols import Calibration, Config, ScaleColumn
from ..core.viper import const

_GUARD_BITS = const(16)  # keep the rounding errors of the elimination below the smallest ridge


def uses_least_squares(config: Config, epochs: "int | None") -> bool:
    """Return whether a fit ends with least squares: not if `config` or `epochs` prescribe steps."""
    return epochs is None and not (config.requested_rate or config.decay)


def record_residual(calibration: Calibration, moments: "list[list[int]]", weights: "list[int]"):
    """Store in `calibration` the residual of `weights` on the rows that `moments` sum."""
    calibration.set_residual_variance(_compute_variance(moments, weights))


def solve_weights(
    calibration: Calibration, moments: "list[list[int]]", initial: "list[int]", target: ScaleColumn
) -> "tuple[list[int], ScaleColumn]":
    """Return the least-squares weights, and the column `target`, widened if they need it.

    `moments[i][j]`, for j <= i, sums the products of the values i and j of each row: 1, the terms
    and the target, with TERM_BITS. What the rows leave undetermined stays near the weights
    `initial`. The residual and the target's range in `calibration` are updated.
    """
    weights = _solve_ridge(moments, initial, 0)
    variance = _compute_variance(moments, weights)
    # The ridge is the noise's variance over the corrections'. The latter is first assumed to be 1.
    weights = _solve_ridge(moments, initial, variance)
    largest = max(abs(weight - start) for weight, start in zip(weights, initial)) >> WEIGHT_BITS
    if largest > 1:
        weights = _solve_ridge(moments, initial, variance // (largest * largest))

    # Inputs that nearly cancel, as those of a bridge do, need large weights.
    gain, shift, offset = target
    extra_shift = 0
    while max(map(abs, weights)) >> extra_shift > WEIGHT_LIMIT - (1 << WEIGHT_BITS):
        extra_shift += 1
    calibration.set_residual_variance(_compute_variance(moments, weights) >> 2 * extra_shift)
    remainder = offset % (1 << extra_shift)
    weights[0] += remainder << WEIGHT_BITS - INPUT_BITS
    for index in -2, -1:
        calibration.ranges[index] = calibration.ranges[index] + remainder >> extra_shift
    widened = gain, shift + extra_shift, offset >> extra_shift
    return [weight >> extra_shift for weight in weights], widened


def _count_rows(moments: "list[list[int]]") -> int:
    return moments[0][0] >> 2 * TERM_BITS


def _correlate_residuals(moments: "list[list[int]]", weights: "list[int]") -> "list[int]":
    """Return for each value the sum over the rows of that value x (target - prediction)."""
    factors = [-weight for weight in weights] + [1 << WEIGHT_BITS]
    indices = range(len(factors))
    return [sum(moments[max(i, j)][min(i, j)] * factors[j] for j in indices) for i in indices]


def _compute_variance(moments: "list[list[int]]", weights: "list[int]") -> int:
    sums = _correlate_residuals(moments, weights)
    total = (sums[-1] << WEIGHT_BITS) - sum(weight * each for weight, each in zip(weights, sums))
    return (total >> 2 * WEIGHT_BITS) // max(1, _count_rows(moments) - len(weights))


def _solve_ridge(moments: "list[list[int]]", initial: "list[int]", ridge: int) -> "list[int]":
    """Minimize the squared residuals plus `ridge` x the squared distance from `initial`."""
    count = len(initial)
    rows = [[moment << _GUARD_BITS for moment in row] for row in moments[:count]]
    sums = [each << _GUARD_BITS for each in _correlate_residuals(moments, initial)]
    for row in rows:
        row[-1] += ridge + _count_rows(moments) + 1 << _GUARD_BITS  # at least the terms' rounding

    # Gaussian elimination on the lower triangle of a symmetric matrix, from its last row up
    for pivot in range(count - 1, 0, -1):
        pivot_row = rows[pivot]
        for i in range(pivot):
            sums[i] -= pivot_row[i] * sums[pivot] // pivot_row[-1]
            for j in range(i + 1):
                rows[i][j] -= pivot_row[i] * pivot_row[j] // pivot_row[-1]
    corrections: list[int] = []
    for row, total in zip(rows, sums):
        known = sum(factor * correction for factor, correction in zip(row, corrections))
        corrections.append((total - known + row[-1] // 2) // row[-1])
    return [start + correction for start, correction in zip(initial, corrections)]
