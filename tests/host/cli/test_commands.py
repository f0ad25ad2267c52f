"""`demo`, `train`, `check`, `predict` and `show`, end to end."""

import json
import re
import signal
import subprocess
import sys

import pytest

from pinceptron import Model, samples
from support.pty_bridge import PtyBridge

AND_CSV = "a,b,y\n0,0,0\n0,1,0\n1,0,0\n1,1,1\n"


@pytest.fixture(autouse=True)
def data_files(tmp_path):
    for name, table in ("room", samples.room(120)), ("later", samples.room(40, seed=1)):
        lines = [
            f"{index + 1},2024-03-0{index % 9 + 1},{light},{co2},{temp},{table.classes[code]}"
            for index, ((light, co2, temp), code) in enumerate(
                zip(table.rows, table.targets, strict=True)
            )
        ]
        (tmp_path / f"{name}.csv").write_text("\n".join(["id,date,lux,co2,temp,state", *lines]))
    (tmp_path / "and.csv").write_text(AND_CSV)


def test_demo_trains_and_cross_checks_two_models(cli):
    output = cli("demo", new_process=True).stdout
    assert "simulated" in output and "Learned: 4 of 4" in output
    assert output.count("Cross-check passed") == 2


def test_train_check_predict_and_show_agree(cli, tmp_path):
    result = cli("train", "room.csv", "--test", "later.csv", "--board", "unix", "-o", "m", "--json")
    trained = json.loads(result.stdout)
    assert "Epoch 1" in result.stderr
    assert (trained["rows"], trained["features"]) == (120, ["lux", "co2", "temp"])
    assert (trained["classes"], list(trained["left_out"])) == (["empty", "in use"], ["id", "date"])
    assert trained["bit_exact"] and trained["saturations"] == 0
    assert min(trained[f"{rows}_accuracy"] for rows in ("train", "test", "float_test")) > 0.85

    checked = json.loads(cli("check", "m", "later.csv", "--board", "unix", "--json").stdout)
    assert checked["checksum"] == trained["checksum"]
    assert checked["test_accuracy"] == trained["test_accuracy"]

    answers = cli("predict", "m", "later.csv").stdout.splitlines()
    assert answers == cli("predict", "m", "later.csv", "--board", "unix").stdout.splitlines()
    output = json.loads(cli("show", "m", "--json").stdout)
    sums = samples.room(40, seed=1).rows @ output["weights"][0][0]
    assert answers == ["in use" if total >= output["threshold"] else "empty" for total in sums]
    assert "The answer is in use when" in cli("show", "m").stdout


def test_the_emulator_gives_the_same_checksum(cli):
    first, second = (
        json.loads(cli("train", "room.csv", "--epochs", 2, "--board", board, "--json").stdout)
        for board in ("pico-emulator", "unix")
    )
    assert first["checksum"] == second["checksum"]


def test_trace_prints_each_step_and_the_truth_table(cli):
    arguments = ("train", "and.csv", "--rate", 0.1, "--no-shuffle", "--trace", "--board", "unix")
    lines = [line.split() for line in cli(*arguments).stdout.splitlines()]
    assert ["1", "0", "0", "wrong", "-0.100", "0.000", "0.000"] in lines
    assert ["a", "b", "expected", "before", "after"] in lines and ["0", "1", "0", "1", "0"] in lines


def test_predict_prints_probabilities_and_escapes_formula_labels(cli, tmp_path):
    (tmp_path / "formulas.csv").write_text(
        AND_CSV.replace(",0\n", ",=A1\n").replace(",1\n", ",[b]on\n")
    )
    cli("train", "formulas.csv", "--model", "logistic", "--board", "unix", "-o", "m")
    rows = [
        line.split(",")
        for line in cli("predict", "m", "formulas.csv", "--probabilities").stdout.split()
    ]
    assert [row[0] for row in rows] == ["'=A1"] * 3 + ["[b]on"]
    assert float(rows[0][1]) > 0.5 > float(rows[3][1])


def test_regression_trains_resumes_and_predicts(cli, tmp_path):
    common = ("train", "room.csv", "--board", "unix", "--epochs", 3, "-o", "m")
    assert "R²" in cli(*common, "--regress", "--target", "co2", "--ignore", "state").stdout
    cli(*common, "--resume", "m", "--rate", 0.001)
    assert Model.load(tmp_path / "m").epochs == 6
    assert 400 < float(cli("predict", "m", "later.csv").stdout.split()[0]) < 900


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("train missing.csv", 2, "missing.csv"),
        ("train room.csv --target nothing", 2, "nothing"),
        ("train room.csv --rate 7", 2, "rate must be from"),
        ("train room.csv --hidden 4,x", 2, "--hidden takes numbers"),
        ("train room.csv --holdout 1.5", 2, "hold out"),
        ("train room.csv -o later.csv", 2, "later.csv exists and is not a model"),
        ("train room.csv -o nowhere/m", 2, "Cannot write"),
        ("train room.csv --model adaline --rate 1 --board unix", 2, "diverged.*Try a rate of"),
        ("train room.csv --board no-such-port", 1, "no port no-such-port"),
        ("show room.csv", 2, "not a pinceptron model"),
    ],
)
def test_invalid_arguments_give_one_message_and_an_exit_status(cli, arguments, status, message):
    result = cli(*arguments.split(), status=status)
    assert not result.stdout
    assert re.search(f"Error: .*{message}", result.stderr), result.stderr


def test_ctrl_c_saves_the_last_complete_epoch(cli, tmp_path, unix_board):
    with PtyBridge(unix_board) as bridge:
        arguments = f"train room.csv --model adaline --epochs 999999 --board {bridge.port} -o m"
        command = [sys.executable, "-m", "pinceptron", *arguments.split()]
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
            next(line for line in process.stderr if line.startswith("Epoch"))
            process.send_signal(signal.SIGINT)
            assert "Go on with --resume m" in process.stderr.read()
        assert process.returncode == 130
        stopped = Model.load(tmp_path / "m")
        repeated = cli(*arguments.split(), "--epochs", stopped.epochs, "--json")
    assert json.loads(repeated.stdout)["checksum"] == stopped.checksum


def test_entry_point_does_not_import_numpy_or_pyserial():
    program = "import sys, pinceptron.cli.main; print({'numpy', 'serial'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_predict_writes_utf8_labels_and_reports_clipping(cli, tmp_path, monkeypatch):
    Model.create("perceptron", 1, classes=["开", "关"], ranges=(0, 9), weights=[0, 1]).save(
        tmp_path / "m"
    )
    (tmp_path / "far.csv").write_text("0\n900\n")
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    result = cli("predict", "m", "far.csv", new_process=True)
    assert result.stdout.split() == ["开", "关"] and "trained on: 1 reading." in result.stderr


def test_model_is_saved_in_the_cache_without_an_output_path(cli, tmp_path):
    (tmp_path / "or.csv").write_text("a,b,y\n0,0,0\n0,1,1\n1,0,1\n1,1,1\n")
    output = cli("train", "or.csv", "--board", "unix", "--report", "or.html").stdout
    cached_path = tmp_path / "cache/last.model"
    assert str(cached_path) in output and "report to or.html" in output
    assert cli("predict", cached_path, "or.csv").stdout.split() == ["0", "1", "1", "1"]
