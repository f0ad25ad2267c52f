"""The lock of a viper module's buffers, and the conversion of a regression's sum."""

from _thread import allocate_lock

from .macros import HAS_LABELS, TARGET_CENTRE, TARGET_STEP

_lock = allocate_lock()
_acquire, _release = _lock.acquire, _lock.release


def _raise_busy():
    raise RuntimeError("the model is in use by a timer or another thread")


if not HAS_LABELS:

    def _decode_sum(number, total):
        return TARGET_CENTRE + total * TARGET_STEP if number == 1 else None
