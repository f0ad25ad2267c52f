"""A model's scaling, applied to whole tables. The device's scale_format.py has the format."""

from collections.abc import Iterable, Mapping

import numpy as np

from pinceptron_device.core.formats import (
    COARSE_SHIFT,
    INPUT_BITS,
    INPUT_LIMIT,
    KNEE_BITS,
    LOG_CURVATURE,
    LOG_INPUT_LIMIT,
    OCTAVE_BITS,
)
from pinceptron_device.scaling.ranges import pack_columns
from pinceptron_device.scaling.scale_format import COLUMN_BYTES, get_centre_and_scale, unpack_column

from ..reference import Floats, Integers
from ..reference.network import iter_blocks

type Column = tuple[int, int, int]  # gain, shift, offset


class Scaling:
    """For each of `columns`, input = (term - centre) / scale, clipped to the board's limit.

    A term is the reading itself or the signed log2(1 + |reading - origin| / knee). The parameter
    `logarithms` maps the index of each such column to its packed shift and offset, and the
    attribute to its origin and knee.
    """

    def __init__(
        self, columns: Iterable[Column], logarithms: Mapping[int, tuple[int, int]] | None = None
    ) -> None:
        self.columns, self._packed_logarithms = tuple(columns), dict(logarithms or {})
        self.logarithms = {
            index: (float(np.ldexp(float(offset), shift)), float(np.ldexp(1.0, shift + KNEE_BITS)))
            for index, (shift, offset) in self._packed_logarithms.items()
        }
        gains, shifts, offsets = np.array(self.columns, np.float64).T
        self._gains, self._offsets = np.ldexp(gains, -shifts.astype(int)), offsets
        centres_and_scales = np.array([get_centre_and_scale(column) for column in self.columns])
        centres_and_scales[list(self.logarithms)] /= 1 << OCTAVE_BITS
        self.centres, self.scales = centres_and_scales.T

    @classmethod
    def unpack(cls, packed: bytes, count: int) -> Scaling:
        """Return the scaling in `packed`: `count` columns, and then their logarithms."""
        entries = [unpack_column(packed, index) for index in range(len(packed) // COLUMN_BYTES)]
        logarithms = {index: (shift, offset) for index, shift, offset in entries[count:]}
        return cls(entries[:count], logarithms)

    def pack(self, target: Scaling | None = None) -> bytes:
        """Return this as the model file stores it, with a regression's `target` if given."""
        logarithms = [(index, *entry) for index, entry in self._packed_logarithms.items()]
        return pack_columns([*self.columns, *(target.columns if target else ()), *logarithms])

    @np.errstate(over="ignore")
    def scale_exactly(self, rows: Floats) -> tuple[Integers, int]:
        """Return the board's inputs for `rows`, and how many of them were clipped."""
        inputs, clipped_count = np.empty(rows.shape, np.int16), 0
        for block in iter_blocks(*rows.shape):
            terms = self._apply_logarithms(rows[block], is_exact=True)
            unclipped = np.floor(terms * self._gains + 0.5)
            unclipped -= self._offsets
            clipped_count += int(np.count_nonzero(abs(unclipped) > INPUT_LIMIT))
            inputs[block] = unclipped.clip(-INPUT_LIMIT, INPUT_LIMIT)
        return inputs, clipped_count

    @np.errstate(over="ignore")
    def scale_unrounded(self, rows: Floats, *, whole_logarithms: bool = False) -> Floats:
        """Return the float reference's inputs for `rows`.

        With `whole_logarithms`, those are the board's, and the inputs are within half a step.
        """
        terms = self._apply_logarithms(rows, is_exact=whole_logarithms)
        unclipped: Floats = terms * self._gains - self._offsets
        return unclipped.clip(-INPUT_LIMIT, INPUT_LIMIT) / (1 << INPUT_BITS)

    @np.errstate(over="ignore")
    def scale_precisely(self, rows: Floats) -> Floats:
        """Return the terms of a linear regression's formula for `rows`: integers with TERM_BITS."""
        terms, factor = self._apply_logarithms(rows, is_exact=True), 1 << COARSE_SHIFT
        return np.floor(terms * (self._gains * factor) + 0.5) - self._offsets * factor

    def compute_terms(self, rows: Floats) -> Floats:
        """Return `rows`, with each logarithm in place of its reading."""
        terms = self._apply_logarithms(rows, is_exact=False).astype(np.float64)
        terms[..., list(self.logarithms)] /= 1 << OCTAVE_BITS
        return terms

    def unscale(self, inputs: Floats) -> Floats:
        """Return the readings that scale to `inputs`, which have no fraction bits."""
        readings: Floats = self.centres + inputs * self.scales
        grid = np.linspace(0, 1, 1025)
        for index, (origin, knee) in self.logarithms.items():
            octaves, fraction = np.divmod(abs(readings[..., index]), 1)
            magnitude = 2**octaves * (1 + np.interp(fraction, _approximate_log2p1(grid), grid)) - 1
            readings[..., index] = origin + np.sign(readings[..., index]) * magnitude * knee
        return readings

    @np.errstate(over="ignore")
    def _apply_logarithms(self, rows: Floats, *, is_exact: bool) -> Floats:
        """`rows`, with logarithms of OCTAVE_BITS. `is_exact` rounds them as a board does."""
        terms = rows.astype(np.float64) if self.logarithms else rows
        one = 1 << OCTAVE_BITS
        for index, (shift, offset) in self._packed_logarithms.items():
            steps = np.ldexp(terms[..., index], -shift)
            steps = (np.floor(steps + 0.5) if is_exact else steps) - float(offset)
            magnitude = np.minimum(abs(steps), LOG_INPUT_LIMIT) + (1 << KNEE_BITS)
            mantissa, exponent = np.frexp(magnitude)
            fraction = 2 * mantissa - 1
            if is_exact:
                fraction = np.floor(fraction * one)
                fraction += fraction * (one - fraction) // one * LOG_CURVATURE // 1024
            else:
                fraction = _approximate_log2p1(fraction) * one
            terms[..., index] = np.sign(steps) * ((exponent - 1 - KNEE_BITS) * one + fraction)
        return terms


def _approximate_log2p1(fraction: Floats) -> Floats:
    """The board's log2(1 + fraction), which is within 0.008 of the true one."""
    return fraction + fraction * (1 - fraction) * LOG_CURVATURE / 1024


def unscale_inputs(scaling: Scaling | None, inputs: Floats | Integers) -> Floats:
    """Return the readings that `scaling`, or none, takes to `inputs` with INPUT_BITS."""
    values = inputs / (1 << INPUT_BITS)
    return scaling.unscale(values) if scaling else values
