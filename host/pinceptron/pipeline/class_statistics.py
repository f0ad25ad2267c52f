"""Each class's distribution, which a model file stores in place of rows.

The device's fine_tuning/replay_sample.py draws pseudo-examples from it. docs/model-file.md has
the layout.
"""

import numpy as np

from pinceptron_device.core.config import Config

from ..reference import Integers

_MIN_ROW_COUNT = 5  # distinct rows in a class: the statistics of fewer would disclose them
_MAX_COMPONENT_COUNT = 4
_ROWS_PER_COMPONENT = 8  # so that the components span only a small part of the rows' subspace


def pack_class_statistics(records: Integers, config: Config) -> bytes:
    """Return the statistics section for `records`: scaled inputs, then a class index or target.

    `config` gives the classes. A regression has one distribution.
    """
    inputs, codes = records[:, :-1], records[:, -1]
    groups = [inputs[codes == code] for code in range(len(config.labels))] or [inputs]
    return b"".join(_fit_gaussian(group).round().astype("<i2").tobytes() for group in groups)


def _fit_gaussian(inputs: Integers) -> Integers:
    """Return the vector count, then the mean, residual standard deviations and components."""
    rows = np.unique(inputs, axis=0).astype(float)
    if len(rows) < _MIN_ROW_COUNT:
        return np.zeros(1, int)
    # Each column is winsorized, since a principal component would otherwise point at an outlier.
    ordered = np.sort(rows, axis=0)
    rows = rows.clip(ordered[1], ordered[-2])
    mean = rows.mean(axis=0)
    _, scales, axes = np.linalg.svd((rows - mean) / np.sqrt(len(rows) - 1), full_matrices=False)
    components = scales[:, None] * axes
    kept_count = min(_MAX_COMPONENT_COUNT, len(rows) // _ROWS_PER_COMPONENT, len(components))
    residual_std = np.linalg.norm(components[kept_count:], axis=0)
    return np.concatenate([[2 + kept_count], mean, residual_std, *components[:kept_count]])
