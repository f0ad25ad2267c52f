"""Reads a user's module together with the local modules that it imports."""

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..boards.connection import Connection
from ..boards.rpc import rpc_sensors
from ..errors import BoardError, InputError
from ..toolchain.module_graph import PACKAGE

# For imports while the host runs the module. A deployment has a directory of its own.
TEMP_IMPORT_DIRECTORY = "pinceptron/modules-0.d"
_MAX_MODULE_BYTES = 64 << 10
_BOARD_MODULES = ("machine", "micropython", PACKAGE)  # a local one is a mock, or is not compiled


@dataclass(frozen=True)
class UserModule:
    """`imports` has the contents of each imported file, by its path below an import directory."""

    path: Path
    source: bytes
    imports: dict[str, bytes]

    @classmethod
    def read(cls, path: Path, signature: str) -> UserModule:
        """Read `path`, and what it imports from its own directory and from lib/ in that.

        `signature` names its required function in error messages.
        """
        source = _read_file(path)
        if not source:
            raise InputError(f"{path} is empty. Give a short module with {signature}.")
        imports: dict[str, bytes] = {}
        pending_names = list(_iter_imported_names(path, source, ()))
        while pending_names:
            for name, file_path in _find_module_files(path.parent, pending_names.pop()):
                if name not in imports:
                    imports[name] = _read_file(file_path)
                    if file_path.suffix == ".py":
                        package = tuple(name.split("/")[:-1])
                        pending_names += _iter_imported_names(file_path, imports[name], package)
        return cls(path, source, imports)


def merge_imports(modules: Iterable[UserModule]) -> dict[str, bytes]:
    """Return the `imports` of all `modules`, which will share one directory."""
    merged: dict[str, bytes] = {}
    for module in modules:
        for name, data in module.imports.items():
            if merged.setdefault(name, data) != data:
                raise InputError(f"{module.path} imports a second, different {name}. Rename one.")
    return merged


def upload_imports(connection: Connection, modules: Iterable[UserModule]) -> None:
    """Let `modules` find their imports through `connection`, in TEMP_IMPORT_DIRECTORY."""
    if imports := merge_imports(modules):
        contents = {f"{TEMP_IMPORT_DIRECTORY}/{name}": data for name, data in imports.items()}
        connection.files.write_tree(contents)
        names = sorted({Path(name).parts[0].partition(".")[0] for name in imports})
        connection.call(rpc_sensors.add_import_directory, TEMP_IMPORT_DIRECTORY, names)


def remove_uploaded_imports(connection: Connection, modules: Iterable[object]) -> None:
    """Undo `upload_imports` through `connection`, if any of `modules` has imports."""
    if any(isinstance(module, UserModule) and module.imports for module in modules):
        with suppress(BoardError):  # the next deployment removes what remains
            connection.files.remove_tree(TEMP_IMPORT_DIRECTORY)


def _read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            data = stream.read(_MAX_MODULE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(data) > _MAX_MODULE_BYTES:
        raise InputError(f"{path} is over 64 KB. Shorten it, or compile an import with mpy-cross.")
    return data.removeprefix(b"\xef\xbb\xbf")


def _iter_imported_names(
    path: Path, source: bytes, package: tuple[str, ...]
) -> Iterator[tuple[str, ...]]:
    """Yield the parts of each dotted name that `source`, a module in `package`, may import."""
    try:
        tree = ast.parse(source.decode())
    except (SyntaxError, ValueError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"{path} is not Python in UTF-8 ({cause}). Fix it.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else ()
            base += tuple(node.module.split(".")) if node.module else ()
            yield from ((*base, alias.name) for alias in node.names)


def _find_module_files(directory: Path, parts: tuple[str, ...]) -> Iterator[tuple[str, Path]]:
    """Yield the relative and the local path of each file that importing `parts` would run."""
    for root in () if parts[0] in _BOARD_MODULES else (directory, directory / "lib"):
        stems = ("/".join(parts[:count]) for count in range(1, len(parts) + 1))
        candidates = (
            [f"{stem}{ending}" for ending in ("/__init__.py", "/__init__.mpy", ".py", ".mpy")]
            for stem in stems
        )
        found = [next((n for n in names if (root / n).is_file()), None) for names in candidates]
        if any(found):
            yield from ((name, root / name) for name in found if name)
            return
