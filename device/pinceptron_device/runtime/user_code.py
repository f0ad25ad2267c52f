"""Runs the user's sensor and on_change files, from inside the loop, which survives their errors."""

import builtins
import sys

from ..core.ctrl_c import hold_ctrl_c, release_ctrl_c, set_ctrl_c_enabled
from ..core.protocols import Readings
from ..core.viper import Any, const

_FIRST_RELOAD_FAILURES = const(100)
_NEEDS_GUARD = sys.platform == "rp2"


class UserCode:
    """Calls the user's functions so that Ctrl-C cannot interrupt their writes to flash.

    Only the rp2 port raises KeyboardInterrupt inside littlefs. There, Ctrl-C is disabled during a
    call. `allow_ctrl_c` enables it for a call that blocks, unless the user's code writes files.
    `import_directory` has the modules that they import, or is None.
    """

    def __init__(self, import_directory: "str | None" = None):
        if import_directory:
            sys.path.insert(0, import_directory)
        self.is_running = self.writes_files = False
        self._open = open
        if _NEEDS_GUARD:
            builtins.open = self._open_file

    def call(self, function: Any, *arguments: Any) -> Any:
        """Return `function(*arguments)`."""
        try:
            if _NEEDS_GUARD:
                hold_ctrl_c()
            self.is_running = True
            return function(*arguments)
        finally:
            self.is_running = False
            if _NEEDS_GUARD:
                release_ctrl_c()

    def load_script(self, path: str, module_name: str) -> dict:
        """Run the file at `path` with `module_name` as its __name__, and return its globals."""
        scope = {"__name__": module_name}
        with open(path) as stream:
            source = stream.read()
        self.call(exec, source, scope)
        return scope

    def open_sensor(self, path: str) -> Any:
        """Return a function that reads the sensor file at `path`."""
        return Sensor(path, self).read

    def allow_ctrl_c(self) -> bool:
        """Enable Ctrl-C if a call is running that is safe to interrupt, and return whether so."""
        is_safe = self.is_running and not self.writes_files
        if is_safe:
            set_ctrl_c_enabled(True)
        return is_safe

    def _open_file(self, file: str, mode: str = "r", *arguments: Any, **options: Any) -> Any:
        if self.is_running and mode.strip("rbt"):
            self.writes_files = True  # permanently, since the file may stay open between calls
            set_ctrl_c_enabled(False)
        return self._open(file, mode, *arguments, **options)


class Sensor:
    """Reloads its file after repeated failures, since a sensor that lost power needs its setup.

    The failure count doubles with each reload, so that a slow sensor has time to start.
    """

    def __init__(self, path: str, user_code: UserCode):
        self._path, self._user_code = path, user_code
        self._read: Any = None
        self._attempt_count, self._reload_threshold = 0, _FIRST_RELOAD_FAILURES

    def read(self) -> Readings:
        self._attempt_count += 1
        if self._attempt_count > self._reload_threshold:
            self._reload_threshold *= 2
            self._load()
        elif not self._read:
            self._load()
        readings = self._user_code.call(self._read)
        self._attempt_count, self._reload_threshold = 0, _FIRST_RELOAD_FAILURES
        return readings

    def _load(self):
        self._read = self._user_code.load_script(self._path, "sensor")["read"]
