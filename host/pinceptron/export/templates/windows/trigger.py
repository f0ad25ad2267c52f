"""Starts a window at each gesture, as the board's `Stream` does."""

from ..generated import _HAS_REST_CLASS, _MOTION_LAG, LENGTH, TRIGGER
from ..macros import CHANNEL_COUNT
from .plain import add

_history = []  # the readings since the last gesture, up to _MOTION_LAG of them
_remaining_count = _rest_count = 0


def feed(readings):
    """Add `readings`, and return whether they complete a window, for `decide`.

    A window starts when the first three readings have moved by TRIGGER.
    """
    global _remaining_count, _rest_count
    add(readings)
    if not _remaining_count:
        _history.append([readings[index] for index in range(min(3, CHANNEL_COUNT))])
        if sum(abs(new - old) for new, old in zip(_history[-1], _history[0])) < TRIGGER:
            del _history[:-_MOTION_LAG]
            _rest_count = (_rest_count + 1) % LENGTH
            return _HAS_REST_CLASS and not _rest_count
        _history.clear()
        _remaining_count, _rest_count = LENGTH, 0
    _remaining_count -= 1
    return not _remaining_count
