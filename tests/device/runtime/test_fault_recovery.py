"""A deployed board recovers from faults, and shows the fault state while it has no readings."""

import subprocess
import sys

import pytest

from pinceptron import samples, train
from pinceptron.boards.connection import Connection
from pinceptron.model import Model
from pinceptron.pins import Signals, deploy, watch
from pinceptron_device.window import Window
from support.on_board import run_with_private_names
from support.pty_bridge import PtyBridge

pytestmark = pytest.mark.pinceptron_boards("unix")
on_unix_and_pico = pytest.mark.pinceptron_boards("unix", "pico-emulator")

ALWAYS_ON = Model.create("perceptron", 1, weights=[1, 1])
GATE = Model.create("perceptron", ["pin2", "pin3"], weights=[-1.5, 1, 1])
BROKEN, FAULT, OUTPUT = 5, 14, 15


@pytest.fixture
def sensor(tmp_path):
    """Writes a sensor's file, which runs the statement `failure` while pin BROKEN is high."""

    def write_sensor(failure="pass", at_start="pass", value="1"):
        (tmp_path / "sensor.py").write_text(
            f"import machine, sys, time\nbroken = machine.Pin({BROKEN}, machine.Pin.IN)\n"
            f"if broken(): {at_start}\n"
            f"def read():\n if broken(): {failure}\n return {value}"
        )
        return tmp_path / "sensor.py"

    return write_sensor


def expect_fault_state(board, is_faulted, within_s=2):
    board.expect(FAULT, is_faulted, within_s)
    board.expect(OUTPUT, 1 - is_faulted)


@pytest.mark.parametrize(
    "failure",
    [
        "raise Exception('checksum')",
        "raise OSError(5)",
        "raise BaseException",
        "sys.exit()",
        "return None",
        "return '7'",
        "return [None]",
        "return 1, 2",
        "return float('nan')",
    ],
)
def test_the_board_recovers_when_the_sensor_does(board, sensor, failure):
    board.deploy(ALWAYS_ON, sensor=sensor(failure), outputs=OUTPUT, fault_pin=FAULT, wait_s=0)
    for broken in 0, 1, 0, 1, 0:
        board.set(BROKEN, broken)
        expect_fault_state(board, broken)
    board.wait(0.05)
    assert board.printed.count("pinceptron:") == 1


def test_a_sensor_that_fails_at_start_up_is_reloaded(board, sensor):
    board.set(BROKEN, 0)
    slow = sensor(at_start="raise OSError(19)")
    board.deploy(ALWAYS_ON, sensor=slow, outputs=OUTPUT, fault_pin=FAULT, rate=10, wait_s=0)
    board.set(BROKEN, 1)
    board.power_cycle(wait_s=0)
    expect_fault_state(board, 1)
    board.set(BROKEN, 0)
    expect_fault_state(board, 0)


@pytest.mark.pinceptron_boards
@pytest.mark.parametrize(
    ("pinceptron_board", "timers"),
    [("unix", "run"), ("pico-emulator", "run"), ("pico-emulator", "stop")],
)
def test_a_hang_ends_in_the_fault_state_and_a_restart(board, sensor, timers):
    """A callback that never returns blocks all others, as a hang in the firmware does."""
    hang = "time.sleep(9999)"
    if timers == "stop":
        hang = f"__import__('micropython').schedule(lambda _: {hang}, 0); {hang}"
    board.set(BROKEN, 0)
    board.deploy(ALWAYS_ON, sensor=sensor(hang), outputs=OUTPUT, fault_pin=FAULT, rate=10, wait_s=0)
    board.expect(OUTPUT, 1)
    board.set(BROKEN, 1)
    expect_fault_state(board, 1, within_s=5)
    board.set(BROKEN, 0)
    board.expect(OUTPUT, 1, within_s=5)
    assert not board.level(FAULT)
    assert next(watch(board.board)).last_fault == "restarted after a hang"


@on_unix_and_pico
def test_interrupting_a_hang_stops_the_watchdog(board, sensor):
    board.set(BROKEN, 0)
    board.deploy(ALWAYS_ON, sensor=sensor("time.sleep(9999)"), outputs=OUTPUT, rate=10, wait_s=0)
    board.expect(OUTPUT, 1)
    board.set(BROKEN, 1)
    board.wait(0.3)
    repl = board.connect().repl
    repl.run("value = 42")
    board.wait(4)
    assert repl.run("result = value") == 42 and not repl.retry_count


def test_an_mpremote_session_outlasts_the_watchdog_timeout(unix_board):
    deploy(GATE, unix_board, outputs=OUTPUT)
    unix_board.power_cycle()
    next(watch(unix_board))
    with PtyBridge(unix_board) as bridge:
        code = "import time; time.sleep(4); print(6 * 7)"
        command = [sys.executable, "-m", "mpremote", "connect", bridge.port, "exec", code]
        assert "42" in subprocess.run(command, capture_output=True, text=True, timeout=30).stdout


