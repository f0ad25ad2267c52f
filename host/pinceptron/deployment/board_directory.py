"""A deployment's files on a board: a fixed main.py, and a directory.

Each deployment writes newly numbered files and names them in the settings. Renaming the settings
into place commits it atomically. Taught models and copies of a main.py are never overwritten.
"""

import json
import re
from io import BytesIO
from typing import Any

from pinceptron_device.storage.modelfile import verify_file

from ..boards.filesystem import RemoteFilesystem

DIRECTORY = "pinceptron"
SETTINGS_PATH = f"{DIRECTORY}/settings.json"
MAIN_PATH = "main.py"
GENERATED_MAIN = b"""# Written by `pinceptron deploy`. `pinceptron deploy --undo` takes it away.
from pinceptron_device.standalone import main

main()
"""

_IMPORTS_STANDALONE = re.compile(rb"^[^#\n]*\bpinceptron_device\b[^#\n]*\bstandalone\b", re.M)
_MQTT_ROLES = ("credentials", "discovery", "certificate", "press")
_DISPOSABLE_ROLES = ("given", "sensor", "hook", "modules", "code", "unsure", *_MQTT_ROLES)
_NUMBERED_PATH = re.compile(
    rf"{DIRECTORY}/(?P<role>taught|main|{'|'.join(_DISPOSABLE_ROLES)})"
    r"-(?P<number>\d+)\.(?:model|py|bin|d)(?:\.forgotten-(?P<backup>\d+))?(?P<draft>\.draft)?"
)


class BoardDirectory:
    """A snapshot of the deployment in `files`. `main` is the contents of main.py, or None."""

    def __init__(self, files: RemoteFilesystem) -> None:
        self.files = files
        self.paths = [f"{DIRECTORY}/{name}" for name in files.list_directory(DIRECTORY)]
        self._recover_interrupted_renames()
        self.main = files.read(MAIN_PATH) if files.exists(MAIN_PATH) else None
        self.settings = self.read_json(SETTINGS_PATH)
        self._matches = list(filter(None, map(_NUMBERED_PATH.fullmatch, self.paths)))

    @property
    def is_deployed(self) -> bool:
        """Whether main.py is the generated one, edited or not. Power loss on FAT can remove it."""
        return bool(self.settings if self.main is None else _IMPORTS_STANDALONE.search(self.main))

    @property
    def has_custom_main(self) -> bool:
        """Whether main.py is the user's own, or the generated one with the user's edits."""
        return self.main not in (None, GENERATED_MAIN)

    def find_file(self, path: str | None) -> str | None:
        """Return `path` if the directory has that file, and otherwise None."""
        return path if path in self.paths else None

    def read_json(self, path: str) -> dict[str, Any]:
        """Return the JSON object at `path`, or an empty one if that is missing or corrupt."""
        return _parse_json_object(self.files.read(path)) if path in self.paths else {}

    def allocate_path(self, role: str, suffix: str) -> str:
        """Return an unused path for a file of `role`, such as "taught", that ends in `suffix`."""
        text = str([self.paths, self.settings])  # the settings may name a file not yet written
        numbers = (int(match["number"]) for match in _NUMBERED_PATH.finditer(text))
        return f"{DIRECTORY}/{role}-{max(numbers, default=0) + 1}{suffix}"

    def list_files(self, role: str) -> list[str]:
        """Return the paths of the complete files of `role`, oldest first."""
        matches = [match for match in self._matches if match["role"] == role and not match["draft"]]
        matches.sort(key=lambda match: (int(match["number"]), float(match["backup"] or "inf")))
        return [match[0] for match in matches]

    def back_up_main(self) -> str | None:
        """Copy a custom main.py into the directory, and return the copy's path."""
        if self.main is None or not self.has_custom_main:
            return None
        path = self.allocate_path("main", ".py")
        self.files.write(path, self.main)
        return path

    def find_replaced_main(self) -> str | None:
        """Return the path of the copy of the user's own main.py, which undoing restores."""
        replaced_path, copies = self.settings.get("replaced"), self.list_files("main")
        if self.settings:
            copies = copies[: copies.index(replaced_path) + 1] if replaced_path in copies else []
        # An edited copy of the generated main.py would raise at every boot, with no settings.
        usable = (p for p in copies[::-1] if not _IMPORTS_STANDALONE.search(self.files.read(p)))
        return next(usable, None)

    def commit(self, settings: dict[str, Any]) -> None:
        """Activate the deployment that `settings` describe, whose files must already exist."""
        self.files.write(SETTINGS_PATH, json.dumps(settings, ensure_ascii=False).encode())
        if self.main != GENERATED_MAIN:
            self.files.write(MAIN_PATH, GENERATED_MAIN)
        self.remove_obsolete_files(keep=(settings["least_sure"] or {}).get("path"))

    def remove_obsolete_files(self, keep: str | None = None) -> None:
        """Remove all that earlier deployments wrote but taught models, main.py and `keep`."""
        for match in self._matches:
            if match["role"] in _DISPOSABLE_ROLES and match[0] != keep:
                self.files.remove_tree(match[0])

    def _recover_interrupted_renames(self) -> None:
        """On FAT a rename first removes its target, so power loss can leave only the draft."""
        for index, temp_path in enumerate(self.paths):
            path = temp_path.removesuffix(".draft")
            if path not in self.paths and _is_complete(self.files.read(temp_path)):
                self.files.rename(temp_path, path)
                self.paths[index] = path


def _is_complete(data: bytes) -> bool:
    """Whether `data` is a complete JSON object or model file."""
    try:
        return bool(_parse_json_object(data) or verify_file(BytesIO(data)))
    except ValueError:
        return False


def _parse_json_object(data: bytes) -> dict[str, Any]:
    try:
        value = json.loads(data)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
