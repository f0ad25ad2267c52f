"""A board's arithmetic, bit for bit, on whole tables. exact_rule.py has the per-row rule."""

import binascii

import numpy as np

from pinceptron_device.core.config import Config
from pinceptron_device.core.formats import (
    ERROR_LIMIT,
    FACTOR_SHIFT,
    INPUT_BITS,
    INPUT_LIMIT,
    LIMITER,
    LOSS_BITS,
    PROBABILITY_BITS,
    PROBABILITY_ONE,
    QUANTISER,
    REGRESSION,
    SIGMOID,
    SOFTMAX,
    SUM_BITS,
    SUM_SHIFT,
    WEIGHT_LIMIT,
)
from pinceptron_device.training.schedule import count_extra_fraction_bits

from . import exact_rule
from .activations import CURVE_END, SIGMOIDS, tabulate_log_losses, tabulate_steps
from .compiler import compiler
from .exact_rule import ONE, Rule, compute_errors
from .loops import look_up
from .network import EpochMetrics, Integers, Layer, Network, iter_blocks, prepend_bias

_SQUARED_ERRORS = np.arange(ERROR_LIMIT + 1) ** 2 >> 2 * SUM_BITS - LOSS_BITS


class ExactNetwork(Network):
    """The network of `config` in a board's integers. `weights` have WEIGHT_BITS."""

    _one, _probability_one = ONE, PROBABILITY_ONE

    def __init__(self, config: Config, weights: Integers) -> None:
        super().__init__(config, np.asarray(weights, np.int64))
        # An error is (expected - output) >> this.
        self._error_shift = PROBABILITY_BITS - SUM_BITS if config.output > REGRESSION else 0

    def compute_checksum(self) -> int:
        """Return the CRC-32 of the weights and deltas, as a board computes it."""
        return binascii.crc32(self.state.astype("<i4").tobytes())

    def commit_weights(self) -> None:
        super().commit_weights()
        if self.config.batch:
            exact_rule.clamp_weights(self._allocate_layers())

    def get_block_width(self) -> int:
        inputs, *units = self.config.layer_sizes
        return max(inputs // 4 if compiler.is_loaded else inputs, *units)  # compiled, as int16

    def find_saturated_rows(self, inputs: Integers) -> Integers:
        """Return the indices of the rows of `inputs` for which a hidden unit saturates."""
        hidden_layers = self.forward(inputs)[:-1]
        return np.flatnonzero(sum((h.outputs == INPUT_LIMIT).sum(axis=0) for h in hidden_layers))

    def _compute_block(self, inputs: Integers) -> Integers:
        return self.forward(inputs)[-1].outputs.T

    def _run_block(self, records: Integers, rate: int) -> EpochMetrics:
        targets = records[:, -1].astype(np.int64)
        expected = self._encode_targets(targets)
        if not (rate or compiler.is_loaded):
            outputs = self._compute_block(records[:, :-1])
        elif rate and self.config.batch:
            outputs = self._learn_batch(records, expected, rate)
        else:
            outputs = self._learn(records, expected, rate)
        loss = int(self._compute_losses(outputs, expected, targets).sum())
        return self._compute_metrics(outputs, targets, loss)

    def forward(self, inputs: Integers) -> tuple[Layer, ...]:
        """Return the layers, with a column of sums and outputs for each row of `inputs`."""
        layers = self._allocate_layers(len(inputs))
        exact_rule.forward(
            layers, prepend_bias(inputs, float(ONE)).T, self.config.activation, self.config.output
        )
        return layers

    def _encode_targets(self, targets: Integers) -> Integers:
        """Return each output unit's expected value, in the format of its output."""
        one_hot: Integers = self._encode_one_hot(targets)
        if self.config.output == QUANTISER:
            return 2 * one_hot - 1 << SUM_BITS
        if self.config.output == REGRESSION:
            return one_hot << SUM_BITS - INPUT_BITS
        half = 1 << self._error_shift >> 1  # makes the error's shift round to nearest
        return (one_hot << SUM_BITS + self._error_shift) + half

    def _compute_losses(self, outputs: Integers, expected: Integers, targets: Integers) -> Integers:
        if self.config.output == SOFTMAX:
            return tabulate_log_losses()[outputs[np.arange(len(targets)), targets]]
        if self.config.output == SIGMOID:
            probabilities = abs((1 - targets << PROBABILITY_BITS) - outputs[:, 0])
            return look_up(tabulate_log_losses(), probabilities)
        return look_up(_SQUARED_ERRORS, abs(compute_errors(outputs, expected, self.config.output)))

    def _create_rule(self, rate: int, extra_bits: int = 0) -> Rule:
        config, steps = self.config, tabulate_steps(rate << extra_bits)
        return Rule(config.activation, config.output, steps, rate * config.decay >> 16)

    def _get_class_weights(self, records: Integers) -> Integers:
        weights = self.config.class_weights
        return np.take(weights, records[:, -1]) if weights else np.empty(0, np.int64)

    # Each of the following returns each row's outputs from before its own update.

    def _learn(self, records: Integers, expected: Integers, rate: int) -> Integers:
        # Compiled code widens the inputs as it reads them, whereas NumPy would for each operation.
        inputs = prepend_bias(records[:, :-1], np.int16(ONE) if compiler.is_loaded else ONE)
        if self._is_single_unit() and not compiler.is_loaded:
            return self._learn_single_unit(inputs, expected, rate)
        layers, rule = self._allocate_layers(), self._create_rule(rate)
        outputs, class_weights = np.empty_like(expected), self._get_class_weights(records)
        compiler.run(exact_rule.learn, layers, rule, inputs, expected, class_weights, outputs)
        return outputs

    def _learn_single_unit(self, inputs: Integers, expected: Integers, rate: int) -> Integers:
        """Apply the rule with Python's integers, which for one sum are much faster than NumPy's."""
        weights, output, shift = self.weights, self.config.output, self._error_shift
        get_step, sigmoid = tabulate_steps(rate).item, SIGMOIDS.item
        layers, factors = self._allocate_layers(), weights >> FACTOR_SHIFT
        outputs, headroom = [], 0
        for row, target in zip(inputs, expected[:, 0].tolist(), strict=True):
            value = int(factors.dot(row)) >> SUM_SHIFT
            if output == SIGMOID:
                value = sigmoid(max(-CURVE_END, min(CURVE_END, value)) + CURVE_END)
            outputs.append(value)
            error = target - ((value >= 0) << SUM_BITS if output == LIMITER else value) >> shift
            if error and (step := get_step(max(0, min(error, ERROR_LIMIT) + ERROR_LIMIT))):
                weights += step * row
                headroom -= abs(step) * INPUT_LIMIT
                if headroom < 0:
                    headroom = exact_rule.clamp_weights(layers)
                factors = weights >> FACTOR_SHIFT
        return np.array(outputs)[:, None]

    def _learn_batch(self, records: Integers, expected: Integers, rate: int) -> Integers:
        layer, extra_bits = self.layers[0], count_extra_fraction_bits(rate)
        rule, inputs = self._create_rule(rate, extra_bits), prepend_bias(records[:, :-1], ONE)
        outputs = self._compute_block(records[:, :-1])
        errors = compute_errors(outputs, expected, rule.output)
        steps = look_up(rule.steps_by_error, errors + ERROR_LIMIT)
        if self.config.class_weights:
            steps = exact_rule.apply_class_weights(steps, self._get_class_weights(records)[:, None])
        decay = exact_rule.compute_decay(layer, rule.decay)
        decay[:, 0] = 0
        deltas = self.deltas.reshape(layer.shape)
        for rows in iter_blocks(len(inputs), layer.size):
            products = steps[rows, :, None] * inputs[rows, None, :]
            changes = (products + (1 << extra_bits >> 1) >> extra_bits) - decay
            totals = deltas + changes.cumsum(axis=0)
            if abs(totals).max() <= WEIGHT_LIMIT:
                deltas[:] = totals[-1]
                continue
            for change in changes:  # saturation depends on the order
                (deltas + change).clip(-WEIGHT_LIMIT, WEIGHT_LIMIT, out=deltas)
        return outputs
