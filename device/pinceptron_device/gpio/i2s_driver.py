"""Receives I2S through `machine.I2S` on an ESP32, whose DMA follows a circular list of buffers."""

import select
from time import ticks_diff, ticks_ms

from machine import I2S, Pin

from ..core.viper import Any, const
from .i2s_blocks import CHUNK_FRAMES, I2SBlocks, narrow_words

_FRAME_BYTES = const(8)  # the driver buffers both channels
_FRAMES_IN_FLIGHT = const(512)  # the driver delivers 256 at a time


class DriverReceiver(I2SBlocks):
    """The driver drops frames without an error, so an overrun is inferred from the elapsed time."""

    min_capacity = 2 * _FRAMES_IN_FLIGHT  # a block is assembled outside the driver's buffer
    _bus: Any = None

    def _start(self):
        self._words = bytearray(4 * CHUNK_FRAMES)
        clock, word_select, data = map(Pin, self._pins)
        self._bus = I2S(
            0,
            sck=clock,
            ws=word_select,
            sd=data,
            mode=I2S.RX,
            bits=32,
            format=I2S.MONO,
            rate=self._frame_rate,
            ibuf=_FRAME_BYTES * (self._capacity + _FRAMES_IN_FLIGHT),
        )
        poller = select.poll()
        poller.register(self._bus, select.POLLIN)
        poller.poll(0)  # once it has been polled, a read takes what there is and does not wait
        self._emptied_ms, self._read_count = ticks_ms(), 0  # frames read since then

    def _stop(self):
        if self._bus:
            self._bus.deinit()

    def _receive_frames(self, samples: Any, start: int, max_count: int) -> int:
        if self._count_due(ticks_ms(), self._emptied_ms) - self._read_count > self._capacity:
            self._flush_driver()
            return 0
        count = self._read_words(max_count)
        narrow_words(self._words, 0, count, samples, start)
        return count

    def _count_due(self, now_ms: Any, since_ms: Any) -> int:
        return abs(ticks_diff(now_ms, since_ms)) * self._frame_rate // 1000

    def _flush_driver(self):
        since_ms, used_count = self._emptied_ms, self._read_count - self._frame_count
        while self._read_words(CHUNK_FRAMES) == CHUNK_FRAMES:
            pass
        dropped_count = self._count_due(self._emptied_ms, since_ms) - used_count
        self._drop_chunks((dropped_count + CHUNK_FRAMES // 2) // CHUNK_FRAMES)

    def _read_words(self, max_count: int) -> int:
        count = (self._bus.readinto(self._words, 4 * max_count) or 0) >> 2
        self._read_count += count
        if count < max_count:
            self._emptied_ms, self._read_count = ticks_ms(), 0
        return count
