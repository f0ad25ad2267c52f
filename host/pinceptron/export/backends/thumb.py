"""The back end for Cortex-M: a viper module whose dense layers are generated Thumb assembler."""

from functools import cached_property
from typing import Any

from pinceptron_device.core.formats import LIMITER, QUANTISER
from pinceptron_device.core.memory_map import Layer

from ...toolchain.module_graph import THUMB_VARIANTS
from ..frozen_model import FrozenModel
from ..integer_scales import IntegerScale, compute_integer_scale
from ..regression_module import generate_plain_formula
from ..viper_program import ViperProgram
from .thumb_layer import MAX_SCALED_INPUTS, READING_TAGS, generate_dense_layer
from .viper import ViperBackend


class _ThumbProgram(ViperProgram):
    module_variants = THUMB_VARIANTS

    def _get_macros(self) -> dict[str, Any]:
        macros, scales_features = super()._get_macros(), self._frozen.stage.scales_features
        last_layer_returns = self._returns_class(self._last_layer)
        return macros | {
            "IS_THUMB": True,
            "NEEDS_RANGE_CHECK": False,
            "LAST_LAYER_RETURNS": last_layer_returns,
            "NEEDS_ARGMAX": macros["NEEDS_ARGMAX"] and not last_layer_returns,
            # A single layer that returns the class keeps all of its state on the stack.
            "CLASSIFY_NEEDS_LOCK": scales_features or not self._returns_class(0),
            "CLASSIFY_PASSES_ADDRESS": not scales_features,
            "FIRST_LAYER_SCALES": bool(self._integer_scales),
            "READING_TYPES": [
                {"TYPECODE": ord(code), "TAG": tag} for code, tag in READING_TAGS.items()
            ],
        }

    @cached_property
    def _integer_scales(self) -> list[IntegerScale]:
        """The scales that the first layer applies to integer arrays. Empty if it cannot."""
        model = self._frozen.model
        checks_inputs = model.novelty_detector or model.calibration
        shares_inputs = self._frozen.stage.scales_features or checks_inputs
        # A board would need some 20 kB more to compile the scaling code from source.
        if self._is_source or shares_inputs or not model.scaling or model.scaling.logarithms:
            return []
        scales = list(map(compute_integer_scale, model.scaling.columns))
        is_exact = all(scale.reading_count for scale in scales)
        return scales if is_exact and len(scales) <= MAX_SCALED_INPUTS else []

    def _generate_forward(self, layer: int) -> str:
        name, inputs = f"_layer_{layer + 1}", "memory" if layer else "inputs"
        if self._returns_class(layer):
            return f"return int({name}({inputs}))"
        call = f"{name}({inputs}, memory)"
        return call if layer else f"if not {call}: return 0"

    def _generate_network(self) -> list[str]:
        if self._returns_class(0):
            return [self._declare_layer(0, "_network")]
        memory = self._declare("_memory", self._format_memory([]))  # the layers hold the weights
        indices = range(self._last_layer + 1)
        layers = [self._declare_layer(index, f"_layer_{index + 1}") for index in indices]
        return [memory, *layers, self._render("network.py")]

    def _returns_class(self, layer: int) -> bool:
        """Whether this is the last layer, and its sums alone decide the class."""
        return layer == self._last_layer and self._frozen.config.output in (LIMITER, QUANTISER)

    def _declare_layer(self, layer: int, name: str) -> str:
        frozen, stores_sums = self._frozen, not self._returns_class(layer)
        self._data[name] = "\n\n" + generate_dense_layer(
            name,
            frozen.network.layers[layer],
            input_index=frozen.get_layer_field(layer, Layer.INPUTS) if layer else None,
            output_index=frozen.get_layer_field(layer, Layer.VALUES) if stores_sums else None,
            threshold=frozen.config.decision_threshold,
            scales=() if layer else self._integer_scales,
        )
        return f"{name} = ..."


class ThumbBackend(ViperBackend):
    program_type = _ThumbProgram
    copies_weights = False

    def _generate_formula(self, frozen: FrozenModel) -> str:
        # The kernel's branches are too long for the compiler of MicroPython 1.25 on a Cortex-M0+.
        if self._is_source:
            return generate_plain_formula(frozen)
        return super()._generate_formula(frozen)
