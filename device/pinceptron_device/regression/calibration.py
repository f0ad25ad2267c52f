"""A regression's section of the model file. Plain Python, shared with the host."""

import struct
from array import array

from ..core.formats import COARSE_SHIFT, INPUT_BITS, INPUT_LIMIT, MAX_PRECISE_INPUTS, TERM_LIMIT
from ..core.protocols import Config, Formula
from ..core.rng import isqrt
from ..core.viper import Any, const
from ..scaling.scale_format import COLUMN_BYTES, UNSCALED, scale_exactly, unpack_column

_HEADER = "<II"  # `is_precise` and `residual_std`
_HEADER_BYTES = const(8)
_MARGIN_SHIFT = const(3)  # an input may exceed its trained range by an eighth of that range
_MIN_MARGIN = const(8)  # in steps of a scaled input
# A window's feature can stay just short of saturation while its channel is clipped.
_LINEAR_LIMIT = const(13 << INPUT_BITS - 1)
_CLIPPED_FEATURE = const(INPUT_LIMIT << 3)  # a feature has three more fraction bits than a reading


class Calibration:
    """What training has established about the regression with `config`.

    is_precise: whether it predicts by formula.py instead of its network.
    residual_std: the training residuals' root mean square, as a scaled target with TERM_BITS.
    ranges: the minimum and maximum of each scaled input, and then of the target, without
        saturated values. Each minimum exceeds its maximum until the first `fit`.
    """

    def __init__(self, config: Config, section: "bytes | None" = None):
        self._input_count, self._is_linear = config.inputs, len(config.layer_sizes) == 2
        self.is_precise, self.residual_std = False, 0
        self.ranges = array("h", (INPUT_LIMIT, -INPUT_LIMIT) * (config.inputs + 1))
        if section is not None:
            if len(section) != _HEADER_BYTES + 2 * len(self.ranges):
                raise ValueError("its calibration is malformed")
            is_precise, self.residual_std = struct.unpack_from(_HEADER, section)
            self.is_precise = bool(is_precise) and self.supports_formula()
            self.ranges = array("h", section[_HEADER_BYTES:])

    def pack_section(self) -> bytes:
        """Return the section that the constructor reads."""
        return struct.pack(_HEADER, self.is_precise, self.residual_std) + bytes(self.ranges)

    def supports_formula(self) -> bool:
        """Return whether the network is linear, and small enough for long integers."""
        return self._is_linear and self._input_count <= MAX_PRECISE_INPUTS

    def is_fitted(self) -> bool:
        """Return whether `ranges` and `residual_std` have been measured."""
        return self.ranges[-2] <= self.ranges[-1]

    def set_residual_variance(self, variance: int):
        """Set `residual_std` from `variance`, which has twice TERM_BITS."""
        self.residual_std = min(isqrt(variance), 0xFFFFFFFF)

    def compute_bounds(self, packed: "bytes | None", feature_config: Any = None) -> array:
        """Return the lowest and highest value of each scaled input that the network answers for.

        `packed` is the inputs' scaling. A linear term may go far beyond its trained range.
        If `feature_config` is a window, the bounds exclude the extremes of a clipped channel.
        """
        bounds = array("h", (1 - INPUT_LIMIT, INPUT_LIMIT - 1) * self._input_count)
        logarithms = self._get_logarithms(packed)
        for index in range(self._input_count):
            low, high = self.ranges[2 * index], self.ranges[2 * index + 1]
            if low > high:
                continue
            if self._is_linear and index not in logarithms:
                low, high = min(low, -_LINEAR_LIMIT), max(high, _LINEAR_LIMIT)
            else:
                margin = (high - low >> _MARGIN_SHIFT) + _MIN_MARGIN
                low, high = low - margin, high + margin
            bounds[2 * index] = max(low, 1 - INPUT_LIMIT)
            bounds[2 * index + 1] = min(high, INPUT_LIMIT - 1)
        if packed and hasattr(feature_config, "get_channel_features"):
            features = feature_config.get_channel_features() * feature_config.channels
            self._exclude_clipping(bounds, packed, [feature.name for feature in features])
        return bounds

    def create_formula(self, packed: "bytes | None") -> Formula:
        """Return the `formula` that formula.py takes, for the inputs' scaling `packed`."""
        bounds, logarithms, formula = self.compute_bounds(packed), self._get_logarithms(packed), []
        for index in range(self._input_count):
            low, high = -TERM_LIMIT, TERM_LIMIT
            if index in logarithms:
                low, high = bounds[2 * index] << COARSE_SHIFT, bounds[2 * index + 1] << COARSE_SHIFT
            formula.append((logarithms.get(index), refine_column(packed, index), low, high))
        return formula

    def _exclude_clipping(self, bounds: array, packed: bytes, feature_names: "list[str]"):
        """Narrow `bounds`, except where training windows were clipped, as an impulse's all are."""
        for index, name in enumerate(feature_names):
            if name in ("minimum", "maximum"):
                sign, side = (1, 2 * index + 1) if name == "maximum" else (-1, 2 * index)
                clipped = scale_exactly(unpack_column(packed, index), sign * _CLIPPED_FEATURE)
                if sign * self.ranges[side] < sign * clipped <= sign * bounds[side]:
                    bounds[side] = clipped - sign

    def _get_logarithms(self, packed: "bytes | None") -> dict:
        """Return by input index the column that precedes each logarithm."""
        indices = range(self._input_count, len(packed or b"") // COLUMN_BYTES)
        entries = (unpack_column(packed or b"", index) for index in indices)
        return {index: (1, shift, offset) for index, shift, offset in entries}


def refine_column(packed: "bytes | None", index: int) -> "tuple[int, int, int]":
    """Return the column at `index` of the scaling `packed`, for TERM_BITS instead of INPUT_BITS."""
    gain, shift, offset = unpack_column(packed, index) if packed else UNSCALED
    return gain, shift - COARSE_SHIFT, offset << COARSE_SHIFT
