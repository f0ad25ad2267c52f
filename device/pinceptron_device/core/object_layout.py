"""The layout of MicroPython's own objects, which kernels read through `address_of` and `word_at`.

Asking an array or a tuple for its type, length and items would take longer than learning from it.
The build writes these values in, and scaling/scaler.py checks them when it is imported. Every
module that reads an object needs a scaler, exported ones too.
"""


class ObjectLayout:
    """Indices of machine words in the structs of MicroPython's py/obj*.h."""

    TYPE = 0  # of every object that is kept in memory
    ARRAY_TYPECODE = 1  # a memoryview is laid out as an array
    ARRAY_LENGTH = 2
    ARRAY_ITEMS = 3  # an address
    LIST_LENGTH = 2
    LIST_ITEMS = 3  # an address
    TUPLE_LENGTH = 1
    TUPLE_FIRST_ITEM = 2
    FLOAT_BITS = 1


TYPE_MASK = (1 << 30) - 1  # the part of a type's address that `id` tells on every board
TYPECODE_MASK = 127  # a memoryview has a flag in the next bit
VIEW_OFFSET_SHIFT = 8  # the bits after that are the index of its first item

# The low bits of an item. A small integer is twice its value plus this tag. An address has none.
SMALL_INT_TAG = 1
TAG_MASK = 3
