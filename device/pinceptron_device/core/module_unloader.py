"""Unloads modules, so that the garbage collector can free their code."""

import sys


def unload_modules(names: "tuple[str, ...]"):
    """Unload each module in `names`, an entry of the manifest, if it is loaded."""
    for name in names:
        if sys.modules.pop("pinceptron_device." + name, None):
            delattr(sys.modules["pinceptron_device"], name)
