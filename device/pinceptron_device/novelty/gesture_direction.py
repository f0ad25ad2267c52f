"""A relation that rejects a gesture's opposite. Plain Python, shared with the host.

A cluster that accepts a slower push is about wide enough for a pull, which differs in few features.
But no change of timing reverses the first large movement, so its sign is checked by itself.
"""

from ..core.protocols import Window
from ..core.viper import const
from ..window import FEATURE_NOISE
from .relations import STANDARD_DEVIATION, STANDARDIZE_SHIFT, WEIGHT_SHIFT, Relation

_MIN_ROWS = const(5)  # fewer agree by chance
_MIN_MOVEMENT = 16 * FEATURE_NOISE  # half of the channel's standard deviation


def fit_direction(window: Window, rows: list, radius: int) -> "list[Relation]":
    """Return at most one relation, whose limit is at `radius`, for one class's `rows` of features.

    It is on the largest part of a shape in the first half of `window` that is within 3/4 of its
    mean in every row. It accepts a part up to 1.5 times that mean from it.
    """
    best_index, best_mean, start = 0, 0, 0
    for feature, parts in window.layout * window.channels if len(rows) >= _MIN_ROWS else ():
        for index in range(start, start + (parts // 2 if feature.name == "shape" else 0)):
            mean = sum([row[index] for row in rows]) // len(rows)
            is_consistent = all(4 * abs(row[index] - mean) < 3 * abs(mean) for row in rows)
            if is_consistent and abs(mean) > abs(best_mean):
                best_index, best_mean = index, mean
        start += parts
    if abs(best_mean) < _MIN_MOVEMENT:
        return []
    gain = (STANDARD_DEVIATION << STANDARDIZE_SHIFT) // abs(best_mean)
    relation = Relation(0, [(best_index, best_mean, gain, 1 << WEIGHT_SHIFT)])
    relation.set_limit(STANDARD_DEVIATION * 3 // 2, radius)
    return [relation]
