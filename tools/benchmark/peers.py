"""Other projects' figures: recorded, or timed in this run from a directory of their modules."""

import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path

from pinceptron.boards.connection import Connection

from .context import time_statement_us
from .measurement import Measurement

type Shape = int | tuple[int, ...]  # the inputs, or the inputs and the outputs


@dataclass(frozen=True)
class Peer:
    """To time it, `module` is imported, `prepare` runs with `shape` set, and then `statement`."""

    name: str
    recorded: dict[Shape, float] = field(default_factory=dict)  # microseconds per sample on a Pico
    module: str = ""
    prepare: str = ""
    statement: str = ""
    samples: int = 1  # in one statement


def _define_emlearn_peer(
    task: str, recorded: dict[Shape, float], statement: str, samples: int = 1
) -> Peer:
    prepare = (
        "model = emlearn_linreg.new(shape, 0.0, 0.0, 0.0001)\n"
        f"rows = array('f', range(shape * {samples}))\n"
        "for index in range(len(rows)): rows[index] = index * 7919 % 97 / 50 - 1\n"
        f"targets = array('f', (index % 2 - 0.5 for index in range({samples})))\n"
        "model.step(rows, targets)\n"
        "def scale_and_predict(model, readings, means, gains, inputs):\n"
        " for i in range(len(inputs)): inputs[i] = (readings[i] - means[i]) * gains[i]\n"
        " return model.predict(inputs)\n"
        "means, gains, inputs = rows[:shape], rows[:shape], rows[:shape]"
    )
    return Peer(f"emlearn {task}", recorded, "emlearn_linreg", prepare, statement, samples)


_STEP = "model.step(rows, targets)"
_PEERS = {
    "lms": Peer("CMSIS arm_lms_q15", {2: 2.4, 8: 4.6, 64: 25.2, 256: 95.8}),
    "dense": Peer(
        "CMSIS-NN int8",
        {
            (8, 1): 8.7,
            (64, 1): 13.7,
            (32, 10): 40.0,
            (64, 10): 61.3,
            (64, 32): 175.7,
            (256, 16): 293.0,
        },
    ),
    "step": _define_emlearn_peer(
        "step, 32 rows", {2: 12.1, 8: 39.1, 64: 291.3, 256: 1157.0}, _STEP, 32
    ),
    "one": _define_emlearn_peer("step, 1 row", {2: 47.5, 8: 140.5, 64: 1001.5, 256: 3965.5}, _STEP),
    "predict": _define_emlearn_peer("predict", {8: 24.7, 64: 140.0}, "model.predict(rows)"),
    "scaled": _define_emlearn_peer(
        "predict, scaled in Python", {}, "scale_and_predict(model, rows, means, gains, inputs)"
    ),
}


class Peers:
    """Times, on `connection`, the modules under `directory` that were built for its architecture.

    The directory's peers.toml may say how to call a module, with a table of `Peer`'s fields.
    """

    def __init__(self, connection: Connection, directory: Path | None) -> None:
        self._connection, self._peers = connection, dict(_PEERS)
        self._modules = set()
        self._measured_us: dict[tuple[str, Shape], float] = {}
        for path in directory.rglob("*.mpy") if directory else ():
            module = path.read_bytes()
            if module[2] >> 2 & 15 in (0, connection.identity.mpy >> 10 & 15):  # 0 is bytecode
                connection.files.write(path.name, module)
                self._modules.add(path.stem)
        if directory and (config_path := directory / "peers.toml").exists():
            for key, fields in tomllib.loads(config_path.read_text(encoding="utf-8")).items():
                self._peers[key] = replace(_PEERS[key], **fields)

    def compare_time(self, task: str, time_us: float, key: str, shape: Shape) -> Measurement:
        """Return `time_us` for `task`, with the time of the peer `key` at the same `shape`."""
        peer = self._peers[key]
        recorded = peer.recorded if self._connection.identity.platform == "rp2" else {}
        peer_us, name = recorded.get(shape), f"{peer.name}, recorded"
        if peer.module in self._modules:
            if (key, shape) not in self._measured_us:
                prepare = f"import {peer.module}\nfrom array import array\nshape = {shape}\n"
                elapsed_us = time_statement_us(
                    self._connection, prepare + peer.prepare, peer.statement, calls=5
                )
                self._measured_us[key, shape] = elapsed_us / peer.samples
            peer_us, name = self._measured_us[key, shape], f"{peer.name}, timed"
        return Measurement(task, time_us, "us", name if peer_us else "", peer_us)
