"""Runs in MicroPython, where it is the module `time` of a SteppedBoard.

Only sleeping and reading the clock take time. At the limit that the host has granted, the
program waits for the next grant.
"""

import select
import sys
import time
from array import array

_CLOCK_READ_US, _WAKE_UP_US = 5, 50
_UNLIMITED_US = 1 << 60
_NOW, _LIMIT, _OFFSET = 0, 0, 1

ticks_add, ticks_diff = time.ticks_add, time.ticks_diff
localtime, mktime = time.localtime, time.mktime
_clock = array("l", [0])
_grant = array("l", [0, 0])  # no limit means real time
_pipes, _timers, _interrupts = [], [], []


def ticks_us():
    _consume_time(_CLOCK_READ_US)
    return _clock[_NOW] if _grant[_LIMIT] else time.ticks_us() + _grant[_OFFSET]


def ticks_ms():
    return ticks_us() // 1000


def sleep_us(duration):
    _consume_time(_WAKE_UP_US + duration)
    if not _grant[_LIMIT]:
        time.sleep_us(duration)


def sleep_ms(duration):
    sleep_us(1000 * duration)


def sleep(duration):
    sleep_us(int(1_000_000 * duration))


def skip_real_time(duration_s):
    """Advance a clock that follows real time, as it does during `deploy`, without waiting."""
    _grant[_OFFSET] += 1_000_000 * duration_s


def run_free():
    """Switch to unlimited simulated time, for a program that waits for nothing from the host."""
    _clock[_NOW], _grant[_LIMIT] = time.ticks_us() + _grant[_OFFSET], _UNLIMITED_US


def _consume_time(duration_us):
    until_us = _clock[_NOW] + duration_us
    while _grant[_LIMIT] and _clock[_NOW] < until_us:
        if _clock[_NOW] == _grant[_LIMIT]:
            _pipes[1].write(b".")
            _pipes[0].readinto(_grant)
        else:
            _advance_clock(min(until_us, _grant[_LIMIT]))


def _advance_clock(until_us):
    """Advance to `until_us`, or to an earlier timer and run it. Callbacks do not nest."""
    if not _timers or _interrupts[0]._lock.locked():
        _clock[_NOW] = until_us
        return
    _timers.sort(key=lambda schedule: schedule.due_us)
    _clock[_NOW] = max(_clock[_NOW], min(until_us, _timers[0].due_us))
    if _clock[_NOW] >= _timers[0].due_us:
        _timers[0].fire()


class _Schedule:
    """Replaces a Timer's thread. The callback runs between the program's steps, as on a board."""

    def __init__(self, timer, period_us, generation):
        self._timer, self._period_us, self._generation = timer, period_us, generation
        self.due_us = _clock[_NOW] + period_us
        _timers.append(self)

    def fire(self):
        self.due_us += self._period_us
        if not self._timer.fire(self._generation):
            _timers.remove(self)


class _Poll:
    """asyncio sleeps in here."""

    def __init__(self):
        poller = select.poll()
        self.register, self.poll, self._ipoll = poller.register, poller.poll, poller.ipoll
        self.modify, self.unregister = poller.modify, poller.unregister

    def ipoll(self, timeout_ms):
        while timeout_ms < 0 and not self.poll(0):
            sleep_ms(1)
        sleep_ms(max(0, timeout_ms))
        return self._ipoll(0)


class _Select:
    POLLIN, POLLOUT, poll = select.POLLIN, select.POLLOUT, _Poll


def boot(directory, start_us, offset_us):
    sys.modules["time"] = sys.modules[__name__]
    _grant[_OFFSET] = offset_us
    if not start_us:
        return
    import _interrupts as interrupts

    _interrupts.append(interrupts)
    interrupts.Timer.start_schedule = lambda *arguments: _Schedule(*arguments)
    sys.modules["select"] = _Select
    _pipes.extend(open(directory + name, "r+b") for name in ("/grants", "/acknowledgements"))  # noqa: SIM115
    _pipes[0].readinto(_grant)
    _clock[_NOW] = start_us
    with open("main.py") as main:
        exec(main.read(), {"__name__": "__main__"})
