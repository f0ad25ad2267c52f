"""A second caller gets the correct answer or RuntimeError, and never corrupts the first one's."""

import pytest

from pinceptron.boards.connection import Connection
from support.on_board import run_program

MODELS = """from pinceptron_device.unknown import Cautious
from pinceptron_device.window import Window
from pinceptron_device.windows import Windowed
low, high = [1.5, 2.5, 0.5], [90.5, 70.5, 80.5]
model = Logistic(3, rate=0.2, ranges=(0, 100))
if {stage!r} == 'window':
    low, high, window = [low] * 4, [high] * 4, Window(3, 4, features=['mean'])
    model = Windowed(window, model)
elif {stage!r} == 'novelty':
    model = Cautious(model)
model.fit([low, high], [0, 1], 2)
assert [model.predict(low), model.predict(high)] == [0, 1]
result = dict(correct=0, wrong=0, refused=0)
def check_prediction(row, label):
    try:
        is_correct = model.predict(row) == label and model.probabilities(row)[label] > 0.5
        return 'correct' if is_correct else 'wrong'
    except RuntimeError:
        return 'refused'
"""
STAGES = pytest.mark.parametrize("stage", ["none", "novelty", "window"])


@STAGES
def test_a_timer_callback_corrupts_no_prediction(pico_connection, stage):
    program = """from machine import Timer
def on_timer(_):
    result[check_prediction(high, 1)] += 1
timer, main_results = Timer(period=2100, tick_hz=1_000_000, callback=on_timer), []
try:
    while result['refused'] < 2 and len(main_results) < 300:
        main_results.append(check_prediction(low, 0))
finally:
    timer.deinit()
result = result, list(set(main_results))"""
    timer_counts, main_results = run_program(pico_connection, MODELS.format(stage=stage) + program)
    assert (
        main_results == ["correct"]
        and timer_counts["correct"] + timer_counts["refused"]
        and not timer_counts["wrong"]
    )


@STAGES
def test_threads_neither_crash_nor_corrupt_predictions(unix_board, stage):
    program = """import _thread, time
thread_counts, finished_threads = [dict(result), dict(result)], []
def run_thread(label):
    for _ in range(5000):
        thread_counts[label][check_prediction((low, high)[label], label)] += 1
    finished_threads.append(label)
_thread.start_new_thread(run_thread, (1,))
run_thread(0)
while len(finished_threads) < 2:
    time.sleep_ms(1)
result = thread_counts"""
    thread_counts = run_program(Connection(unix_board), MODELS.format(stage=stage) + program)
    assert [counts["wrong"] for counts in thread_counts] == [0, 0]
    assert sum(counts["correct"] for counts in thread_counts)


def test_a_model_that_the_other_core_has_locked_refuses_every_call(pico_connection):
    """The emulator has one core, so this sets the second core's flag."""
    program = """flags, result = model.call_state[-4], []
for other_flag in 1, 2, 0:
    flags[1] = other_flag
    for call in (
        lambda: model.predict(low),
        lambda: model.learn(low, 0),
        lambda: model.probabilities(low),
        lambda: model.fit([low, high], [0, 1], 1),
    ):
        try:
            call()
            result.append(['accepted', flags[0], flags[1]])
        except RuntimeError:
            result.append(['refused', flags[0], flags[1]])"""
    expected = [["refused", 0, 1]] * 4 + [["refused", 0, 2]] * 4 + [["accepted", 0, 0]] * 4
    assert run_program(pico_connection, MODELS.format(stage="none") + program) == expected
