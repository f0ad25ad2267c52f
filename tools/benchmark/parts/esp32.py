"""Learning and predicting on the emulated ESP32 and ESP32-C3, beside emlearn in the same run."""

from collections.abc import Iterator

from pinceptron.boards.connection import Connection
from pinceptron.boards.esp32.board import EmulatedESP32

from ..context import BenchmarkContext
from ..measurement import Measurement
from ..peers import Peers
from .export import measure_esp32_exports
from .learning import PRELUDE, measure_calls, measure_further_epoch


def run_benchmarks(context: BenchmarkContext) -> Iterator[Measurement]:
    for board_name, arch in ("esp32-emulator", "xtensawin"), ("esp32c3-emulator", "rv32imc"):
        with Connection(EmulatedESP32(board_name)) as connection:
            peers = Peers(connection, context.peer_directory)
            connection.repl.run(PRELUDE)
            yield from measure_calls(connection, peers, f", {board_name}")
            for input_count in 8, 64:
                sample_us = measure_further_epoch(connection, f"Adaline({input_count}", input_count)
                task = f"fit, Adaline({input_count}), {board_name}"
                yield peers.compare_time(task, sample_us, "step", input_count)
            yield from measure_esp32_exports(connection, arch)