def test_a_slow_rate_is_no_hang(board):
    board.deploy(GATE, rate=0.1)
    board.wait(3)
    status = next(watch(board.board))
    assert status.uptime_s >= 3 and not status.fault_count


@pytest.mark.parametrize("window", [None, 8])
def test_a_faulted_detector_raises_its_alarm(board, sensor, window):
    """It fails at every fifth reading, which is too often for any window."""
    flaky = sensor("1 // next(counter)" if window else "1 // 0", value="1000")
    flaky.write_text(flaky.read_text() + "\nturns = (index % 5 for index in range(9999))")
    board.deploy(sensor=flaky, teach=10, outputs=OUTPUT, signals=Signals(window, unknown=True))
    board.press(10, seconds=1)
    board.wait(1.5)
    assert not board.level(OUTPUT)
    board.set(BROKEN, 1)
    board.expect(OUTPUT, 1)
    for _ in range(30):
        board.wait(0.02)
        assert board.level(OUTPUT)
    board.set(BROKEN, 0)
    board.expect(OUTPUT, 0)


def test_windows_that_always_overrun_are_a_fault(board, sensor):
    model = train(
        samples.make_gestures(("lift", "push")), board.connect(), window=Window(3, 50)
    ).model
    slow = sensor("time.sleep_ms(30)", value="0, 0, 1000")
    board.deploy(model, sensor=slow, fault_pin=FAULT, rate=100)
    for broken in 0, 1, 0:
        board.set(BROKEN, broken)
        board.expect(FAULT, broken, within_s=8)


def test_a_damaged_model_is_a_fault(board):
    board.deploy(GATE, outputs=OUTPUT, fault_pin=FAULT, wait_s=0)
    (board.board.storage / "pinceptron/given-1.model").write_bytes(b"damaged")
    board.power_cycle(wait_s=0)
    expect_fault_state(board, 1)
    assert "cannot load" in next(watch(board.board)).faults[0]


@pytest.mark.parametrize("inputs", ["pin2,pin3", "adc26,adc27"])
def test_the_deployed_loop_allocates_nothing(each_board, inputs):
    model = Model.create("logistic", inputs.split(","), ranges=(0, 1), weights=[1, 1, 1])
    connection = Connection(each_board)
    deploy(model, connection, outputs=OUTPUT, fault_pin=FAULT)
    source = """import gc
from pinceptron_device import standalone
controller = standalone.create_controller(standalone.read_settings())
supervisor, allocated_bytes = controller.supervisor, [0, 0, 0]
class HeapMeter:
    def on_step(self, answer): pass
    def close(self): pass
    def on_second(self):
        allocated_bytes[supervisor.console.uptime_s % 3] = gc.mem_alloc()
        if supervisor.console.uptime_s == 2: raise KeyboardInterrupt
        supervisor._second_ms -= 900
supervisor._second_ms -= 900
controller.observers += (HeapMeter(),)
try: supervisor.run(None)
except KeyboardInterrupt: pass
result = allocated_bytes[2] - allocated_bytes[1], controller.faults.count"""
    assert run_with_private_names(connection, source) == [0, 0]


def test_the_taught_model_still_predicts_if_the_trainer_exceeds_the_heap(unix_board):
    connection = Connection(unix_board)
    deploy(None, connection, inputs="adc26", teach="10,11", classes="day,night", outputs=15)
    start = """from pinceptron_device import standalone, trainer
settings = standalone.read_settings()
"""
    connection.repl.run(f"""{start}teacher = standalone.create_controller(settings).model
teacher.teach((9000,), "day")
teacher.teach((1000,), "night")
teacher.save()""")
    answers, faults = connection.repl.run(f"""{start}def exhaust_heap(*_):
    raise MemoryError
trainer.Trainer._load_saved_model = exhaust_heap
board = standalone.create_controller(settings)
result = [board.step((8000,)), board.step((2000,))], board.faults.active""")
    assert answers == ["day", "night"] and "no room to teach" in faults["save"]


def test_a_low_example_capacity_is_reported(unix_board):
    connection = Connection(unix_board)
    signals = Signals(window=3000)
    deploy(None, connection, inputs="adc26", teach="10,11", outputs=15, rate=500, signals=signals)
    faults = connection.repl.run("""from pinceptron_device import standalone
board = standalone.create_controller(standalone.read_settings())
board.buttons.pending_label = 0
board.buttons.add_example([(index,) for index in range(3000)])
result = board.faults.active""")
    assert "only 3 examples a class fit" in faults["capacity"]
