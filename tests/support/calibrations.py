"""Synthetic calibration tables, each with the function that it samples."""

import numpy as np

ROW_COUNT = 120


def generate_calibration(name):
    """Return rows that fit 32-bit floats, noisy targets, the true function and the noise's std."""
    random = np.random.default_rng(7)
    first, second = random.uniform(0, 1, (2, ROW_COUNT))
    columns, function, noise_std = {
        "load cell": ([(8e6 - 1.6e7 * first).round()], lambda x: (x[0] - 84000) / 420, 0.02),
        "offset": ([(2**30 + 5000 * first).round()], lambda x: (2**30 - x[0]) / 50 - 40, 0.001),
        "tiny": ([1e-9 * first, -3e-12 * second], lambda x: 2e-3 * x[0] + 5 * x[1], 1e-15),
        "bridge": ([1000 * first + second, 1000 * first], lambda x: 20 * (x[0] - x[1]), 0.01),
        "redundant": ([first, 2 * first, 0 * first + 3], lambda x: 7 * x[0] + 1, 0.001),
        "logarithm": ([10 ** (6 * first), second], lambda x: np.log10(abs(x[0])) + x[1], 0.01),
        "curve": ([100 * first, second], lambda x: (x[0] - 40) ** 2 + 300 * x[1], 1),
    }[name]
    rows = np.column_stack(columns)
    rows = rows if name == "offset" else rows.astype(np.float32).astype(float)
    targets = function(rows.T) + random.normal(0, noise_std, ROW_COUNT)
    return rows, targets.astype(np.float32).astype(float), lambda x: function(x.T), noise_std


def extrapolate(rows, factor):
    """Return the first eight of `rows`, `factor` times as far from the mean of all."""
    far = rows.mean(axis=0) + factor * (rows[:8] - rows.mean(axis=0))
    return far.round() if (rows == rows.round()).all() else far.astype(np.float32).astype(float)


def to_literal(rows):
    """Return `rows` as lists, with integers where a board's floats would lose digits."""
    return (rows.astype(np.int64) if (rows == rows.round()).all() else rows).tolist()
