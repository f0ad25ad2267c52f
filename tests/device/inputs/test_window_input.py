"""Windows, novelty detection and smoothing through a board's pins."""

from types import SimpleNamespace

import numpy as np
import pytest

from pinceptron import Model, read_table, samples, train
from pinceptron.boards.connection import Connection
from pinceptron.errors import InputError
from pinceptron.pins import Recorder, Sample, Signals, deploy
from pinceptron.unknown import Caution
from pinceptron_device.training.example import PackedExample, pack_example
from pinceptron_device.window import Window
from support.paths import EXAMPLES

pytestmark = pytest.mark.pinceptron_boards("unix")

# A square wave whose period, in readings, is set by the level on pin 26.
SQUARE_WAVE_SENSOR = """
from machine import ADC
knob, reading_count = ADC(26), 0
NAMES = ['buzz']
def read():
    global reading_count
    reading_count += 1
    return 1000 * (reading_count // (1 + knob.read_u16() // 10000) % 2) + reading_count % 7
"""

SLOW_SENSOR = """
import machine, time
def read():
    time.sleep_ms(9 * machine.Pin(2)())
    return 0, 0, 1000
"""


def test_a_recording_keeps_only_complete_windows(tmp_path):
    ticks = [*range(6), *range(7, 30)]
    buttons = [0] * 8 + [None] * 9 + [1] + [None] * 11
    recorded_samples = [
        Sample(tick, (tick,), button) for tick, button in zip(ticks, buttons, strict=True)
    ]
    wiring = SimpleNamespace(teach=("button10", "button11"), sensors=())
    sampler = SimpleNamespace(
        features=("adc26",), wiring=wiring, read=lambda: recorded_samples, is_audio=False, rate=50
    )
    recorder = Recorder(sampler, tmp_path / "r.csv", window=4)
    recorder.poll()
    table = read_table(tmp_path / "r.csv")
    assert table.rows.ravel().tolist() == [0, 1, 2, 3, 7, 8, 9, 10, 18, 19, 20, 21]
    assert (table.runs[3:5].tolist(), table.targets[-1], recorder.overrun_count) == ([0, 1], 1, 1)


@pytest.mark.parametrize("rows", [[[0, -5], [65535, -5]], [[-(2**30), 1.5], [2**30, -2.25]]])
def test_a_packed_window_has_16_bits_of_precision_over_its_range(rows):
    unpacked = np.array(list(PackedExample(pack_example(rows * 2, 2, 4), 2)))
    assert (abs(unpacked - rows * 2) <= np.ptp(rows, axis=0) / 32_000).all()
    assert np.ptp(rows) > 65540 or unpacked.tolist() == rows * 2


def test_windows_are_taught_by_button_and_pulled(board, tmp_path):
    (tmp_path / "buzzer.py").write_text(SQUARE_WAVE_SENSOR)
    signals = Signals(window=24, unknown_pin=15)
    options = {"sensor": tmp_path / "buzzer.py", "teach": "10,11", "outputs": 14, "rate": 60}
    board.deploy(**options, classes="high,low", signals=signals)
    for button, knob in (10, 0), (11, 0.4):
        board.set_analog(26, knob)
        board.press(button, seconds=4)
    board.expect(14, 1, within_s=10)
    board.power_cycle()
    for knob, low, unknown in (0.4, 1, 0), (0.9, 0, 1), (0, 0, 0):
        board.set_analog(26, knob)
        board.expect(14, low, within_s=5)
        board.expect(15, unknown, within_s=5)

    pulled = board.pull()
    table = read_table(pulled.save(tmp_path / "m.model")["examples"])
    assert set(np.bincount(table.runs)) == {24} and table.features == ("buzz",)
    answers = pulled.model.predict(table.rows.reshape(-1, 24, 1))
    assert answers.tolist() == np.take(table.classes, table.targets[::24]).tolist()
    assert board.deploy(**options, classes="high,low", signals=signals, wait_s=0).resumed
    assert not board.deploy(**options | {"rate": 20}, classes="high,low", signals=signals).resumed
    board.deploy(pulled.model, **options, signals=Signals(unknown_pin=15))
    board.set_analog(26, 0.4)
    board.expect(14, 1, within_s=5)


