"""Limits heap fragmentation. MicroPython's garbage collector never moves an object."""

import gc

from .manifest import LEARNING_KERNELS
from .viper import const

_GC_THRESHOLD_BYTES = const(12_000)  # allocated between two collections


def import_learning_kernels(*extra_modules: str):
    """Import `extra_modules`, and the modules with native code that any training may need.

    An ESP32 can load no more native code once its heap has passed 100 KB. So call this before
    loading examples, and before importing much bytecode.
    """
    for module in LEARNING_KERNELS + extra_modules:
        __import__("pinceptron_device." + module)


class CompactHeap:
    """A context manager that collects garbage early, so that long-lived objects are adjacent.

    Without it, storing 60 examples leaves a Pico 150 KB free, but no free block of 3 KB.
    """

    def __enter__(self):
        self._threshold = gc.threshold()
        if not 0 < self._threshold < _GC_THRESHOLD_BYTES:
            gc.threshold(_GC_THRESHOLD_BYTES)

    def __exit__(self, *_: object):
        gc.threshold(self._threshold)
