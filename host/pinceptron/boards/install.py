"""Identifies a board, and brings its copy of the device package up to date."""

import binascii
from collections.abc import Callable, Set
from dataclasses import dataclass

from ..errors import BoardError
from ..toolchain.compiler import DevicePackage
from ..toolchain.module_graph import PACKAGE, resolve_dependencies
from .archive import ARCHIVE_SUFFIX, EXTRACTOR_NAME, replace_files
from .filesystem import RemoteFilesystem
from .repl import RawRepl

MIN_FIRMWARE_VERSION = (1, 23)
STAMP_NAME = "installed"  # the file with the build id, the module count and any entry modules
PSRAM_HINT = (
    "Use firmware that leaves PSRAM off: ESP32_GENERIC_C5 1.28 from micropython.org/download for "
    "a C5, or a build with CONFIG_SPIRAM=n. To predict without native code, use "
    "`pinceptron export --arch any`."
)

# sys.implementation._mpy has the .mpy version in bits 0 to 9, and the architecture above them.
_MPY_VERSION = 6 | 3 << 8
_ARCHITECTURES = {2: "x64", 10: "xtensawin", 11: "rv32imc"} | dict.fromkeys(range(4, 9), "armv6m")
_MALLOC_CAP_SPIRAM = 1 << 10  # selects the PSRAM regions of ESP-IDF's heap

# The result has the fields of Identity, in order.
_IDENTIFY = f"""import os,gc
i=_s.implementation
p=[d for d in _s.path if d.endswith('/lib') and not d.startswith('/rom/')]
p=(p[0] if p else '/lib')+'/{PACKAGE}'
s='';n=0
try:
 n=len(os.listdir(p))
 with open(p+'/{STAMP_NAME}') as f:s=f.read()
except OSError:pass
gc.collect()
result=[i.version[:3],getattr(i,'_machine',_s.platform),_s.platform,getattr(i,'_mpy',0),
 p,s,n,gc.mem_free(),'{PACKAGE}' in os.listdir(),
 _s.platform=='esp32' and bool(__import__('esp32').idf_heap_info({_MALLOC_CAP_SPIRAM})),
 'main.py' in os.listdir()]
"""


@dataclass(frozen=True)
class Identity:
    """A board's firmware, and the state of its device package."""

    firmware: tuple[int, ...]  # MicroPython's version
    machine: str
    platform: str
    mpy: int  # sys.implementation._mpy
    package_directory: str
    stamp: str
    package_file_count: int  # including the stamp
    free_bytes: int  # of heap
    is_package_shadowed: bool
    has_psram_heap: bool
    has_main_script: bool

    @property
    def version(self) -> str:
        return ".".join(map(str, self.firmware))

    @property
    def arch(self) -> str | None:
        """The architecture's name for mpy-cross, or None if it is unsupported."""
        return _ARCHITECTURES.get(self.mpy >> 10 & 15)

    @property
    def incompatibility(self) -> str | None:
        """Why the device package cannot run on this board, with the remedy; or None."""
        hint = "Install current MicroPython with `pinceptron flash --firmware`."
        if self.firmware < MIN_FIRMWARE_VERSION:
            return f"MicroPython {self.version} is too old; 1.23 or later is needed. {hint}"
        if self.arch is None:
            return f"This firmware has no viper for an RP2040, RP2350 or ESP32. {hint}"
        # A RISC-V ESP32 runs native code from the heap, and PSRAM is not executable.
        if self.arch == "rv32imc" and self.has_psram_heap:
            return (
                "This firmware keeps its heap in PSRAM, where an ESP32-C5 or P4 cannot run native "
                f"code, so the device package would crash the board. {PSRAM_HINT}"
            )
        if self.mpy & 0x3FF != _MPY_VERSION:
            return f"MicroPython {self.version} needs a newer compiler. Upgrade pinceptron."
        if self.is_package_shadowed:
            return (
                f"The board has a directory {PACKAGE} at its root, which would shadow the one in "
                f"lib. Remove it with `mpremote rm -r :{PACKAGE}`."
            )
        return None

    @property
    def entry_modules(self) -> frozenset[str]:
        """The entry modules of an intact partial package. Empty for any other package."""
        fields = self.stamp.split()
        return frozenset(fields[2:] if fields[1:2] == [str(self.package_file_count - 1)] else ())

    @property
    def needs_complete_package(self) -> bool:
        """Whether a program on the board may import any module, or could before an upgrade."""
        return self.has_main_script or bool(self.package_file_count and not self.entry_modules)

    def has_package(self, package: DevicePackage, entry_modules: frozenset[str]) -> bool:
        """Return whether `package` is installed for exactly `entry_modules`; if empty, for all."""
        return self.stamp == _format_stamp(package, self.package_file_count - 1, entry_modules)


