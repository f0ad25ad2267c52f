"""The scaler's kernels, in viper. Cortex-M boards get scaler_kernels_thumb.py instead.

Floats are scaled exactly, from their bits. Each kernel returns False for readings that it cannot
scale. `column` arrives pointing at the scaler's table: only two variables get registers.
"""

from ..core.formats import INPUT_LIMIT, MANTISSA_BITS, SATURATIONS_LIMIT, SLOPE_BITS
from ..core.memory_map import Column, ScalerLayout
from ..core.object_layout import SMALL_INT_TAG, TAG_MASK, TYPE_MASK, TYPECODE_MASK, ObjectLayout
from ..core.viper import const, int32, micropython, ptr8, ptr16, ptr32, uint, word_at

_LOWER_CASE = const(32)  # the bit that makes a typecode signed
_TYPECODE_B = const(98)
_TYPECODE_F = const(102)
_TYPECODE_H = const(104)
_TYPECODE_I = const(105)
_TYPECODE_L = const(108)


@micropython.viper
def _scale_integers(
    column: ptr32, reading: ptr16, inputs: ptr16, start: int, item_bytes: int, is_signed: int
) -> bool:
    """Scale integers of `item_bytes`, from index `start` of the buffer `reading`, into `inputs`.

    input = ((reading - LOWEST) x SLOPE + START) >> SLOPE_BITS
    """
    table = column
    stride = table[ScalerLayout.COLUMN_STRIDE]
    clipped_count = table[ScalerLayout.CLIPPED]
    sign_bit = is_signed << 8 * item_bytes - 1
    out = uint(inputs) + (table[ScalerLayout.OUTPUT_INDEX] << 1)
    end = out + (table[ScalerLayout.COLUMNS] << 1)
    column = ptr32(uint(column) + 4 * ScalerLayout.FIRST_COLUMN)
    reading = ptr16(uint(reading) + start * item_bytes)
    while out - end:
        if item_bytes & 2:
            value = (reading[0] ^ sign_bit) - sign_bit
        elif item_bytes & 1:
            value = (ptr8(reading)[0] ^ sign_bit) - sign_bit
        else:
            value = int32(ptr32(reading)[0])
            if value >> 31 & is_signed - 1:  # it is unsigned, and needs all 32 bits
                return False
        excess = value - int32(column[Column.LOWEST])
        if column[Column.SLOPE] and uint(excess) <= uint(column[Column.SPAN]):
            ptr16(out)[0] = (
                excess * column[Column.SLOPE] + int32(column[Column.START]) >> SLOPE_BITS
            )
        elif column[Column.SLOPE] and stride:
            ptr16(out)[0] = -INPUT_LIMIT if value < int32(column[Column.LOWEST]) else INPUT_LIMIT
            clipped_count += 1
        else:
            return False
        out += 2
        reading = ptr16(uint(reading) + item_bytes)
        column = ptr32(uint(column) + stride)
    if clipped_count < SATURATIONS_LIMIT:
        table[ScalerLayout.CLIPPED] = clipped_count
    return True


@micropython.viper
def _scale_floats(column: ptr32, bits: ptr32, inputs: ptr16, start: int) -> bool:
    """Scale 32-bit floats, from index `start` of the buffer `bits`, into `inputs`.

    input = round(mantissa x gain / 2**(the column's exponent - the float's)) - OFFSET
    """
    table = column
    stride = table[ScalerLayout.COLUMN_STRIDE]
    clipped_count = table[ScalerLayout.CLIPPED]
    out = uint(inputs) + (table[ScalerLayout.OUTPUT_INDEX] << 1)
    end = out + (table[ScalerLayout.COLUMNS] << 1)
    column = ptr32(uint(column) + 4 * ScalerLayout.FIRST_COLUMN)
    bits = ptr32(uint(bits) + (start << 2))
    while out - end:
        word = int32(bits[0])
        shift = ptr16(column)[2 * Column.GAIN] - (word >> 23 & 255)
        if shift < 2:  # it is huge, infinite or not a number
            return False
        if shift >= 32:
            scaled = 0
        else:
            sign, gain = word >> 31, ptr16(column)[2 * Column.GAIN + 1]
            product = uint((word & 0x7FFFFF | 0x800000) * gain + sign)
            scaled = (int(product >> uint(shift)) ^ sign) + 1 >> 1
        scaled -= int32(column[Column.OFFSET])
        if uint(scaled + INPUT_LIMIT) > uint(2 * INPUT_LIMIT):
            if stride == 0:
                return False
            scaled = INPUT_LIMIT if scaled > 0 else -INPUT_LIMIT
            clipped_count += 1
        ptr16(out)[0] = scaled
        out += 2
        bits = ptr32(uint(bits) + 4)
        column = ptr32(uint(column) + stride)
    if clipped_count < SATURATIONS_LIMIT:
        table[ScalerLayout.CLIPPED] = clipped_count
    return True


