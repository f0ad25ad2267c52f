"""The default model type, and `--model auto`."""

import json

import numpy as np
import pytest
from sklearn import datasets

from pinceptron import Model, Table, train
from pinceptron.errors import InputError
from pinceptron.pipeline.fit import Fit
from pinceptron.training.model_selection import select_model

AMPLE_FREE_BYTES = 200_000
XOR = Table.from_arrays([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
RINGS = Table.from_arrays(*datasets.make_circles(60, noise=0.05, factor=0.3, random_state=0))


def test_linear_model_is_preferred_for_linear_data():
    rows, labels = datasets.make_blobs(120, centers=[[0, 0], [2, 2]], random_state=0)
    selection = select_model(Table.from_arrays(rows, labels), AMPLE_FREE_BYTES, 15, {})
    assert selection.model_type == "logistic" and "mlp 8" in selection.note


def test_smallest_sufficient_mlp_is_selected():
    selection = select_model(RINGS, AMPLE_FREE_BYTES, 60, {})
    assert (selection.model_type, selection.options) == ("mlp", {"hidden": [8]})
    assert "60 training rows in cross-validation" in selection.note


def test_selection_respects_free_memory():
    selection = select_model(XOR, 100, None, {})
    assert selection.model_type != "mlp" and "memory" in selection.note


def test_options_restrict_the_candidates():
    selection = select_model(XOR, AMPLE_FREE_BYTES, None, {"hidden": [5, 4]})
    assert (
        selection.options == {} and "logistic" not in selection.note and "mlp 5,4" in selection.note
    )
    assert "perceptron" not in select_model(XOR, AMPLE_FREE_BYTES, None, {"threshold": 0.6}).note
    with pytest.raises(InputError, match="seed"):
        select_model(XOR, AMPLE_FREE_BYTES, None, {"seed": -1})


def test_diverging_candidate_is_dropped():
    table = Table.from_arrays(*datasets.load_wine(return_X_y=True))
    selection = select_model(table, 400, 5, {"rate": 0.5})
    assert "logistic" in selection.note and "adaline" not in selection.note


@pytest.mark.parametrize(("curve", "kind"), [(np.negative, "adaline"), (np.abs, "mlp")])
def test_regression_type_follows_the_curve(curve, kind):
    rows = np.linspace(-50, 50, 60)[:, None]
    selection = select_model(Table.from_arrays(rows, curve(rows[:, 0]), regress=True), 300, 40, {})
    assert selection.model_type == kind and "R²" in selection.note


def test_selected_model_is_trained_on_the_board(cli, tmp_path):
    (tmp_path / "xor.csv").write_text("a,b,y\n0,0,0\n0,1,1\n1,0,1\n1,1,0\n")
    process = cli("train", "xor.csv", "--model", "auto", "--board", "unix", "--json")
    outcome = json.loads(process.stdout)
    assert outcome["train_accuracy"] == 1 and outcome["bit_exact"]
    assert "Chose mlp 8" in process.stdout


def make_resistor_ladder(frequencies, count=600):
    rng = np.random.default_rng(0)
    keys = rng.choice(len(frequencies), count, p=np.divide(frequencies, sum(frequencies)))
    return Table.from_arrays(rng.normal(8000 * keys, 300).round()[:, None], keys)


def test_default_perceptron_is_kept_on_a_tie(unix_connection):
    outcome = train(make_resistor_ladder([1, 1], 100), unix_connection)
    assert outcome.model.config.kind == "perceptron" and "Chose perceptron" in outcome.notes[-1]


def test_default_is_replaced_by_a_better_type(unix_connection):
    outcome = train(RINGS, unix_connection)
    assert outcome.model.config.kind == "mlp" and outcome.test_score.accuracy == 1
    assert (
        select_model(
            make_resistor_ladder([1] * 8), AMPLE_FREE_BYTES, None, {}, default="perceptron"
        ).model_type
        != "perceptron"
    )


@pytest.mark.parametrize(
    "options", [{"rate": 0.1}, {"epochs": 3}, {"start": "random"}, {"trace": True}]
)
def test_training_options_disable_selection(unix_connection, options):
    outcome = train(RINGS.take(slice(16)), unix_connection, **options)
    assert outcome.model.config.kind == "perceptron" and "Chose" not in "".join(outcome.notes)


def test_balanced_weights_are_not_selected_at_a_cost_in_accuracy():
    rows, labels = datasets.make_blobs([570, 30], centers=[[0], [1]], random_state=0)
    selection = select_model(Table.from_arrays(rows, labels), 200, None, {}, default="perceptron")
    assert "balanced" in selection.note and selection.options == {}


def test_candidate_that_misses_a_rare_class_is_not_selected():
    table = make_resistor_ladder([300, 1, 300], 6000)
    selection = select_model(table, AMPLE_FREE_BYTES, None, {}, default="perceptron")
    model = Model.create(selection.model_type, 1, classes=3, **selection.options)
    Fit(model, table.rows, table.targets).run()
    assert np.mean(model.predict(table.rows[table.targets == 1]) == 1) >= 0.9
