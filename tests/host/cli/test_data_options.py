"""Directories and data-file options on the command line, and the output of `predict --details`."""

import csv
import json
import math
from pathlib import Path

import pytest

from pinceptron import Model
from pinceptron.cli import main


@pytest.fixture
def gate_model(tmp_path):
    """Save a model that predicts =on for a > 0, with the probability sigmoid(a), and test data."""
    model = Model.create("logistic", ["a"], weights=[0, 1], classes=["off", "=on"])
    model.target = "y"
    model.save(tmp_path / "gate")
    (tmp_path / "-1.csv").write_text("a,y\n-2,off\n\n1,off\n2,=on\n")


def parse_csv_output(result):
    return list(csv.reader(result.stdout.splitlines()))


def test_train_check_and_predict_read_directories(cli, tmp_path):
    for site in ("office", "kitchen"):
        for label, baseline in (("żuk", 10), ("tea", 90)):
            (tmp_path / site / label).mkdir(parents=True)
            for file_index in range(3):
                cells = [baseline + (file_index + row) % 5 for row in range(8)] + ["błąd"]
                text = "voc,b\n" + "".join(f"{cell},1\n" for cell in cells)
                (tmp_path / site / label / f"{file_index}.csv").write_text(text, encoding="cp1250")
    read_options = ("--missing", "błąd", "--encoding", "cp1250", "--json")
    board = ("--board", "unix")
    train = ("train", "office", "--test", "kitchen", "--window", 4, "-o", "m")
    trained = json.loads(cli(*train, *board, *read_options).stdout)
    assert (trained["classes"], trained["test_accuracy"]) == (["tea", "żuk"], 1)
    assert json.loads(cli("check", "m", "kitchen/tea", *board, *read_options).stdout)["rows"] == 6
    first = json.loads(cli("predict", "m", "kitchen", "--details", *read_options).stdout)[
        "details"
    ][0]
    assert first.pop("confidence") > 0.5
    location = {"file": str(Path("kitchen/tea/0.csv"))}
    assert first == location | {"line": 2, "last_line": 5, "label": "tea", "answer": "tea"}


def test_train_chooses_a_window_for_recordings_unless_rows_are_requested(cli, tmp_path):
    for split, count in (("train", 5), ("test", 2)):
        (tmp_path / split).mkdir()
        for label, step in (("fast", 2), ("slow", 0.4)):
            for index in range(count):
                rows = (f"{math.sin(step * (i + index)):.3f},{i % 3}\n" for i in range(20 + index))
                (tmp_path / split / f"{label}.{index}.csv").write_text("a,b\n" + "".join(rows))
    train = ("train", ".", "--columns", "a", "--board", "unix", "--epochs", 3, "--json")
    result = json.loads(cli(*train).stdout)
    assert (result["window"]["length"], result["window"]["channels"]) == (24, ["a"])
    assert (result["holdout"]["kind"], len(result["holdout"]["files"])) == ("given", 4)
    assert json.loads(cli(*train, "--rows").stdout)["window"] is None


def test_details_escape_spreadsheet_formulas(cli, gate_model):
    header, *rows = parse_csv_output(cli("predict", "gate", "./-1.csv", "--details"))
    assert header == ["file", "line", "label", "answer", "confidence"]
    assert [row[:4] for row in rows] == [
        ["'-1.csv", "2", "off", "off"],
        ["'-1.csv", "4", "off", "'=on"],
        ["'-1.csv", "5", "'=on", "'=on"],
    ]
    sigmoids = [1 / (1 + math.exp(-a)) for a in (2, 1, 2)]
    assert [float(row[4]) for row in rows] == pytest.approx(sigmoids, abs=0.01)


def test_mistakes_prints_only_wrong_predictions(cli, gate_model):
    result = cli("predict", "gate", "./-1.csv", "--mistakes", "--probabilities")
    header, mistake = parse_csv_output(result)
    assert (header[-2:], mistake[1]) == (["p(off)", "p(=on)"], "4")
    assert "1 of 3 answers are wrong" in result.stderr


@pytest.mark.parametrize("text", ["a\n1\n", "a,y\n1,\n"])
def test_details_need_no_labels(cli, gate_model, tmp_path, text):
    (tmp_path / "new.csv").write_text(text)
    assert parse_csv_output(cli("predict", "gate", "new.csv", "--details"))[1][:4] == [
        "new.csv",
        "2",
        "",
        "'=on",
    ]


def test_repeated_target_is_rejected(cli, gate_model):
    result = cli("train", "./-1.csv", "--target", "a", "--target", "y", status=2)
    assert "give --target once" in result.stderr


def test_running_out_of_memory_gives_a_message(monkeypatch, capsys):
    def raise_memory_error(**_):
        raise MemoryError

    monkeypatch.setattr(main, "app", raise_memory_error)
    with pytest.raises(SystemExit, match="1"):
        main.main()
    assert "ran out of memory" in capsys.readouterr().err


def test_a_negative_label_is_printed_as_a_number(cli, tmp_path):
    Model.create("perceptron", ["a"], weights=[0, 1], classes=[-1, 1]).save(tmp_path / "sign")
    (tmp_path / "new.csv").write_text("a\n-2\n2\n")
    assert cli("predict", "sign", "new.csv").stdout == "-1\n1\n"


def test_conflicting_options_are_rejected_before_training(cli, gate_model, tmp_path):
    result = cli("train", "./-1.csv", "-o", "both", "--report", "./both", status=2)
    assert "both name" in result.stderr
    Model.create("adaline", ["a"], regress=True).save(tmp_path / "line")
    result = cli("train", "./-1.csv", "--resume", "line", "--classify", status=2)
    assert "knows its kind" in result.stderr
