"""The exact reference, with a check that each of a board's intermediate values fits 32 bits."""

import numpy as np

from pinceptron_device.core.formats import ERROR_LIMIT, FACTOR_SHIFT
from pinceptron_device.training.schedule import count_extra_fraction_bits

from . import exact_rule
from .exact import ExactNetwork
from .exact_rule import ONE
from .network import Integers, Layer, check_int32, prepend_bias

_BLOCK_SIZE = 8  # the products that a kernel sums before it carries
_MAX_CARRY = 1 << 16  # what the previous block leaves in the accumulator


class AuditedNetwork(ExactNetwork):
    """Raises OverflowError where a board would overflow. It serves tests and the self-test."""

    def commit_weights(self) -> None:
        if self.config.batch:
            check_int32(self.weights + self.deltas, "an updated weight")
        super().commit_weights()

    def forward(self, inputs: Integers) -> tuple[Layer, ...]:
        layers = super().forward(inputs)
        for layer in layers:
            products = abs(layer.weights[:, 1:] >> FACTOR_SHIFT) * abs(inputs[:, None])
            starts = np.arange(0, products.shape[-1], _BLOCK_SIZE)
            check_int32(np.add.reduceat(products, starts, -1) + _MAX_CARRY, "a block of products")
            check_int32(layer.sums, "a sum")
            check_int32(np.ptp(layer.sums, axis=0), "the difference of two sums")
            inputs = layer.outputs.T
        return layers

    def _learn(self, records: Integers, expected: Integers, rate: int) -> Integers:
        layers, rule = self._allocate_layers(), self._create_rule(rate)
        outputs = np.empty_like(expected)
        for index in range(len(records)):
            row = slice(index, index + 1)
            self._audit_errors(records[row], expected[row], rate)
            old_weights = [weights.copy() for weights in self.layers]
            inputs = prepend_bias(records[row, :-1], ONE)
            class_weights = self._get_class_weights(records[row])
            exact_rule.learn(layers, rule, inputs, expected[row], class_weights, outputs[row])
            if not (layers[-1].steps.any() or rule.decay):
                continue
            for weights, layer in zip(old_weights, layers, strict=True):
                check_int32(abs(weights) + abs(np.outer(layer.steps, inputs)), "an updated weight")
                inputs = layer.next_inputs
            for weights, layer in zip(old_weights[1:], layers[1:], strict=True):
                check_int32((weights >> 15) * layer.steps[:, None] + 128, "weight x step")
                check_int32(exact_rule.sum_weighted_steps(weights, layer.steps), "a hidden step")
        return outputs

    def _learn_batch(self, records: Integers, expected: Integers, rate: int) -> Integers:
        self._audit_errors(records, expected, rate << count_extra_fraction_bits(rate))
        return super()._learn_batch(records, expected, rate)

    def _audit_errors(self, records: Integers, expected: Integers, rate: int) -> None:
        outputs = self.compute_outputs(records[:, :-1])
        errors = exact_rule.compute_errors(outputs, expected, self.config.output)
        check_int32(errors, "an error")
        check_int32(np.minimum(abs(errors), ERROR_LIMIT) * ((rate >> 8) + 1), "rate x error")
