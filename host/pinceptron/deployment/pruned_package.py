"""Gives a deployment its own copy of the device package, which needs less heap beside Wi-Fi."""

import json
import re
from typing import Any

from ..boards.archive import replace_files
from ..boards.connection import Connection
from ..pipeline.extractors import EXTRACTOR_TYPES
from ..pipeline.extractors.base import Traits
from ..toolchain.dead_code import remove_dead_code
from ..toolchain.firmware_names import assign_firmware_names, find_renamable_names

# The lazily imported modules that such a deployment can do without
_UNUSED_MODULES = {"duty_cycle", "uncertainty_sampler", "i2s_pio", "sensor_row_input"}
# A board has imported these from the complete package before it reads its settings.
_SHARED_MODULES = ("__init__", "standalone", "module_unloader")

# The result has the names in the firmware's modules and their classes.
_LIST_FIRMWARE_NAMES = """result=set()
for m in('machine network esp esp32 bluetooth _espnow socket tls select errno math cmath framebuf '
 'uctypes vfs os time random re hashlib cryptolib btree deflate heapq binascii struct collections '
 'gc sys io micropython platform _thread _asyncio _onewire websocket _webrepl builtins').split():
 try:m=__import__(m)
 except ImportError:continue
 for n in dir(m):
  result.add(n);v=getattr(m,n)
  if isinstance(v,type):result.update(dir(v))
result=' '.join(result)
"""
# Decoding returns the interned string if there is one, and the low bits of its id show that.
_SELECT_NEW_NAMES = "result=' '.join([n for n in data.decode().split() if id(n)&7!=2])"


def install_pruned_package(
    connection: Connection, settings: dict[str, Any], traits: Traits
) -> None:
    """Write the directory `settings["code"]`, for that deployment of the modality with `traits`."""
    connection.report("Compiling the code that this deployment needs")
    package, repl = connection.package, connection.repl
    mode = "teach" if settings["teach"] else "predict"
    sensors = settings["sensor"] if isinstance(settings["sensor"], list) else []
    driver_names = {each["driver"].split(".")[0] for each in sensors if isinstance(each, dict)}
    unused = _UNUSED_MODULES.union(*(each.traits.device_modules for each in EXTRACTOR_TYPES))
    unused -= set(traits.device_modules)
    sources = {name: text for name, text in package.sources.items() if name not in unused}
    sources = remove_dead_code(sources, driver_names, mode)

    shared_sources = [package.sources[name] for name in _SHARED_MODULES]
    names = find_renamable_names(sources, shared_sources)
    names -= {"check_startup", *package.sources, *re.findall(r"\w+", json.dumps(settings))}
    repl.soft_reset()
    new_names = repl.run(_SELECT_NEW_NAMES, " ".join(sorted(names)).encode()).split()
    firmware_names = repl.run(_LIST_FIRMWARE_NAMES).split()
    replacements = assign_firmware_names(
        set(new_names), set(firmware_names), [*sources.values(), *shared_sources]
    )
    contents = package.compile_pruned(sources, driver_names, mode, replacements)
    for name in _SHARED_MODULES:
        contents.pop(f"{name}.mpy", None)
    repl.soft_reset()
    replace_files(repl, settings["code"], contents, [], connection.report)
