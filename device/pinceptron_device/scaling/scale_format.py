"""The packed format of scales, and its exact arithmetic. Plain Python, shared with the host.

A column's input is round(reading x gain / 2**shift) - offset, exactly, on every target. A column
that spans decades is first replaced by its logarithm. docs/arithmetic.md has the format.
"""

import math
import struct

from ..core.formats import INPUT_BITS, SLOPE_BITS
from ..core.protocols import Config, Scale, ScaleColumn

COLUMN_FORMAT = "<Hhq"  # gain, shift, offset. For a logarithm: its column's index, shift, offset
COLUMN_BYTES = 12
UNSCALED = (1 << INPUT_BITS - 1, -1, 0)


def make_column(centre: int, deviation: int, exponent: int) -> ScaleColumn:
    """Return the column that takes `centre` to 0, and a further `deviation` to 1.

    Both count units of 2**-`exponent`. The gain has eight bits, on which all targets can agree.
    """
    shift = len(bin(deviation)) - 4 - exponent
    if SLOPE_BITS < shift <= SLOPE_BITS + 6:
        shift = SLOPE_BITS  # a coarser gain keeps wide integer readings on the fast path
    gain = (2 << INPUT_BITS + shift + exponent) // deviation + 1 >> 1
    return gain, shift, scale_exactly((gain, shift + exponent, 0), centre)


def unpack_column(packed: "bytes | bytearray", index: int) -> ScaleColumn:
    """Return the entry at `index` of the scaling `packed`."""
    gain, shift, offset = struct.unpack_from(COLUMN_FORMAT, packed, index * COLUMN_BYTES)
    return gain, shift, offset


def write_scale(packed: bytearray, index: int, scale: Scale):
    """Write the column of `scale` at `index` of `packed`, and append any logarithm."""
    struct.pack_into(COLUMN_FORMAT, packed, index * COLUMN_BYTES, *scale[0])
    if scale[1]:
        packed.extend(struct.pack(COLUMN_FORMAT, index, *scale[1]))


def check_packed_scaling(packed: bytes, column_count: int, input_count: int):
    """Raise ValueError unless `packed` is `column_count` columns and then logarithms.

    The logarithms' indices must ascend, below `input_count`.
    """
    entry_count, extra_bytes = divmod(len(packed), COLUMN_BYTES)
    is_valid, previous = entry_count >= column_count and not extra_bytes, -1
    for index in range(entry_count):
        first, shift, _ = unpack_column(packed, index)
        is_valid &= -1000 < shift < 1000
        if index < column_count:
            is_valid &= 0 < first <= 256
        else:
            is_valid, previous = is_valid and previous < first < input_count, first
    if not is_valid:
        raise ValueError("its scaling is malformed")


def split_target(packed: bytes, config: Config) -> "tuple[bytes, bytes]":
    """Split `packed` into the inputs of `config` with their logarithms, and a regression target."""
    if config.labels:
        return packed, b""
    start = config.inputs * COLUMN_BYTES
    end = start + COLUMN_BYTES
    return packed[:start] + packed[end:], packed[start:end]


# The annotation is a string because plain Python exports copy this function without the alias.
def scale_exactly(column: "ScaleColumn", reading: float) -> int:
    """Return the input that `column` makes of `reading`, without clipping."""
    gain, shift, offset = column
    if isinstance(reading, float):
        fraction, exponent = math.frexp(reading)
        reading, shift = math.ldexp(fraction, 53), shift + 53 - exponent
    product = int(reading) * gain
    return ((product >> shift - 1) + 1 >> 1 if shift > 0 else product << -shift) - offset


def get_centre_and_scale(column: ScaleColumn) -> "tuple[float, float]":
    """Return the reading that `column` takes to 0, and the change of reading that adds 1."""
    gain, shift, offset = column
    input_step = math.ldexp(1 / gain, shift)
    return offset * input_step, input_step * (1 << INPUT_BITS)
