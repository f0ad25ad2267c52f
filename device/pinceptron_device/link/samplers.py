"""Samples for the host: a timer fills a queue, which the RPC server drains."""

import struct
import sys
from array import array
from time import ticks_add, ticks_diff, ticks_us

from machine import Timer

from ..core.protocols import BlockReader, Pins
from ..core.viper import Any, const
from .frames import BLOCK_HEADER

# These bound the queue's heap, and the size of one response.
_MAX_QUEUED_VALUES = const(3000)
_MAX_VALUES_PER_CALL = const(300)
_MAX_QUEUED_SAMPLES = const(16_000)
_MAX_SAMPLES_PER_CALL = const(1500)
_BLOCK_POLL_INTERVAL_US = const(20_000)


class Sampler:
    """A lock-free ring of `capacity` items, which a timer fills by `_sample` every `period_us`.

    Only the timer moves its head, and only the server its tail, by about `max_per_call` at a time.
    """

    def __init__(self, capacity: int, max_per_call: int, period_us: int):
        self._queue: list[Any] = [None] * (capacity + 2)
        self._head = self._tail = 0
        self._max_per_call = max_per_call
        self.error: str | None = None
        self._timer: Any = Timer(0 if sys.platform == "esp32" else -1)
        self._timer.init(period=period_us, tick_hz=1_000_000, callback=self._sample)

    def pop_items(self) -> list:
        """Remove and return the oldest items."""
        items = []
        while self._tail != self._head and len(items) <= self._max_per_call:
            items.append(self._queue[self._tail])
            self._queue[self._tail] = None
            self._tail = (self._tail + 1) % len(self._queue)
        return items

    def close(self):
        self._timer.deinit()

    def _sample(self, _: Any):
        raise NotImplementedError

    def _count_free_slots(self) -> int:
        return (self._tail - self._head - 1) % len(self._queue)

    def _push_item(self, item: object):
        self._queue[self._head] = item
        self._head = (self._head + 1) % len(self._queue)


class ReadingSampler(Sampler):
    """Reads `pins` every `period_us`. An item is (tick number, readings, pressed button).

    Its timer fires every `poll_interval_us`.
    """

    def __init__(self, pins: Pins, period_us: int, poll_interval_us: int):
        self._pins, self._period_us, self._tick = pins, period_us, 0
        self._due_us = ticks_add(ticks_us(), period_us)
        capacity = _MAX_QUEUED_VALUES // (pins.count + 6)
        super().__init__(capacity, _MAX_VALUES_PER_CALL // pins.count, poll_interval_us)

    def _sample(self, _: Any):
        pins, period_us = self._pins, self._period_us
        missed_count = (ticks_diff(ticks_us(), self._due_us) + period_us // 4) // period_us
        if missed_count < 0:
            return  # delayed callbacks arrive in a burst
        if self._count_free_slots():
            try:
                self._push_item((self._tick + missed_count, tuple(pins.read()), pins.pressed()))
            except Exception as error:  # the host shows it, and counts the sample as dropped
                self.error = repr(error)
        # A sensor that is slower than the rate must still leave the server some time.
        overrun_count = max(0, ticks_diff(ticks_us(), self._due_us) // period_us - missed_count)
        tick_count = missed_count + 2 * overrun_count + 1
        self._tick += tick_count
        self._due_us = ticks_add(self._due_us, tick_count * period_us)


class BlockSampler(Sampler):
    """Takes blocks of `length` readings from `reader`, which it closes, and buttons from `pins`."""

    def __init__(self, pins: Pins, reader: BlockReader, length: int):
        try:
            self._pins, self._reader, self._length = pins, reader, length
            self._block = array("h", bytes(2 * length * reader.channels))
            self._read_count, self._is_draining = 0, False
            size = len(self._block)
            capacity = _MAX_QUEUED_SAMPLES // size
            super().__init__(capacity, _MAX_SAMPLES_PER_CALL // size, _BLOCK_POLL_INTERVAL_US)
        except BaseException:
            reader.close()
            raise

    def close(self):
        try:
            super().close()
        finally:
            self._reader.close()

    def _sample(self, _: Any):
        reader, button = self._reader, self._pins.pressed()
        for _ in range(len(self._queue) // 8):  # bounded, so that the server gets to run
            if not reader.read_into(self._block):
                return
            if self._should_queue(button):
                header = struct.pack(BLOCK_HEADER, self._read_count + reader.lost, button)
                self._push_item(header + bytes(self._block))
            self._read_count += self._length

    def _should_queue(self, button: int) -> bool:
        """On a link that is too slow, keep long runs contiguous, and prefer labelled ones."""
        free_count, size = self._count_free_slots(), len(self._queue)
        self._is_draining = free_count < size - 1 if self._is_draining else not free_count
        is_unlabelled = self._pins.teach and button < 0
        return not (self._is_draining or (is_unlabelled and free_count < size * 3 // 4))