def _format_stamp(package: DevicePackage, module_count: int, entry_modules: frozenset[str]) -> str:
    """`module_count` reveals a deleted file without compiling the package."""
    return " ".join([package.build_id, str(module_count), *sorted(entry_modules)])


def identify_board(repl: RawRepl) -> Identity:
    """Query the board behind `repl`. This changes none of its files."""
    firmware, *other_fields = repl.run(_IDENTIFY)
    return Identity(tuple(firmware), *other_fields)


def require_architecture(identity: Identity) -> str:
    """Return the architecture of `identity`, or raise BoardError if it is incompatible."""
    if identity.incompatibility or not identity.arch:
        raise BoardError(identity.incompatibility)
    return identity.arch


def install_package(
    repl: RawRepl,
    directory: str,
    package: DevicePackage,
    entry_modules: frozenset[str],
    report: Callable[[str], None],
) -> list[str]:
    """Copy the files of `package` that differ to `directory` behind `repl`; return their names.

    With `entry_modules`, only their dependencies are added; without, all but drivers. Modules that
    are already installed are always updated. `report` receives progress messages.
    """
    files, compiled = RemoteFilesystem(repl), package.compile()
    checksums = files.get_checksums(directory)
    for name in {f"{name}.mpy" for name in package.driver_names} - checksums.keys():
        del compiled[name]
    expected = compiled | {STAMP_NAME: _format_stamp(package, len(compiled), frozenset()).encode()}
    expected_by_path = {f"{directory}/{name}": data for name, data in expected.items()}
    if not checksums and repl.board.preload(expected_by_path):
        return list(compiled)
    if entry_modules:
        required = {f"{name}.mpy" for name in resolve_dependencies(package.sources, entry_modules)}
        selected = {name: compiled[name] for name in compiled if name in {*required, *checksums}}
        if selected != compiled:
            stamp = _format_stamp(package, len(selected), entry_modules)
            expected = selected | {STAMP_NAME: stamp.encode()}
    stale_names = _find_stale_files(expected, checksums)
    # MicroPython would import a module's source in preference to its .mpy.
    source_names = {f"{name}.py" for name in package.module_names}
    obsolete_names = [
        name
        for name in sorted(checksums.keys() - expected.keys())
        if name in source_names or name.endswith((".mpy", ".draft", ARCHIVE_SUFFIX))
    ]
    if not stale_names and not obsolete_names:
        return []
    # The stamp is removed first and written last, so that it never describes a mixed package.
    removed_names = [STAMP_NAME, *(name for name in obsolete_names if name != EXTRACTOR_NAME)]
    module_files = [name for name in stale_names if name != STAMP_NAME]
    contents = {name: expected[name] for name in [*module_files, STAMP_NAME]}
    replace_files(repl, directory, contents, removed_names, report)
    if corrupt_names := _find_stale_files(expected, files.get_checksums(directory)):
        files.remove(f"{directory}/{STAMP_NAME}")
        raise BoardError(
            f"{directory}/{corrupt_names[0]} on {repl.board.name} differs from what was written. "
            "Its flash may be faulty: run `pinceptron flash` to try again."
        )
    return module_files


def add_drivers(repl: RawRepl, directory: str, package: DevicePackage, names: Set[str]) -> None:
    """Add those of the drivers `names` that are missing to `directory`, which holds `package`."""
    files = RemoteFilesystem(repl)
    installed = files.list_directory(directory)
    if missing := sorted(name for name in names if f"{name}.mpy" not in installed):
        build_id, module_count, *entries = files.read(f"{directory}/{STAMP_NAME}").decode().split()
        stamp = " ".join([build_id, str(int(module_count) + len(missing)), *entries])
        # After an interruption the count is wrong, so the next connection checks every file.
        for name, data in (package.compile_drivers(missing) | {STAMP_NAME: stamp.encode()}).items():
            files.write(f"{directory}/{name}", data)


def _find_stale_files(expected: dict[str, bytes], checksums: dict[str, int]) -> list[str]:
    return [name for name, data in expected.items() if checksums.get(name) != binascii.crc32(data)]
