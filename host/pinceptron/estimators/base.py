"""The estimators' base classes, which adapt a `Model` and its `Fit` to scikit-learn's API."""

import warnings
from copy import copy
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.metrics import r2_score
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from pinceptron_device.core.formats import QUANTISER, SUM_BITS

from ..crosscheck.lockstep import Lockstep
from ..errors import InputError
from ..model import Model
from ..pipeline.fit import Fit
from ..reference import ExactNetwork, Floats
from ..session import ensure_connection
from ..tables.table import to_finite_array

_MIN_CLASS_WEIGHT, _MAX_CLASS_WEIGHT = 0.01, 64.0  # the range that a board can represent
_MAX_CLIPPED_FRACTION = 0.01  # of a batch's values; above it, `partial_fit` warns
_SEED_COUNT = 1_000_000_000  # keeps a seed within a board's small integers
_NON_MODEL_PARAMETERS = ("board", "class_weight", "epochs", "random_state", "ranges")


class Estimator(BaseEstimator):  # type: ignore[misc]
    """The base class. Most parameters, which family.py declares, are passed to `Model.create`."""

    _model_type: str
    board: Any
    epochs: int | None
    random_state: Any
    ranges: Any

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train a new model on the rows `X` and targets `y`.

        It runs on `board`, cross-checked, or on the exact reference if that is None.
        """
        self.__dict__.pop("model_", None)  # it would not match the new columns and classes
        rows, targets = validate_data(self, X, y, dtype=np.float64)
        model = self._create_model(targets, getattr(y, "name", None))
        self._run_fit(
            model, Fit(model, rows, self._encode_targets(targets), _to_builtin(self.epochs)), []
        )
        return self

    def __sklearn_clone__(self) -> Self:
        """A clone shares the board, since an open port cannot be copied."""
        parameters = self.get_params(deep=False)
        return type(self)(**clone(parameters | {"board": None}, safe=False) | {"board": self.board})

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None) -> Self:
        is_first_call = not hasattr(self, "model_")
        rows, targets = validate_data(self, X, y, dtype=np.float64, reset=is_first_call)
        if is_first_call:
            model = self._create_model(
                targets if classes is None else classes, getattr(y, "name", None)
            )
        else:
            model = self.model_.with_options(
                **self._get_model_options()
            )  # `set_params` may have been called
        fit = Fit(model, rows, self._encode_targets(targets), 1)
        if fit.clipped_count > _MAX_CLIPPED_FRACTION * rows.size:
            warnings.warn(
                f"{fit.clipped_count:,} values lie far outside the scaling, which the first call "
                "fixed, and were clipped. Give ranges=, or begin with a representative batch.",
                stacklevel=3,
            )
        self._run_fit(model, fit, [] if is_first_call else self.loss_curve_)
        return self

    def _create_model(self, targets: ArrayLike, target_name: object) -> Model:
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(_SEED_COUNT)
        options = (
            self._get_output_options(targets)
            | self._get_model_options()
            | {"seed": int(seed) % _SEED_COUNT}
        )
        model = Model.create(
            self._model_type, get_input_spec(self), ranges=_to_builtin(self.ranges), **options
        )
        model.target = target_name if isinstance(target_name, str) else None
        return model

    def _get_model_options(self) -> dict[str, Any]:
        parameters = self.get_params(deep=False)
        return {
            name: _to_builtin(parameters[name])
            for name in parameters
            if name not in _NON_MODEL_PARAMETERS
        }

    def _run_fit(self, model: Model, fit: Fit, previous_losses: list[float]) -> None:
        if self.board is None:
            history = fit.run()
        else:
            with ensure_connection(self.board, on_demand=True) as connection:
                board = Lockstep(connection, fit.network, fit.records, model.features, fit.order)
                history = fit.run(board)
        self.model_: Model = model
        self.loss_curve_: list[float] = previous_losses
        self.loss_curve_ += history.losses  # in place: a stream may make many thousands of calls
        self.n_iter_ = len(self.loss_curve_)

    def _validate_rows(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)

    def _get_layers(self) -> list[Floats]:
        check_is_fitted(self)
        try:
            return self.model_.layers()
        except InputError as error:  # non-linear scikit-learn models also raise AttributeError
            raise AttributeError(str(error).replace("`term", "`model_.term")) from None

    def _get_output_options(self, targets: Any) -> dict[str, Any]:
        """Return the `Model.create` options that define the output for these targets."""
        raise NotImplementedError

    def _encode_targets(self, targets: NDArray[Any]) -> NDArray[Any]:
        raise NotImplementedError


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    class_weight: Any

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Run one epoch over the rows `X` and labels `y`.

        The first call must list all `classes`, and fixes the scaling.
        """
        if self.class_weight == "balanced":
            raise InputError("One batch cannot balance the classes. Give class_weight as a dict.")
        if not hasattr(self, "model_"):
            if classes is None:
                raise InputError("classes must be passed on the first call to partial_fit.")
        elif classes is not None and not np.array_equal(unique_labels(classes), self.classes_):
            raise InputError(f"The classes cannot change from {self.classes_}. Use `fit`.")
        return self._partial_fit(X, y, classes)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the label that a board would predict for each row of `X`."""
        rows = self._validate_rows(X)
        return self.classes_[self.model_.predict_raw(rows)]

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return the last layer's weighted sums for the rows `X`.

        With two classes there is one sum per row, which is positive for the second class.
        """
        rows, config = self._validate_rows(X), copy(self.model_.config)
        config.output = QUANTISER  # its output is the unchanged sum
        sums = ExactNetwork(config, self.model_.weights).compute_outputs(
            self.model_.scale_inputs(rows)
        )
        midpoints = (sums + 0.5) / (1 << SUM_BITS)  # the board rounds its sums down
        return midpoints[:, 0] if len(self.classes_) == 2 else midpoints

    def _get_output_options(self, targets: Any) -> dict[str, Any]:
        check_classification_targets(targets)
        self.classes_: NDArray[Any] = unique_labels(targets)
        if len(self.classes_) < 2:
            raise InputError("The labels hold only one class. Add examples of another.")
        return {"classes": get_class_labels(self)}

    def _get_model_options(self) -> dict[str, Any]:
        weights = self.class_weight
        class_weights = (
            self._resolve_class_weights(weights)
            if isinstance(weights, dict)
            else _to_builtin(weights)
        )
        return super()._get_model_options() | {"class_weights": class_weights}

    def _resolve_class_weights(self, weights: dict[Any, float]) -> list[float]:
        """Return a weight for each class, scaled and clipped to the board's range."""
        classes = self.classes_.tolist()
        if set(weights) - set(classes) or min(weights.values(), default=0) < 0:
            raise InputError(f"class_weight must give weights of 0 or more to some of {classes}.")
        class_weights = np.array([weights.get(label, 1) for label in classes], np.float64)
        class_weights /= max(1, class_weights.max() / _MAX_CLASS_WEIGHT)
        return class_weights.clip(_MIN_CLASS_WEIGHT, _MAX_CLASS_WEIGHT).tolist()

    def _encode_targets(self, targets: NDArray[Any]) -> NDArray[Any]:
        if len(unknown_labels := targets[~np.isin(targets, self.classes_)]):
            raise InputError(
                f"The label {unknown_labels[0]} is not among the classes {self.classes_}."
            )
        return np.searchsorted(self.classes_, targets)


