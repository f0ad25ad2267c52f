"""A regression's `predict`, in the device package and in an exported module."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pinceptron.boards.connection import Connection
from pinceptron.boards.esp32.board import EmulatedESP32
from pinceptron.boards.filesystem import RemoteFilesystem
from pinceptron.export.backends import create_backend
from pinceptron.export.board_check import import_on_board
from pinceptron.export.frozen_model import FrozenModel
from pinceptron.model import Model

from ..context import BenchmarkContext, time_statement_us
from ..measurement import Measurement

_MODELS = ("adaline", 1), ("adaline", 4), ("adaline", 32), ("mlp", 4)


def run_benchmarks(context: BenchmarkContext) -> Iterator[Measurement]:
    with context.connect_pico() as pico:
        yield from measure_regression(pico)
    with Connection(EmulatedESP32("esp32-emulator")) as esp32:
        yield from measure_regression(esp32)


def measure_regression(connection: Connection) -> Iterator[Measurement]:
    """Time each of _MODELS on `connection`, for a list of integer readings."""
    arch = connection.identity.arch
    for kind, input_count in _MODELS:
        connection.repl.soft_reset()  # which alone frees an ESP32's executable memory
        rows = np.random.default_rng(0).integers(0, 65536, (64, input_count))
        model = Model.create(kind, input_count, regress=True)
        model.fit(rows, rows.mean(axis=1), 3)
        task, readings = f"regression, {kind}({input_count}), {arch}", f"x = {rows[0].tolist()}"
        RemoteFilesystem(connection.repl).write("timed.model", model.to_bytes())
        prelude = f"from pinceptron_device import load\nmodel = load('timed.model')\n{readings}"
        time_us = time_statement_us(connection, prelude, "model.predict(x)")
        yield Measurement(f"{task}: predict", time_us, "us")
        module = create_backend(Path("timed.mpy"), arch).generate(FrozenModel(model)).contents
        with import_on_board(connection.repl, module, ".mpy"):
            time_us = time_statement_us(connection, readings, "m.predict(x)")
        yield Measurement(f"{task}: exported predict", time_us, "us")
