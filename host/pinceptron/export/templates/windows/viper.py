"""A viper module's functions for a window of readings."""

# pyright: reportUnusedExpression=false

from _thread import allocate_lock
from array import array

from pinceptron_device.features.window_features import push_reading

from ..decision import _decide
from ..generated import _PREDICTIONS, LENGTH, _channel_scaler, _memory, _scaler
from ..macros import CHANNEL_COUNT, HAS_LABELS, OUTPUT_INDEX
from ..prologue import _decode_sum, _lock, _raise_busy
from .state import _ring

_reading = array("h", bytes(2 * CHANNEL_COUNT))
_scale_features, _scale_reading = _scaler.scale_into, _channel_scaler.scale_into
# The ring has a lock of its own, so that a timer may add while the program decides.
_missing_count, _ring_lock = LENGTH, allocate_lock()


def _call_locked(lock, function, argument):
    lock.acquire(False) or _raise_busy()
    try:
        return function(argument)
    finally:
        lock.release()


def _add(readings):
    global _missing_count
    _scale_reading(readings, _reading)
    push_reading(_ring.readings, _reading, _ring.state)
    if _missing_count:
        _missing_count -= 1


def _add_window(window):
    if len(window) != LENGTH or isinstance(window[0], (int, float)):
        raise ValueError("expected a list of %d readings, each a list of numbers" % LENGTH)
    for readings in window:
        _add(readings)
    return _ring.extract_features()


def _predict(features):
    number = _decide(features)
    return _PREDICTIONS[number] if HAS_LABELS else _decode_sum(number, _memory[OUTPUT_INDEX])


def add(readings):
    """Append `readings`, a number for each of COLUMNS, to the window, and drop the oldest."""
    _call_locked(_ring_lock, _add, readings)


def decide():
    """Return the prediction for the last LENGTH readings added."""
    if _missing_count:
        raise ValueError("the window needs %d more readings" % _missing_count)
    return _call_locked(_lock, lambda _: _predict(_ring.extract_features()), None)


def scale(window):
    """Return the features of `window`, as a new array for `classify`."""
    return _call_locked(_lock, lambda rows: _call_locked(_ring_lock, _add_window, rows)[:], window)


def predict(window):
    """Return the prediction for `window`: LENGTH readings, with a number for each of COLUMNS."""
    return _call_locked(
        _lock, lambda rows: _predict(_call_locked(_ring_lock, _add_window, rows)), window
    )
