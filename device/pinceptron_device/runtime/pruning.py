"""Deletes the functions that a deployment will not call. Shared with the host.

The build lists them: see the host's toolchain/dead_code.py.
"""

import sys

from ..core.protocols import Settings
from ..core.viper import Any

DEAD_CODE_FILE = "dead_code.txt"


def prune_modules(settings: Settings, phase: str):
    """Delete from each loaded module what `settings` do not need from the start of `phase` on.

    `phase` is "loading" (the model), "attaching" (it to the input) or "running".
    """
    prefix = "%s %s " % ("teach" if settings["teach"] else "predict", phase)
    package: Any = sys.modules["pinceptron_device"]
    with open(package.__path__ + "/" + DEAD_CODE_FILE) as stream:
        for line in stream:
            if line.startswith(prefix):
                _, _, name, paths = line.split(None, 3)
                module = sys.modules.get("pinceptron_device." + name)
                for path in paths.split() if module else ():
                    _delete_definition(module, *path.split("."))


def _delete_definition(owner: Any, name: str, attribute: str = ""):
    try:
        delattr(getattr(owner, name) if attribute else owner, attribute or name)
    except (AttributeError, KeyError):
        pass  # it is deleted already, or the code generator has inlined it
