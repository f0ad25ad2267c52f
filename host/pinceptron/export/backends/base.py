"""The interface of a back end, and what the back ends for Python modules share."""

import keyword
from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError
from ...toolchain.compiler import ARCHITECTURES
from ..frozen_model import FrozenModel
from ..regression_module import join_output_sources

ANY_ARCH = "any"  # the architecture of plain Python
# Every exported file has this near its start. It marks a file that a later export may overwrite.
SIGNATURE = "<frozen by pinceptron>"

# Heap sizes in bytes, fitted to measurements on the emulated Pico.
OBJECT_BYTES = 8000  # a module's functions, classes and small objects
BYTES_PER_COLUMN = 160  # a scaler's tables, for integers and for floats

# A module with one of these names would shadow a built-in one, be shadowed by it, or run at boot.
_RESERVED_NAMES = """array asyncio binascii bluetooth boot btree builtins cmath collections
cryptolib deflate errno esp esp32 framebuf gc hashlib heapq io json machine main math micropython
network os pinceptron_device platform random re rp2 select socket ssl struct sys time tls uctypes
vfs"""


class Artifact(NamedTuple):
    """A generated file, and the RAM that it needs, as ExportResult describes it."""

    contents: bytes
    ram_bytes: int
    ram_bytes_32_bit: int | None = None


class Backend(ABC):
    """Generates the file `path` for the architecture `arch`, which may be None."""

    uses_heap = False  # whether `export` rejects a file that needs more RAM than is free
    default_free_kb = 1 << 30  # the free heap that it assumes with no board and no `ram_kb`

    def __init__(self, path: Path, arch: str | None) -> None:
        self.path, self.arch = path, arch
        self.target = arch  # what ExportResult reports as its `arch`

    @abstractmethod
    def check_request(self, *, has_board: bool) -> None:
        """Raise InputError for an unusable `path` or `arch`. `has_board` is for a cross-check."""

    @abstractmethod
    def generate(self, frozen: FrozenModel) -> Artifact:
        """Return the file for `frozen`. Its first lines must contain SIGNATURE."""

    def format_example_call(self, frozen: FrozenModel) -> str:
        """Return how a program asks the file for a prediction of `frozen`."""
        return frozen.stage.example_call

    def estimate_min_ram(self, frozen: FrozenModel) -> int:
        """Return a lower bound on the `ram_bytes` for `frozen`, without generating anything."""
        return 0


class ModuleBackend(Backend):
    """A back end whose file a board imports."""

    uses_heap = True
    copies_weights = True  # whether importing copies the weights from a constant to an array

    def check_request(self, *, has_board: bool) -> None:
        name, choices = self.path.stem, ", ".join(ARCHITECTURES)
        if not name.isidentifier() or keyword.iskeyword(name) or name in _RESERVED_NAMES.split():
            raise InputError(
                f"A board could not import a model called {name!r}. Choose a name of letters, "
                "digits and underscores that MicroPython does not use, such as my_model."
            )
        if self.arch not in (None, *ARCHITECTURES, ANY_ARCH):
            raise InputError(
                f"Unknown architecture {self.arch!r}. Choose from {choices}, {ANY_ARCH}."
            )
        if self.path.suffix == ".mpy" and (self.arch == ANY_ARCH or not (self.arch or has_board)):
            raise InputError(f"A .mpy suits one architecture. Give --board, or --arch: {choices}.")

    def estimate_min_ram(self, frozen: FrozenModel) -> int:
        return 4 * frozen.config.weight_count + self._estimate_working_ram(frozen)

    def generate_source(self, frozen: FrozenModel) -> str:
        """Return the module's source for `frozen`, with all of its outputs."""
        sources = [
            self._generate_formula(each) if each.model.is_precise else self._generate_network(each)
            for each in frozen.outputs
        ]
        body = join_output_sources(frozen, sources) if sources[1:] else sources[0]
        return self._format_docstring(frozen) + body

    @abstractmethod
    def _generate_formula(self, frozen: FrozenModel) -> str:
        """Return a module, without its docstring, that predicts by the formula of `frozen`."""

    @abstractmethod
    def _generate_network(self, frozen: FrozenModel) -> str:
        """Return a module, without its docstring, that predicts by the network of `frozen`."""

    def _estimate_working_ram(self, frozen: FrozenModel) -> int:
        """Return the bytes that importing and using the module allocates, beyond its own size."""
        return sum(map(self._estimate_output_ram, frozen.outputs))

    def _estimate_output_ram(self, frozen: FrozenModel) -> int:
        config, stage = frozen.config, frozen.stage
        word_count = len(frozen.header) + config.weight_count * self.copies_weights
        column_count = config.inputs + len(frozen.model.columns) * stage.scales_features
        object_bytes = OBJECT_BYTES + BYTES_PER_COLUMN * column_count
        return 4 * word_count + stage.state_bytes + object_bytes * (3 if self.arch == "x64" else 1)

    def _format_docstring(self, frozen: FrozenModel) -> str:
        return (
            f'"""{SIGNATURE} {frozen.title}\n\n{frozen.stage.usage}\n'
            'To change the model, export it again.\n"""\n\n'
        )
