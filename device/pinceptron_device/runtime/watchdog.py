"""The chip's watchdog. Unlike machine.WDT, it can be stopped and records where a hang occurred."""

import sys

import machine

from ..core.viper import Any, const

# The contexts, as stored across a restart
IDLE = const(0)
IN_LOOP = const(0x70)
IN_HOOK = const(0x71)
INTERRUPTED = const(0x72)  # by Ctrl-C, so the restart is to end at the REPL
IN_REPORT = const(0x73)  # of a board that sleeps, with its radio on

MAX_STALL_MS = const(8300)  # an RP2040's longest timeout
_TIMEOUT_MS = const(3000)
_MAX_TIMEOUT_MS = const(1_000_000_000)  # an ESP32 counts four times this in 32 bits
_ENABLE_BIT = const(30)
_CLEAR_ALIAS_OFFSET = const(0x3000)
_SCRATCH_OFFSET = const(0x0C)


class Watchdog:
    """Restarts the chip unless `feed` is called. `hang_context` is the context at that restart."""

    def __init__(self):
        self._base_address = 0
        if sys.platform == "rp2":
            is_rp2040 = machine.mem32[0x40000000] >> 12 & 0xFFFF == 2  # SYSINFO.CHIP_ID.PART
            self._base_address = 0x40058000 if is_rp2040 else 0x400D8000
            self.hang_context = machine.mem32[self._base_address + _SCRATCH_OFFSET]
        else:
            self._rtc_memory: Any = machine.RTC().memory  # pyright: ignore[reportAttributeAccessIssue]
            self.hang_context = (self._rtc_memory() or b"\0")[0]
        self.feed: Any = None

    def start(self, timeout_ms: int = _TIMEOUT_MS):
        """Start it or, if it runs, feed it and change its timeout."""
        self.set_context(IN_LOOP)
        self.feed = machine.WDT(timeout=timeout_ms).feed

    def set_context(self, context: int):
        """Store `context` in memory that a restart keeps and a power cut clears."""
        if self._base_address:
            machine.mem32[self._base_address + _SCRATCH_OFFSET] = context
        else:
            self._rtc_memory(bytes((context,)) + self._rtc_memory()[1:])  # the rest is DeepSleep's

    def stop(self):
        """Disable it, since it survives a soft reset and would end a REPL session."""
        if self._base_address:
            machine.mem32[self._base_address + _CLEAR_ALIAS_OFFSET] = 1 << _ENABLE_BIT
        else:
            machine.WDT(timeout=_MAX_TIMEOUT_MS)
        self.set_context(IDLE)
