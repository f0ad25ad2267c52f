"""The learners as scikit-learn estimators."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn import datasets
from sklearn.base import clone, is_regressor
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils.estimator_checks import check_estimator

from pinceptron import Model, Table, train
from pinceptron.boards.rpc import rpc_train
from pinceptron.errors import InputError
from pinceptron.estimators import (
    AdalineClassifier,
    AdalineRegressor,
    LogisticClassifier,
    MLPClassifier,
    MLPRegressor,
    PerceptronClassifier,
)

ROWS, CODES = datasets.load_iris(return_X_y=True)
LABELS = np.array(["setosa", "versicolor", "virginica"])[CODES]


@pytest.mark.parametrize(
    "estimator",
    [
        PerceptronClassifier(),
        AdalineClassifier(),
        LogisticClassifier(),
        AdalineRegressor(),
        # The checks fit some sixty times, which is slow with an MLP's default epochs.
        MLPClassifier(epochs=10),
        MLPRegressor(epochs=10),
    ],
    ids=repr,
)
def test_sklearn_estimator_checks_pass(estimator):
    check_estimator(estimator, on_skip=None)


@pytest.mark.parametrize(
    ("model_type", "estimator"),
    [
        ("perceptron", PerceptronClassifier()),
        ("logistic", LogisticClassifier(epochs=5)),
        ("mlp", MLPClassifier()),
        ("adaline", AdalineRegressor()),
    ],
)
def test_host_board_and_train_give_the_same_checksum(unix_connection, model_type, estimator):
    regress = is_regressor(estimator)
    rows, targets = ROWS[::3], (ROWS @ [1, 2, 3, 4] if regress else LABELS)[::3]
    table = Table.from_arrays(rows, targets, regress=regress)
    outcome = train(
        table, unix_connection, model=model_type, holdout=0, seed=7, epochs=estimator.epochs
    )
    for board in (None, unix_connection):
        fitted = clone(estimator.set_params(random_state=7, board=board)).fit(rows, targets)
        assert fitted.model_.checksum == outcome.model.checksum


def test_training_runs_on_the_given_board(unix_connection):
    fitted = AdalineClassifier(epochs=2, board=unix_connection).fit(ROWS, CODES)
    assert (
        unix_connection.call(rpc_train.get_weights) == fitted.model_.weights.astype("<i4").tobytes()
    )


def test_weights_apply_to_unscaled_inputs():
    rows = np.random.default_rng(0).normal([20, 30_000], [2, 5000], (200, 2))
    fitted = AdalineRegressor().fit(rows, rows @ [15, -0.004] + 700)
    np.testing.assert_allclose([*fitted.coef_, fitted.intercept_], [15, -0.004, 700], rtol=0.01)

    fitted = LogisticClassifier(epochs=5).fit(ROWS, LABELS)
    sums = ROWS @ fitted.coef_.T + fitted.intercept_
    np.testing.assert_allclose(fitted.decision_function(ROWS), sums, atol=0.02)

    fitted = MLPRegressor(epochs=5).fit(ROWS, 100 * CODES)
    activations = np.maximum(ROWS @ fitted.coefs_[0] + fitted.intercepts_[0], 0)
    outputs = activations @ fitted.coefs_[1] + fitted.intercepts_[1]
    np.testing.assert_allclose(fitted.predict(ROWS), outputs[:, 0], atol=1)


def test_grid_search_over_numpy_values_gives_a_savable_model(tmp_path):
    grid = {"rate": np.array([1e-6, 0.05]), "hidden": np.array([4]), "epochs": np.array([10])}
    best = GridSearchCV(MLPClassifier(), grid, cv=2).fit(ROWS, LABELS).best_estimator_
    best.model_.save(tmp_path / "iris.model")
    assert best.rate == 0.05
    assert Model.load(tmp_path / "iris.model").predict(ROWS).tolist() == best.predict(ROWS).tolist()


def test_a_multi_output_regressor_joins_into_one_model():
    wrapper = MultiOutputRegressor(AdalineRegressor()).fit(ROWS[:, :2], ROWS[:, 2:])
    joined = Model.join_outputs([each.model_ for each in wrapper.estimators_])
    predictions = Model.from_bytes(joined.to_bytes()).predict(ROWS[:, :2])
    assert predictions.tolist() == wrapper.predict(ROWS[:, :2]).tolist()
    assert np.corrcoef(predictions[:, 0], ROWS[:, 2])[0, 1] > 0.9


def test_partial_fit_learns_a_stream_of_single_rows():
    estimator = LogisticClassifier(ranges=[(4, 8), (2, 5), (1, 7), (0, 3)])
    for row in np.random.default_rng(0).integers(0, len(ROWS), 500):
        estimator.partial_fit(ROWS[[row]], LABELS[[row]], classes=LABELS)
    assert estimator.score(ROWS, LABELS) > 0.9 and estimator.n_iter_ == 500


def test_partial_fit_reports_invalid_classes_and_clipping():
    estimator = PerceptronClassifier()
    with pytest.raises(InputError, match="classes must be passed"):
        estimator.partial_fit(ROWS, CODES)
    estimator.partial_fit(ROWS[:5], CODES[:5], classes=[0, 1])
    with pytest.raises(InputError, match="label 2 is not among"):
        estimator.partial_fit(ROWS, CODES)
    with pytest.warns(UserWarning, match="ranges="):
        estimator.partial_fit(ROWS[:100], CODES[:100])


def test_import_without_sklearn_names_the_extra():
    program = "import sys; sys.modules['sklearn'] = None; import pinceptron.estimators"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert '".[sklearn]"' in result.stderr.splitlines()[-1]
