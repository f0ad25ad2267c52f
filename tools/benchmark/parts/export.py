"""Exported modules and C headers on the emulated Pico, beside CMSIS-NN's dense layer."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pinceptron.boards.connection import Connection
from pinceptron.export.backends import create_backend
from pinceptron.export.board_check import import_on_board
from pinceptron.export.frozen_model import FrozenModel
from pinceptron.model import Model
from pinceptron_device.core.formats import WEIGHT_BITS

from ..context import BenchmarkContext, time_statement_us
from ..cortex_m0 import COMPILER, time_c_expression
from ..measurement import Measurement
from ..peers import Peers

_CMSIS_SHAPES = ((8, 1), (64, 1), (32, 10), (64, 10), (64, 32), (256, 16))
_OTHER_SHAPES = ((13, 3), (101, 7), (300, 21), (64, 16, 10))
_READINGS = {
    "an integer array": "array('H', range(1000, 1000 + n))",
    "a list of integers": "list(range(1000, 1000 + n))",
    "a list of floats": "[1000.5 + i for i in range(n)]",
}


def run_benchmarks(context: BenchmarkContext) -> Iterator[Measurement]:
    with context.connect_pico() as pico:
        peers = Peers(pico, context.peer_directory)
        for sizes in (*_CMSIS_SHAPES, *_OTHER_SHAPES):
            yield from _measure_export(pico, peers, sizes)
        yield from _measure_export(pico, peers, (256, 16), weight_std=4)
        if not shutil.which(COMPILER):
            print(f"C headers are skipped: {COMPILER} is not installed.", file=sys.stderr)
            return
        for sizes in (*_CMSIS_SHAPES, *_OTHER_SHAPES):
            yield from _measure_header(peers, sizes)


def _create_model(sizes: tuple[int, ...], weight_std: float) -> Model:
    """Speed depends on the weights only where they are large enough to need carries."""
    kind, classes = "mlp" if len(sizes) > 2 else "logistic", max(2, sizes[-1])
    model = Model.create(kind, sizes[0], ranges=(0, 4095), classes=classes, hidden=sizes[1:-1])
    weights = np.random.default_rng(0).normal(0, weight_std * 2**WEIGHT_BITS, len(model.weights))
    model.weights = weights.astype(np.int64)
    return model


def measure_esp32_exports(connection: Connection, arch: str) -> Iterator[Measurement]:
    """Time modules for `arch` on `connection`. emlearn has no classifier to compare them with."""
    for sizes in (8, 1), (64, 10), (64, 16, 10):
        frozen = FrozenModel(_create_model(sizes, 0.5))
        module = create_backend(Path("timed.mpy"), arch).generate(frozen).contents
        prelude = f"from array import array\nn = {sizes[0]}\npredict = m.predict\n"
        prelude += f"x = {_READINGS['an integer array']}"
        with import_on_board(connection.repl, module, ".mpy"):
            time_us = time_statement_us(connection, prelude, "predict(x)")
        yield Measurement(f"export {'x'.join(map(str, sizes))}, {arch}: predict", time_us, "us")


def _measure_export(
    pico: Connection, peers: Peers, sizes: tuple[int, ...], weight_std: float = 0.5
) -> Iterator[Measurement]:
    name = "export " + "x".join(map(str, sizes)) + ", large weights" * (weight_std > 1)
    frozen = FrozenModel(_create_model(sizes, weight_std))
    module = create_backend(Path("timed.mpy"), "armv6m").generate(frozen).contents
    prelude = (
        f"from array import array\nn = {sizes[0]}\nclassify, predict = m.classify, m.predict\n"
    )
    scaled = prelude + "x, y = m.scale(range(n)), m.scale(range(n))"
    with import_on_board(pico.repl, module, ".mpy"):
        time_us = time_statement_us(pico, scaled, "classify(y)")
        yield peers.compare_time(f"{name}: classify", time_us, "dense", sizes)
        if weight_std > 1:
            return
        time_us = time_statement_us(pico, scaled, "classify(x); classify(y)", 3) / 2
        yield peers.compare_time(
            f"{name}: classify, another array each call", time_us, "dense", sizes
        )
        for kind, readings in _READINGS.items():
            time_us = time_statement_us(pico, f"{prelude}x = {readings}", "predict(x)", 2)
            yield peers.compare_time(f"{name}: predict from {kind}", time_us, "dense", sizes)
    yield Measurement(f"{name}: file", len(module), "bytes")


def _measure_header(peers: Peers, sizes: tuple[int, ...]) -> Iterator[Measurement]:
    model, readings = _create_model(sizes, 0.5), list(range(1000, 1000 + sizes[0]))
    header = create_backend(Path("timed.h"), None).generate(FrozenModel(model)).contents.decode()
    for function, item_type in (("predict_int", "int32_t"), ("predict", "float")):
        source = f"{header}{item_type} readings[] = {{{', '.join(map(str, readings))}}};"
        index, time_us = time_c_expression(source, f"timed_{function}(readings)")
        assert model.labels[index] == model.predict([readings])[0]
        name = f"C header {'x'.join(map(str, sizes))}: {function}"
        yield peers.compare_time(name, time_us, "dense", sizes)
