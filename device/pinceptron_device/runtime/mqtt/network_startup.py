"""Starts Wi-Fi before anything else is loaded, and keeps the Python heap out of its memory.

An ESP32's heap doubles on demand, out of the memory from which ESP-IDF allocates each Wi-Fi frame
and each TLS connection. So this makes it grow once, early, to a size that leaves them enough.
"""

from io import BytesIO
from time import sleep_ms

from ...core.protocols import Settings
from ...core.viper import Any, const

_AREA_OVERHEAD_BYTES = const(2200)  # the garbage collector's tables
_INITIAL_HEAP_BYTES = const(56_000)

_heap_anchor: object = None
_station: Any = None


def start_network(settings: Settings) -> Any:
    """Power Wi-Fi up for `settings`, a deployment's "mqtt" object. Return a TlsContext or None."""
    global _heap_anchor, _station
    try:
        import network

        _station = network.WLAN(network.STA_IF)
        _station.active(False)  # an earlier program may have joined another network
        _station.active(True)
    except Exception:
        pass  # the client tries again, and reports the error
    tls = None
    if "certificate" in settings:
        from .tls_context import TlsContext

        tls = TlsContext(settings)
    if "reserve_bytes" in settings:
        _heap_anchor = _grow_heap(tls, settings["reserve_bytes"])
    return tls


def stop_network():
    """Stop Wi-Fi if it was started, so that the heap may grow. An MqttClient starts it again."""
    if _station:
        _station.active(False)


def _grow_heap(tls: Any, reserve_bytes: int) -> object:
    """Add an area to the heap, and leave ESP-IDF `reserve_bytes`, or what `tls` needs.

    Return an object in that area, which would be released if it became empty.
    """
    # The heap takes at least its present size if it can, so placeholders must hold the rest
    # meanwhile. A TLS handshake takes as much again as a connection's buffers.
    placeholders = [tls.wrap_socket(BytesIO()) for _ in range(2 if tls else 0)]
    area_bytes = _get_largest_block_bytes() - (0 if tls else reserve_bytes)
    if not tls and area_bytes < _INITIAL_HEAP_BYTES:
        placeholders.append(_Reservation(reserve_bytes))
        area_bytes = _get_largest_block_bytes()
    anchor = [0] * ((area_bytes - _AREA_OVERHEAD_BYTES) // 4)
    # Each `pop` halves the list's storage in place. `clear` would leave only the area's first
    # block in use, and the firmware takes such an area for an empty one.
    del anchor[32:]
    while len(anchor) > 16:
        anchor.pop()
    for placeholder in placeholders:
        placeholder.close()
    return anchor


def _get_largest_block_bytes() -> int:
    esp32 = __import__("esp32")
    return max([region[2] for region in esp32.idf_heap_info(esp32.HEAP_DATA)])


class _Reservation:
    """Holds `size_bytes` of ESP-IDF's heap until `close`, as the stack of a blocked thread."""

    def __init__(self, size_bytes: int):
        import _thread

        self._lock = _thread.allocate_lock()
        self._lock.acquire()
        default_bytes = _thread.stack_size(size_bytes)
        _thread.start_new_thread(self._lock.acquire, ())
        _thread.stack_size(default_bytes)

    def close(self):
        self._lock.release()
        sleep_ms(50)  # the idle task frees the stack
