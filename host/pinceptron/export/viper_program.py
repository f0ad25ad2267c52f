"""Generates a frozen model's viper source from the templates."""

import json
import re
import textwrap
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from pinceptron_device.core.formats import RELU, SIGMOID, SOFTMAX

from ..pipeline.scaling import Scaling
from ..toolchain.preprocessor import preprocess
from .frozen_model import FrozenModel, get_record_index
from .linker import link
from .macros import render_python

_BYTES_PER_LINE = 24
_IMPORTS = """\
from array import array
from .dense import forward
from .log_scaler import LogScaler
from .scaler import Scaler"""


class ViperProgram:
    """The source of `frozen`. With `is_source`, it is for reading and for a board to compile.

    The model's data is left out of the program as placeholders, `NAME = ...`, and is inserted last.
    So neither the linker nor the preprocessor can mistake a user's text for code.
    """

    module_variants: ClassVar[Mapping[str, str]] = {}  # for the linker

    def __init__(self, frozen: FrozenModel, *, is_source: bool = False) -> None:
        self._frozen, self._is_source = frozen, is_source
        self._last_layer = len(frozen.network.layers) - 1
        self._data: dict[str, str] = {}  # the statement for each placeholder
        self._macros = frozen.macros | self._get_macros()

    def generate_module(self, word_bits: int | None) -> str:
        """Return the complete module, preprocessed for `word_bits`: 32, 64 or None for either."""
        model, stage = self._frozen.model, self._frozen.stage
        parts = [
            self._render("firmware_check.py"),
            self._render("prologue.py"),
            self._declare("COLUMNS", format_tuple(model.columns)),
            self._declare("LABELS", format_tuple(model.labels)),
            self._declare("_PREDICTIONS", format_tuple((None, *model.labels))),
            *self._generate_decision(),
            *self._generate_scaler("_scaler", model.scaling, model.config.inputs),
        ]
        if stage.scales_features:
            scaling = model.feature_extractor.scaling
            parts += self._generate_scaler("_channel_scaler", scaling, len(model.columns))
        parts += [stage.render("viper.py", self._macros), self._render("classify.py")]
        return self._insert_data(
            preprocess(link("\n".join(parts), self.module_variants), word_bits)
        )

    def generate_decision(self, entry_points: str) -> str:
        """Return only `_decide` and its buffers, linked with the source `entry_points`."""
        return self._insert_data(link("\n".join([*self._generate_decision(), entry_points])))

    def _get_macros(self) -> dict[str, Any]:
        frozen, config = self._frozen, self._frozen.config
        layers = [
            {
                "LAYER_RECORD": get_record_index(layer),
                "FORWARD": self._generate_forward(layer),
                "IS_HIDDEN": (is_hidden := layer < self._last_layer),
                "HAS_SIGMOID": config.activation != RELU if is_hidden else config.output == SIGMOID,
                "HAS_SOFTMAX": not is_hidden and config.output == SOFTMAX,
            }
            for layer in range(self._last_layer + 1)
        ]
        return {
            "IS_THUMB": False,
            "IS_SOURCE": self._is_source,
            "LAYERS": layers,
            "LAST_LAYER_RETURNS": False,
            "NEEDS_CURVES": any(layer["HAS_SIGMOID"] or layer["HAS_SOFTMAX"] for layer in layers),
            "NEEDS_ARGMAX": config.layer_sizes[-1] > 1,
            "NEEDS_RANGE_CHECK": True,
            "NEEDS_DECIDE": frozen.stage.scales_features or frozen.macros["HAS_NOVELTY_DETECTOR"],
            "CLASSIFY_NEEDS_LOCK": True,
            "CLASSIFY_PASSES_ADDRESS": False,
            "FIRST_LAYER_SCALES": False,
        }

    def _generate_forward(self, layer: int) -> str:
        """Return the statement of `_network` that computes the sums of the layer at `layer`."""
        return f"forward(memory, {'memory' if layer else 'inputs'})"

    def _generate_network(self) -> list[str]:
        """Return `_network` and all that it needs."""
        memory = self._format_memory(self._frozen.network.layers)
        return [self._declare("_memory", memory), self._render("network.py")]

    def _generate_decision(self) -> list[str]:
        stage, parts = self._frozen.stage, [_IMPORTS, *self._generate_network()]
        if detector := self._frozen.model.novelty_detector:
            parts.append(self._declare("_CLUSTERS", _format_bytes(bytes(detector.table))))
            parts.append(self._declare("_RELATIONS", _format_bytes(bytes(detector.relations))))
            parts.append(self._declare("_THRESHOLDS", format_tuple(tuple(detector.thresholds))))
        constants = [f"{name} = {value}" for name, value in stage.constants.items()]
        return [*parts, self._render("decision.py"), *constants, stage.generate_state()]

    def _generate_scaler(self, name: str, scaling: Scaling | None, column_count: int) -> list[str]:
        table_name = f"{name.upper()}_COLUMNS"
        class_name = "LogScaler" if scaling and scaling.logarithms else "Scaler"
        table = self._declare(table_name, _format_bytes(scaling.pack()) if scaling else "None")
        return [table, f"{name} = {class_name}({column_count}, {table_name})"]

    def _render(self, template: str) -> str:
        return render_python(template, self._macros)

    def _declare(self, name: str, value: str) -> str:
        """Return the placeholder for the assignment of the source `value` to `name`."""
        self._data[name] = f"{name} = {value}"
        return f"{name} = ..."

    def _insert_data(self, source: str) -> str:
        return re.sub(r"(?m)^(\w+) = \.\.\.$", lambda match: self._data[match[1]], source)

    def _format_memory(self, layers: list[Any]) -> str:
        """Return the source of the kernels' memory: the header, then the weights in `layers`."""
        header = self._frozen.header
        if not self._is_source:
            words = np.concatenate([header, *(weights.ravel() for weights in layers)])
            return f'array("i", {words.astype("<i4").tobytes()!r})'
        lines = ["# The layers' shapes, and buffers for their values", _format_numbers(header)]
        for number, weights in enumerate(layers, 1):
            for unit, row in enumerate(weights.tolist()):
                lines.append(f"# Layer {number}, unit {unit}: its bias and weights, x 2**24")
                lines.append(_format_numbers(row))
        return 'array("i", (\n' + textwrap.indent("\n".join(lines), "    ") + "\n))"


def format_tuple(items: tuple[object, ...]) -> str:
    """Return the source of `items`. Whatever a name contains, it stays a string on one line."""
    items = tuple(json.loads(json.dumps(items)))  # a subclass of str may have its own repr
    if len(text := repr(items)) < 80:
        return text
    return "(\n" + "".join(f"    {item!r},\n" for item in items) + ")"


def _format_numbers(numbers: list[int]) -> str:
    return textwrap.fill(" ".join(f"{number}," for number in numbers), 96)


def _format_bytes(data: bytes) -> str:
    chunks = (
        data[start : start + _BYTES_PER_LINE] for start in range(0, len(data), _BYTES_PER_LINE)
    )
    return "(\n" + "".join(f"    {chunk!r}\n" for chunk in chunks) + ")"
