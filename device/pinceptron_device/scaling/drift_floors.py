"""Floors on the scales of inputs that may drift. Plain Python, shared with the host.

Standardizing magnifies an input that was steady in training, until a small drift outweighs all
others. So its scale is widened to a multiple of its expected drift, as far as the classes allow.
"""

from ..core.formats import INPUT_BITS
from ..core.protocols import Callable, ColumnSource, Config, Integers, Iterator, Targets
from ..core.rng import isqrt
from ..core.viper import const
from .column_sample import sample_class_indices
from .scale_format import COLUMN_BYTES, make_column, scale_exactly, unpack_column, write_scale

_FLOOR_FACTOR = const(4)  # the minimum scale of an input, in its drifts
_FRACTION_BITS = const(12)
_ONE = const(1 << _FRACTION_BITS)
_CHANCE_FACTOR = const(8)  # n rows fall apart by chance by up to this / n of their two ranges
_ROW_NOISE = const(1 << INPUT_BITS - 4)  # in steps of a scaled input


class ClassGaps:
    """Compares the columns' `drifts` with the differences between the classes `labels`.

    `read_column(column, indices)` lists integers in the unit of `drifts`. A column counts as
    drifting by at least `noise`. Two classes are separated if some column has a gap between them
    that exceeds its drift.
    """

    def __init__(
        self,
        drifts: "list[int]",
        read_column: "Callable[[int, Integers], list[int]]",
        labels: Targets,
        noise: int,
    ):
        self._drifts, self._read_column = drifts, read_column
        self._groups = sample_class_indices(labels)
        # For each pair of classes: its widest gap as a fraction of that column's floor, or 0
        self._ratios = ratios = [0] * (len(self._groups) * (len(self._groups) - 1) // 2)
        for column, drift in enumerate(drifts):
            if min(ratios + [_ONE]) == _ONE:
                break
            drift = max(drift, noise)
            for pair, (gap, _) in enumerate(self._iter_differences(column)):
                if gap >= drift:
                    ratios[pair] = max(ratios[pair], gap * _ONE // (_FLOOR_FACTOR * drift))
        self.are_all_separated = all(ratios)

    def limit_drifts(self) -> "list[int]":
        """Return the drifts, lowered until their floors hide no class.

        All are lowered alike until the separated classes have a gap as wide as a floor. Other
        classes need whatever distinguishes them, so a floor is at most their medians' difference.
        """
        factor = min([ratio or _ONE for ratio in self._ratios] + [_ONE])
        drifts = [drift * factor // _ONE for drift in self._drifts]
        for column, drift in enumerate(drifts):
            if drift and not self.are_all_separated:
                for ratio, (_, difference) in zip(self._ratios, self._iter_differences(column)):
                    if difference and not ratio:
                        drifts[column] = min(drifts[column], difference // _FLOOR_FACTOR)
        return drifts

    def _iter_differences(self, column: int) -> "Iterator[tuple[int, int]]":
        """Yield each pair of classes' gap in `column`, and the difference of their medians.

        Either is 0 if chance could explain it. An eighth at each end of a class counts as outliers.
        """
        summaries = []
        for group in self._groups:
            values, count = sorted(self._read_column(column, group)), len(group)
            low, median, high = values[count >> 3], values[count >> 1], values[-1 - (count >> 3)]
            for other_low, other_median, other_high, other_count in summaries:
                gap, difference = max(low - other_high, other_low - high), median - other_median
                widths = high - low + other_high - other_low
                is_gap = gap * (count + other_count) > _CHANCE_FACTOR * widths
                is_difference = difference**2 * (count + other_count) > 2 * widths**2
                yield gap * is_gap, abs(difference) * is_difference
            summaries.append((low, median, high, count))


def apply_drift_floors(
    config: Config, packed: bytes, drifts: "list[int]", is_scaled: bool = False
) -> bytes:
    """Return the scaling `packed` of `config`, with each input's floor added in quadrature.

    `drifts` has the unit of the readings or, if `is_scaled` (default: False), of scaled inputs.
    The mean squared norm in `config`, which sets the learning rate, falls to match. An anomaly
    detector's network decides nothing, so its scaling stays.
    """
    if config.is_one_class:
        return packed
    scaling, norm = bytearray(packed), config.mean_squared_norm << _FRACTION_BITS
    for index, drift in enumerate(drifts):
        gain, shift, offset = unpack_column(packed, index)
        floor = _FLOOR_FACTOR * (drift if is_scaled else scale_exactly((gain, shift, 0), drift))
        if floor >> INPUT_BITS - 2:
            variance = (1 << 2 * INPUT_BITS) + floor * floor  # in steps of the old input
            norm -= floor * floor * _ONE // variance
            column = make_column(
                (offset << 16) // gain, (isqrt(variance) << 16) // gain, 16 - shift
            )
            write_scale(scaling, index, (column, None))
    config.mean_squared_norm = max(1, -(-norm >> _FRACTION_BITS))
    return bytes(scaling)


def widen_steady_inputs(
    config: Config, packed: bytes, drift_bits: int, source: ColumnSource, labels: Targets
) -> bytes:
    """Return the scaling `packed` of the classifier `config`, with floors for its steady inputs.

    A reading drifts by 2**-`drift_bits` of its magnitude, and is steady if it varies by less.
    `labels` are the classes of the rows of `source`.
    """
    drifts = [abs(unpack_column(packed, index)[2]) >> drift_bits for index in range(config.inputs)]
    for entry in range(config.inputs, len(packed) // COLUMN_BYTES):
        drifts[unpack_column(packed, entry)[0]] = 0  # a logarithm's offset is no magnitude
    drifts = [drift if drift >> INPUT_BITS else 0 for drift in drifts]  # in steps of an input
    if not any(drifts):
        return packed

    def read_column(index: int, indices: Integers) -> "list[int]":
        column = unpack_column(packed, index)
        return [scale_exactly(column, reading) for reading in source.read_column(index, indices)]

    gaps = ClassGaps(drifts, read_column, labels, _ROW_NOISE)
    # Classes that overlap in every column may depend on a steady one jointly with another.
    if not gaps.are_all_separated:
        return packed
    return apply_drift_floors(config, packed, gaps.limit_drifts(), True)
