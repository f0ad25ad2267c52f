"""A regression is as precise as its data, extrapolates if it is linear, and never clips."""

import json

import numpy as np
import pytest

from pinceptron import Model, Table, train
from pinceptron.deployment.monitor import watch
from pinceptron.errors import InputError
from pinceptron_device.window import Window
from support.calibrations import extrapolate, generate_calibration, to_literal
from support.on_board import CLASS_NAMES, fit_on_host, run_program

LINEAR_CASES = "load cell", "offset", "tiny", "bridge", "redundant"


@pytest.mark.parametrize("name", LINEAR_CASES)
def test_default_training_reaches_the_noise_and_extrapolates(name, unix_connection):
    rows, targets, function, noise_std = generate_calibration(name)
    outcome = train(Table.from_arrays(rows, targets, regress=True), unix_connection)
    model, far = outcome.model, extrapolate(rows, 40)
    assert not outcome.warnings
    assert model.predict(rows) == pytest.approx(function(rows), abs=noise_std)
    assert model.predict(far) == pytest.approx(function(far), abs=40 * noise_std)
    [[bias, *weights]] = model.layers()[0]
    assert model.predict(far) == pytest.approx(bias + far @ weights, abs=noise_std / 2)
    assert model.residual_std == pytest.approx(noise_std, rel=0.3)
    assert np.isnan(model.predict(extrapolate(rows, 1e9))).all()


@pytest.mark.parametrize(("name", "kind"), [("logarithm", "adaline"), ("curve", "mlp")])
def test_a_nonlinear_model_answers_only_near_its_trained_range(name, kind):
    rows, targets, *_ = generate_calibration(name)
    model = fit_on_host(kind, rows, targets, 5, regress=True)[0]
    assert np.isfinite(model.predict(rows)).all()
    low, high = model.input_limits["x1"]
    assert low < rows[:, 0].min() < rows[:, 0].max() < high < 20 * rows[:, 0].max()
    assert np.isnan(model.predict([[1.02 * high, 0.5], [-high, 0.5]])).all()
    model.learn([1.02 * high, 0.5], float(model.predict([[0.98 * high, 0.5]])[0]))
    assert np.isfinite(model.predict([[1.02 * high, 0.5]])).all()


def test_a_window_of_clipped_readings_gets_no_answer(unix_connection):
    random = np.random.default_rng(0)
    grams = np.repeat(random.uniform(0, 1000, 60), 10)
    table = Table.from_arrays(random.normal(420 * grams, 20)[:, None], grams, regress=True)
    model = train(table, unix_connection, window=Window(1, 10, features=["mean"])).model
    predictions = model.predict(np.repeat([[[420 * 1500]], [[420 * 5000]]], 10, axis=1))
    assert predictions == pytest.approx([1500, np.nan], abs=10, nan_ok=True)


def test_a_window_with_one_clipped_reading_gets_no_answer(unix_connection):
    random = np.random.default_rng(0)
    stds = np.repeat(random.uniform(0, 10, 40), 50)
    table = Table.from_arrays(random.normal(0, stds)[:, None], stds, regress=True)
    model = train(table, unix_connection, model="adaline", window=Window(1, 50), epochs=5).model
    windows = np.tile(random.normal(0, 8, (50, 1)).round(), (3, 1, 1))
    windows[1:, 10, 0] = 500, -500
    predictions = model.predict(windows)
    assert np.isnan(predictions).tolist() == [False, True, True]
    program = f"""from io import BytesIO
from pinceptron_device.loader import read_model
model = read_model(BytesIO({model.to_bytes()}))
result = [model.predict(window) for window in {to_literal(windows)}]"""
    assert run_program(unix_connection, program) == [pytest.approx(predictions[0]), None, None]


@pytest.mark.parametrize(("noise_std", "max_grams"), [(0.05, 1000), (0.05, 90000), (20, 1000)])
def test_a_correction_keeps_the_precision_and_states_it(noise_std, max_grams, unix_connection):
    random = np.random.default_rng(0)

    def generate_table(row_count, max_grams):
        grams = random.uniform(0, max_grams, row_count)
        targets = random.normal(grams, noise_std)
        return Table.from_arrays(84000 + 420 * grams[:, None], targets, regress=True)

    stored = train(generate_table(100, 1000), unix_connection, model="adaline").model
    model = train(generate_table(30, max_grams), unix_connection, model=stored).model
    assert model.predict([[84000], [504000]]) == pytest.approx([0, 1000], abs=noise_std)
    assert model.residual_std == pytest.approx(noise_std, rel=0.3)


def test_a_saturated_hidden_unit_gives_no_answer(unix_connection):
    options = {"hidden": 1, "regress": True, "weights": [0, 4, 0, 0.5]}
    expected = [2, np.nan]
    assert Model.create("mlp", 1, **options).predict([[1], [3]]) == pytest.approx(
        expected, nan_ok=True
    )
    program = f"model = MLP(1, **{options})\nresult = model.predict([1]), model.predict([3])"
    assert list(run_program(unix_connection, program)) == [2, None]


