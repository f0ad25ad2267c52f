"""Novelty detection of inputs that are each in range, but break their relation."""

import runpy
import struct

import numpy as np
import pytest

from pinceptron import Model, Table, check, train
from pinceptron.crosscheck.replay import check_replay
from pinceptron.export import export
from pinceptron.pipeline.extractors.descriptions import describe_inputs
from pinceptron.pipeline.outlying_inputs import find_outlying_inputs
from pinceptron.pipeline.taught_examples import load_replay_buffer
from pinceptron.unknown import Caution
from pinceptron_device.window import Window
from support.fine_tuning import FINE_TUNE_METHODS

PUMP_FAULTS = [(0, 6), (3000, 0), (0, 0), (1750, 5), (900, 4)]

# Each maps independent columns, uniform from 1 to 6, to the related ones that follow them.
RELATIONS = {
    "line": (1, lambda x: x),
    "one cause": (1, lambda x: x * np.linspace(-2, 2, 12)),
    "pairs": (30, lambda x: x),
    "pair among many": (59, lambda x: x[:, :1]),
    "sum of three": (3, lambda x: x.sum(axis=1)),
    "sum of twelve": (12, lambda x: x.sum(axis=1)),
    "cube": (1, lambda x: x**3 / 40),
    "product": (2, lambda x: x.prod(axis=1) / 3),
}


def generate_rows(name, count, seed=0):
    random, (cause_count, function) = np.random.default_rng(seed), RELATIONS[name]
    causes = random.uniform(1, 6, (count, cause_count))
    rows = np.c_[causes, function(causes)]
    return rows + random.normal(0, 0.03, rows.shape)


def generate_pump_rows(count, seed=0, rpm_per_amp=500):
    random = np.random.default_rng(seed)
    rpm = random.uniform(500, 3000, count).round()
    return np.c_[rpm, (rpm / rpm_per_amp + random.normal(0, 0.05, count)).round(2)]


def fit_detector(rows):
    weights = [-1] + [0] * rows.shape[1]
    model = Model.create("perceptron", rows.shape[1], classes=["ok", "unknown"], weights=weights)
    model.scaled = False
    model.set_novelty_options(Caution())
    model.fit(rows)
    return model


def compute_unknown_fraction(model, rows):
    return np.mean(model.predict(rows) == "unknown")


def break_first_column(rows):
    """Move each row's first value by half of its range, within that range."""
    return np.c_[rows[:, 0] + np.where(rows[:, 0] < 3.5, 2.5, -2.5), rows[:, 1:]]


@pytest.fixture(scope="module")
def pump(unix_connection):
    table = Table.from_arrays(generate_pump_rows(600), ["normal"] * 600, features=["rpm", "amps"])
    return train(table, unix_connection, unknown=True).model


@pytest.mark.parametrize("name", RELATIONS)
def test_broken_relation_is_unknown(name):
    model, rows = fit_detector(generate_rows(name, 150)), generate_rows(name, 1000, seed=1)
    assert compute_unknown_fraction(model, rows) <= 0.01
    assert compute_unknown_fraction(model, break_first_column(rows)) >= 0.98


@pytest.mark.parametrize(("count", "width"), [(12, 60), (30, 60), (200, 20)])
def test_unrelated_inputs_have_no_relation(count, width):
    rows = np.random.default_rng(0).normal(size=(count, width))
    assert not fit_detector(rows).novelty_detector.relations


def test_slow_unrelated_signals_have_no_relation():
    for seed in range(10):
        rows = np.random.default_rng(seed).normal(size=(200, 3)).cumsum(axis=0)
        assert not fit_detector(rows).novelty_detector.relations


def test_logarithmic_input_has_a_relation():
    rows = generate_rows("line", 1200)
    faults = break_first_column(rows)
    rows[:, 1] = faults[:, 1] = 10 ** rows[:, 1]
    model = fit_detector(rows[:200])
    assert model.logarithms and compute_unknown_fraction(model, rows[200:]) <= 0.01
    assert compute_unknown_fraction(model, faults) == 1


