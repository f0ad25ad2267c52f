"""Novelty detection, smoothing, and the timing of live windows."""

import json
from itertools import pairwise

import numpy as np
import pytest

from pinceptron import Model, Table, check, samples, train
from pinceptron.boards.connection import Connection
from pinceptron.crosscheck.replay import check_replay
from pinceptron.errors import InputError
from pinceptron.pipeline.taught_examples import load_replay_buffer
from pinceptron.unknown import Caution
from pinceptron_device.smoothing import Hold, Vote
from pinceptron_device.storage import modelfile
from pinceptron_device.window import Window

GESTURES = samples.make_gestures(count=1).classes

# A mock clock, and a mock model whose prediction is its buffered readings.
STREAM_PRELUDE = """
from pinceptron_device import stream
from pinceptron_device.motion import Motion
clock = [0]
stream.ticks_us = lambda: clock[0]
class Echo:
    rate = trigger = has_rest_class = None
    def __init__(self, length, stride):
        self.feature_config, self.length, self.stride, self.held = self, length, stride, []
    def add(self, readings):
        self.held.append(readings[0])
    def decide(self):
        return self.held[-self.length:]
def poll(live, times):
    for clock[0] in times:
        if answer := live.poll(lambda: clock):
            yield answer
"""


@pytest.fixture
def unix(unix_board):
    return Connection(unix_board)


def make_blobs(centers, count=60, seed=0):
    rows = np.random.default_rng(seed).normal(np.repeat(centers, count, axis=0), 20).round()
    return Table.from_arrays(rows, np.repeat(range(len(centers)), count))


@pytest.mark.parametrize("name", GESTURES)
def test_single_class_trains_a_detector(unix, name):
    test_table = samples.make_gestures(count=20, seed=1)
    training_data = samples.make_gestures([name], count=15)
    outcome = train(training_data, unix, window=Window(3, 50), unknown=True, test=test_table)
    assert outcome.model.is_detector and outcome.test.classes == (name, "unknown")
    assert min(outcome.test_score.recall) >= 0.9


def test_outliers_are_unknown(unix):
    centers = [(100, 100), (400, 100), (100, 400)]
    model = train(make_blobs(centers), unix, model="logistic", unknown=True).model
    outliers = [(400, 400), (100, -200), (10**9, 100)]
    assert model.predict(centers + outliers).tolist() == [0, 1, 2] + ["unknown"] * 3
    assert check(model, make_blobs(centers, 300, seed=1), unix).score.accuracy > 0.99
    plain_model = train(make_blobs(centers), unix, model="logistic").model
    with pytest.raises(InputError, match="no example of '2'"):
        train(make_blobs(centers).take(slice(120)), unix, model=plain_model, unknown=True)
    tolerant_model = train(
        make_blobs(centers), unix, model="logistic", unknown=Caution(tolerance=4)
    ).model
    assert tolerant_model.predict([(100, -100)]).tolist() == [0]


def test_one_outlying_feature_is_unknown(unix):
    model = train(make_blobs([[500] * 60]), unix, unknown=True).model
    assert model.predict([[500] * 60, [500] * 59 + [5000]]).tolist() == [0, "unknown"]


def make_vibration(count, amplitude=1, seed=0):
    return np.random.default_rng(seed).normal(0, 7 * amplitude, (count, 64, 3)).round() + 1000


def test_transient_during_teaching_does_not_widen_the_detector(connection):
    training_data = make_vibration(9)
    training_data[3, 30:] += 100
    connection.repl.run("""from pinceptron_device.signal_teacher import SignalTeacher
from pinceptron_device.window import Window
teacher = SignalTeacher(3, path="hum", classes=["normal"], window=Window(3, 64), unknown=True)""")
    for window in training_data:
        connection.repl.run(f"teacher.teach({window.astype(int).tolist()}, 'normal')")
    while connection.repl.run("result = teacher.practise()"):
        pass
    connection.repl.run("teacher.save()")
    connection.repl.soft_reset()  # as `pull` does: the teacher's heap is fragmented
    model = Model.from_bytes(connection.files.read("hum"))
    check_replay(model, load_replay_buffer(model))
    assert (
        set(model.predict(training_data))
        == set(model.predict(make_vibration(10, seed=1)))
        == {"normal"}
    )
    assert set(model.predict(make_vibration(10, amplitude=4, seed=2))) == {"unknown"}


def test_offset_in_overlapping_windows_does_not_widen_the_detector(unix):
    training_data = make_vibration(24)
    training_data[3:5] += 300
    table = Table.from_arrays(training_data.reshape(-1, 3), ["normal"] * 24 * 64)
    model = train(table, unix, window=Window(3, 64), unknown=True, holdout=0).model
    assert set(model.predict(make_vibration(10, seed=1))) == {"normal"}
    assert set(model.predict(make_vibration(10, amplitude=3, seed=2))) == {"unknown"}


def test_detector_with_two_examples_rejects_outliers(unix):
    assert unix.repl.run("""from pinceptron_device.unknown import Detector
model = Detector(2)
model.fit([(800, 720), (810, 729)])
result = [model.predict(row) for row in ((805, 725), (200, 180))]""") == ["normal", "unknown"]


