"""Windows: segmentation, splitting, training, and the commands that use them."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinceptron import Model, Table, check, samples, train
from pinceptron.boards.connection import Connection
from pinceptron.crosscheck import stages
from pinceptron.errors import CrossCheckError, InputError
from pinceptron.pipeline.extractors.window_table import segment_windows
from pinceptron.training.split import split_rows
from pinceptron_device.storage import modelfile
from pinceptron_device.window import Window


def write_runs(path, table, name, gap="\n"):
    """Write the runs of the class `name`, as Arduino's gesture tutorial saves them."""
    selected = table.take(table.targets == table.classes.index(name))
    runs = [selected.rows[selected.runs == run] / 1000 for run in np.unique(selected.runs)]
    text = gap.join("".join(",".join(map(str, row)) + "\n" for row in run) for run in runs)
    path.write_text(",".join(table.features) + "\n" + text)


def make_ramp_table(*sizes):
    """Return increasing readings, with one run for each of `sizes` and alternating labels."""
    runs = np.repeat(range(len(sizes)), sizes)
    return replace(Table.from_arrays(np.arange(len(runs))[:, None], runs % 2), runs=runs, notes=())


@pytest.fixture
def unix(unix_board):
    return Connection(unix_board)


def test_windows_span_no_boundary_and_unused_readings_are_counted():
    windows = segment_windows(make_ramp_table(9, 3, 6), Window(1, 4, stride=2))
    assert windows.starts.tolist() == [0, 2, 4, 12, 14]
    assert windows.notes == ("4 of 18 readings fill no window of 4, and were not used.",)
    single_run = replace(make_ramp_table(6, 6), runs=np.zeros(12, int))
    assert segment_windows(single_run, Window(1, 4)).starts.tolist() == [0, 6]
    two_files = replace(single_run, targets=np.zeros(12, int), files=np.arange(12) // 7)
    assert segment_windows(two_files, Window(1, 4)).starts.tolist() == [0, 7]


@given(st.lists(st.integers(40, 90), min_size=2, max_size=5), st.integers(1, 9), st.integers(0, 99))
def test_held_out_windows_share_no_reading_with_training(sizes, stride, seed):
    windows = segment_windows(make_ramp_table(*sizes), Window(1, 6, stride))
    split = split_rows(windows, 0.25, seed)
    train_set, test_set = windows.take(split.train), windows.take(split.test)
    assert not set(train_set.get_readings().flat) & set(test_set.get_readings().flat)
    assert set(train_set.targets) == {0, 1} and len(test_set.starts)


@pytest.mark.parametrize("seed", range(3))
def test_five_gestures_are_learned_from_ten_examples_each(unix, seed):
    outcome = train(samples.make_gestures(count=10, seed=seed), unix, window=Window(3, 50))
    test_table = samples.make_gestures(count=20, seed=seed + 100)
    assert check(outcome.model, test_table, unix).score.accuracy >= 0.95


def test_pico_stream_matches_the_host_without_allocating(unix, pico):
    table = samples.make_gestures(("push", "shake"), count=8, length=36)
    model = train(table, unix, window=Window(3, 36, stride=12), unknown=True).model
    test_table = samples.make_gestures(("push", "circle"), count=1, length=36, seed=1)
    readings = test_table.rows.astype(int).tolist()
    board = Connection(pico)
    board.files.write("m", model.to_bytes())
    predictions = board.repl.run(f"""
import micropython
from pinceptron_device import load
from pinceptron_device.stream import Stream
def replay(stream, readings, answers):
    micropython.heap_lock()
    for at in range(len(readings)):
        answers[at] = stream.add(readings[at])
    micropython.heap_unlock()
    return [answer for answer in answers if answer is not None]
result = replay(Stream(load('m')), {readings}, [None] * {len(readings)})
""")
    assert predictions == model.predict(readings).tolist()
    assert (predictions[0], predictions[-1]) == ("push", "unknown")
    assert stages.check_stages(model, model.examples(test_table), board)


def test_outlier_does_not_set_a_channel_scale_but_class_peaks_do(unix):
    rng, window = np.random.default_rng(0), Window(1, 40)
    windows, labels = rng.integers(-5, 6, (30, 40, 1)), [0, 1, 2] * 10
    windows[:, 7, 0] += 400 * np.array(labels)
    clean = windows.copy()
    windows[0, 20] = 2**29
    table = Table.from_arrays(windows.reshape(-1, 1), np.repeat(labels, 40))
    model = train(table, unix, window=window, holdout=0).model
    board_predictions = unix.repl.run(f"""
from pinceptron_device.signal_teacher import SignalTeacher
from pinceptron_device.window import Window
teacher = SignalTeacher(1, window=Window(1, 40), classes=3)
for readings, label in zip({windows.tolist()}, {labels}):
    teacher.teach(readings, label)
teacher.finish()
result = [teacher.predict(readings) for readings in {clean.tolist()}]
""")
    assert model.predict(clean).tolist() == board_predictions == labels


@pytest.mark.parametrize("glitch", [0, 10**6])
def test_board_fit_is_bit_exact_with_host_training(unix, glitch):
    table = samples.make_gestures(("circle", "lift", "push"), count=6, length=20)
    table.rows[70] += glitch
    window = Window(3, 20)
    host_model = train(table, unix, window=window, unknown=True, holdout=0, epochs=9).model
    unix.repl.run(f"""
from pinceptron_device import Logistic
from pinceptron_device.unknown import Cautious
from pinceptron_device.window import Window
from pinceptron_device.windows import Windowed
window = Window(3, 20, trigger={host_model.feature_extractor.config.trigger})
wand = Windowed(window, Cautious(Logistic(window.count, classes={table.classes})))
wand.fit({table.rows.astype(int).reshape(-1, 20, 3).tolist()},
    {np.repeat(table.classes, 6).tolist()}, epochs=9)
result = wand.save('m')
""")
    board_model = Model.from_bytes(unix.files.read("m"))
    assert board_model.checksum == host_model.checksum
    assert (
        board_model.feature_extractor.pack_sections()
        == host_model.feature_extractor.pack_sections()
    )
    assert board_model.novelty_detector.pack_section() == host_model.novelty_detector.pack_section()


def test_features_are_rejected_as_readings(unix):
    window = Window(3, 50)
    outcome = train(samples.make_gestures(("lift", "push")), unix, window=window)
    with pytest.raises(InputError, match="windows of 50 readings"):
        outcome.model.predict(outcome.test.rows)
    unix.files.write("m", outcome.model.to_bytes())
    messages = unix.repl.run(f"""
from pinceptron_device import load
model, result = load('m'), []
for wrong in [0] * 3, [0] * 50, [0] * {window.count}, [[0] * 4] * 50:
    try:
        model.predict(wrong)
    except ValueError as error:
        result.append(str(error))
""")
    assert len(messages) == 4 and "a list of 50 readings" in messages[0]


def test_a_wrong_feature_fails_the_cross_check(unix):
    outcome = train(samples.make_gestures(("lift", "push")), unix, window=Window(3, 50))
    outcome.test.rows[2, 1] += 1
    with pytest.raises(CrossCheckError, match=r"example 3 .* for ax spread"):
        check(outcome.model, outcome.test, unix)


def test_layer_weights_apply_to_features_in_channel_units(unix):
    table = samples.make_gestures(("lift", "push"))
    model = train(table, unix, window=Window(3, 50, features=["mean", "spread"])).model
    windows = table.rows.reshape(-1, 50, 3)
    means = windows.mean(axis=1)
    selected = np.stack([means, abs(windows - means[:, None]).mean(axis=1)], axis=2).reshape(-1, 6)
    (layer,) = model.layers()
    probabilities = 1 / (1 + np.exp(-layer[0, 0] - selected @ layer[0, 1:]))
    assert probabilities == pytest.approx(model.probabilities(windows)[:, 1], abs=0.01)


def test_window_regression_trains_and_resumes(unix):
    sizes = np.repeat(np.arange(1, 41), 16)
    table = Table.from_arrays((sizes * np.resize([1, -1], 640))[:, None], sizes, regress=True)
    first = train(table, unix, window=Window(1, 16), epochs=20).model
    outcome = train(table, unix, model=Model.from_bytes(first.to_bytes()), epochs=20)
    assert outcome.test_score.accuracy > 0.98 and outcome.model.epochs == 40


@pytest.mark.parametrize("stride", [None, 16])
def test_tone_is_accepted_at_any_phase_and_another_frequency_is_not(unix, stride):
    def make_tone(period, start=0):
        noise = np.random.default_rng(start).normal(0, 10, 1600)
        return (800 * np.sin(2 * np.pi * np.arange(start, start + 1600) / period) + noise)[:, None]

    table = Table.from_arrays(make_tone(16), ["fan"] * 1600)
    outcome = train(table, unix, window=Window(1, 64, stride), unknown=True)
    assert not set(outcome.table.get_readings().flat) & set(outcome.test.get_readings().flat)
    for start in range(16):
        assert set(outcome.model.predict(make_tone(16, start))) == {"fan"}
    assert set(outcome.model.predict(make_tone(11))) == {"unknown"}


def test_small_tilt_is_accepted_but_another_vibration_is_not(unix):
    def make_vibration(amplitude, seed, degrees=0):
        acceleration = np.random.default_rng(seed).normal([0, 0, 1], amplitude, (6400, 3))
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        return acceleration @ [[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]]

    table = Table.from_arrays(make_vibration(0.01, 0), ["fan"] * 6400)
    model = train(table, unix, window=Window(3, 128), unknown=True).model
    assert set(model.predict(make_vibration(0.01, 1, degrees=2))) == {"fan"}
    for fault in (
        make_vibration(0.015, 1),
        make_vibration(0.005, 1, degrees=2),
        make_vibration(0.01, 1, degrees=20),
    ):
        assert set(model.predict(fault)) == {"unknown"}


def test_taught_model_keeps_its_features_unless_others_are_requested(unix):
    results = unix.repl.run("""
from pinceptron_device.signal_teacher import SignalTeacher
from pinceptron_device.window import Window
result = []
for names in ['spread', 'bands'], None, ['change']:
    teacher = SignalTeacher(1, path='m', window=Window(1, 8, None, names))
    stale = teacher.is_stale
    for label in 0, 1:
        teacher.teach([[at % 2 * (10 + 90 * label)] for at in range(8)], label)
    teacher.save()
    features = list(teacher.model.feature_config.features)
    result.append([features, stale, teacher.predict([[0], [99]] * 4)])
""")
    assert results == [[["spread", "bands"], False, 1]] * 2 + [[["change"], True, 1]]


def test_malformed_window_section_is_rejected():
    model = Model.create("perceptron", 2)
    for section in (
        b"",
        Window(1, 8).pack_section(bytes(12)),
        Window(2, 8, 8, ["mean"]).pack_section(bytes(24)),
    ):
        model.sections[modelfile.WINDOW] = section
        with pytest.raises(ValueError, match="is malformed"):
            Model.from_bytes(model.to_bytes())


def test_commands_read_arduino_files_with_or_without_blank_lines(cli, tmp_path):
    table = samples.make_gestures(("push", "shake"), length=119, axes=6)
    write_runs(tmp_path / "push.csv", table, "push")
    write_runs(tmp_path / "shake.csv", table, "shake", gap="")
    with open(tmp_path / "shake.csv", "a") as stream:
        stream.write("0,0,1,0,0,0\n")
    options = ("push.csv", "shake.csv", "--label-from-name", "--board", "unix", "--json")
    result = json.loads(cli("train", *options, "--window", 119, "-o", "m").stdout)
    assert (result["rows"], result["test_accuracy"], result["model"]) == (24, 1, "logistic")
    assert "1 of 2,857 readings fill no window" in result["notes"][0]
    assert (
        json.loads(cli("check", "m", *options).stdout)["in_step"]["features"]["count"] == 24 * 120
    )
    assert cli("predict", "m", "shake.csv", "--board", "unix").stdout.split() == ["shake"] * 12
    smoothed = cli("predict", "m", "push.csv", "shake.csv", "--hold", 3).stdout.split()
    assert smoothed == ["push"] * 14 + ["shake"] * 10
    assert "gz lead over ax" in cli("show", "m").stdout
    assert (
        "longest unbroken run has 1,429"
        in cli("train", *options, "--window", 2000, status=2).stderr
    )
    assert "'push' has no unbroken run" in cli("train", *options, "--window", 500, status=2).stderr
    assert "Add --window" in cli("train", *options, "--rows", "--stride", 5, status=2).stderr
