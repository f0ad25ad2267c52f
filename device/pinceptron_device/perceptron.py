"""The perceptron, and the base class of all models. The other learners are in family.py.

The kernels implement `delta_rule` in integers: `compute_steps` in network/training_loop.py has the
error and the step, and network/dense.py the sum and the update.
"""

import sys

from uctypes import addressof

from .core.config import Config
from .core.formats import MAX_CLASSES, REGRESSION, WEIGHT_BITS
from .core.memory_map import Header, Layer, ScalerLayout
from .core.model_lock import create_lock
from .core.object_layout import ObjectLayout
from .core.protocols import (
    Buffer,
    Callable,
    FeatureConfig,
    Integers,
    Readings,
    Regressor,
    Rows,
    Sections,
    Steps,
    Target,
    Targets,
    TargetScaler,
)
from .core.viper import (
    TYPE_CHECKING,
    Any,
    address_of,
    const,
    int32,
    micropython,
    object_at,
    ptr16,
    ptr32,
    word_at,
)
from .network.layers import Network, allocate_zeros, clamp_weights
from .scaling.scaler import Scaler
from .scaling.scaler_kernels import scale_readings

# Indices in a model's `call_state`
_TABLE_ADDRESS = const(1)
_RUN_ROWS = const(3)
_ROW_ADDRESS = const(4)
_MEMORY_ADDRESS = const(5)
_SCALE = const(6)
_LOCK = const(8)
_ACQUIRE = const(9)
_RELEASE = const(10)

if TYPE_CHECKING:  # This is documentation, and is not compiled. A test compares the kernels to it.

    def delta_rule(weights: "list[float]", readings: "list[float]", target: int, rate: float):
        """Return `weights` after learning at `rate` that `readings` have the class `target`."""
        inputs = [1] + readings  # the first weight is the bias
        total = sum(weight * value for weight, value in zip(weights, inputs))
        error = target - (1 if total >= 0 else 0)
        step = rate * error
        return [weight + step * value for weight, value in zip(weights, inputs)]


@micropython.viper
def run_example(model, readings, target: int, is_learning: bool, callback):
    """Run `readings` through `model`, and learn the encoded `target` if `is_learning`.

    Return the encoded prediction or, unless `callback` is None, `callback(prediction)`, which runs
    while the model is still locked.
    """
    row, table, memory, run_rows, _, _, _, _, lock, acquire, release = model.call_state
    is_locked = acquire(lock, False) or model.check_reentry()
    try:
        if not scale_readings(table, readings, address_of(readings), row):
            model.scaler.scale_fallback(readings, row)
        state = ptr32(memory)
        width = state[Header.FIRST_LAYER + Layer.WIDTH]
        ptr16(row)[width] = target
        state[Header.RATE] = state[Header.BASE_RATE] if is_learning else 0
        state[Header.KEY] = state[Header.COUNTER] = state[Header.EXTRA_BITS] = 0
        state[Header.PENDING_ROWS] = 1
        run_rows(memory, row)
        if int32(state[Header.HEADROOM]) < 0 or (is_learning and state[Header.DELTAS]):
            model.network.commit_weights()
        prediction = memory[Header.PREDICTION]
        if callback:
            prediction = callback(prediction)
    finally:
        if is_locked:
            release(lock)
    return prediction


@micropython.viper
def _try_example(call_state, readings, target: int) -> int:
    """`run_example` for a classifier, without the cost of an exception handler.

    Learn the class index `target`, unless it is negative. Return the predicted index, or -1 for a
    case that needs `run_example`. Nothing here can raise.
    """
    items = address_of(call_state) << 2  # unpacking it would take a microsecond
    items = word_at(items, ObjectLayout.LIST_ITEMS)
    row = object_at(items, _ROW_ADDRESS)
    memory = object_at(items, _MEMORY_ADDRESS)
    state = ptr32(memory)
    prediction = -1
    if target >= 0 and state[Header.DELTAS]:
        return prediction
    lock = object_at(items, _LOCK)
    if not object_at(items, _ACQUIRE)(lock, False):
        return prediction
    scale, table = object_at(items, _SCALE), object_at(items, _TABLE_ADDRESS)
    if scale(table, readings, address_of(readings), row):
        width = state[Header.FIRST_LAYER + Layer.WIDTH]
        ptr16(row)[width] = 0 if target < 0 else target
        state[Header.RATE] = 0 if target < 0 else state[Header.BASE_RATE]
        state[Header.KEY] = state[Header.COUNTER] = state[Header.EXTRA_BITS] = 0
        state[Header.PENDING_ROWS] = 1
        object_at(items, _RUN_ROWS)(memory, row)
        if int32(state[Header.HEADROOM]) < 0:
            clamp_weights(memory)
        prediction = state[Header.PREDICTION]
    object_at(items, _RELEASE)(lock)
    return prediction


