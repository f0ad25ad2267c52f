"""A viper module's `classify`."""

# pyright: reportUnusedExpression=false

from array import array

from pinceptron_device.core.object_layout import TYPECODE_MASK, ObjectLayout
from pinceptron_device.core.viper import address_of, const, micropython, word_at

from .decision import _decide
from .generated import _PREDICTIONS, _memory
from .macros import (
    CLASSIFY_NEEDS_LOCK,
    CLASSIFY_PASSES_ADDRESS,
    HAS_LABELS,
    INPUT_COUNT,
    OUTPUT_INDEX,
)
from .prologue import _acquire, _decode_sum, _raise_busy, _release

_INT16_TYPECODE = const(104)  # ord("h")


def _raise_bad_inputs():
    raise ValueError("classify takes what scale returns: for readings, use predict")


# A closure loads its variables faster than a function loads globals. With five, a call allocates.
def _make_classify(array_type, decide, predictions, callbacks):
    @micropython.viper
    def classify(inputs):
        """Return the prediction for `inputs`, an array from `scale`."""
        head = address_of(inputs) << 2
        if head and word_at(head, ObjectLayout.TYPE) == address_of(array_type) << 2:
            if (
                word_at(head, ObjectLayout.ARRAY_TYPECODE) & TYPECODE_MASK == _INT16_TYPECODE
                and word_at(head, ObjectLayout.ARRAY_LENGTH) == INPUT_COUNT
            ):
                # Nothing between `acquire` and `release` can raise.
                if CLASSIFY_NEEDS_LOCK:
                    acquire, release, raise_busy, _ = callbacks
                    acquire(False) or raise_busy()
                number = decide(
                    word_at(head, ObjectLayout.ARRAY_ITEMS) if CLASSIFY_PASSES_ADDRESS else inputs
                )
                result = number if HAS_LABELS else _memory[OUTPUT_INDEX]
                if CLASSIFY_NEEDS_LOCK:
                    release()  # pyright: ignore[reportPossiblyUnboundVariable]
                if number:
                    return predictions[result] if HAS_LABELS else _decode_sum(number, result)
        callbacks[3]()  # _raise_bad_inputs

    return classify


classify = _make_classify(
    array, _decide, _PREDICTIONS, (_acquire, _release, _raise_busy, _raise_bad_inputs)
)
