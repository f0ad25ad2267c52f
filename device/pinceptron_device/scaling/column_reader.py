"""The board's passes over each sampled reading: read, sort, quantize and sum.

They decide nothing, and the host's `TableReader` gets the same integers from NumPy.

A key is a reading in a form that sorts as an int32: the bits of its magnitude as a 32-bit float,
negated if the reading is negative.
"""

from array import array

from uctypes import addressof

from ..core.formats import MANTISSA_BITS, SAMPLE_BITS, SAMPLE_LIMIT
from ..core.memory_map import SampleLayout, SampleSummary, SegmentLayout
from ..core.object_layout import SMALL_INT_TAG, TAG_MASK, TYPE_MASK, ObjectLayout
from ..core.protocols import ColumnSample, Integers, Readings
from ..core.viper import Any, address_of, const, int32, micropython, ptr16, ptr32, uint, word_at
from .key_sort import sort_keys
from .scaler import TYPE_IDS
from .standard_scale import write_standard_scale

_FRACTION_BITS = const(23)  # of a 32-bit float
_EXPONENT_BIAS = const(127)
_HEADROOM_BITS = const(30 - 25)  # from SAMPLE_BITS up to SAMPLE_LIMIT

# What a copy of readings holds: nothing usable, integers that a float holds, or the bits of floats
_UNREAD = const(0)
_INTEGERS = const(1)
_FLOATS = const(2)
_ARRAY_TYPECODES = "Hhif"  # of the flat arrays that `_copy_array_items` reads


@micropython.viper
def _copy_array_items(
    word: ptr32,
    index: ptr32,
    count: int,
    items: ptr16,
    typecode_index: int,
    width: int,
    column: int,
) -> int:
    """Copy `column` of the flat array `items`, in the `count` rows at `index`, to `word`."""
    end = uint(word) + (count << 2)
    if typecode_index < 2:
        items = ptr16(uint(items) + (column << 1))
        sign_bit = typecode_index << 15
        while uint(word) != end:
            word[0] = (items[index[0] * width] ^ sign_bit) - sign_bit
            word, index = ptr32(uint(word) + 4), ptr32(uint(index) + 4)
        return _INTEGERS
    magnitudes = 0
    while uint(word) != end:
        item = int32(ptr32(items)[index[0] * width + column])
        word[0] = item
        magnitudes |= item ^ item >> 31
        word, index = ptr32(uint(word) + 4), ptr32(uint(index) + 4)
    return _FLOATS if typecode_index > 2 else _UNREAD if magnitudes >> MANTISSA_BITS else _INTEGERS


@micropython.viper
def _copy_objects(words: ptr32, indices: ptr32, count: int, rows, width: int, column: int) -> int:
    """Copy `column` of `rows`, if those are lists or tuples of only integers or of only floats."""
    list_id, tuple_id, float_id = int(TYPE_IDS[2]), int(TYPE_IDS[3]), int(TYPE_IDS[4])
    address, first = address_of(rows) << 2, ObjectLayout.TUPLE_FIRST_ITEM
    type_id = word_at(address, ObjectLayout.TYPE) & TYPE_MASK if address else -1
    if type_id == list_id:
        address, first = word_at(address, ObjectLayout.LIST_ITEMS), 0
    elif type_id != tuple_id:
        return _UNREAD
    first += column if width else 0
    stride, contents = width if width else 1, 0
    for position in range(count):
        item = word_at(address, indices[position] * stride + first)
        if width == 0:  # the item is a row
            type_id = -1 if item & TAG_MASK else word_at(item, ObjectLayout.TYPE) & TYPE_MASK
            if type_id == tuple_id:
                item = word_at(item, column + ObjectLayout.TUPLE_FIRST_ITEM)
            elif type_id == list_id:
                item = word_at(item, ObjectLayout.LIST_ITEMS)
                item = word_at(item, column)
            else:
                return _UNREAD
        if item & SMALL_INT_TAG and (item ^ item >> 31) >> MANTISSA_BITS + 1 == 0:
            words[position] = item >> 1
            contents |= _INTEGERS
        elif item & TAG_MASK == 0 and word_at(item, ObjectLayout.TYPE) & TYPE_MASK == float_id:
            words[position] = word_at(item, ObjectLayout.FLOAT_BITS)
            contents |= _FLOATS
        else:
            return _UNREAD
    return _UNREAD if contents == _INTEGERS | _FLOATS else contents


@micropython.viper
def copy_readings(source, words, indices, count: int, column: int, origin) -> int:
    """Copy `reading - origin` in `count` rows to `words`, and return _INTEGERS or _FLOATS."""
    rows, row_width, typecode_index, float_cell = source
    width, contents = int(row_width), _UNREAD
    if not origin:
        if int(typecode_index) < 0:
            contents = int(_copy_objects(words, indices, count, rows, width, column))
        else:
            contents = int(
                _copy_array_items(words, indices, count, rows, typecode_index, width, column)
            )
    if contents != _UNREAD:
        return contents
    word, index, float_bits = ptr32(words), ptr32(indices), ptr32(float_cell)
    for position in range(count):  # any sequence: MicroPython converts the reading
        row = index[position]
        reading = rows[row * width + column] if width else rows[row][column]
        float_cell[0] = reading - origin if origin else reading
        bits = float_bits[0]
        word[position] = bits
    return _FLOATS


@micropython.viper
def _convert_to_keys(words: ptr32, count: int, contents: int):
    """Replace `count` of `words`, which hold _INTEGERS or _FLOATS, by their keys."""
    for position in range(count):
        word = int32(words[position])
        negative = word >> 31
        if contents == _FLOATS:
            word -= negative << 31
        elif word:
            word = (word ^ negative) - negative
            exponent = _EXPONENT_BIAS + _FRACTION_BITS  # the leading bit adds one
            while word >> MANTISSA_BITS - 3 == 0:
                word <<= 4
                exponent -= 4
            while word >> MANTISSA_BITS == 0:
                word <<= 1
                exponent -= 1
            word = (exponent << _FRACTION_BITS) + (word >> 1)
        words[position] = (word ^ negative) - negative