def test_glitch_in_training_does_not_widen_a_relation():
    rows = generate_pump_rows(300)
    rows[7] = 2900, 1.2
    assert compute_unknown_fraction(fit_detector(rows), PUMP_FAULTS) == 1


def test_pump_faults_are_unknown_on_the_board_and_in_exports(pump, unix_connection, tmp_path):
    rows = np.vstack([PUMP_FAULTS, generate_pump_rows(200, seed=1)])
    table = Table.from_arrays(rows, ["unknown"] * 5 + ["normal"] * 200, features=pump.columns)
    assert check(Model.from_bytes(pump.to_bytes()), table, unix_connection).score.accuracy == 1
    export(pump, tmp_path / "frozen_pump.py")
    unix_connection.files.write("frozen_pump.py", (tmp_path / "frozen_pump.py").read_bytes())
    program = f"import frozen_pump\nresult = list(map(frozen_pump.predict, {rows[:9].tolist()}))"
    assert unix_connection.repl.run(program) == ["unknown"] * 5 + ["normal"] * 4
    unix_connection.files.remove("frozen_pump.py")


def test_plain_export_has_curved_relations(tmp_path):
    model, rows = fit_detector(generate_rows("cube", 100)), generate_rows("cube", 50, seed=1)
    rows[:, 1] += np.linspace(-0.8, 0.8, 50)
    module = runpy.run_path(export(model, tmp_path / "plain.py", arch="any").path)
    assert list(map(module["predict"], rows.tolist())) == model.predict(rows).tolist()
    assert 0.2 < compute_unknown_fraction(model, rows) < 0.8


def test_tolerance_scales_a_relation(pump):
    model = Model.from_bytes(pump.to_bytes())
    model.set_novelty_options(Caution(tolerance=3))
    assert model.predict([(1750, 4.2), (1750, 5)]).tolist() == ["normal", "unknown"]
    assert pump.predict([(1750, 4.2)]).tolist() == ["unknown"]


def test_each_class_has_its_own_relation(unix_connection):
    rows = np.vstack([generate_pump_rows(100), generate_pump_rows(100, 1, 250)])
    rows[100:, 1] += 4
    table = Table.from_arrays(rows, np.repeat(["water", "oil"], 100))
    model = train(table, unix_connection, unknown=True).model
    predictions = model.predict([(2000, 4), (2000, 12), (2000, 2.5), (2000, 14)])
    assert predictions.tolist() == ["water", "oil", "unknown", "unknown"]


