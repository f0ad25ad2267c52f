"""Compiles the device package, or a single module, for one architecture."""

import ast
import hashlib
import json
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path

import mpy_cross

from pinceptron_device.core.manifest import BUNDLES
from pinceptron_device.runtime.pruning import DEAD_CODE_FILE

from ..errors import BuildError, InputError
from .codegen.kernels import TARGETS, compile_with_kernels
from .dead_code import check_skipped_names, list_dead_code
from .firmware_names import replace_identifiers
from .module_graph import SOURCE_DIRECTORY, THUMB_VARIANTS, find_module_paths
from .preprocessor import BUILD_TIME_MODULES, get_defined_names, preprocess
from .private_names import assign_short_names, replace_private_names

ARCHITECTURES = ("armv6m", "xtensawin", "rv32imc", "x64")
_PRUNING_ARCHITECTURE = "xtensawin"  # of the plain ESP32


def get_word_bits(arch: str) -> int:
    """Return the size in bits of a machine word on the architecture `arch`."""
    return 64 if arch == "x64" else 32


def compile_module(source: str, name: str, arch: str) -> bytes:
    """Return the .mpy file of preprocessed `source` for `arch`. Tracebacks will show `name`."""
    if arch not in ARCHITECTURES:
        raise InputError(f"Unknown architecture {arch!r}. Choose from {', '.join(ARCHITECTURES)}.")
    with tempfile.TemporaryDirectory() as directory:
        source_path = Path(directory, "module.py")
        source_path.write_text(source, encoding="utf-8")
        # -O3 omits line numbers, which would take a board's RAM.
        options = [f"-march={arch}", "-O3", "-X", "heapsize=200000000", "-s", name]
        process = mpy_cross.run(*options, str(source_path), stderr=subprocess.PIPE, text=True)
        stderr = process.communicate()[1]
        if process.returncode:
            raise BuildError(f"mpy-cross could not compile {name}.py for {arch}: {stderr}")
        return source_path.with_suffix(".mpy").read_bytes()


def compile_with_generated_kernels(source: str, name: str, arch: str) -> bytes:
    """Like `compile_module`, but with machine code from `codegen` where that supports `arch`."""
    return compile_with_kernels(source, arch, partial(compile_module, name=name, arch=arch))


class DevicePackage:
    """The device package in the directory `source`, as built for the architecture `arch`.

    `thumb=False` gives Cortex-M the portable kernels in place of the assembler ones.
    `bundled=False` gives each module a file of its own. `is_optimized` is whether the portable
    kernels get their machine code from `codegen`, and not from viper. `driver_names` are the
    modules that a board gets only on request.
    """

    def __init__(
        self,
        arch: str,
        *,
        thumb: bool = True,
        bundled: bool = True,
        source: Path = SOURCE_DIRECTORY,
    ) -> None:
        self.arch, self._bundles = arch, BUNDLES if bundled else {}
        self.is_optimized = arch in TARGETS
        paths = find_module_paths(source)
        self.module_names = list(paths)
        self.driver_names = {name for name, path in paths.items() if path.parent.name == "drivers"}
        self._subpackages = {path.parent.name for path in paths.values()}
        for name, variant in THUMB_VARIANTS.items():
            variant_path = paths.pop(variant)
            if thumb and arch == "armv6m":
                paths[name] = variant_path
        self._raw_sources = {name: path.read_text(encoding="utf-8") for name, path in paths.items()}

    @cached_property
    def sources(self) -> dict[str, str]:
        """The preprocessed source of each module or bundle, by name."""
        names = (name for name in self._raw_sources if name not in BUILD_TIME_MODULES)
        sources = {name: self._preprocess_module(name) for name in names}
        for bundle, members in self._bundles.items():
            sources[bundle] = _join_bundle({name: sources.pop(name) for name in members})
        return dict(sorted(sources.items()))

    @cached_property
    def short_names(self) -> dict[str, str]:
        """What each private identifier is compiled as. The unix port keeps them, for debugging."""
        return {} if self.arch == "x64" or not self._bundles else assign_short_names(self.sources)

    @property
    def build_id(self) -> str:
        """A hash that changes whenever the compiled files would. It needs no parsing."""
        toolchain_paths = sorted(Path(__file__).parent.rglob("*.py"), key=Path.as_posix)
        toolchain = [path.read_text(encoding="utf-8") for path in toolchain_paths]
        options = [self.arch, self.is_optimized, self._bundles]
        inputs = [options, version("mpy-cross"), toolchain, self._raw_sources]
        return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:16]

    def create_fallback(self) -> DevicePackage:
        """Return this package with viper's own machine code, for a board that fails on ours."""
        fallback = copy(self)
        fallback.is_optimized = False
        return fallback

    def compile(self) -> dict[str, bytes]:
        """Return the contents of each file, by its name in the package's directory."""
        files = self._compile_sources(self.sources)
        if self.arch == _PRUNING_ARCHITECTURE and self._bundles:
            check_skipped_names(self.sources)
            dead_code = list_dead_code(self.sources, self.driver_names, self.short_names)
            files[DEAD_CODE_FILE] = dead_code.encode()
        return files

    def compile_pruned(
        self, sources: dict[str, str], driver_names: Set[str], mode: str, names: Mapping[str, str]
    ) -> dict[str, bytes]:
        """Return what `compile` does, for the `sources` that `remove_dead_code` has returned.

        `driver_names` and `mode` are as for that function. `names` maps identifiers to new ones.
        """
        dead_code = list_dead_code(sources, driver_names, self.short_names | dict(names), [mode])
        renamed = {name: replace_identifiers(text, names) for name, text in sources.items()}
        return self._compile_sources(renamed) | {DEAD_CODE_FILE: dead_code.encode()}

    def compile_drivers(self, names: Iterable[str]) -> dict[str, bytes]:
        """Return what `compile` does, for only the `names` of `driver_names`."""
        return self._compile_sources({name: self._preprocess_module(name) for name in names})

    def _preprocess_module(self, name: str) -> str:
        bundle_by_module = {
            member: bundle for bundle, members in self._bundles.items() for member in members
        }
        source, word_bits = self._raw_sources[name], get_word_bits(self.arch)
        try:
            return preprocess(source, word_bits, self._subpackages, bundle_by_module, name)
        except BuildError as error:
            raise BuildError(f"Cannot build {name}.py, {error}.") from None

    def _compile_sources(self, sources: dict[str, str]) -> dict[str, bytes]:
        compile_source = compile_with_generated_kernels if self.is_optimized else compile_module
        texts = [replace_private_names(source, self.short_names) for source in sources.values()]
        with ThreadPoolExecutor() as pool:
            files = pool.map(partial(compile_source, arch=self.arch), texts, sources)
            return {f"{name}.mpy": data for name, data in zip(sources, files, strict=True)}


def _join_bundle(sources: dict[str, str]) -> str:
    bundle = "\n".join(sources.values())
    counts = Counter(name for node in ast.parse(bundle).body for name in get_defined_names(node))
    if duplicate := next((name for name, count in counts.items() if count > 1), None):
        raise BuildError(f"{', '.join(sources)} are one file on a board. Rename one {duplicate}.")
    return bundle
