"""Relations between a cluster's values, as the model file stores them. Shared with the host.

A relation is a polynomial of standardized values whose result, the residual, is near 0 for every
example of its cluster. It is a header and a list of entries, each of RECORD_BYTES. An entry
standardizes one value, optionally multiplies it by the previous entry's term, and weights that
term. docs/arithmetic.md derives the bounds, and distance.py has the kernel.
"""

import struct

from ..core.protocols import Integers, Iterator
from ..core.viper import const

RECORD_BYTES = 8
STANDARD_DEVIATION = 512  # of a standardized value
STANDARDIZE_SHIFT = 8  # from difference x gain to a standardized value
PRODUCT_SHIFT = 11
WEIGHT_SHIFT = 10
RESIDUAL_SHIFT = 10  # from residual x gain to the square root of a distance
MAX_TERM = 8191
MAX_RESIDUAL = 16383
MAX_ENTRIES = 127
MAX_INT16 = 32767
PRODUCT_FLAG = 0x8000  # in an entry's index

_RELATION_HEADER = "<HHhH"  # cluster, number of entries, bias, gain
_RELATION_ENTRY = "<HhHh"  # index, centre, gain, weight
_MAX_GAIN = const(65535)
_MALFORMED = "its relations are malformed"


class Relation:
    """The `entries` (index, centre, gain, weight) and the `bias` of a polynomial in `cluster`.

    The first entry is the value that the others predict. The squared product of the residual and
    `gain` is compared with the class's threshold.
    """

    def __init__(self, cluster: int, entries: "list[tuple]", bias: int = 0, gain: int = 0):
        self.cluster, self.entries, self.bias, self.gain = cluster, entries, bias, gain

    def compute_residual(self, values: Integers) -> int:
        """Return the residual of the row `values`, before it saturates."""
        total = term = 0
        for index, centre, gain, weight in self.entries:
            value = standardize(values[index & ~PRODUCT_FLAG], centre, gain)
            term = multiply_terms(term, value) if index & PRODUCT_FLAG else value
            total += term * weight >> 4
        return (total >> WEIGHT_SHIFT - 4) + self.bias

    def get_limit(self, radius: int) -> int:
        """Return the residual at which the square root of the distance reaches `radius`."""
        return (radius << RESIDUAL_SHIFT) // max(1, self.gain)

    def set_limit(self, limit: int, radius: int):
        """Make the square root of the distance reach `radius` at a residual of `limit`."""
        self.gain = min(_MAX_GAIN, (radius << RESIDUAL_SHIFT) // max(1, limit))

    def widen_limit(self, residual: int, radius: int):
        """Double the limit at `radius` until it includes `residual`, which it thus never stores."""
        while self.gain * residual >> RESIDUAL_SHIFT > radius:
            self.gain >>= 1

    def pack(self) -> bytes:
        """Return the header and the entries."""
        header = struct.pack(
            _RELATION_HEADER, self.cluster, len(self.entries), self.bias, self.gain
        )
        return header + b"".join([struct.pack(_RELATION_ENTRY, *entry) for entry in self.entries])


def standardize(value: int, centre: int, gain: int) -> int:
    """Return the saturated deviation of `value` from `centre`, multiplied by `gain`."""
    term = (value - centre) * gain >> STANDARDIZE_SHIFT
    return term if -MAX_TERM < term < MAX_TERM else MAX_TERM if term > 0 else -MAX_TERM


def multiply_terms(first: int, second: int) -> int:
    """Return the saturated product of the terms `first` and `second`."""
    term = first * second >> PRODUCT_SHIFT
    return term if -MAX_TERM < term < MAX_TERM else MAX_TERM if term > 0 else -MAX_TERM


def iter_relations(section: "bytes | memoryview") -> "Iterator[Relation]":
    """Yield the relations in `section`. Raises ValueError if one is incomplete."""
    end = 0
    while end < len(section):
        start = end + RECORD_BYTES
        end = start + RECORD_BYTES * int.from_bytes(section[end + 2 : end + 4], "little")
        if end > len(section):
            raise ValueError(_MALFORMED)
        cluster, _, bias, gain = struct.unpack_from(_RELATION_HEADER, section, start - RECORD_BYTES)
        offsets = range(start, end, RECORD_BYTES)
        yield Relation(
            cluster, [struct.unpack_from(_RELATION_ENTRY, section, i) for i in offsets], bias, gain
        )


def check_relations(section: memoryview, cluster_count: int, width: int):
    """Raise ValueError unless `section` suits the kernel, `cluster_count` and `width` values."""
    for relation in iter_relations(section):
        if (
            relation.cluster >= cluster_count
            or not 0 < len(relation.entries) <= MAX_ENTRIES
            or any(i & ~PRODUCT_FLAG >= width or g > MAX_INT16 for i, _, g, _ in relation.entries)
        ):
            raise ValueError(_MALFORMED)
