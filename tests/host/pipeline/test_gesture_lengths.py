"""Recordings of different lengths are one example each, and a board cuts live gestures alike."""

import json
import shutil
import subprocess

import numpy as np
import pytest

from pinceptron import Model, connect, read_table, samples, train
from pinceptron.errors import InputError
from pinceptron.export import export
from pinceptron.pins import Signals
from pinceptron.pipeline.extractors.segmentation import infer_window_trigger
from pinceptron.pipeline.extractors.window_length import choose_window_length
from pinceptron.pipeline.extractors.window_table import segment_windows
from pinceptron_device.window import Window

RATE_HZ, REST = 250, np.array([30_000, 30_000, 31_000])
WIRING = {"inputs": "adc26,adc27,adc28", "outputs": "12,13,14"}
# Each gesture's turns along x and along y. A push and a pull differ only in their order in time.
TURNS = {"pull": (-1, 0), "push": (1, 0), "still": (0, 0), "zigzag": (1, 2)}
C_MAIN = r"""#include <stdio.h>
#include "wand.h"
int main(void) {
    static wand_stream stream;
    float readings[3];
    for (int index = 0; fread(readings, sizeof readings, 1, stdin); index++)
        if (wand_feed(&stream, readings)) printf("%d %s\n", index, wand_labels[wand_decide()]);
    return 0;
}
"""