class ProbabilisticClassifier(Classifier):
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the board's probabilities for the rows `X`, renormalized to sum to 1."""
        rows = self._validate_rows(X)
        probabilities = self.model_.probabilities(rows)
        return probabilities / probabilities.sum(axis=1, keepdims=True)


class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Run one epoch over the rows `X` and targets `y`. The first call fixes the scaling."""
        return self._partial_fit(X, y, None)

    def predict(self, X: ArrayLike) -> Floats:
        """Return the value that a board would predict for each row of `X`, or NaN for none."""
        rows = self._validate_rows(X)
        return self.model_.predict(rows)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R² on the rows `X` and targets `y`, each row weighted by any `sample_weight`.

        A row without an answer scores as the mean of `y` would.
        """
        predictions = np.nan_to_num(self.predict(X), nan=np.mean(np.asarray(y, float)))
        return float(r2_score(y, predictions, sample_weight=sample_weight))

    def _get_output_options(self, targets: Any) -> dict[str, Any]:
        return {"regress": True}

    def _encode_targets(self, targets: NDArray[Any]) -> NDArray[Any]:
        return to_finite_array(targets, "y")


class SingleLayerMixin(Estimator):
    @property
    def coef_(self) -> Floats:
        """The weights on unscaled inputs: one row per output unit, or a vector in regression."""
        weights = self._get_layers()[0][:, 1:]
        return weights if self.model_.classes else weights[0]

    @property
    def intercept_(self) -> Floats | float:
        biases = self._get_layers()[0][:, 0]
        return biases if self.model_.classes else float(biases[0])


class MultiLayerMixin(Estimator):
    @property
    def coefs_(self) -> list[Floats]:
        """Each layer's weights, one column per unit. The first layer's are on unscaled inputs."""
        return [layer[:, 1:].T for layer in self._get_layers()]

    @property
    def intercepts_(self) -> list[Floats]:
        return [layer[:, 0] for layer in self._get_layers()]


def get_input_spec(fitted: Any) -> int | list[str]:
    """Return the input names of the estimator `fitted` or, if it has none, their count."""
    names = getattr(fitted, "feature_names_in_", None)
    return int(fitted.n_features_in_) if names is None else list(names)


def get_class_labels(fitted: Any) -> list[int] | list[str]:
    """Return the classes of `fitted`. Integers stay integers, so that they can drive a pin."""
    classes = fitted.classes_.tolist()
    if all(type(label) in (int, float) and label == int(label) for label in classes):
        return [int(label) for label in classes]
    return [str(label) for label in classes]


def _to_builtin(value: Any) -> Any:
    """Convert NumPy values, which a grid search passes, to the built-in types of model options."""
    if isinstance(value, list | tuple):
        return [_to_builtin(item) for item in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
