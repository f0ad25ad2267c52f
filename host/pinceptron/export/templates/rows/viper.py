"""A viper module's functions for one row of readings."""

# pyright: reportUnusedExpression=false

from array import array

from uctypes import addressof

from pinceptron_device.core.object_layout import TYPECODE_MASK, ObjectLayout
from pinceptron_device.core.viper import address_of, micropython, word_at
from pinceptron_device.scaling.scaler_kernels import scale_readings

from ..decision import _decide, _inputs
from ..generated import _PREDICTIONS, _memory, _scaler
from ..macros import (
    CLASSIFY_NEEDS_LOCK,
    FIRST_LAYER_SCALES,
    HAS_LABELS,
    INPUT_COUNT,
    IS_THUMB,
    OUTPUT_INDEX,
    READING_TYPES,
    TAG,
    TYPECODE,
)
from ..prologue import _acquire, _decode_sum, _raise_busy, _release


def _scale_fallback(readings):
    try:
        _scaler.scale_fallback(readings, _inputs)
    except BaseException:
        _release()
        raise


def _make_predict(array_type, decide, predictions, state):
    @micropython.viper
    def predict(readings):
        """Return the prediction for `readings`, which has a number for each of COLUMNS."""
        address = 0  # of an integer array's items, with a tag for their type
        if FIRST_LAYER_SCALES:
            head = address_of(readings) << 2
            if head and word_at(head, ObjectLayout.TYPE) == address_of(array_type) << 2:
                if word_at(head, ObjectLayout.ARRAY_LENGTH) == INPUT_COUNT:
                    typecode = word_at(head, ObjectLayout.ARRAY_TYPECODE) & TYPECODE_MASK
                    for _ in READING_TYPES:
                        if typecode == TYPECODE:
                            address = word_at(head, ObjectLayout.ARRAY_ITEMS) + TAG
            if not CLASSIFY_NEEDS_LOCK:
                if address:
                    return predictions[decide(address)]
        acquire, release, raise_busy, scale, table, inputs, scale_fallback = state
        acquire(False) or raise_busy()
        if address:
            number = decide(address)
        else:
            scale(table, readings, address_of(readings), inputs) or scale_fallback(readings)
            number = decide(inputs)
        result = number if HAS_LABELS else _memory[OUTPUT_INDEX]
        release()
        return predictions[result] if HAS_LABELS else _decode_sum(number, result)

    return predict


_buffers = (addressof(_scaler.table), addressof(_inputs)) if IS_THUMB else (_scaler.table, _inputs)
predict = _make_predict(
    array,
    _decide,
    _PREDICTIONS,
    (_acquire, _release, _raise_busy, scale_readings) + _buffers + (_scale_fallback,),
)


def scale(readings):
    """Return `readings` scaled, as a new array for `classify`."""
    _acquire(False) or _raise_busy()
    try:
        _scaler.scale_into(readings, _inputs)
        return _inputs[:]
    finally:
        _release()