def test_low_confidence_prediction_is_unknown(unix):
    table = make_blobs([(100,), (140,)], 200)
    outcome = train(table, unix, unknown=Caution(confidence=0.8))
    assert outcome.model.predict([[90], [120], [150]]).tolist() == [0, "unknown", 1]
    assert outcome.test_score.confusion[:2, 2].all()
    with pytest.raises(InputError, match="confidence needs the model logistic"):
        train(table, unix, model="perceptron", unknown=Caution(confidence=0.8))


def test_detector_fitted_on_the_board_equals_the_hosts(unix):
    table = make_blobs([(100, 900)])
    predictions = unix.repl.run(f"""
from pinceptron_device import load
from pinceptron_device.unknown import Detector
fan = Detector(2)
before = fan.predict((0, 0))
fan.fit({table.rows.astype(int).tolist()})
fan.save('m')
result = [before] + [load('m').predict(row) for row in ((110, 890), (110.5, 1050.0))]
""")
    assert predictions == ["unknown", "normal", "unknown"]
    board_model, outcome = (
        Model.from_bytes(unix.files.read("m")),
        train(table, unix, unknown=True, holdout=0),
    )
    assert (
        board_model.is_detector
        and board_model.novelty_detector.pack_section()
        == outcome.model.novelty_detector.pack_section()
    )


def test_malformed_novelty_section_is_rejected():
    model = Model.create("perceptron", 1)
    for section in (b"", bytes(29), bytes(20) + b"\xff" * 8, b"\x01" + bytes(27)):
        model.sections[modelfile.NOVELTY] = section
        with pytest.raises(ValueError, match="unknown are malformed"):
            Model.from_bytes(model.to_bytes())


def test_commands_train_a_detector_and_expect_unknown_for_other_labels(cli, tmp_path):
    for name, center in (("quiet", 100), ("rattle", 300)):
        np.savetxt(tmp_path / f"{name}.csv", make_blobs([(center, 50)]).rows, "%d", ",")
    options = ("--label-from-name", "--board", "unix")
    assert "add --unknown" in cli("train", "quiet.csv", *options, status=2).stderr
    output = cli(
        "train", "quiet.csv", *options, "--unknown", "--test", "rattle.csv", "-o", "m"
    ).stdout
    assert "not taught 'rattle'" in output
    result = json.loads(cli("check", "m", "quiet.csv", "rattle.csv", *options, "--json").stdout)
    assert result["confusion"] == [[60, 0], [0, 60]]
    assert set(cli("predict", "m", "rattle.csv").stdout.split()) == {"unknown"}
    assert "beyond this distance" in cli("show", "m").stdout
    assert "than 'quiet'" in cli("train", "rattle.csv", *options, "--resume", "m", status=2).stderr


def test_board_reads_an_emoji_label(unix):
    unix.files.write("m", Model.create("perceptron", 1, classes=["no", "👋"]).to_bytes())
    program = "from pinceptron_device import load\nresult = list(load('m').predict([0]).encode())"
    assert bytes(unix.repl.run(program)).decode() == "👋"


def test_hold_and_vote_filter_predictions():
    assert "".join(map(Hold(3), "abbabbbab")) == "aaaaaabbb"
    assert "".join(map(Vote(3), "abbabaaca")) == "aabbbaaaa"


@pytest.mark.parametrize("smoother", [Hold(10), Vote(60)])
def test_smoothing_removes_oscillation_at_a_boundary(smoother):
    noisy_ramp = np.linspace(-3, 3, 600) + np.random.default_rng(0).normal(0, 1, 600)
    predictions = (noisy_ramp > 0).tolist()
    smoothed = list(map(smoother, predictions))
    assert sum(a != b for a, b in pairwise(predictions)) > 80
    assert sum(a != b for a, b in pairwise(smoothed)) == 1


def test_polling_keeps_a_rate_with_a_fractional_period(unix):
    times = unix.repl.run(f"""{STREAM_PRELUDE}
live = stream.Stream(Echo(4, 4), 7000)
result = list(poll(live, range(0, 100_600, 10)))[175]
""")
    assert times == [100_000, 100_150, 100_290, 100_430]


def test_late_reading_is_an_overrun_and_discards_the_window(unix):
    overruns, predictions = unix.repl.run(f"""{STREAM_PRELUDE}
live = stream.Stream(Echo(4, 4), 1000)
answers = list(poll(live, (ms * 1000 for ms in (0, 1, 5, 6, 7, 8, 11, 12, 13, 14))))
result = live.overruns, [[us // 1000 for us in answer] for answer in answers]
""")
    assert (overruns, predictions) == (1, [[5, 6, 7, 8], [11, 12, 13, 14]])


def test_motion_triggers_a_window_but_offset_and_drift_do_not(unix):
    predictions = unix.repl.run(f"""{STREAM_PRELUDE}
live = stream.Stream(Echo(4, 4), trigger=Motion(50))
readings = list(range(30000, 30200, 5)) + [30300, 30100, 30000] + [30200] * 30
result = [answer for reading in readings if (answer := live.add((reading,)))]
""")
    assert predictions == [[30300, 30100, 30000, 30200]]