def make_recording(name, rng, lengths=(44, 133)):
    """Return a gesture with a random length, after a random time at rest."""
    length = rng.integers(*lengths, endpoint=True)
    lead = rng.integers(length // 4)
    phase = np.clip((np.arange(length) - lead) / (length - lead - 1), 0, 1)[:, None]
    motion = 1500 * np.sin(2 * np.pi * phase * (*TURNS[name], 0))
    return (REST + motion + rng.normal(0, 15, motion.shape)).round()


def make_rest(count, rng):
    return (REST + rng.normal(0, 15, (count, 3))).round()


def write_recordings(path, labeled_recordings):
    blocks = (
        "".join(f"{x:g},{y:g},{z:g},{name}\n" for x, y, z in rows)
        for name, rows in labeled_recordings
    )
    path.write_text(f"# rate: {RATE_HZ} Hz\nx,y,z,label\n" + "\n".join(blocks))
    return path


def write_gestures(path, names, count=12, **options):
    rng = np.random.default_rng(0)
    return write_recordings(path, [(n, make_recording(n, rng, **options)) for n in names * count])


def hold_at_rest(board):
    for pin, reading in enumerate(REST, 26):
        board.set_analog(pin, reading / 65535)


def train_gestures(directory, names, **options):
    table = read_table(write_gestures(directory / "gestures.csv", names))
    window = Window(3, choose_window_length(table))
    return train(table, "unix", window=window, model="logistic", **options).model


@pytest.mark.parametrize(
    ("lengths", "options"), [((44, 133), ()), ((47, 50), ("--window", 49))], ids=["wand", "49"]
)
def test_each_recording_is_one_example(cli, tmp_path, lengths, options):
    names = ["pull", "push", "zigzag"]
    write_gestures(tmp_path / "g.csv", names, lengths=lengths)
    output = cli("train", "g.csv", "--board", "unix", "-o", "g.model", *options).stdout
    assert "27 to train, 9 to test" in output
    assert cli("predict", "g.model", "g.csv").stdout.split() == names * 12
    assert "36 windows  100.00%" in cli("check", "g.model", "g.csv", "--board", "unix").stdout
    trigger = Model.load(tmp_path / "g.model").feature_extractor.config.trigger
    assert f"Trigger: a motion of {trigger:g}" in cli("show", "g.model").stdout


@pytest.mark.pinceptron_boards("unix")
def test_a_deployed_board_answers_each_gesture_once(board, tmp_path):
    names, rng = ["pull", "push", "zigzag"], np.random.default_rng(1)
    model = train_gestures(tmp_path, names, unknown=True)
    played = names * 3
    gap_count = model.feature_extractor.length + 10
    parts = [part for n in played for part in (make_recording(n, rng), make_rest(gap_count, rng))]
    rows = np.vstack([make_rest(20, rng), *parts])
    hold_at_rest(board)
    board.deploy(model, **WIRING, signals=Signals(unknown_pin=15))
    assert [answer.value for answer in board.play(rows) if answer.value] == played
    stream_table = model.read(write_recordings(tmp_path / "live.csv", [("push", rows)]))
    assert model.predict(stream_table).tolist() == played


@pytest.mark.pinceptron_boards("unix")
def test_a_class_at_rest_is_answered_between_gestures(board, tmp_path):
    model, rng = train_gestures(tmp_path, ["pull", "push", "still"]), np.random.default_rng(1)
    rest = make_rest(2 * model.feature_extractor.length + 10, rng)
    rows = np.vstack([rest, make_recording("push", rng), rest, make_recording("pull", rng), rest])
    hold_at_rest(board)
    for teach in (), "9,10,11":
        board.deploy(model, **WIRING, teach=teach)
        answers = [answer.value for answer in board.play(rows) if answer.value]
        assert answers == ["still", "push", "still", "pull", "still"]


@pytest.mark.pinceptron_boards("unix")
def test_options_override_the_stored_trigger(board, tmp_path):
    model = train_gestures(tmp_path, ["pull", "push", "zigzag"])
    hold_at_rest(board)
    for signals, expected in (
        (Signals(trigger=123), 123),
        (Signals(trigger=0), None),
        (Signals(hold=2), None),
    ):
        board.deploy(model, **WIRING, signals=signals)
        assert bool(board.play([REST] * 140)[-1].value) == (expected is None)
        settings = json.loads(board.connect().files.read("pinceptron/settings.json"))
        assert settings["signals"]["trigger"] == expected


def test_a_stream_uses_the_stored_trigger(unix_board, tmp_path):
    model, rng = train_gestures(tmp_path, ["pull", "push"]), np.random.default_rng(1)
    rows = np.vstack([make_rest(300, rng), make_recording("push", rng), make_rest(150, rng)])
    connection = connect(unix_board)
    connection.files.write("g.model", model.to_bytes())
    program = f"""
from pinceptron_device import load
from pinceptron_device.stream import Stream
result = []
for trigger in None, False:
    stream = Stream(load('g.model'), trigger=trigger)
    result.append(list(filter(None, map(stream.add, {rows.astype(int).tolist()}))))
"""
    triggered, continuous = connection.repl.run(program)
    assert triggered == ["push"]
    assert len(continuous) == len(rows) // model.feature_extractor.length


@pytest.mark.parametrize("names", [["pull", "push"], ["pull", "push", "still"]])
def test_exports_segment_as_the_host_does(unix_board, tmp_path, names):
    model, rng = train_gestures(tmp_path, names), np.random.default_rng(1)
    rest = make_rest(150, rng)
    rows = np.vstack([rest, make_recording("push", rng), rest, make_recording("pull", rng), rest])
    table = model.read(write_recordings(tmp_path / "live.csv", [("push", rows)]))
    ends = model.examples(table).lines - table.lines[0]
    expected = [*map(list, zip(ends.tolist(), model.predict(table).tolist(), strict=True))]
    assert [name for _, name in expected if name != "still"] == ["push", "pull"]

    loop = f"result = [[i, decide()] for i, r in enumerate({rows.astype(int).tolist()}) if feed(r)]"
    namespace = {}
    exec(export(model, tmp_path / "plain.py", arch="any").path.read_text() + loop, namespace)
    assert namespace["result"] == expected
    connection = connect(unix_board)
    connection.files.write(
        "wand.mpy", export(model, tmp_path / "wand.mpy", arch="x64").path.read_bytes()
    )
    assert connection.repl.run(f"from wand import decide, feed\n{loop}") == expected

    if not shutil.which("gcc"):
        pytest.skip("gcc is not installed")
    export(model, tmp_path / "wand.h")
    (tmp_path / "main.c").write_text(C_MAIN)
    subprocess.run(["gcc", "-Wall", "-Wextra", "-Werror", "main.c"], cwd=tmp_path, check=True)
    output = subprocess.check_output(tmp_path / "a.out", input=rows.astype("<f4").tobytes())
    assert output.decode().splitlines() == [f"{index} {name}" for index, name in expected]


@pytest.mark.parametrize("amplitudes", [(300,), (300, 600), (0, 300, 600)])
@pytest.mark.parametrize("cycle_count", [2, 12])
def test_a_steady_vibration_has_no_trigger(tmp_path, amplitudes, cycle_count):
    rng, recordings = np.random.default_rng(0), []
    for amplitude in amplitudes * 10:
        phases = 2 * np.pi * (np.arange(64)[:, None] * cycle_count / 64 + rng.random())
        recordings.append((f"a{amplitude}", make_rest(64, rng) + amplitude * np.sin(phases)))
    table = read_table(write_recordings(tmp_path / "fan.csv", recordings))
    assert infer_window_trigger(Window(3, 64), table).trigger is None


def test_a_gentle_gesture_is_not_rest(tmp_path):
    rng, gains = np.random.default_rng(0), {"push": 1, "pull": 1 / 6}
    recordings = [(name, make_recording(name, rng) * gains[name]) for name in [*gains] * 6]
    table = read_table(write_recordings(tmp_path / "g.csv", recordings))
    window = infer_window_trigger(Window(3, 133), table)
    assert not window.has_rest_class and segment_windows(table, window).notes == table.notes


def test_recordings_that_a_trigger_started_are_not_shifted():
    table = samples.make_gestures()
    window = infer_window_trigger(Window(3, 50), table)
    assert window.trigger and np.array_equal(segment_windows(table, window).readings, table.rows)


def test_recordings_below_the_trigger_are_reported(tmp_path):
    table = read_table(write_gestures(tmp_path / "g.csv", ["pull", "push"], count=5))
    assert (
        "no answer for 10 recordings"
        in segment_windows(table, Window(3, 99, trigger=1e5)).notes[-1]
    )
    with pytest.raises(InputError, match="--stride"):
        train(table, "unix", window=Window(3, 99, 10, trigger=400))


def test_four_recordings_of_a_class_leave_one_to_test(unix_connection, tmp_path):
    table = read_table(write_gestures(tmp_path / "g.csv", ["pull", "push"], count=4))
    outcome = train(table, unix_connection, window=Window(3, 133), model="logistic")
    assert (len(outcome.table.rows), outcome.test.targets.tolist()) == (6, [0, 1])
