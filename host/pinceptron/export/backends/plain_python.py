"""The back end for plain Python, which CircuitPython and CPython run too."""

import ast
import textwrap

from pinceptron_device.core.formats import INPUT_LIMIT

from ..frozen_model import FrozenModel
from ..linker import link
from ..macros import render_python
from ..portable.lowered_model import LoweredModel
from ..regression_module import generate_plain_formula
from ..viper_program import format_tuple
from .base import OBJECT_BYTES, Artifact, ModuleBackend

# Heap sizes in bytes while a board compiles the module, fitted on the emulated Pico.
_BYTES_PER_LINE = 85
_BYTES_PER_WORD = 12  # in the parse tree, the list and the array


class PlainPythonBackend(ModuleBackend):
    def generate(self, frozen: FrozenModel) -> Artifact:
        self._word_count = 0
        source = self.generate_source(frozen)
        code_bytes = OBJECT_BYTES + _BYTES_PER_LINE * source.count("\n")
        return Artifact(source.encode(), code_bytes + _BYTES_PER_WORD * self._word_count)

    def _generate_formula(self, frozen: FrozenModel) -> str:
        return generate_plain_formula(frozen)

    def _generate_network(self, frozen: FrozenModel) -> str:
        model, stage, lowered = frozen.model, frozen.stage, LoweredModel(frozen)
        self._word_count += len(lowered.words)
        constants = {
            **stage.constants,
            "_IS_SCALED": bool(model.feature_extractor.scaling),
            "_CHANNEL_SCALES": lowered.channel_scales,
            "_LOG_SCALES": lowered.log_scales,
            "_FEATURE_SCALES": lowered.feature_scales,
            "_READING_ADDRESS": lowered.reading_address,
            "_VALUES_ADDRESS": lowered.values_address,
            "_memory": f'array("i", {lowered.words})',
        }
        macros = frozen.macros | {"MAX_INPUT": INPUT_LIMIT}
        program = [
            render_python("plain_scaling.py", macros) if stage.scales_readings else "",
            stage.render("plain.py", macros),
            render_python("plain_runtime.py", macros),
        ]
        parts = [
            "from array import array\n",
            f"COLUMNS = {format_tuple(model.columns)}\nLABELS = {format_tuple(model.labels)}",
            *(_wrap(f"{name} = {value}") for name, value in constants.items()),
            link("\n".join(program)),
            *(f"\n{ast.unparse(function)}\n" for function in lowered.functions),
        ]
        return "\n".join(parts)


def _wrap(statement: str) -> str:
    return textwrap.fill(statement, 100, subsequent_indent="    ", break_on_hyphens=False)
