"""Validates any sequence of readings and scales it to the network's inputs."""

from array import array

from ..core.formats import INPUT_BITS, INPUT_LIMIT, SLOPE_BITS
from ..core.memory_map import Column, ScalerLayout
from ..core.object_layout import (
    SMALL_INT_TAG,
    TYPE_MASK,
    TYPECODE_MASK,
    VIEW_OFFSET_SHIFT,
    ObjectLayout,
)
from ..core.protocols import Buffer, Readings
from ..core.viper import address_of, const, micropython, word_at
from ..network.layers import allocate_zeros
from .scaler_kernels import scale_readings

# The words of the unscaled Column
_MAX_READING = const(INPUT_LIMIT >> INPUT_BITS)
_SLOPE = const(1 << INPUT_BITS + SLOPE_BITS)
_GAIN = const(1 << INPUT_BITS + 16 | 149)


def _check_object_layout() -> tuple:
    """Return the ids of array, memoryview, list, tuple and float. A 64-bit float's is 0.

    Raises ImportError if this firmware's objects differ from core/object_layout.py.
    """

    @micropython.viper
    def read_word(probe, index: int, is_pointer: bool) -> int:
        address = address_of(probe) << 2
        word = word_at(address, index) if address else 0
        return (word_at(word, 0) if is_pointer else word) & TYPE_MASK

    numbers, item = array("b", b"\1\0\0\0\0"), 6 + SMALL_INT_TAG
    probes = numbers, memoryview(numbers), [3] * 4, (3,) * 5, 1.5
    probes[2].append(3)  # so that its capacity differs from its length
    type_ids = [id(type(probe)) & TYPE_MASK for probe in probes]
    if float(1 << 25 | 1) > float(1 << 25) or not read_word(1.5, ObjectLayout.TYPE, False):
        type_ids[4] = 0  # kernels then leave floats to the fallback
    # `and` follows a pointer only after the words before it have matched.
    if not (
        all(
            read_word(probe, ObjectLayout.TYPE, False) == type_id or not type_id
            for probe, type_id in zip(probes, type_ids)
        )
        and all(
            read_word(probe, ObjectLayout.ARRAY_TYPECODE, False) & TYPECODE_MASK == ord("b")
            and read_word(probe, ObjectLayout.ARRAY_LENGTH, False) == 5
            for probe in probes[:2]
        )
        and read_word(probes[1][3:], ObjectLayout.ARRAY_TYPECODE, False) >> VIEW_OFFSET_SHIFT == 3
        and read_word(probes[2], ObjectLayout.LIST_LENGTH, False) == 5
        and read_word(probes[3], ObjectLayout.TUPLE_LENGTH, False) == 5
        and read_word(probes[3], ObjectLayout.TUPLE_FIRST_ITEM, False) == item
        and (read_word(1.5, ObjectLayout.FLOAT_BITS, False) == 0x3FC00000 or not type_ids[4])
        and read_word(numbers, ObjectLayout.ARRAY_ITEMS, True) == 1
        and read_word(probes[2], ObjectLayout.LIST_ITEMS, True) == item
    ):
        raise ImportError("this firmware's object layout is unsupported: use stock MicroPython")
    return tuple(type_ids)


TYPE_IDS = _check_object_layout()
del _check_object_layout  # which frees its code


class Scaler:
    """Scales `column_count` readings by the `packed` columns of scale_format.py.

    Without `packed` (the default), readings must already lie between -8 and 8.
    """

    def __init__(self, column_count: int, packed: "bytes | None" = None):
        self.column_count, self.packed = column_count, packed
        self.scratch_row: list[float] = []  # until the fallback needs it
        column_words = Column.WORDS * (column_count if packed else 1)
        table = allocate_zeros("i", ScalerLayout.FIRST_COLUMN + column_words + column_count)
        table[ScalerLayout.COLUMNS] = table[ScalerLayout.LENGTH] = column_count
        self.table, words = table, TYPE_IDS
        if packed:
            from .scaler_table import fill_scaler_table

            table[ScalerLayout.COLUMN_STRIDE] = 4 * Column.WORDS
            fill_scaler_table(table, bytearray(packed), column_count)  # aligned, even if frozen
        else:
            words += -_MAX_READING, 2 * _MAX_READING, _SLOPE, -_MAX_READING * _SLOPE, _GAIN
        table[ScalerLayout.ARRAY : ScalerLayout.ARRAY + len(words)] = array("i", words)

    @micropython.viper
    def scale_into(self, readings, out):
        """Write the inputs for `readings` to the start of `out`, an array of int16."""
        if not scale_readings(self.table, readings, address_of(readings), out):
            self.scale_fallback(readings, out)

    def scale_fallback(self, readings: Readings, out: Buffer):
        """`scale_into` for the `readings` that `scale_readings` rejects."""
        if not self.scratch_row:
            from .scaler_fallback import scale_any_sequence

            self._scale_any_sequence = scale_any_sequence
            self.scratch_row = [0] * self.column_count
        self._scale_any_sequence(self, readings, out)