@pytest.mark.parametrize(
    ("name", "kind"),
    [("offset", "adaline"), ("bridge", "adaline"), ("logarithm", "adaline"), ("curve", "mlp")],
)
def test_a_board_fits_and_predicts_as_the_host_does(name, kind, connection):
    rows, targets, *_ = generate_calibration(name)
    rows, targets = rows[:40], targets[:40]
    epochs = 3 if kind == "mlp" else None  # only a linear model ends differently without them
    model = fit_on_host(kind, rows, targets, epochs, regress=True)[0]
    probes = np.vstack([rows[:3], extrapolate(rows, 30)[:3]])
    packed = np.column_stack([rows, targets]).astype("<f4").tobytes()
    row_source = to_literal(rows) if name == "offset" else "[row[:-1] for row in table]"
    weights, section, predictions = run_program(
        connection,
        f"""values, width = array("f", {packed}), {rows.shape[1] + 1}
table = [values[start : start + width] for start in range(0, len(values), width)]
model = {CLASS_NAMES[kind]}(width - 1, regress=True)
model.fit({row_source}, [row[-1] for row in table], {epochs})
model.save("calibration.model")
model = load("calibration.model")
import os
os.remove("calibration.model")
section = list(model.regressor.calibration.pack_section())
result = list(model.network.weights), section, [model.predict(x) for x in {to_literal(probes)}]
""",
    )
    assert weights == model.weights.tolist()
    assert bytes(section) == model.calibration.pack_section()
    # A board parses a float literal to within a few steps, which a bridge magnifies.
    expected = pytest.approx(
        model.predict(probes), rel=1e-5, abs=0.05 if name == "bridge" else 2e-3, nan_ok=True
    )
    assert np.array(predictions, float) == expected


def test_a_model_without_a_calibration_section_keeps_clipping():
    model = Model.create("adaline", 1, regress=True, weights=[0, 1], ranges=(-2, 2))
    assert np.isnan(model.predict([[50]])[0])
    model.calibration = None
    assert Model.from_bytes(model.to_bytes()).predict([[50]])[0] == 2047 / 256


@pytest.mark.pinceptron_boards("unix")
def test_a_deployed_board_shows_a_fault_while_it_has_no_answer(board):
    rows = np.linspace(0, 20000, 50).round()[:, None]
    outputs = [Model.create(kind, ["adc26"], regress=True) for kind in ("adaline", "mlp")]
    for output in outputs:
        output.fit(rows, rows[:, 0] / 100, 40)
    model = Model.join_outputs(outputs)
    with pytest.raises(InputError, match="2 targets need as many PWM outputs"):
        board.deploy(model, outputs="pwm14,15")
    board.deploy(model, outputs="pwm14,pwm15", span=(0, 200, 0, 400), fault_pin=16)
    for reading, duties in (10000, [0.5, 0.25]), (60000, [0, 0]), (10000, [0.5, 0.25]):
        board.set_analog(26, reading / 65535)
        board.wait(0.2)
        assert [board.duty(14), board.duty(15)] == pytest.approx(duties, abs=0.03)
        status = next(watch(board.board))
        assert board.level(16) == bool(status.faults) == (status.answer is None) == (not duties[0])


def test_several_targets_make_one_model(cli, tmp_path):
    rows, curve, *_ = generate_calibration("curve")
    line = 3 * rows[:, 0] - rows[:, 1]
    table = np.column_stack([rows[:, 0], line, curve, rows[:, 1]])[:48]
    np.savetxt(tmp_path / "gas.csv", table, delimiter=",", header="a,co,no2,b", comments="")
    (tmp_path / "probe.csv").write_text("a,b\n40,0.5\n900,0.5\n")
    command = "train", "gas.csv", "--target", "co", "--target", "no2", "--board", "unix"
    assert "--regress" in cli(*command, status=2).stderr
    result = json.loads(
        cli(*command, "--regress", "-o", "gas.model", "--report", "gas.html", "--json").stdout
    )
    assert [(each["target"], each["model"], each["features"]) for each in result["outputs"]] == [
        ("co", "adaline", ["a", "b"]),
        ("no2", "mlp", ["a", "b"]),
    ]
    assert "no2: Answers" in (tmp_path / "gas.html").read_text()
    assert b"SMPL" not in (tmp_path / "gas.model").read_bytes()
    assert all(b"SMPL" in each.sections for each in Model.load(tmp_path / "gas.model").outputs)
    answered, unanswered = cli(
        "predict", "gas.model", "probe.csv", "--board", "unix"
    ).stdout.split()
    co, no2 = map(float, answered.split(","))
    assert (co, no2) == (pytest.approx(119.5, abs=1e-3), pytest.approx(150, abs=100))
    assert unanswered == "unknown,unknown"
    details = cli("predict", "gas.model", "gas.csv", "--details").stdout
    assert details.startswith("file,line,label(co),label(no2),answer(co),answer(no2)")
    assert cli("check", "gas.model", "gas.csv", "--board", "unix").stdout.count("passed") == 2
    assert cli("show", "gas.model").stdout.count("Target:") == 2
    resume = "--resume", "gas.model", "--epochs", 2
    cli("train", "gas.csv", *resume, "--board", "unix", "-o", "more.model")
    assert Model.load(tmp_path / "more.model").predict([[40, 0.5]]).shape == (1, 2)
    with pytest.raises(InputError, match="several outputs"):
        Model.load(tmp_path / "gas.model").learn([40, 0.5], 1)


def test_a_board_fits_and_saves_several_outputs(unix_connection):
    predictions, stds, data = run_program(
        unix_connection,
        """from pinceptron_device import MultiOutput
model = MultiOutput([Adaline(1, regress=True), Adaline(1, regress=True)])
model.fit([[x] for x in range(20, 30)], [(1.8 * x + 32, x + 273.15) for x in range(20, 30)])
model.save("both.model")
model = load("both.model")
with open("both.model", "rb") as stream:
    result = model.predict([100]), model.get_residual_stds(), list(stream.read())
import os
os.remove("both.model")
""",
    )
    assert predictions == pytest.approx([212, 373.15], abs=1e-3) and max(stds) < 1e-4
    assert Model.from_bytes(bytes(data)).predict([[100]])[0] == pytest.approx(predictions)
