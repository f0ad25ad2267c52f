"""A plain Python module's scaling of readings, `scale` and `classify`."""

from array import array

from pinceptron_device.scaling.scale_format import scale_exactly

from .generated import (
    _CHANNEL_SCALES,
    _FEATURE_SCALES,
    _IS_SCALED,
    _LOG_SCALES,
    _READING_ADDRESS,
    _VALUES_ADDRESS,
    COLUMNS,
    LABELS,
    _classify,
    _log,
    _memory,
    _push,
)
from .macros import HAS_LABELS, INPUT_COUNT, MAX_INPUT, OUTPUT_INDEX, TARGET_CENTRE, TARGET_STEP
from .plain_runtime import load16, signed16, store16
from .rows.plain import predict


def _clip(value):
    return max(-MAX_INPUT, min(MAX_INPUT, value))


def _scale_features(features, inputs):
    for index, column in enumerate(_FEATURE_SCALES):
        value = scale_exactly(column, signed16(load16(features + 2 * index)))
        store16(inputs + 2 * index, _clip(value))


def _add(readings):
    if len(readings) != len(COLUMNS):
        raise ValueError("expected %d readings, got %d" % (len(COLUMNS), len(readings)))
    for index, reading in enumerate(readings):
        if not isinstance(reading, (int, float, bool)) or reading - reading:
            raise ValueError("reading %d is not a finite number: %r" % (index, reading))
        if index in _LOG_SCALES:
            reading = _log(scale_exactly(_LOG_SCALES[index], reading))
        value = scale_exactly(_CHANNEL_SCALES[index], reading)
        if not _IS_SCALED and value != _clip(value):
            raise ValueError("a reading is not between -8 and 8")
        store16(_READING_ADDRESS + 2 * index, _clip(value))
    _push()


def _decode(number):
    if HAS_LABELS:
        return LABELS[number - 1]
    else:
        return TARGET_CENTRE + _memory[OUTPUT_INDEX] * TARGET_STEP if number == 1 else None


def scale(readings):
    """Return `readings` scaled, as a new array for `classify`."""
    predict(readings)
    return array("h", [signed16(load16(_VALUES_ADDRESS + 2 * i)) for i in range(INPUT_COUNT)])


def classify(inputs):
    """Return the prediction for `inputs`, an array from `scale`."""
    for index, value in enumerate(inputs if len(inputs) == INPUT_COUNT else ()):
        store16(_VALUES_ADDRESS + 2 * index, value)
    number = len(inputs) == INPUT_COUNT and _classify()
    if not number:
        raise ValueError("classify takes what scale returns: for readings, use predict")
    return _decode(number)
