"""The remote calls with which the host cross-checks a complete model on this board.

A result is three int32: the network's prediction, whether it was rejected, and the distance.
"""

import struct
from array import array
from io import BytesIO

from ..core.formats import HOP, LOWER_SUM_BITS
from ..core.memory_map import Header
from ..core.viper import Any
from ..loader import read_model
from ..scaling.ranges import pack_columns
from ..training.presets import set_scaling

_state: "dict[str, Any]" = {}


def release_model():
    _state.clear()


def receive_model_chunk(offset: int, data: "bytes | memoryview"):
    """Append `data` to the uploaded model file. An `offset` of 0 starts anew."""
    if not offset:
        release_model()
    _state.setdefault("file", BytesIO()).write(data)


def load_model():
    """Load the uploaded file."""
    stream = _state.pop("file")
    stream.seek(0)
    _state["model"] = model = read_model(stream)
    if model.config.labels and not model.feature_config:  # the host scales such a model's rows
        set_scaling(model.base_model, pack_columns([(1, 0, 0)] * model.config.inputs))


def push_readings(data: "bytes | memoryview"):
    """Push `data`, scaled int16 readings, into the model's ring buffer."""
    from ..features.window_features import push_reading

    ring = _state["model"].ring
    for reading in _split_rows(data, _state["model"].feature_config.channels):
        push_reading(ring.readings, reading, ring.state)


def predict_window(data: "bytes | memoryview") -> bytes:
    """Push a window's last readings `data`. Return the result, and then the features."""
    push_readings(data)
    model = _state["model"]
    features = model.ring.extract_features()
    return _pack_result(model.model, features) + bytes(features)


def detect_segments(should_restart: bool, data: "bytes | memoryview") -> bytes:
    """Process the int16 samples `data`, after a gap if `should_restart`.

    For each hop, return its log energies, whether a sound has ended, and if so its features.
    """
    model, response = _state["model"], b""
    if should_restart and model.ear:
        model.ear.restart()
    for samples in _split_rows(data, HOP):
        is_complete = model.add(samples)
        response += bytes(model.ear.levels)
        response += b"\1\0" + bytes(model.ear.features) if is_complete else b"\0\0"
    return response


def predict_rows(data: "bytes | memoryview") -> bytes:
    """Return the result for each row of scaled int16 inputs in `data`."""
    model = _state["model"]
    return b"".join(_pack_result(model, row) for row in _split_rows(data, model.config.inputs))


def compute_precise_sums(row_format: str, data: "bytes | memoryview") -> "list[int | None]":
    """Return a formula's sum for each row of readings in `data`, packed by `row_format`."""
    from ..regression.formula_kernel import create_formula_predictor

    model, starts = _state["model"], range(0, len(data), struct.calcsize(row_format))
    compute_sum = create_formula_predictor(
        model.regressor.calibration.create_formula(model.scaler.packed),
        model.network.weights,
        lambda upper, lower: (upper << LOWER_SUM_BITS) + lower,
    )
    return [compute_sum(struct.unpack_from(row_format, data, start)) for start in starts]


def _split_rows(data: "bytes | memoryview", width: int) -> Any:
    """Each row is copied, since a frame's data may start at an odd address."""
    starts = range(0, len(data), 2 * width)
    return (array("h", bytes(data[start : start + 2 * width])) for start in starts)


def _pack_result(model: Any, values: array) -> bytes:
    is_rejected = model.predict(values) == "unknown"
    prediction = model.network.memory[Header.PREDICTION]
    distance = model.distance if model.novelty_detector else 0
    return struct.pack("<3i", prediction, int(is_rejected), distance)