def test_taught_relations_equal_the_references(connection):
    causes = np.random.default_rng(0).integers(100, 900, (30, 3))
    rows = np.c_[causes, causes.sum(axis=1), causes[:, 0] ** 2 // 100]
    index = connection.repl.run(f"""from pinceptron_device.signal_teacher import SignalTeacher
teacher = SignalTeacher(5, path="m", classes=["normal"], unknown=True)
for row in {rows.tolist()}:
    teacher.teach(row, "normal")
teacher.save()
teacher.predict([500, 500, 500, 1500, 6000])
result = teacher.find_outlying_input()""")
    connection.repl.soft_reset()
    model = Model.from_bytes(connection.files.read("m"))
    check_replay(model, load_replay_buffer(model))
    assert index == 4 and model.predict([[500, 500, 500, 1000, 2500]]).tolist() == ["unknown"]


def test_fitting_yields_for_each_input(unix_connection):
    """A deployed board feeds its watchdog only between two steps."""
    step_count = unix_connection.repl.run(f"""from pinceptron_device.unknown import Detector
rows = {generate_rows("pairs", 20).round(2).tolist()}
arguments = rows, ["normal"] * 20, 1, None
model = Detector(60)
result = sum(model.novelty_detector.thresholds[0] > 0 for _ in model.iter_fit_steps(*arguments))""")
    assert step_count >= 60


def test_channels_of_a_window_have_a_relation(unix_connection):
    def generate_windows(loads, amplitudes):
        noise = np.random.default_rng(len(loads)).normal(0, 2, (len(loads), 32, 2))
        vibration = amplitudes[:, None] * np.sin(np.arange(32) * 1.3)
        return (np.dstack([np.repeat(loads[:, None], 32, axis=1), vibration]) + noise).round()

    loads = np.random.default_rng(0).uniform(100, 500, 160)
    rows = generate_windows(loads[:60], loads[:60]).reshape(-1, 2)
    table = Table.from_arrays(rows, ["normal"] * len(rows))
    model = train(table, unix_connection, window=Window(2, 32), unknown=True, holdout=0).model
    assert compute_unknown_fraction(model, generate_windows(loads[60:], loads[60:])) <= 0.01
    faults = generate_windows(np.array([150, 450]), np.array([450, 150]))
    assert compute_unknown_fraction(model, faults) == 1


@pytest.mark.parametrize("fine_tune", FINE_TUNE_METHODS)
@pytest.mark.parametrize("correction", [(1750, 4.2), (12000, 24)])
def test_correction_is_accepted_and_keeps_the_relation(
    pump, unix_connection, fine_tune, correction
):
    model = fine_tune(unix_connection, pump, np.array([correction]), np.array(["normal"]))
    assert model.predict([correction]).tolist() == ["normal"]
    assert compute_unknown_fraction(model, generate_pump_rows(300, seed=1)) == 0
    assert compute_unknown_fraction(model, PUMP_FAULTS) == 1


def test_corrections_do_not_store_their_residuals(pump):
    sections = set()
    for amps in np.arange(4.3, 4.35, 0.01):
        extended, widened = Model.from_bytes(pump.to_bytes()), Model.from_bytes(pump.to_bytes())
        extended.extend_novelty_detector(np.array([[1750, amps]]), np.array([0]))
        widened.learn([1750, amps], "normal")
        models = extended, widened
        assert [model.predict([[1750, amps]])[0] for model in models] == ["normal"] * 2
        sections.add(tuple(bytes(model.novelty_detector.relations) for model in models))
    assert len(sections) <= 2


@pytest.mark.parametrize("name", ["one cause", "pairs"])
def test_outlying_input_is_the_broken_one(name):
    rows = generate_rows(name, 150)
    model = fit_detector(rows)
    assert set(find_outlying_inputs(model, rows)) == {None}
    for index in (0, 1, rows.shape[1] - 1):
        fault = rows.mean(axis=0)
        fault[index] += 1.5 * rows[:, index].std()
        assert find_outlying_inputs(model, fault[None]) == [model.columns[index]]


def test_commands_name_the_outlying_input_and_the_relation(pump, cli, tmp_path):
    pump.save(tmp_path / "pump.model")
    (tmp_path / "rows.csv").write_text("rpm,amps\n1750,3.5\n1750,5\n600,3.5\n")
    lines = cli("predict", "pump.model", "rows.csv", "--details").stdout.splitlines()
    assert [line.split(",")[-1] for line in lines] == ["outlying_input", "", "amps", "rpm"]
    last_row = cli("show", "pump.model").stdout.splitlines()[-1]
    assert sorted(last_row.split()) == ["amps", "normal", "rpm"]


def test_window_features_are_described():
    window = Window(2, 64, features=["spread", "spectrum:1", "correlation:1"], rate=128)
    assert describe_inputs(("x", "y"), window)[3:] == (
        "y spread (amplitude)",
        "y spectrum 1 (strength near 9.25 Hz)",
        "y correlation with x",
    )


@pytest.mark.parametrize(
    "fields",
    [(0,), (0, 0, 0, 0), (0, 1, 0, 0), (2, 1, *[0] * 6), (0, 1, 0, 0, 2, 0, 0, 0)],
)
def test_malformed_relations_are_rejected(pump, fields):
    model = Model.from_bytes(pump.to_bytes())
    model.novelty_detector.set_relations(struct.pack(f"<{len(fields)}H", *fields))
    with pytest.raises(ValueError, match="relations are malformed"):
        Model.from_bytes(model.to_bytes())
