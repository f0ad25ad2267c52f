"""What was steady in training does not decide alone on a later day."""

from dataclasses import replace

import numpy as np
import pytest

from pinceptron import Model, Table, samples, train
from pinceptron.pins import pull
from pinceptron_device.window import Window
from support.on_board import run_program

LENGTH = 64
AMPLITUDES_MG = {"high": 60, "low": 12, "off": 0}
TRAINING_TILTS_DEGREES = {"high": 0.2, "low": 0, "off": -0.3}  # each recording differs a little


def make_fan(amplitude_mg, tilt_degrees, count, seed):
    """Return `count` windows of a vibrating accelerometer, in units of 0.1 mg."""
    rng = np.random.default_rng([seed, round(amplitude_mg)])
    phases = 0.3 * 2 * np.pi * np.arange(LENGTH)[:, None] + rng.uniform(0, 7, (count, 1, 1))
    vibration = amplitude_mg * np.sin(phases + np.array([0, 0.4, 0.8])) * [1, 0.8, 0.4]
    tilt = np.radians(tilt_degrees)
    gravity = 1000 * np.array([np.sin(tilt), 0, np.cos(tilt)])
    return (10 * (gravity + vibration + rng.normal(0, 2, vibration.shape))).round()


def to_table(windows_by_label):
    windows = np.concatenate(list(windows_by_label.values()))
    counts = [len(group) * windows.shape[1] for group in windows_by_label.values()]
    table = Table.from_arrays(np.vstack(windows), np.repeat(list(windows_by_label), counts))
    return replace(table, runs=np.arange(len(table.rows)) // windows.shape[1])


def train_from_host(board, windows_by_label, **options):
    table = to_table(windows_by_label)
    window = Window(len(table.features), len(next(iter(windows_by_label.values()))[0]))
    return train(table, board, window=window, holdout=0, **options).model


def teach_on_board(board, windows_by_label, unknown=False):
    windows = np.concatenate(list(windows_by_label.values()))
    _, length, channel_count = windows.shape
    labels = [label for label, group in windows_by_label.items() for _ in group]
    program = f"""import struct
from pinceptron_device.signal_teacher import SignalTeacher
from pinceptron_device.window import Window
window = Window({channel_count}, {length})
teacher = SignalTeacher(
    window.channels, path='taught', window=window, unknown={unknown}, classes={[*windows_by_label]}
)
offsets = iter(range(0, len(data), 2 * window.channels))
for label in {labels}:
    rows = [struct.unpack_from('<{channel_count}h', data, next(offsets)) for _ in range({length})]
    teacher.teach(rows, label)
teacher.save()"""
    board.repl.soft_reset()  # frees the heap of earlier tests
    board.repl.run(program, windows.astype("<i2").tobytes())
    board.repl.soft_reset()
    pulled = pull(board, "taught")
    board.files.remove("taught")
    assert pulled.is_cross_checked
    return pulled.model


def make_speeds(count):
    return {
        label: make_fan(amplitude_mg, TRAINING_TILTS_DEGREES[label], count, 0)
        for label, amplitude_mg in AMPLITUDES_MG.items()
    }


@pytest.mark.parametrize("create_model", [train_from_host, teach_on_board])
def test_speed_is_recognized_after_tilt_and_gain_drift(unix_connection, create_model):
    model = create_model(unix_connection, make_speeds(8))
    for label, amplitude_mg in AMPLITUDES_MG.items():
        for tilt_degrees, gain in (2, 0.87), (-2, 1.13):
            assert set(model.predict(make_fan(gain * amplitude_mg, tilt_degrees, 20, 1))) == {label}


@pytest.mark.parametrize("tilt_degrees", [2, 45])
def test_tilt_is_learned_where_it_is_the_class(unix_connection, tilt_degrees):
    states = {"flat": (12, 0), "tilted": (12, tilt_degrees), "fast": (60, 0)}
    examples = {label: make_fan(*states[label], 8, seed) for seed, label in enumerate(states)}
    model = train_from_host(unix_connection, examples)
    for label, state in states.items():
        assert set(model.predict(make_fan(*state, 20, 9))) == {label}


def test_tilt_does_not_clip_a_faint_vibration(unix_connection):
    examples = {"faint": make_fan(8, 0, 3, 0), "off": make_fan(0, 0, 3, 0)}
    model = teach_on_board(unix_connection, examples)
    for label, amplitude_mg in ("faint", 8), ("off", 0):
        assert set(model.predict(make_fan(amplitude_mg, 3, 20, 1))) == {label}


def test_detector_accepts_a_small_tilt_of_a_strong_vibration_but_not_a_large_one(unix_connection):
    model = teach_on_board(unix_connection, {"normal": make_fan(100, 0, 20, 0)}, unknown=True)
    assert set(model.predict(make_fan(100, 2, 20, 1))) == {"normal"}
    assert set(model.predict(make_fan(100, 10, 20, 1))) == {"unknown"}


def test_similar_classes_do_not_expose_the_others_to_tilt(unix_connection):
    examples = make_speeds(12) | {"low too": make_fan(12, 0, 12, 5)}
    model = train_from_host(unix_connection, examples, model="logistic")
    for label in ("high", "off"):
        for tilt_degrees in (-2, 2):
            assert set(model.predict(make_fan(AMPLITUDES_MG[label], tilt_degrees, 20, 1))) == {
                label
            }


def make_rows(light_gap, supply_drift_mv, seed):
    """Return rows of light and supply voltage, which sagged by 6 mV between the two classes."""
    targets = np.arange(40) // 20
    noise = np.random.default_rng(seed).normal(0, [20, 1], (40, 2))
    rows = [200, 3300 + supply_drift_mv] + targets[:, None] * [light_gap, -6] + noise
    return rows.round().astype(int), targets


def test_nearly_constant_input_may_drift_if_another_separates_the_classes(unix_connection):
    rows, targets = make_rows(300, 0, 0)
    model = Model.create("logistic", 2)
    model.fit(rows, targets)
    for supply_drift_mv in (-100, 100):
        assert model.predict(make_rows(300, supply_drift_mv, 1)[0]).tolist() == targets.tolist()
    program = f"m = Logistic(2)\nm.fit({rows.tolist()}, {targets.tolist()})\n"
    weights = run_program(unix_connection, program + "result = list(m.network.weights)")
    assert weights == model.weights.tolist()


def test_nearly_constant_input_is_learned_if_no_other_separates_the_classes():
    model = Model.create("logistic", 2)
    model.fit(*make_rows(0, 0, 0))
    rows, targets = make_rows(0, 0, 1)
    assert np.mean(model.predict(rows) == targets) >= 0.95


def test_nearly_constant_inputs_keep_their_scales_if_they_may_decide_jointly():
    positions = np.random.default_rng(0).uniform(-1, 1, (100, 2))
    rows, is_inside = positions / 100 + [51.5, 7.5], np.hypot(*positions.T) < 0.7
    model = Model.create("mlp", 2)
    model.fit(rows, is_inside.astype(int), epochs=1)
    assert model.scaling.scales == pytest.approx(rows.std(axis=0), rel=0.05)


def make_gesture(name, count, seed, delay=0, speed=1.0):
    """Return `count` windows of the gesture `name`, `delay` readings late and at `speed`."""
    windows = samples.make_gestures([name], count, seed=seed).rows.reshape(count, -1, 3)
    times = (np.arange(windows.shape[1]) - delay) * speed
    return windows[:, times.round().astype(int).clip(0, windows.shape[1] - 1)]


@pytest.mark.parametrize("create_model", [train_from_host, teach_on_board])
@pytest.mark.parametrize("names", [("push",), ("circle", "push")])
def test_late_or_slow_gesture_is_accepted_and_another_is_not(unix_connection, create_model, names):
    model = create_model(unix_connection, {n: make_gesture(n, 10, 0) for n in names}, unknown=True)
    for change in ({"delay": 4}, {"speed": 0.7}, {"speed": 1.3}):
        for name in names:
            assert np.mean(model.predict(make_gesture(name, 20, 1, **change)) == name) >= 0.85
    for name in ("lift", "pull", "shake"):
        assert set(model.predict(make_gesture(name, 20, 1))) == {"unknown"}


@pytest.mark.parametrize("create_model", [train_from_host, teach_on_board])
def test_drift_is_not_novel_but_an_untaught_speed_is(unix_connection, create_model):
    model = create_model(unix_connection, make_speeds(12), unknown=True)
    for label, amplitude_mg in AMPLITUDES_MG.items():
        assert set(model.predict(make_fan(0.87 * amplitude_mg, 1, 20, 1))) == {label}
    assert set(model.predict(make_fan(25, 0, 20, 1))) == {"unknown"}


@pytest.mark.parametrize(("amplitude_mg", "is_sensitive"), [(13, True), (24, False)])
def test_accuracy_that_drift_would_lower_gets_a_warning(
    unix_connection, amplitude_mg, is_sensitive
):
    examples = {"a": make_fan(12, 0, 80, 0), "b": make_fan(amplitude_mg, 0, 80, 1)}
    outcome = train(to_table(examples), unix_connection, window=Window(3, LENGTH), epochs=20)
    assert outcome.test_score.accuracy > 0.9
    assert any("Simulated drift" in warning for warning in outcome.warnings) == is_sensitive


def test_learners_are_compared_with_simulated_drift(unix_connection):
    outcome = train(to_table(make_speeds(8)), unix_connection, window=Window(3, LENGTH), holdout=0)
    assert any("with simulated drift: logistic 100.0%" in note for note in outcome.notes)
