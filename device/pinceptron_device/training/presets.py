"""Gives a model a scaling and weights: from its file, from `ranges=` and `weights=`, or initial."""

from ..core.protocols import Model, Readings, Rows
from ..scaling.scale_format import COLUMN_BYTES, split_target
from ..scaling.scaler import Scaler


def create_scaler(column_count: int, packed: "bytes | None") -> Scaler:
    """Return the scaler for `column_count` `packed` columns, and any logarithms after them."""
    if not packed or len(packed) == column_count * COLUMN_BYTES:
        return Scaler(column_count, packed)
    from ..scaling.log_scaler import LogScaler

    return LogScaler(column_count, packed)


def set_scaling(model: Model, packed: "bytes | None"):
    """Fix `model`'s scaling. `packed` is as in the model file, or None for unscaled readings."""
    inputs, target = split_target(packed, model.config) if packed else (None, None)
    model.set_scaler(create_scaler(model.config.inputs, inputs))
    if not model.config.labels:
        from ..regression.regressor import TargetScaler

        model.target_scaler = TargetScaler(target)
    model.is_scaled = True


def initialize_weights(model: Model):
    """Set `model`'s weights to their starting values: seeded random ones, or zeros."""
    weights = model.network.weights
    if model.config.random_start:
        from ..core.initializer import randomize_weights

        randomize_weights(model.config, weights)
    else:
        for index in range(len(weights)):
            weights[index] = 0
    model.network.commit_weights()


def apply_presets(model: Model, ranges: "Readings | Rows | None", weights: "Readings | None"):
    """Apply the options `ranges` and `weights` to a new `model`. Either fixes its scaling."""
    config = model.config
    if ranges is None:
        set_scaling(model, None)
        model.is_scaled = weights is not None
    else:
        from ..scaling.ranges import pack_ranges

        set_scaling(model, pack_ranges(ranges, config))
    if weights is not None:
        from ..core.quantization import quantize_weights

        for index, weight in enumerate(quantize_weights(config, weights)):
            model.network.weights[index] = weight
        model.network.commit_weights()
