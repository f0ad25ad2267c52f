"""A deployed board's edge-to-output latency, loop time and heap."""

from collections.abc import Iterator

from pinceptron.boards.connection import Connection
from pinceptron.boards.pico.board import EmulatedPico
from pinceptron.model import Model
from pinceptron.pins import Signals, deploy

from ..context import BenchmarkContext, time_statement_us
from ..measurement import Measurement

_DURATION_S = 1.1  # covers each of the supervisor's background tasks at least once
_PLL_SYS_KEY, _PLL_FBDIV_OFFSET = 0x40028, 8
_ASSEMBLE = """from pinceptron_device import standalone
controller = standalone.create_controller(standalone.read_settings())
"""
_TEACH = """for n in range(60):
 controller.model.teach((9000 * (n % 3) + 31 * n, 9000 * (n % 3 == 1) + 17 * n), n % 3)
controller.model.load_training_code()  # as the buttons do in the pause before training
from time import ticks_diff, ticks_ms
learning_ms = ticks_ms()
controller.model.finish()
learning_ms = ticks_diff(ticks_ms(), learning_ms)
controller.model.save()
"""
_START_SENSOR = """while controller.source.poll_readings() is None: pass
"""
_HEAP = """import gc
gc.collect()
before = gc.mem_alloc()
{work}controller.step()
def clear_stack(n): return n and clear_stack(n - 1)
clear_stack(20)
gc.collect()
result = gc.mem_alloc() - before
"""


def run_benchmarks(context: BenchmarkContext) -> Iterator[Measurement]:
    gate = Model.create("perceptron", ["pin2", "pin3"], weights=[-1.5, 1, 1])
    with context.connect_pico() as connection:
        deploy(gate, connection, outputs=15)
        yield Measurement("Running a gate: heap", _measure_heap(connection, ""), "B")
        yield Measurement("Running a gate: one step", _measure_step_us(connection), "us")
        assert isinstance(connection.board, EmulatedPico)
        yield Measurement(
            "Running a gate: edge to edge, worst", _measure_latency_us(connection.board), "us"
        )

    with context.connect_pico() as connection:
        deploy(None, connection, inputs="adc26,adc27", teach="10,11,12", outputs="13,14,15")
        yield Measurement("Teaching by button: heap", _measure_heap(connection, _TEACH), "B")
        learning_ms = connection.repl.run("result = learning_ms")
        yield Measurement("Teaching by button: one step", _measure_step_us(connection), "us")
        yield Measurement("Teaching by button: learning 60 examples", learning_ms, "ms")

    with context.connect_pico() as connection:
        assert isinstance(connection.board, EmulatedPico)
        bus = connection.board.buses.i2c
        assert bus
        bus.set_presence(0x68, True)
        bus.write_registers(0x68, 0x72, b"\x00\x18\x00\x68")  # four frames, always; and the ID
        deploy(None, connection, sensor="mpu6050", teach="10,11", signals=Signals(window=50))
        setup, statement = _ASSEMBLE + _START_SENSOR, "controller.source.poll_readings()"
        time_us = time_statement_us(connection, setup, statement)
        yield Measurement("An MPU-6050: one reading from its FIFO", time_us, "us")

    with context.connect_pico() as connection:
        yield Measurement(
            "Sleeping, softmax 8-3: from waking to the output", _measure_wake_ms(connection), "ms"
        )


def _measure_wake_ms(connection: Connection) -> float:
    """Time from the end of `lightsleep`, at which the chip restarts its PLL, to the new output."""
    weights = [[0, *[0] * 8], [-1, 3, *[0] * 7], [-3, *[0] * 8]]
    columns = [f"pin{number}" for number in range(2, 10)]
    model = Model.create("logistic", columns, classes=("a", "b", "c"), weights=weights)
    deploy(model, connection, outputs="13,14,15", every="3s")
    pico = connection.board
    assert isinstance(pico, EmulatedPico)
    pico.power_cycle()
    while not pico.get_level(13):
        pico.wait(0.05)
    pico.set_digital_input(2, 1)
    pll, wake_times_s, output_times_s = pico.mcu.peripherals[_PLL_SYS_KEY], [], []
    write_register = pll.write_uint32

    def record_wake(offset: int, value: int) -> None:
        if offset == _PLL_FBDIV_OFFSET:
            wake_times_s.append(pico.get_time_s())
        write_register(offset, value)

    pll.write_uint32 = record_wake  # type: ignore[method-assign]
    pico.mcu.gpio[14].add_listener(lambda *_: output_times_s.append(pico.get_time_s()))
    pico.wait(3.5)
    output_s = output_times_s[0]
    return 1000 * min(output_s - time_s for time_s in wake_times_s if time_s < output_s)


def _measure_heap(connection: Connection, program: str) -> int:
    connection.repl.soft_reset()
    return int(connection.repl.run(_HEAP.format(work=_ASSEMBLE + program)))


def _measure_step_us(connection: Connection) -> float:
    return time_statement_us(connection, _ASSEMBLE, "controller.step()")


def _measure_latency_us(pico: EmulatedPico) -> float:
    """Each edge follows the previous response closely, so that it meets a background task."""
    pico.power_cycle()
    gpio, changes = pico.mcu.gpio, []
    gpio[2].set_input_value(True)
    gpio[3].set_input_value(True)
    gpio[15].add_listener(lambda *_: changes.append(pico.get_time_s()))
    while not gpio[15].output_value and pico.get_time_s() < 60:
        pico.wait(0.005)
    delays: list[float] = []
    end_s = pico.get_time_s() + _DURATION_S
    while (start_s := pico.get_time_s()) < end_s:
        changes.clear()
        gpio[3].set_input_value(len(delays) % 2 == 1)
        while not changes:
            pico.wait(5e-6)
        delays.append(changes[0] - start_s)
        pico.wait(len(delays) % 8 * 1e-5)
    return max(delays) * 1e6