@micropython.viper
def _find_core_key(keys: ptr32, count: int, size: int, trim: int) -> int:
    """Return the index of a key with the exponent of the core's larger end, without sorting.

    The core is the first `size` keys, less `trim` at each end. Return -1 if one of all `count`
    keys is about 8 times as large.
    """
    largest = 0
    for index in range(count):
        key = int32(keys[index])
        if key > largest or 0 - key > largest:
            largest = key if key > 0 else 0 - key
    exponent = largest >> _FRACTION_BITS
    for _ in range(4 if exponent > 3 else 0):
        threshold = exponent << _FRACTION_BITS
        above_count = below_count = 0
        for index in range(size):
            key = int32(keys[index])
            if key >= threshold:
                above_count += 1
            elif 0 - key >= threshold:
                below_count += 1
        if above_count > trim or below_count > trim:
            for index in range(size):
                key = int32(keys[index])
                if (key if key > 0 else 0 - key) >> _FRACTION_BITS == exponent:
                    return index
        exponent -= 1
    return -1


@micropython.viper
def _quantize(count: int, keys: ptr32, values: ptr32, low: int, high: int) -> int:
    """Write value = reading x 2**exponent for `count` keys, and return the exponent.

    The larger reading at index `low` or `high` gets SAMPLE_BITS. A magnitude is rounded down,
    but not to 0, and saturates at SAMPLE_LIMIT.
    """
    word = int32(keys[high])
    if word < 0 - int32(keys[low]):
        word = 0 - int32(keys[low])
    max_exponent = (word >> _FRACTION_BITS if word else _EXPONENT_BIAS) + _HEADROOM_BITS
    while count:
        count -= 1
        word = int32(keys[count])
        if word:
            negative = word >> 31
            word = (word ^ negative) - negative
            shift = max_exponent - (word >> _FRACTION_BITS)
            if uint(shift) < uint(30):
                word = (word & 0x7FFFFF | 0x800000) << 6 >> shift
            else:
                word = SAMPLE_LIMIT if shift < 0 else 1
            word = (word ^ negative) - negative
        values[count] = word
    return _EXPONENT_BIAS + _HEADROOM_BITS + SAMPLE_BITS - 1 - max_exponent


@micropython.viper
def _sum_powers(start: int, end: int, values: ptr32, origin: int, shift: int, sums: ptr32):
    total = square_total = 0
    while start < end:
        deviation = int32(values[start]) - origin >> shift
        total += deviation
        square_total += deviation * deviation
        start += 1
    sums[0] = total
    sums[1] = square_total


class ColumnReader:
    """The `ColumnSource` of `rows`: a sequence of rows or, given their `width`, one flat one."""

    def __init__(self, rows: Any, width: int = 0):
        self._rows, self._width, self._sums = rows, width, array("i", (0, 0))
        typecode = repr(rows[:0])[7] if type(rows) is array else "?"  # as in "array('h')"
        self._source = rows, width, _ARRAY_TYPECODES.find(typecode), array("f", (0,))
        self._summary = array("i", bytes(4 * SampleSummary.WORDS))

    @staticmethod
    def from_column(readings: Readings) -> "ColumnReader":
        return ColumnReader(readings, 1)

    def read_column(self, column: int, indices: Integers) -> "list[float]":
        rows, width = self._rows, self._width
        return [rows[index * width + column] if width else rows[index][column] for index in indices]

    @micropython.viper
    def try_standard_scale(self, sample, column, packed) -> bool:
        values = addressof(sample.values)  # a kernel takes an address faster than a buffer
        indices, layout = sample.indices, sample.state
        state = ptr32(layout)
        count = state[state[SampleLayout.LENGTH] - SegmentLayout.WORDS + SegmentLayout.END]
        exponent = 0
        if int(copy_readings(self._source, values, indices, count, column, 0)) == _FLOATS:
            _convert_to_keys(values, count, _FLOATS)
            size = int(sample.size)
            index = int(_find_core_key(values, count, size, size // 10))
            if index < 0:
                return False
            exponent = int(_quantize(count, values, values, index, index))
        summary = addressof(self._summary)
        return bool(write_standard_scale(layout, values, exponent, summary, packed, column))

    def read_sorted(self, sample: ColumnSample, column: int, with_extremes: bool):
        keys, start = sample.keys, 0
        self._read_keys(keys, sample.indices, column, sample.origin)
        for end in sample.segment_ends:
            sort_keys(keys, start, end)
            start = end
        last = sample.size - 1
        for start in range(0, sample.row_count if with_extremes else 0, sample.size):
            indices = array("i", range(start, min(start + sample.size, sample.row_count)))
            block = self._read_keys(indices[:], indices, column, sample.origin)
            keys[0], keys[last] = min(keys[0], min(block)), max(keys[last], max(block))

    def _read_keys(self, keys: array, indices: array, column: int, origin: float) -> array:
        contents = copy_readings(self._source, keys, indices, len(keys), column, origin)
        _convert_to_keys(keys, len(keys), contents)
        return keys

    def quantize(self, sample: ColumnSample, low_index: int, high_index: int) -> int:
        return _quantize(len(sample.keys), sample.keys, sample.values, low_index, high_index)

    def sum_powers(self, values: array, start: int, end: int, origin: int, shift: int) -> array:
        _sum_powers(start, end, values, origin, shift, self._sums)
        return self._sums
