"""The back end for a MicroPython module of viper kernels, compiled or as source."""

from pathlib import Path

from ...toolchain.compiler import compile_module, compile_with_generated_kernels, get_word_bits
from ..frozen_model import FrozenModel
from ..regression_module import generate_viper_formula
from ..viper_program import ViperProgram
from .base import BYTES_PER_COLUMN, SIGNATURE, Artifact, ModuleBackend

# The free heap in kB of the smallest common board of each architecture: a Pico W, the unix port
# and, for the others, an ESP32 without PSRAM.
_FREE_KB = {"armv6m": 150, "x64": 1500}
_ESP32_FREE_KB = 100
_COMPILER_BYTES_PER_LINE = 76  # of a board's heap, while it compiles a source
_LAYOUT_CHECK_BYTES = 1000  # the heap that the scaler's check of MicroPython's objects takes


class ViperBackend(ModuleBackend):
    program_type = ViperProgram

    def __init__(self, path: Path, arch: str | None) -> None:
        super().__init__(path, arch)
        self.default_free_kb = _FREE_KB.get(arch or "", _ESP32_FREE_KB)
        self._is_source = path.suffix == ".py"
        # A .py file suits any word size.
        self._word_bits = None if self._is_source else get_word_bits(arch or "")

    def _generate_formula(self, frozen: FrozenModel) -> str:
        return generate_viper_formula(frozen, self._word_bits)

    def _generate_network(self, frozen: FrozenModel) -> str:
        program = self.program_type(frozen, is_source=self._is_source)
        return program.generate_module(self._word_bits)

    def generate(self, frozen: FrozenModel) -> Artifact:
        source = self.generate_source(frozen)
        # A .mpy drops the docstring, but has the source's name near its start.
        # A .py file is compiled too, to measure its code.
        compile_source = compile_module if self._is_source else compile_with_generated_kernels
        compiled = compile_source(source, f"{SIGNATURE} {self.path.stem}", self.arch or "xtensawin")
        ram_bytes = len(compiled) + _LAYOUT_CHECK_BYTES + self._estimate_working_ram(frozen)
        if not self._is_source:
            return Artifact(compiled, ram_bytes)
        # The compiler has freed its memory before the scaler allocates any.
        compiler_bytes = _COMPILER_BYTES_PER_LINE * source.count("\n")
        scaler_bytes = BYTES_PER_COLUMN * frozen.config.inputs
        return Artifact(source.encode(), ram_bytes + max(0, compiler_bytes - scaler_bytes))
