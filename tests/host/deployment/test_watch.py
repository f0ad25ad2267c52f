"""A deployed board reports its predictions: to `watch`, and to the user's function."""

import json

import numpy as np
import pytest

from pinceptron import Table, train
from pinceptron.errors import BoardError, InputError
from pinceptron.model import Model
from pinceptron.pins import deploy, watch
from pinceptron_device.window import Window

pytestmark = pytest.mark.pinceptron_boards("unix")
on_unix_and_pico = pytest.mark.pinceptron_boards("unix", "pico-emulator")

DOOR = Model.create("logistic", ["pin2"], classes=("shut", 'öffen "now"'), weights=[-1, 3])
SHUT, OPEN = DOOR.classes


def wait_for_status(board, predicate, seconds=10):
    return next(filter(predicate, watch(board.board, every_s=0.02, seconds=seconds)))


@on_unix_and_pico
def test_watching_does_not_stop_the_program(board):
    board.deploy(DOOR, outputs=15, rate=20, wait_s=0)
    for level, answer in enumerate(DOOR.classes):
        board.set(2, level)
        status = wait_for_status(board, lambda status, answer=answer: status.answer == answer)
        assert (status.readings, status.faults, board.level(15)) == ({"pin2": level}, [], level)
        assert status.confidence == pytest.approx(DOOR.probabilities([[level]]).max(), abs=0.01)
    board.wait(0.2)
    assert not board.printed


@pytest.mark.usefixtures("stepped_unix")
def test_the_command_needs_no_outputs(cli, tmp_path):
    DOOR.save(tmp_path / "door.model")
    assert "pinceptron watch" in cli("deploy", "door.model", "--board", "unix").stdout
    command = "watch", "--board", "unix", "--seconds"
    assert "up 0:00:00  pin2=0  -> shut (73% sure)\n" in cli(*command, 0.3).stdout
    lines = [json.loads(line) for line in cli(*command, 1.6, "--json").stdout.splitlines()]
    assert lines[-1]["uptime_s"] > lines[0]["uptime_s"] and lines[-1]["answer"] == SHUT


@pytest.mark.parametrize(
    ("window", "expected"),
    [(None, "adc27"), (Window(2, 8, features=["mean", "spread"]), "adc27 mean")],
)
def test_the_outlying_input_is_named(board, unix_connection, window, expected):
    levels = np.random.default_rng(0).uniform(10000, 50000, 40).repeat(8)
    rows = np.c_[levels, levels].round()
    table = Table.from_arrays(rows, ["ok"] * len(rows), features=["adc26", "adc27"])
    model = train(table, unix_connection, window=window, unknown=True, holdout=0).model
    board.deploy(model, rate=100, wait_s=0)
    for level, answer, name in (0.45, "ok", None), (0.7, "unknown", expected):
        board.set_analog(26, 0.45)
        board.set_analog(27, level)
        board.wait(0.3)
        status = wait_for_status(board, lambda status, answer=answer: status.answer == answer)
        assert status.outlying_input == name


def test_a_regression_shows_its_value(board):
    board.deploy(Model.create("adaline", ["pin2"], regress=True, weights=[2, 4]), wait_s=0)
    status = wait_for_status(board, lambda status: status.answer is not None)
    assert (status.answer, status.confidence) == (2, None)


def test_a_board_with_no_program_times_out_with_a_hint(unix_board, monkeypatch):
    monkeypatch.setattr("pinceptron.deployment.monitor._STATUS_TIMEOUT_S", 0.5)
    with pytest.raises(BoardError, match="pinceptron deploy"):
        next(watch(unix_board))


@pytest.mark.parametrize("statement", ["pass", "raise Exception('no')", "sys.exit()"])
def test_on_change_receives_each_new_prediction_whatever_it_raises(board, tmp_path, statement):
    hook = tmp_path / "hook.py"
    hook.write_text(f"import sys\ndef on_change(answer):\n print('received', answer)\n {statement}")
    board.deploy(DOOR, outputs=15, rate=100, on_change=hook)
    for level in 1, 0:
        board.set(2, level)
        board.expect(15, level)
    board.wait(0.1)
    lines = [line for line in board.printed.splitlines() if line.startswith("received")]
    assert [line.removeprefix("received ") for line in lines] == [SHUT, OPEN, SHUT]
    assert bool(next(watch(board.board)).faults) == (statement != "pass")


def test_on_change_that_hangs_is_suspended(board, tmp_path):
    (tmp_path / "hook.py").write_text("import time\ndef on_change(answer): time.sleep(9999)")
    board.deploy(DOOR, outputs=15, rate=10, fault_pin=14, on_change=tmp_path / "hook.py", wait_s=0)
    board.expect(14, 1, within_s=6)
    board.set(2, 1)
    board.expect(15, 1, within_s=6)
    board.set(2, 0)
    board.expect(15, 0)
    assert "rests" in next(watch(board.board)).faults[0]


def test_on_change_receives_none_when_a_sensor_hangs(board, tmp_path):
    (tmp_path / "hook.py").write_text("def on_change(answer): print('received', answer)")
    (tmp_path / "s.py").write_text(
        "import machine\ndef read():\n while machine.Pin(5)(): pass\n return 0"
    )
    board.deploy(
        Model.create("perceptron", 1), sensor=tmp_path / "s.py", on_change=tmp_path / "hook.py"
    )
    board.set(5, 1)
    board.wait(8.5)
    assert board.printed.splitlines()[-1] == "received None"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def changed(answer): pass", "no function on_change"),
        ("def on_change(answer)", "not Python"),
        ("import absent\ndef on_change(answer): pass", "cannot `import absent`"),
    ],
)
def test_an_invalid_hook_file_is_rejected(unix_connection, tmp_path, source, message):
    (tmp_path / "hook.py").write_text(source)
    with pytest.raises(InputError, match=message):
        deploy(DOOR, unix_connection, on_change=tmp_path / "hook.py")
    assert not unix_connection.files.exists("main.py")
