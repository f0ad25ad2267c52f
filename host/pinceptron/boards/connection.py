"""A connection to a board that has been identified, and whose device package is current."""

from collections.abc import Callable, Set
from typing import Self

from ..errors import BoardError, LinkLostError
from ..toolchain.compiler import DevicePackage
from ..toolchain.module_graph import PACKAGE, SERVER_MODULE
from .base import Board
from .filesystem import RemoteFilesystem
from .install import add_drivers, identify_board, install_package, require_architecture
from .link import MAX_DATA_BYTES, Link
from .repl import RawRepl
from .rpc import rpc_train
from .unsaved_examples import UnsavedExamples, stop_program

_RECONNECT_TIMEOUT_S = 60  # how long a cable may stay unplugged
_MAX_ATTEMPTS = 12  # per operation; line noise that forms a Ctrl-C costs one


class Connection:
    """Stops the program on `board`, and controls the board until `close`.

    `report` receives progress messages. `package` creates the package to install, given an
    architecture's name. With `verify`, the installed files are checksummed even if their version
    stamp is current. With `on_demand`, a board that has no program and no complete package gets
    only the modules that `call` needs, when it needs them. `on_unsaved` receives any
    `unsaved_examples` of the stopped program, before the reset that erases them from RAM.
    """

    def __init__(
        self,
        board: Board,
        *,
        report: Callable[[str], None] = lambda _: None,
        package: Callable[[str], DevicePackage] = DevicePackage,
        verify: bool = False,
        on_demand: bool = False,
        on_unsaved: Callable[[UnsavedExamples], object] = lambda _: None,
    ) -> None:
        self.board, self.report = board, report
        self.reconnect_count = 0
        self.repl = RawRepl(board)
        self.files = RemoteFilesystem(self.repl)
        self._link: Link | None = None
        self.installed_files: list[str] = []
        with board.lock_storage():
            self.unsaved_examples = stop_program(self.repl, on_unsaved)
            self.identity = identify_board(self.repl)
            self._package = package(require_architecture(self.identity))
            fallback = self._package.create_fallback()
            if not verify and self.identity.has_package(fallback, self.identity.entry_modules):
                self._package = fallback  # since the generated code failed its self-test here
            self._entry_modules: frozenset[str] = frozenset()  # empty for the complete package
            if on_demand and not self.identity.needs_complete_package:
                self._entry_modules = self.identity.entry_modules | {str(rpc_train)}
            if verify or not self.identity.has_package(self._package, self._entry_modules):
                self.repair_package()

    def repair_package(self) -> None:
        """Install the device package's missing, stale or corrupt files, and soft-reset."""
        self.installed_files = self._install_modules(self._entry_modules)
        self.repl.soft_reset()

    @property
    def package(self) -> DevicePackage:
        """The package that the board has."""
        return self._package

    @property
    def is_optimized(self) -> bool:
        """Whether the board's kernels are generated code, for which there is a fallback."""
        return self._package.is_optimized

    def install_fallback(self) -> None:
        """Replace the generated kernels with viper's, until an upgrade or a `verify`."""
        self._package = self._package.create_fallback()
        self.repair_package()

    def install_drivers(self, names: Set[str]) -> None:
        """Add the sensors' drivers `names` to the board's package. Its variables are preserved."""
        if names:
            with self.board.lock_storage():
                add_drivers(self.repl, self.identity.package_directory, self._package, names)

    def _install_modules(self, entry_modules: frozenset[str]) -> list[str]:
        directory = self.identity.package_directory
        return install_package(self.repl, directory, self._package, entry_modules, self.report)

    def _require_module(self, module_name: str) -> None:
        """Extend a partial package for `module_name`. The board's variables are preserved."""
        if self._entry_modules and module_name not in self._entry_modules:
            with self.board.lock_storage():
                self.installed_files += self._install_modules(self._entry_modules | {module_name})
            self._entry_modules |= {module_name}

    def call[**P, T](self, function: Callable[P, T], *arguments: P.args, **data: P.kwargs) -> T:
        """Run `function`, from a module in rpc.py, exactly once on the board.

        `Link.call` describes `arguments`, `data` and the result.
        """
        try:
            self._require_module(str(function).partition(".")[0])
            if self._link is None or not self.repl.is_statement_running:
                self.repl.start(f"from {PACKAGE}.{SERVER_MODULE} import serve;serve()")
                self._link = Link(self.board, self.repl.timeout_s)
            return self._link.call(str(function), *arguments, **data)  # type: ignore[arg-type]
        except LinkLostError, KeyboardInterrupt:
            self._link = None
            self.repl.is_statement_running = False
            raise

    def send_chunks(self, function: Callable[..., object], data: bytes, *arguments: object) -> None:
        """Call `function(*arguments, offset, chunk)` for each chunk of `data`."""
        for offset in range(0, len(data), MAX_DATA_BYTES):
            self.call(function, *arguments, offset, data=data[offset : offset + MAX_DATA_BYTES])

    def run_with_reconnect[T](
        self, operation: Callable[[], T], restore_state: Callable[[], None] = lambda: None
    ) -> T:
        """Return `operation()`. If the link is lost, reconnect, call `restore_state` and retry."""
        for attempt in range(_MAX_ATTEMPTS):
            try:
                if attempt:
                    restore_state()
                return operation()
            except LinkLostError as error:
                link_error = error
            self.reconnect_count += 1
            self.report(f"{link_error} Reconnecting")
            try:
                self.board.reopen(_RECONNECT_TIMEOUT_S)
                self.repl.soft_reset()
            except BoardError as error:
                raise BoardError(f"{link_error} Reconnecting failed: {error}") from None
        raise BoardError(f"Gave up after {_MAX_ATTEMPTS} attempts. {link_error}")

    def close(self) -> None:
        """Restart a physical board's program, and close the board."""
        with self.board:
            self.repl.resume_program()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
