"""The base class of sources whose samples the hardware collects in blocks."""

from ..core.viper import Any, const, micropython, ptr16

MAX_BLOCK = const(1024)  # samples in one `read_into`
_MAX_CAPACITY = const(8192)  # items in a buffer, which bounds its heap

_open_source_by_type: "dict[type, Blocks]" = {}


@micropython.viper
def _is_int16_array(samples) -> bool:
    """An array does not expose its type, but only type "h" reads the bytes 0x8000 as -32768."""
    original = samples[0]
    samples[0] = 0
    ptr16(samples)[0] = 0x8000
    is_int16 = int(samples[0]) == -32768
    samples[0] = original
    return is_int16


class Blocks:
    """`channels` inputs at `rate` Hz. microphone.py describes `read_into`, `lost` and `close`.

    The buffer holds `buffer_ms` of items that arrive at `item_rate` Hz, rounded up to a power of
    two. A subclass acquires its hardware in `_start` and releases it in `_stop`, which also
    follows a `_start` that raised.
    """

    min_capacity = 2 * MAX_BLOCK

    def __init__(self, rate: Any, channels: int, item_rate: float, buffer_ms: int):
        self.rate, self.channels, self.lost = rate, channels, 0
        self._capacity = self.min_capacity
        while self._capacity < min(item_rate * buffer_ms / 1000, _MAX_CAPACITY):
            self._capacity *= 2
        self._is_open = False

    def open(self) -> Any:
        """Start sampling and return `self`. Closes an earlier source that has the same hardware."""
        previous = _open_source_by_type.get(type(self))
        if previous:
            previous.close()
        _open_source_by_type[type(self)], self._is_open = self, True
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def close(self):
        if self._is_open:
            self._stop()
            self._is_open = False
            del _open_source_by_type[type(self)]

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object):
        self.close()

    def _start(self):
        raise NotImplementedError

    def _stop(self):
        raise NotImplementedError

    def _check_block(self, samples: Any) -> int:
        """Return the length of `samples`. Raises ValueError unless a kernel may fill it now."""
        if not self._is_open:
            raise ValueError("the microphone is closed, or was opened again")
        count = len(samples)
        if not 0 < count <= MAX_BLOCK or count % self.channels or not _is_int16_array(samples):
            raise ValueError(
                'a block is an array("h") of up to %d samples, as many for each input' % MAX_BLOCK
            )
        return count