@pytest.mark.parametrize(("teach", "outputs"), [("10", ()), ("10,11", "13,14")])
def test_rows_are_taught_with_novelty_detection(board, teach, outputs):
    board.deploy(inputs="adc26", teach=teach, outputs=outputs, signals=Signals(unknown_pin=15))
    for button, level in zip(map(int, teach.split(",")), (0.2, 0.4), strict=False):
        board.set_analog(26, level)
        board.press(button, seconds=0.3)
    board.set_analog(26, 0.9)
    board.expect(15, 1, within_s=5)
    assert board.pull().model.predict([[59000]]).tolist() == ["unknown"]
    board.power_cycle()
    board.expect(15, 1)
    board.set_analog(26, 0.2)
    board.expect(15, 0)
    tolerant_signals = Signals(unknown=Caution(tolerance=2), unknown_pin=15)
    assert board.deploy(
        inputs="adc26", teach=teach, outputs=outputs, signals=tolerant_signals
    ).resumed
    pulled = board.pull()
    assert pulled.examples and pulled.model.novelty_detector.tolerance == 512


def test_hold_smoothing_ignores_a_short_pulse(board):
    switch = Model.create("perceptron", ["pin2"], weights=[-0.5, 1])
    board.set(2, 1)
    board.deploy(switch, outputs=15, signals=Signals(hold=100))
    board.expect(15, 1)
    board.set(2, 0)
    board.wait(0.2)
    assert board.level(15) == 1
    board.expect(15, 0, within_s=5)


def test_a_sensor_too_slow_for_the_rate_is_reported(board, tmp_path):
    slow = tmp_path / "slow.py"
    slow.write_text(SLOW_SENSOR)
    model = train(
        samples.make_gestures(("lift", "push")), board.connect(), window=Window(3, 50)
    ).model
    board.set(2, 1)
    with pytest.raises(InputError, match="too long for 200 a second"):
        board.deploy(model, sensor=slow, outputs="14,15", rate=200)
    board.set(2, 0)
    board.deploy(model, sensor=slow, outputs="14,15", rate=200)
    board.set(2, 1)
    board.wait(2.5)
    assert "windows that overran: 4" in board.printed
    assert board.level(14) == board.level(15) == 0


def test_a_window_step_allocates_nothing(unix_board):
    connection, table = Connection(unix_board), samples.make_gestures(("lift", "push"))
    model = train(table, connection, window=Window(3, 50), unknown=True).model
    connection.files.write("m", model.to_bytes())
    assert (
        connection.repl.run(f"""
import micropython
from pinceptron_device import Pins, load
from pinceptron_device.motion import Motion
from pinceptron_device.smoothing import Vote
from pinceptron_device.watcher import Watcher
def run_watcher(rows):
    pins = Pins(sensor=lambda: rows[0])
    watcher = Watcher(pins, load('m'), rate=1, trigger=Motion(100), smooth=Vote(3))
    micropython.heap_lock()
    for row in rows:
        watcher.source.stream.poll_clock()
        watcher.step(row)
    micropython.heap_unlock()
    return watcher.answer
result = run_watcher({[[0, 0, 0], *table.rows[:50].astype(int).tolist()]})
""")
        == "lift"
    )


def test_the_wand_example_waits_for_a_movement(board):
    board.run(EXAMPLES / "magic_wand.py")
    board.press(10, seconds=0.3)
    board.set(11, 0)
    board.wait(0.3)
    board.set_analog(27, 0.5)
    board.wait(0.3)
    board.set(11, None)
    board.wait(1.5)
    examples = board.pull("wand.model").examples
    assert [example.label for example in examples] == ["shake"] * 50


@pytest.mark.parametrize(
    ("has_window", "options", "expected_message"),
    [
        (True, {"rate": None}, "as fast as they were recorded"),
        (True, {"signals": Signals(unknown_pin=14)}, "Train it with --unknown"),
        (True, {"signals": Signals(window=9)}, "has its own window"),
        (True, {"signals": Signals(trigger=5, vote=3)}, "stands alone"),
        (True, {"signals": Signals(trigger=-1)}, "trigger's level"),
        (True, {"inputs": "adc26"}, "The model takes 'ax'"),
        (False, {"signals": Signals(trigger=5)}, "Add --window"),
        (False, {"signals": Signals(hold=0)}, "hold must be"),
        (False, {"signals": Signals(window=4000)}, "no room for examples"),
        (False, {"signals": Signals(unknown=True), "outputs": "13,14,pwm15"}, "plain pin"),
    ],
)
def test_invalid_signal_options_are_refused(unix_connection, has_window, options, expected_message):
    table, defaults = samples.make_gestures(("lift", "push"), 5), {"inputs": "adc26,adc27,adc28"}
    model = train(table, unix_connection, window=Window(3, 50), epochs=1).model
    defaults |= {"outputs": 15, "rate": 50, "teach": () if has_window else "10,11"}
    with pytest.raises(InputError, match=expected_message):
        deploy(model if has_window else None, unix_connection, **defaults | options)
    assert not unix_connection.files.exists("main.py")
