import numpy as np
import pytest

from pinceptron import Model, samples, train
from pinceptron.errors import InputError
from pinceptron.stepping import learn, step


@pytest.mark.parametrize(
    ("model_type", "options"),
    [
        ("perceptron", {}),
        ("adaline", {}),
        ("adaline", {"regress": True}),
        ("logistic", {"classes": 3}),
        ("mlp", {"hidden": 3}),
    ],
)
def test_update_terms_match_the_boards_weight_change(unix_connection, model_type, options):
    model, update_count = Model.create(model_type, 2, rate=0.1, ranges=(-4, 4), **options), 0
    for index, row in enumerate(np.random.default_rng(0).uniform(-4, 4, (6, 2))):
        model, update = step(model, row, index % 2, unix_connection)
        change = update.after - update.before
        assert update.weighted_sum == pytest.approx(update.before @ update.inputs, abs=0.004)
        assert change == pytest.approx(update.rate * update.error * update.inputs, abs=2e-3)
        update_count += abs(change).max() > 0.01
    assert update_count >= 2


def test_steps_equal_one_training_epoch(unix_connection):
    table = samples.make_gate_table("or")
    initial = stepped = Model.create("perceptron", table.features, rate=0.25)
    for row, target in zip(table.rows, table.targets, strict=True):
        stepped, _ = step(stepped, row, target, unix_connection)
    trained, error_count = learn(initial, table.rows, table.targets, unix_connection)
    outcome = train(table, unix_connection, epochs=1, rate=0.25, shuffle=False, keep_best=False)
    assert stepped.checksum == trained.checksum == outcome.model.checksum != initial.checksum
    assert [error_count] == outcome.history.errors


@pytest.mark.parametrize("targets", [[2], ["on"], [0, 1], [0.5]])
def test_classifier_targets_must_be_class_indices(unix_connection, targets):
    with pytest.raises(InputError, match="one target for each row"):
        learn(Model.create("perceptron", 2), [[0, 1]], targets, unix_connection)


@pytest.mark.parametrize("target", [np.nan, np.inf, "on"])
def test_regression_targets_must_be_finite_numbers(unix_connection, target):
    with pytest.raises(InputError, match="targets"):
        learn(Model.create("adaline", 2, regress=True), [[0, 1]], [target], unix_connection)
