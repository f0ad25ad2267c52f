"""A deployed board keeps its examples of lowest confidence, and `pull` writes them as a table."""

import numpy as np
import pytest

from pinceptron import Model, read_table, samples, train
from pinceptron.boards.connection import Connection
from pinceptron.pins import deploy, pull
from pinceptron_device.window import Window
from support.on_board import run_with_private_names

pytestmark = pytest.mark.pinceptron_boards("unix")

LIGHT = Model.create(
    "logistic", ["adc26"], classes=("night", "day"), ranges=(0, 65535), weights=[0, 2]
)
# Steps through a deployed program's seconds without waiting for them.
SIMULATE_SECONDS = """import micropython, os
from pinceptron_device import uncertainty_sampler, standalone
controller = standalone.create_controller(standalone.read_settings())
(sampler,) = controller.observers
def run_second(*rows):
    for row in rows:
        for index in range(len(row)):
            controller.pins.latest[index] = row[index]
        controller.step(controller.pins.latest)
    sampler.on_second()
"""


def test_the_table_is_labelled_and_trained_on(board, cli, tmp_path):
    board.deploy(LIGHT, wait_s=0)
    for light in 0.05, 0.48, 0.95, 0.53:
        board.set_analog(26, light)
        board.wait(2.1)
    board.deploy(LIGHT, outputs=15, wait_s=0)
    table = board.pull().save(tmp_path / "light.model")["least_sure"]
    header, *rows = table.read_text().splitlines()
    lights = [float(row.removesuffix(",")) for row in rows]
    assert header == "adc26,label" and lights[:2] == [31457, 34734]

    labelled = [f"{light},{'day' if light > 40000 else 'night'}" for light in lights]
    table.write_text("\n".join([header, *labelled]))
    cli("train", table, "--resume", "light.model", "--board", "unix", "-o", "better.model")
    assert Model.load(tmp_path / "better.model").checksum != LIGHT.checksum


def test_the_example_count_and_the_write_rate_are_bounded(unix_board):
    connection = Connection(unix_board)
    deploy(LIGHT, connection)
    writes = connection.repl.run(f"""{SIMULATE_SECONDS}
result = []
uncertainty_sampler.open = lambda *arguments: result.append(time) or open(*arguments)
for time in range(7300):
    run_second([32768 + (20000 - 2 * time) * (1 if time % 2 else -1)])
controller.close()""")
    assert writes == [60, 3661, 7262, 7299]
    margins = [abs(example.readings[0] - 32768) for example in pull(connection).least_sure]
    assert len(margins) == 32 and max(margins) < 5600


def test_a_long_period_of_low_confidence_displaces_no_other_example(unix_board):
    connection = Connection(unix_board)
    deploy(LIGHT, connection)
    connection.repl.run(f"""{SIMULATE_SECONDS}
run_second([20000])
for time in range(3000): run_second([33000 + time % 101])
controller.close()""")
    assert pull(connection).least_sure[-1].readings == (20000,)


def test_a_complete_window_is_sampled_without_allocation(each_board, tmp_path, unix_connection):
    table = samples.make_gestures(("lift", "push"))
    model = train(table, unix_connection, window=Window(3, 50, trigger=0), unknown=True).model
    shake = samples.make_gestures(("shake",), count=1).rows[:50].astype(int)
    (tmp_path / "still.py").write_text("def read(): return 0, 0, 0")
    connection = Connection(each_board)
    deploy(model, connection, sensor=tmp_path / "still.py", rate=50)
    connection.repl.run(f"""{SIMULATE_SECONDS}
rows = {shake.tolist()}
run_second(*rows[:7])
controller.source.stream.restart()
def run_with_heap_locked(*rows):
    micropython.heap_lock()
    try:
        for row in rows: controller.step(row)
        sampler.on_second()
    finally: micropython.heap_unlock()
run_with_heap_locked(*rows)
controller.close()""")
    table_path = pull(Connection(each_board)).save(tmp_path / "m.model")["least_sure"]
    table_path.write_text(table_path.read_text().replace(",\n", ",shake\n"))
    sampled_rows = read_table(table_path).rows
    inputs, _ = model.feature_extractor.scaling.scale_exactly(shake.astype(float))
    assert np.array_equal(model.feature_extractor.scaling.scale_exactly(sampled_rows)[0], inputs)


def test_a_write_waits_for_a_gesture_to_end_and_reports_no_overrun(pico, tmp_path, unix_connection):
    model = train(
        samples.make_gestures(("lift", "push")), unix_connection, window=Window(3, 50)
    ).model
    (tmp_path / "still.py").write_text("def read(): return 0, 0, 0")
    connection = Connection(pico)
    deploy(model, connection, sensor=tmp_path / "still.py", rate=50)
    program = f"""{SIMULATE_SECONDS}
import time
def run_steps(duration_ms):
    start_ms = time.ticks_ms()
    while time.ticks_diff(time.ticks_ms(), start_ms) < duration_ms:
        controller.step()
        time.sleep_ms(1)
controller.source.stream.trigger = lambda readings: True
sampler._seconds_until_write, sampler._is_unsaved = 0, True
run_steps(300)
sampler.on_second()
was_deferred = sampler._is_unsaved
controller.source.stream.trigger = None
sampler.on_second()
run_steps(100)
result = was_deferred, sampler._is_unsaved, controller.faults.count"""
    assert run_with_private_names(connection, program) == [True, False, 0]


def test_training_or_another_model_clears_the_examples(board):
    board.deploy(inputs="adc26", teach="10,11", outputs=15)
    for button, light in (10, 0.8), (11, 0.2):
        board.set_analog(26, light)
        board.press(button, seconds=0.2)
    board.expect(15, 1)
    board.set_analog(26, 0.5)
    board.wait(0.2)
    assert board.pull().least_sure[0].readings == (32768,)
    board.set_analog(26, 0.3)
    board.power_cycle()
    board.press(11, seconds=0.2)
    board.wait(1.5)
    assert {example.readings for example in board.pull().least_sure} <= {(19660,)}
    deploy(LIGHT, board.connect())
    assert not board.pull().least_sure
