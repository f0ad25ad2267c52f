"""The remote calls that load the sensors which `rpc_pins` then samples."""

import sys
from time import sleep_ms

from ..core.protocols import PinNames
from ..core.viper import Any
from .rpc_pins import open_pins, state, stop_sampling

_script_functions: "dict[int, Any]" = {}


def describe_chip() -> list:
    """Return the arguments of this board's `Chip`."""
    from ..gpio.chips import query_chip

    return list(query_chip())


def add_import_directory(directory: str, module_names: "list[str]"):
    """Import from `directory` first, and forget any earlier import of its `module_names`."""
    if directory not in sys.path:
        sys.path.insert(0, directory)
    for name in list(sys.modules):
        if name.split(".")[0] in module_names:
            del sys.modules[name]


def load_script(index: int) -> list:
    """Run the uploaded file as sensor `index`. Return how many numbers it reads, and its NAMES."""
    script_globals: Any = {"__name__": "sensor"}
    exec(state.pop("upload"), script_globals)
    if "read" not in script_globals:
        raise ValueError("it has no function read()")
    state["sensor"] = _script_functions[index] = script_globals["read"]
    return [open_pins((), (), True).count, script_globals.get("NAMES")]


def open_sensors(entries: list):
    """Select the sensors `entries`: each a driver's options, or the index of a loaded file."""
    from ..sensors.sensor_set import SensorSet

    stop_sampling()
    state["sensor"] = SensorSet(entries, _script_functions.pop)


def poll_sensors() -> bool:
    """Run the drivers for up to 0.2 s, and return whether all are ready. Raise for a fault."""
    for _ in range(40):
        if state["sensor"].poll():
            state["sensor"]()
            return True
        sleep_ms(5)
    return False


def start_sampling(inputs: PinNames, teach: PinNames, period_us: int, may_repeat: bool):
    """Queue a reading of the pins `inputs` and of the open sensors every `period_us`.

    `teach` are the buttons that label it. `may_repeat` is as for a `SensorSampler`.
    """
    from .sensor_sampler import SensorSampler

    stop_sampling()
    state["sampler"] = SensorSampler(open_pins(inputs, teach, True), period_us, may_repeat)