# A closure's call allocates if its free variables and its arguments are more than five.
def _create_learn(call_state: list, get_index: Callable, fallback: Callable):
    """Return a classifier's `learn` as one native call, with no attribute lookups."""

    @micropython.viper
    def learn(readings, target) -> bool:
        index = int(get_index(target, -1))
        prediction = int(_try_example(call_state, readings, index)) if index >= 0 else -1
        if prediction < 0:
            return bool(fallback(readings, target))
        return prediction != index

    return learn


def _create_predict(call_state: list, labels: tuple, fallback: Callable):
    """Return a classifier's `predict` as one native call."""

    @micropython.viper
    def predict(readings):
        index = int(_try_example(call_state, readings, -1))
        if index < 0:
            return fallback(readings)
        address = address_of(labels) << 2
        label = object_at(address, ObjectLayout.TUPLE_FIRST_ITEM + index)
        return label  # viper would return each branch of the intrinsic by itself

    return predict


class Model:
    """A scaler and a network: the required part of the pipeline. A `Stage` can wrap it.

    `inputs` is the number of readings in an example, or the `Config` of a file that is being
    loaded. `rate` is a constant learning rate, and by default suits the data. `ranges` fixes the
    scaling, and `weights` the initial weights. docs/device-api.md describes these and `options`.
    """

    kind = ""
    feature_config: "FeatureConfig | None" = None
    novelty_detector = None
    history: Any = None  # the History of the last `fit`
    target_scaler: "TargetScaler | None" = None  # in regression
    regressor: "Regressor | None" = None  # likewise
    replay_records: "Buffer | None" = None  # during fine-tuning: trained on besides the rows
    is_fit_thread: "Callable[[], bool] | None" = None  # set while a `fit` runs

    def __init__(
        self,
        inputs: "int | Config",
        rate: "float | None" = None,
        *,
        ranges: "Readings | Rows | None" = None,
        weights: "Readings | None" = None,
        **options: Any,
    ):
        if options:
            from .core.options import check_new_options

            check_new_options(options)
        is_loading = isinstance(inputs, Config)
        self.config = config = inputs if is_loading else Config(self.kind, inputs, rate, **options)
        self.base_model = self  # as in a Stage
        if sys.platform == "esp32" and config.weight_count > 8000 and not is_loading:
            # After so many weights, no executable memory would be left for a later `fit`.
            from .core.heap import CompactHeap

            with CompactHeap():
                from .scaling.scale_fitting import iter_scale_fit_steps as _
                from .training.fit import fit as _  # noqa: F401, F811
        self.network = network = Network(config)
        row = allocate_zeros("h", config.inputs + 1)
        self.scaler = Scaler(config.inputs)
        # All that `run_example` needs, since unpacking a list is faster than attribute lookups.
        # A kernel takes an address 1 us faster than a buffer.
        self.call_state: list[Any] = [
            row,
            addressof(self.scaler.table),
            network.memory,
            network.run_rows,
            addressof(row),
            addressof(network.memory),
            scale_readings,
        ] + create_lock()
        self._indices: dict[Target, int] = dict(zip(config.labels, range(MAX_CLASSES)))
        self.sections: Sections = {}  # all but the settings, scaling and weights
        self.epochs = 0
        self.is_scaled = False  # once true, `fit` keeps the scaling
        self.learn = self.learn  # a bound method in the instance is called 7 us faster
        self.confidence = network.confidence
        if config.labels and type(self).learn is Model.learn:
            self.learn = _create_learn(self.call_state, self._indices.get, self.learn)
        if config.labels and type(self).predict is Model.predict:
            self.predict = _create_predict(self.call_state, tuple(config.labels), self.predict)
        if config.output == REGRESSION:
            from .regression.regressor import Regressor

            self.regressor = Regressor(self, run_example)
            if type(self).predict is Model.predict:
                self.predict = self.regressor.predict
        if ranges is not None or weights is not None or self.regressor:
            from .training.presets import apply_presets

            apply_presets(self, ranges, weights)
        if weights is None and config.random_start and not is_loading:
            self.reset()

    def learn(self, readings: Readings, target: Target) -> bool:
        """Learn that `readings` have `target`, and return whether the prediction was wrong."""
        if self.regressor:
            return self.regressor.learn(readings, target)  # pyright: ignore[reportArgumentType]
        encoded = self.encode_target(target)
        return run_example(self, readings, encoded, True, None) != encoded

    def predict(self, readings: Readings) -> Any:
        """Return the label for `readings` or, in regression, a value in the target's units.

        A regression returns None for readings outside the range that it can answer for.
        """
        if self.regressor:
            return self.regressor.predict(readings)
        return self.config.labels[run_example(self, readings, 0, False, None)]

    def probabilities(self, readings: Readings) -> "list[float]":
        """Return each class's probability for `readings`."""
        if self.config.output <= REGRESSION:
            raise ValueError("only a Logistic or MLP with classes gives probabilities")
        return run_example(self, readings, 0, False, self._get_probabilities)  # type: ignore

    def fit(
        self, rows: "Rows | Readings", targets: "Targets | None" = None, epochs: "int | None" = None
    ) -> "list[int]":
        """Learn `targets` from `rows`, and return each epoch's errors.

        `rows` is a list of rows or one flat array. Only an anomaly detector needs no `targets`.
        Without `epochs`, training stops when it no longer improves.
        """
        from .training.fit import fit

        return fit(self, rows, targets, epochs)

    def iter_fit_steps(
        self,
        rows: "Rows | Readings",
        targets: Targets,
        epochs: "int | None",
        order: "Integers | None",
    ) -> Steps:
        """Return `fit` of `rows`, `targets` and `epochs` as a generator.

        `order` is None, or the indices of the rows to replay. It then yields periodically.
        """
        from .training.fit import iter_fit_steps

        return iter_fit_steps(self, rows, targets, epochs, order)

    def set_scaler(self, scaler: Scaler):
        """Replace the scaler of the readings by `scaler`."""
        self.scaler, self.call_state[_TABLE_ADDRESS] = scaler, addressof(scaler.table)

    def check_reentry(self) -> bool:
        """Raise RuntimeError for a locked model, unless a timer callback interrupted its `fit`."""
        if not (self.is_fit_thread and self.is_fit_thread()):
            raise RuntimeError("the model is in use by a timer or another thread")
        return False

    def reset(self):
        """Restore the initial weights. The scaling is kept."""
        from .training.presets import initialize_weights

        initialize_weights(self)
        self.network.memory[Header.SATURATIONS] = self.scaler.table[ScalerLayout.CLIPPED] = 0
        self.epochs = 0

    def save(self, path: str):
        """Write the model to the file `path`, which both `load` and the host can read."""
        from .storage.atomic_save import save_model

        save_model(self, path, self.sections)

    def weights(self) -> "list[float]":
        """Return all weights on the scaled inputs, unit by unit, each with its bias first."""
        return [weight / (1 << WEIGHT_BITS) for weight in self.network.weights]

    def saturations(self) -> int:
        """Return how many times an input, an error or a weight has saturated."""
        return self.network.memory[Header.SATURATIONS] + self.scaler.table[ScalerLayout.CLIPPED]

    def encode_target(self, target: Target) -> int:
        """Return the class index of `target` or, in regression, its scaled value."""
        if self.target_scaler:
            return self.target_scaler.scale(target)  # pyright: ignore[reportArgumentType]
        if target not in self._indices:
            raise ValueError(
                "%r is not one of %r: name them with classes=" % (target, self.config.labels)
            )
        return self._indices[target]


class Perceptron(Model):
    """`delta_rule` with input scaling, for any number of classes.

    gate = Perceptron(2, rate=0.1)
    gate.fit([(0, 0), (0, 1), (1, 0), (1, 1)], [0, 0, 0, 1], epochs=50)
    gate.predict((1, 1))
    """

    kind = "perceptron"
