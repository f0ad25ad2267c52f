"""Runs a deployment's start-up as a dry run, before `deploy` lets it replace the earlier one."""

import gc
import sys
from time import sleep_ms, ticks_diff, ticks_ms

from ..core.protocols import Controller, Settings
from ..core.viper import Any, const

# Of ESP-IDF's heap, before and after joining. Each Wi-Fi frame takes 1.6 KB of it.
_MIN_NETWORK_BYTES = const(6000)
_MIN_CONNECTED_BYTES = const(8000)
# With less free, the Python heap would soon grow into Wi-Fi's memory.
_MIN_HEAP_BYTES = const(6000)
_TEACHING_HEAP_BYTES = const(8000)  # more, for the model that teaching will create
_MAX_POLL_MS = const(7500)  # a deployed board's watchdog allows a step of TLS 8300 ms


def check_startup(controller: Controller, settings: Settings) -> "str | None":
    """Raise what would keep `controller`, created from `settings`, from starting. Write nothing.

    The on_change file is only compiled, since running it may use the network. With MQTT, this logs
    in to the broker but publishes nothing, and returns why that failed, or None.
    """
    buttons = controller.buttons
    mqtt: Any = settings.get("mqtt")
    publisher: Any = controller.observers[-1] if mqtt else None
    retained: Any = controller.observers  # so that the dry run has no more heap than a real one
    controller.observers = ()
    controller.supervisor = controller.buttons = None
    try:
        if controller.startup_error:
            raise controller.startup_error
        if hook_path := settings.get("on_change"):
            with open(hook_path) as stream:
                retained += (compile(stream.read(), hook_path, "exec"),)
        try:
            controller.step()
        except MemoryError:
            raise
        except Exception:
            pass  # a deployed board retries a sensor that is not ready
        if buttons:
            buttons.trainer.load_training_code()
            if not buttons.trainer.model:
                buttons.trainer.fit_store_to_heap()
        if not publisher:
            return None
        heap_bytes = _MIN_HEAP_BYTES
        if buttons and not buttons.trainer.model:
            heap_bytes += _TEACHING_HEAP_BYTES
        return _check_network(publisher.client, heap_bytes if "reserve_bytes" in mqtt else 0)
    finally:
        controller.close()


def _check_memory(network_bytes: int, heap_bytes: int):
    """Raise unless an ESP32 has `network_bytes` free for ESP-IDF, and `heap_bytes` for Python."""
    if sys.platform == "esp32":
        gc.collect()
        esp32 = __import__("esp32")
        regions = esp32.idf_heap_info(esp32.HEAP_DATA)
        free_bytes = sum(region[1] for region in regions)
        if free_bytes < network_bytes:
            raise MemoryError("%d bytes are left for Wi-Fi" % free_bytes)
        # `mem_free` includes the block that the heap would grow into.
        free_bytes = gc.mem_free() - max(region[2] for region in regions)
        if free_bytes < heap_bytes:
            raise MemoryError("%d bytes are left beside Wi-Fi" % free_bytes)


def _check_network(client: Any, heap_bytes: int) -> "str | None":
    _check_memory(_MIN_NETWORK_BYTES, 0)
    while not (client.is_ready or client.error):
        print(end=".")  # the host takes a long silence for a lost board
        sleep_ms(50)
        start_ms = ticks_ms()
        client.poll()
        poll_ms = ticks_diff(ticks_ms(), start_ms)
        if client.tls and poll_ms > _MAX_POLL_MS:
            return "TLS computes for %d s, so the watchdog would restart it" % (poll_ms // 1000)
    if client.is_ready:
        client.disconnect()
        if heap_bytes and not client.tls:  # TLS has its own reserve
            _check_memory(_MIN_CONNECTED_BYTES, heap_bytes)
    return client.error
