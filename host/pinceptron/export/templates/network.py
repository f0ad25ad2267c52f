"""`_network`: the forward pass, unrolled over the model's layers."""

from array import array

from uctypes import addressof

from pinceptron_device.core.formats import CURVES, INPUT_LIMIT
from pinceptron_device.core.memory_map import Header, Layer
from pinceptron_device.core.viper import int32, micropython, ptr16, ptr32, uint
from pinceptron_device.network.activations import sigmoid, softmax
from pinceptron_device.network.backprop import activate
from pinceptron_device.regression.range_check import is_answerable

from .generated import _memory
from .macros import (
    DECISION_THRESHOLD,
    FORWARD,
    HAS_BOUNDS,
    HAS_LABELS,
    HAS_ONE_OUTPUT,
    HAS_SIGMOID,
    HAS_SOFTMAX,
    INPUT_BOUNDS,
    INPUT_COUNT,
    IS_HIDDEN,
    IS_THUMB,
    LAST_LAYER_RETURNS,
    LAYER_RECORD,
    LAYERS,
    NEEDS_ARGMAX,
    NEEDS_CURVES,
    NEEDS_RANGE_CHECK,
    OUTPUT_INDEX,
)

if NEEDS_CURVES:
    _curves = array("H", CURVES)

if HAS_BOUNDS:
    _bounds = array("h", INPUT_BOUNDS)

if IS_THUMB:
    _address = addressof(_memory)  # a kernel takes an address faster than an array

if NEEDS_RANGE_CHECK:

    @micropython.viper
    def _is_in_range(value: ptr16) -> bool:
        end = uint(value) + 2 * INPUT_COUNT
        while uint(value) != end:
            if (value[0] + INPUT_LIMIT & 65535) > 2 * INPUT_LIMIT:
                return False
            value = ptr16(uint(value) + 2)
        return True


if NEEDS_ARGMAX:

    @micropython.viper
    def _find_argmax(value: ptr32) -> int:
        layer = ptr32(uint(value) + (value[Header.LAST_LAYER] << 2))
        value = ptr32(uint(value) + (layer[Layer.VALUES] << 2))
        best = 0
        for unit in range(1, layer[Layer.UNITS]):
            if int32(value[unit]) > int32(value[best]):
                best = unit
        return best + 1


@micropython.viper
def _network(inputs) -> int:  # pyright: ignore[reportReturnType]
    """Return the predicted index into LABELS plus 1, or 0 if an input is out of range.

    A regression returns 1 if its sum is valid, and 2 if it has no answer.
    """
    memory = _address if IS_THUMB else _memory
    state = ptr32(memory)
    if NEEDS_RANGE_CHECK:
        if not _is_in_range(inputs):
            return 0
    for _ in LAYERS:
        state[Header.LAYER] = LAYER_RECORD
        FORWARD()
        if HAS_SIGMOID:
            sigmoid(memory, _curves)
        if HAS_SOFTMAX:
            softmax(memory, _curves)
        if IS_HIDDEN:
            activate(memory)
    if not LAST_LAYER_RETURNS:
        if not HAS_LABELS:
            if HAS_BOUNDS:
                if not is_answerable(memory, inputs, _bounds):
                    return 2
            return 1
        elif HAS_ONE_OUTPUT:
            return 1 + int(int32(state[OUTPUT_INDEX]) >= DECISION_THRESHOLD)
        else:
            return int(_find_argmax(memory))
