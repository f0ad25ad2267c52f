"""The remote calls with which the host samples this board's pins, and trains from examples.

`inputs`, `outputs` and `teach` are lists of pin names, as for `Pins`.
"""

from io import BytesIO
from time import ticks_diff, ticks_us

from ..core.protocols import PinNames, Pins
from ..core.viper import Any, const

_TRAINING_SLICE_US = const(200_000)  # the host takes a long silence for a lost board

state: "dict[str, Any]" = {}  # shared with rpc_sensors


def receive_chunk(offset: int, data: "bytes | memoryview"):
    """Append `data` to the upload that the next call consumes. An `offset` of 0 starts anew."""
    state["upload"] = (state["upload"] if offset else b"") + data


def check_pins(inputs: PinNames, outputs: PinNames, teach: PinNames) -> str:
    """Return the chip's name, or raise ValueError if it refuses one of these pins."""
    from ..gpio.pin_setup import get_validated_chip

    return get_validated_chip(inputs, outputs, teach).name


def start_sampling(inputs: PinNames, teach: PinNames, period_us: int):
    """Queue a reading of `inputs` every `period_us`, with the button of `teach` that is down."""
    from .samplers import ReadingSampler

    stop_sampling()
    state["sampler"] = ReadingSampler(open_pins(inputs, teach, False), period_us, period_us)


def start_block_sampling(inputs: PinNames, teach: PinNames, rate: float, length: int):
    """Sample `inputs` by DMA at `rate` Hz, and queue blocks of `length` readings."""
    from ..microphone import open_blocks
    from .samplers import BlockSampler

    stop_sampling()
    pins = open_pins((), teach, False)
    state["sampler"] = BlockSampler(pins, open_blocks(inputs, rate), length)


def check_block_sampling(inputs: PinNames, rate: float) -> None:
    """Raise unless `inputs` can be sampled by DMA at `rate` Hz."""
    from ..microphone import open_blocks

    open_blocks(inputs, rate).close()


def read_blocks() -> bytes:
    """Return the oldest queued blocks, each with its BLOCK_HEADER."""
    return b"".join(state["sampler"].pop_items())


def read_samples() -> list:
    """Return the oldest queued samples, and the sensor's last error or None."""
    sampler = state["sampler"]
    error, sampler.error = sampler.error, None
    return [sampler.pop_items(), error]


def stop_sampling():
    if "sampler" in state:
        state.pop("sampler").close()


def measure_read_time_us(inputs: PinNames, with_sensor: bool) -> int:
    """Return the best of three times to read `inputs`, and the loaded sensor if `with_sensor`."""
    read = open_pins(inputs, (), with_sensor).read
    durations_us = []
    for _ in range(3):
        start_us = ticks_us()
        read()
        durations_us.append(ticks_diff(ticks_us(), start_us))
    return min(durations_us)


def start_training():
    """Start to train as a Trainer does, from the uploaded file of an untrained model's examples."""
    from ..fine_tuning.fine_tune import iter_fine_tuning_steps, load_base_model
    from ..loader import read_model
    from ..training.replay_buffer import ReplayBuffer

    model = read_model(BytesIO(state.pop("upload")))
    store = ReplayBuffer(model.config, model.feature_config, model.sections)
    if store.base_model_file:
        model = load_base_model(store)
        state["steps"] = iter_fine_tuning_steps(model, store)
    else:
        state["steps"] = model.iter_fit_steps(*store.plan_replay())
    state["model"] = model


def run_training_slice() -> bool:
    """Train for about 0.2 s, and return whether more remains."""
    from ..core.heap import CompactHeap

    start_us = ticks_us()
    with CompactHeap():
        for _ in state["steps"]:
            if ticks_diff(ticks_us(), start_us) > _TRAINING_SLICE_US:
                return True
    return False


def get_model_file() -> bytes:
    """Return the trained model's file, and release the model."""
    from ..storage.atomic_save import write_model

    model = state.pop("model")
    stream: Any = BytesIO()
    write_model(model, stream, model.sections)
    del state["steps"]
    return stream.getvalue()


def open_pins(inputs: PinNames, teach: PinNames, with_sensor: bool) -> Pins:
    """Return the Pins of `inputs` and `teach`, with the loaded sensor if `with_sensor`."""
    from .. import pins

    return pins.Pins(inputs, (), teach, state["sensor"] if with_sensor else None)