@micropython.viper
def scale_readings(table, readings, address: int, out) -> bool:
    """Scale `readings` into `out` by the scaler's `table`. `address` is their `address_of`.

    They may be an array, a memoryview, or a list or tuple of small integers and floats.
    """
    state = ptr32(table)
    address <<= 2
    count = state[ScalerLayout.COLUMNS]
    if address == 0 or count == 0:
        return False
    type_id = word_at(address, ObjectLayout.TYPE) & TYPE_MASK
    start = state[ScalerLayout.SOURCE_INDEX]
    length = state[ScalerLayout.LENGTH]
    item_bytes = 4
    is_signed = 1
    is_buffer = type_id == state[ScalerLayout.ARRAY] or type_id == state[ScalerLayout.MEMORYVIEW]
    if is_buffer:  # which is scaled where it is
        typecode = word_at(address, ObjectLayout.ARRAY_TYPECODE) & TYPECODE_MASK
        letter = typecode | _LOWER_CASE
        item_bytes = 2 if letter == _TYPECODE_H else 1 if letter == _TYPECODE_B else 4
        is_signed = typecode >> 5 & 1
        has_integers = (
            item_bytes < 4
            or letter == _TYPECODE_I
            or (letter == _TYPECODE_L and int(1) << 16 << 16 == 0)  # noqa: UP018
        )
        if word_at(address, ObjectLayout.ARRAY_LENGTH) != length:
            return False
        if not has_integers and typecode != _TYPECODE_F:
            return False
        source, offset = readings, start
    else:  # Objects are unpacked into the scratch row at the table's end: as integers if all are.
        if type_id == state[ScalerLayout.TUPLE]:
            length -= word_at(address, ObjectLayout.TUPLE_LENGTH)
            start += ObjectLayout.TUPLE_FIRST_ITEM
        elif type_id == state[ScalerLayout.LIST]:
            length -= word_at(address, ObjectLayout.LIST_LENGTH)
            address = word_at(address, ObjectLayout.LIST_ITEMS)
        if length:  # it has another length or another type
            return False
        source, offset = table, ScalerLayout.FIRST_COLUMN
        offset += Column.WORDS * (count if state[ScalerLayout.COLUMN_STRIDE] else 1)
        index = 0
        while index < count:
            item = word_at(address, start + index)
            if item & SMALL_INT_TAG == 0 or int32(item) != item:
                break
            state[offset + index] = item >> 1
            index += 1
        has_integers = index == count

    if has_integers:
        if _scale_integers(table, source, out, offset, item_bytes, is_signed):
            return True
        if is_buffer:
            return False
    if not is_buffer:  # Unpack the objects as floats, to which small integers are normalized.
        for index in range(count):
            item = word_at(address, start + index)
            if item & SMALL_INT_TAG:
                mantissa = (item >> 1 ^ item >> 31) - (item >> 31)
                if mantissa >> MANTISSA_BITS or int32(item) != item:
                    return False
                exponent = 149 if mantissa else 0  # the leading bit adds one
                while mantissa and mantissa >> MANTISSA_BITS - 1 == 0:
                    mantissa <<= 1
                    exponent -= 1
                item = item >> 31 << 31 | (exponent << 23) + mantissa
            elif (
                item & TAG_MASK == 0
                and word_at(item, ObjectLayout.TYPE) & TYPE_MASK == state[ScalerLayout.FLOAT]
            ):
                item = word_at(item, ObjectLayout.FLOAT_BITS)
            else:
                return False
            state[offset + index] = item
    return bool(_scale_floats(table, source, out, offset))
