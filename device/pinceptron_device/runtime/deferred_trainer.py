"""Teaching where the heap cannot hold the training code beside Wi-Fi, as on a plain ESP32.

The running program only stores examples. It then saves them and resets the chip, which alone
releases Wi-Fi's memory, and the next start trains with nothing else loaded.
"""

import gc
from time import ticks_diff, ticks_ms

from ..core.ctrl_c import suppress_ctrl_c
from ..core.viper import const
from ..storage.atomic_save import save_model
from ..trainer import Trainer
from .mqtt.network_startup import stop_network
from .unloading import TRAINING_MARKER

_RESTART_DELAY_MS = const(2000)  # after the last example, so that quick presses share one restart
_RESERVE_BYTES = const(20_000)  # for Wi-Fi's frames, the model and the user's code
_ENTRY_BYTES = const(50)  # beside each example's readings


class DeferredTrainer(Trainer):
    """A Trainer that never imports the training code."""

    is_code_loaded = True

    def practise(self) -> bool:
        """Once teaching has paused, save and end the program as Ctrl-C does."""
        if not 0 <= ticks_diff(ticks_ms(), self._changed_ms) < _RESTART_DELAY_MS:
            if self.example_format.reserve_bytes:  # a second model of signals may grow the heap
                stop_network()
            self.save()
            raise KeyboardInterrupt(TRAINING_MARKER)
        return True

    @suppress_ctrl_c
    def save(self):
        """Write the examples with an untrained model, and the marker that has them trained."""
        if self.is_unsaved and self.path:
            open(TRAINING_MARKER, "w").close()
            model = self._create_untrained_model()
            save_model(model, self.path, self._pack_sections(model))
        self.is_unsaved = False

    def fit_store_to_heap(self):
        """Limit the store's capacity as a Trainer does, but leave no room for training."""
        if not self._is_store_fitted:
            gc.collect()
            store = self.store
            example_bytes = 2 * store.channels * store.length + _ENTRY_BYTES
            free_bytes = gc.mem_free() - _RESERVE_BYTES + sum(store.counts()) * example_bytes
            buffer_count = len(store.class_buffers) + 1  # `undo` keeps what a batch evicts
            capacity = free_bytes // (buffer_count * example_bytes)
            store._limit_capacity(max(2, capacity) if any(store.counts()) else capacity)
            self._is_store_fitted = True

    def _invalidate_model(self):
        super()._invalidate_model()
        self._changed_ms = ticks_ms()
