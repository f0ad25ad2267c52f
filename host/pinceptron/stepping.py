"""Cross-checked training on a board, one sample or one pass at a time. See docs/studio.md."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from pinceptron_device.core.formats import (
    ERROR_LIMIT,
    INPUT_BITS,
    INPUT_LIMIT,
    LIMITER,
    PROBABILITY_ONE,
    REGRESSION,
    STEP_BITS,
    STEP_LIMIT,
    SUM_BITS,
    WEIGHT_BITS,
    WEIGHT_LIMIT,
)

from .boards.connection import Connection
from .crosscheck.lockstep import Lockstep
from .errors import InputError
from .model import Model
from .reference import Floats
from .reference.network import prepend_bias
from .tables.table import to_finite_array


@dataclass(frozen=True, eq=False)
class WeightUpdate:
    """The delta rule at the output unit with the largest error: change = rate x error x input."""

    unit_index: int
    inputs: Floats  # 1 for the bias, then the scaled inputs or the last hidden layer's activations
    before: Floats  # the unit's weights before the update
    after: Floats  # its weights on the board after the update
    weighted_sum: float
    output: float
    target: float
    rate: float

    @property
    def error(self) -> float:
        """The target minus the output."""
        return self.target - self.output

    @property
    def limits(self) -> dict[str, int]:
        """The limit of each quantity that saturated in this update, by the quantity's name."""
        error = min(abs(self.error), ERROR_LIMIT >> SUM_BITS)
        magnitudes = {
            "an input": (abs(self.inputs).max(), INPUT_LIMIT / (1 << INPUT_BITS)),
            "the error": (error, ERROR_LIMIT >> SUM_BITS),
            "rate times error": (self.rate * error, STEP_LIMIT >> STEP_BITS),
            "a weight": (abs(self.after).max(), WEIGHT_LIMIT / (1 << WEIGHT_BITS)),
        }
        return {name: round(limit) for name, (value, limit) in magnitudes.items() if value >= limit}


def learn(
    model: Model, rows: ArrayLike, targets: ArrayLike, connection: Connection
) -> tuple[Model, int]:
    """Train a copy of `model` on `rows`, once and in order, on the board at `connection`.

    Each of `targets` is an index into `model.classes` or, in regression, a number. The scaling is
    not refitted, and the board need not hold the model. Return the copy and its error count.
    """
    inputs = model.validate_rows(rows)
    targets = np.asarray(targets) if model.classes else to_finite_array(targets, "targets")
    is_valid = not model.classes or np.isin(targets, np.arange(len(model.classes))).all()
    if targets.shape != (len(inputs),) or not is_valid:
        expected = "its class's index in `model.classes`" if model.classes else "a number"
        raise InputError(f"Give one target for each row: {expected}.")
    records, network = model.build_records(inputs, targets)[0], model.create_network()
    lockstep = Lockstep(connection, network, records, model.features, np.arange(len(records)))
    metrics = lockstep.run_epoch(len(records), model.config.rate, 0, "while stepping")
    return replace(model, weights=network.weights.copy(), scaled=True), metrics.mistakes


def step(
    model: Model, readings: ArrayLike, target: float, connection: Connection
) -> tuple[Model, WeightUpdate]:
    """Apply `learn` to `model` for the one row `readings` and its `target`, over `connection`.

    Return the trained copy and the terms of the update.
    """
    rows = np.array([readings])
    trained, _ = learn(model, rows, [target], connection)
    records = model.build_records(rows, np.array([target]))[0]
    layers, output_type = model.create_network().forward(records[:, :-1]), model.config.output
    inputs = layers[-2].outputs[:, 0] if len(layers) > 1 else records[0, :-1]
    fixed_point = layers[-1].outputs[:, 0]
    scale = PROBABILITY_ONE if output_type > REGRESSION else 1 << SUM_BITS
    outputs = (fixed_point >= 0) + 0.0 if output_type == LIMITER else fixed_point / scale
    network = model.create_float_network()
    targets = records[:, -1] / (1 if model.classes else 1 << INPUT_BITS)
    unit_targets = network.encode_targets(targets)[0]
    unit_index = int(abs(unit_targets - outputs).argmax())
    return trained, WeightUpdate(
        unit_index=unit_index,
        inputs=prepend_bias(inputs / (1 << INPUT_BITS), 1.0),
        before=network.layers[-1][unit_index],
        after=trained.create_float_network().layers[-1][unit_index],
        weighted_sum=float(layers[-1].sums[unit_index, 0] / (1 << SUM_BITS)),
        output=float(outputs[unit_index]),
        target=float(unit_targets[unit_index]),
        rate=float(network.compute_rates(targets, model.config.rate)[0]),
    )
