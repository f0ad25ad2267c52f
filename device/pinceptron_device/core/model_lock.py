"""A model's lock, which never blocks. An RP2040 takes 7 us to acquire and release the firmware's.

It is a flag for each core, as in Dekker's algorithm: a core sets its own, and holds the lock if
the other's is then clear. An interrupt handler returns before the code that it interrupted goes
on, so one core needs no atomic test of its flag. An ESP32's threads count as one core, since its
global interpreter lock keeps them from switching in native code.
"""

import sys
from _thread import allocate_lock

from uctypes import addressof

from .viper import const, micropython, ptr8, ptr32

_HAS_TWO_CORES = const(2)  # the index of this after the two flags
_TRYING = const(1)
_HELD = const(2)


@micropython.viper
def _acquire_flag(flags: ptr8, _is_blocking) -> bool:
    core = ptr32(int(13) << 28)[0] if flags[_HAS_TWO_CORES] else 0  # noqa: UP018, SIO's CPUID
    if flags[core]:
        return False
    flags[core] = _TRYING
    if flags[core ^ 1]:
        flags[core] = 0
        return False
    flags[core] = _HELD
    return True


@micropython.viper
def _release_flag(flags: ptr8):
    flags[0 if flags[0] == _HELD else 1] = 0  # a paused `fit` may have moved to the other core


def create_lock() -> list:
    """Return a new lock's object, its `handle`, `acquire(handle, False)` and `release(handle)`.

    Keep the object while the handle is in use. On other ports threads can switch anywhere, so the
    lock is the firmware's.
    """
    if sys.platform in ("rp2", "esp32"):
        flags = bytearray((0, 0, sys.platform == "rp2"))
        return [flags, addressof(flags), _acquire_flag, _release_flag]
    lock = allocate_lock()
    return [lock, lock, type(lock).acquire, type(lock).release]
