"""A model reduced to what prediction needs, and the host's reference for that."""

from copy import copy
from itertools import pairwise
from typing import Any

import numpy as np

from pinceptron_device.core.formats import (
    FACTOR_SHIFT,
    INPUT_BITS,
    INPUT_LIMIT,
    LIMITER,
    PROBABILITY_ONE,
    SIGMOID,
    SOFTMAX,
)
from pinceptron_device.core.memory_map import Header, Layer
from pinceptron_device.scaling.scale_format import UNSCALED, get_centre_and_scale

from ..errors import InputError
from ..model import Model
from ..pipeline.regression import compute_sums, get_input_bounds
from ..pipeline.scaling import unscale_inputs
from ..reference import ExactNetwork, Floats, Integers, activations
from .stages import create_stage
from .stages.novelty import get_novelty_macros

_RANDOM_TEST_ROW_COUNT = 8


class FrozenModel:
    """`model`, prepared for export.

    `network` keeps only the bits of each weight that enter a sum, and has an output function only
    if that can change a prediction. `header` is the kernels' memory up to the weights, and `stage`
    generates the feature extractor's code. With several outputs these describe the first, and
    `outputs` has a frozen model for each.
    """

    def __init__(self, model: Model) -> None:
        model, *others = model.without_examples().outputs
        self.outputs = [self, *map(FrozenModel, others)]
        self.target_names = tuple(each.target or "target" for each in (model, *others))
        if model.sections:
            names = ", ".join(sorted(repr(name)[1:] for name in model.sections))
            raise InputError(
                f"The model has a section that export does not know ({names}), and might predict "
                "differently without it. Upgrade pinceptron, or use `pinceptron deploy`."
            )
        self.model, self.stage = model, create_stage(model)
        self.config = config = copy(model.config)
        config.batch = False
        needs_probabilities = model.min_confidence > 0
        if config.output == SIGMOID and not needs_probabilities:
            config.output = LIMITER
            index = int(np.searchsorted(activations.SIGMOIDS, config.decision_threshold))
            config.decision_threshold = index - activations.CURVE_END
        elif config.output == SOFTMAX and not needs_probabilities:
            config.output = SOFTMAX if _can_softmax_tie(config.layer_sizes[-1]) else LIMITER
        self.network = ExactNetwork(config, model.weights >> FACTOR_SHIFT << FACTOR_SHIFT)
        self.header = self._build_header()
        self.title = f"{config.kind} {'-'.join(map(str, config.layer_sizes))}"
        self.output_index = self.get_layer_field(len(self.network.layers) - 1, Layer.VALUES)
        # A regression predicts target_centre + sum * target_step.
        scaling = model.target_scaling
        self.target_centre, scale = get_centre_and_scale(
            scaling.columns[0] if scaling else UNSCALED
        )
        self.target_step = scale / (1 << model.sum_bits)

    @property
    def macros(self) -> dict[str, Any]:
        """The macros that describe this model to the templates. See templates/macros.pyi."""
        bounds = get_input_bounds(self.model).ravel().tolist() if self.model.calibration else []
        return {
            "INPUT_COUNT": self.config.inputs,
            "OUTPUT_INDEX": self.output_index,
            "HAS_LABELS": bool(self.model.labels),
            "HAS_ONE_OUTPUT": self.config.layer_sizes[-1] == 1,
            "DECISION_THRESHOLD": self.config.decision_threshold,
            "TARGET_CENTRE": self.target_centre,
            "TARGET_STEP": self.target_step,
            "HAS_BOUNDS": bool(bounds),
            "INPUT_BOUNDS": tuple(bounds),
            "SCALES_FEATURES": self.stage.scales_features,
            **get_novelty_macros(self.model),
        }

    def predict_raw(self, rows: Floats) -> Integers:
        """Return the export's result for `rows`: label indices, or a regression's sums."""
        if not self.model.labels:
            return compute_sums(self.model, self.network, rows)
        outputs = self.network.compute_outputs(self.model.scale_inputs(rows))
        predictions = self.network.decode_outputs(outputs)
        return self.model.apply_rejection(rows, predictions, outputs / PROBABILITY_ONE)

    def generate_test_rows(self) -> Floats:
        """Return synthetic examples: random ones, those with extreme sums, and cluster centres."""
        model, weights = self.model, self.network.layers[0][:, 1:]
        shape = _RANDOM_TEST_ROW_COUNT, weights.shape[1]
        random = np.random.default_rng(0).normal(0, 1 << INPUT_BITS, shape)
        largest_units = weights[abs(weights).sum(axis=1).argsort()[-2:]]
        extreme = np.where(largest_units < 0, -INPUT_LIMIT, INPUT_LIMIT)
        rows = unscale_inputs(model.scaling, np.vstack([random.round(), extreme, -extreme]))
        rows = np.vstack([rows, model.get_cluster_centers()])
        return rows.round().clip(-32767, 32767) if self.stage.scales_features else rows

    def get_layer_field(self, layer: int, field: int) -> int:
        """Return `field`, a member of Layer, from the record of the layer at index `layer`."""
        return self.header[get_record_index(layer) + field]

    def _build_header(self) -> list[int]:
        """Lay out memory as memory_map.py does, but without the buffers for training."""
        sizes = self.config.layer_sizes
        layer_count = len(sizes) - 1
        words = [0] * get_record_index(layer_count)
        words[Header.ACTIVATION] = self.config.activation
        words[Header.LAST_LAYER] = get_record_index(layer_count - 1)
        for layer, (width, unit_count) in enumerate(pairwise(sizes)):
            record = get_record_index(layer)
            words[record + Layer.WIDTH], words[record + Layer.UNITS] = width, unit_count
            if layer:
                words[record + Layer.INPUTS] = 2 * len(words)
                words += [0] * -(-width // 2)
            words[record + Layer.VALUES] = len(words)
            words += [0] * unit_count
        offset = len(words)
        for layer, weights in enumerate(self.network.layers):
            words[get_record_index(layer) + Layer.BIASES] = offset
            offset += weights.size
        return words


def get_record_index(layer: int) -> int:
    """Return the index in the kernels' memory of the record of the layer at index `layer`."""
    return Header.FIRST_LAYER + layer * Layer.WORDS


def _can_softmax_tie(class_count: int) -> bool:
    """With very many classes, different sums can round to the same probability."""
    values = np.array([-1] + [0] * (class_count - 1))
    activations.softmax(values)
    return bool(values[0] == values[1])
