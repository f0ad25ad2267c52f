"""File operations on a board, through its raw REPL."""

import binascii
import json
from collections.abc import Callable, Mapping

from ..errors import BoardError, RemoteError
from .repl import BUSY_MARKER, RawRepl

_CHUNK_BYTES = 4096  # bounds the board's allocation for one command

# The prologue of a command that writes to flash. It disables Ctrl-C until the next command, for
# the reason that the device's ctrl_c.py gives.
WRITE_PROLOGUE = f"""if _s.platform=='rp2':__import__('micropython').kbd_intr(-1)
print({BUSY_MARKER!r})
"""
_MAKE_DIRECTORIES = """import os
p=''
for n in {directory!r}.split('/'):
 p+=n
 try:os.mkdir(p)
 except OSError:pass
 p+='/'
"""
_DEFINE_CHECKSUM = """def _sum(p):
 c=0
 with open(p,'rb') as f:
  while d:=f.read(512):c=_b.crc32(d,c)
 return c
"""
_MAP_FILES = """import os
print({marker!r})
try:d=[e for e in os.ilistdir({directory!r}) if not e[1]&0x4000]
except OSError:d=[]
result=len(d);_json=_j.dumps({{e[0]:{expression} for e in d}}).encode();d=None
"""
_REMOVE_TREE = """import os
def _remove(p):
 if os.stat(p)[0]&0x4000:
  for n in os.listdir(p):_remove(p+'/'+n)
  os.rmdir(p)
 else:os.remove(p)
try:os.stat({path!r})
except OSError:pass
else:_remove({path!r})
"""
_LIST_DIRECTORY = """import os
try:result=[[e[0],e[1]&0x4000>0] for e in os.ilistdir({directory!r})]
except OSError:result=[]
"""


class RemoteFilesystem:
    """The files of the board behind `repl`. Paths are the board's own, and writes are atomic."""

    def __init__(self, repl: RawRepl) -> None:
        self._repl = repl

    def list_directory(self, directory: str = "") -> dict[str, bool]:
        """Map each name in `directory` to whether it is a directory. Empty if it does not exist."""
        return dict(self._repl.run(_LIST_DIRECTORY.format(directory=directory or ".")))

    def exists(self, path: str) -> bool:
        """Return whether `path` is a file or a directory."""
        directory, _, name = path.rpartition("/")
        return name in self.list_directory(directory)

    def get_checksums(self, directory: str) -> dict[str, int]:
        """Return the CRC-32 of each file directly in `directory`."""
        return self._map_files(directory, f"_sum({directory!r}+'/'+e[0])")

    def get_sizes(self, directory: str) -> dict[str, int]:
        """Return the bytes in each file directly in `directory`. The unix port reports 0."""
        return self._map_files(directory, "sum(e[3:])")

    def _map_files(self, directory: str, expression: str) -> dict[str, int]:
        """Evaluate `expression` on the board for each file's `os.ilistdir` entry, `e`."""
        source = _MAP_FILES.format(marker=BUSY_MARKER, directory=directory, expression=expression)
        if not self._repl.run(_DEFINE_CHECKSUM + source):
            return {}
        text = self._repl.read_chunks(
            lambda offset, size: f"d=_json[{offset}:{offset + size}]", _CHUNK_BYTES
        )
        return dict(json.loads(text))

    def read(self, path: str) -> bytes:
        """Return the contents of the file `path`."""
        return self._repl.read_chunks(
            lambda offset, size: f"with open({path!r},'rb') as f:f.seek({offset});d=f.read({size})",
            _CHUNK_BYTES,
        )

    def write(
        self, path: str, data: bytes, report_progress: Callable[[int], None] = lambda _: None
    ) -> None:
        """Write `data` to a temporary file, verify it, and rename it to `path`.

        `report_progress` receives the number of bytes sent so far.
        """
        temp_path = f"{path}.draft"
        for offset in range(0, len(data) or 1, _CHUNK_BYTES):
            report_progress(offset)
            mode, chunk = "r+b" if offset else "wb", data[offset : offset + _CHUNK_BYTES]
            source = f"with open({temp_path!r},{mode!r}) as f:f.seek({offset});f.write(data)\n"
            is_last = offset + _CHUNK_BYTES >= len(data)
            source += f"{_DEFINE_CHECKSUM}result=_sum({temp_path!r})" if is_last else ""
            if not self._try_write(source, chunk, binascii.crc32(data) if is_last else None):
                self.remove(temp_path)
                raise BoardError(
                    f"Could not write {path} on {self._repl.board.name}. "
                    "Its flash may be full: delete some files, then try again."
                )
        self.rename(temp_path, path)

    def rename(self, old_path: str, new_path: str) -> None:
        """Move `old_path` to `new_path`, replacing any file there."""
        # On a retry, only new_path exists.
        self._run_write_command(
            f"import os\ntry:os.stat({old_path!r})\nexcept OSError:os.stat({new_path!r})\n"
            f"else:os.rename({old_path!r},{new_path!r})"
        )

    def remove(self, path: str) -> None:
        """Remove the file `path`, if it exists."""
        self._run_write_command(
            f"import os\ntry:os.stat({path!r})\nexcept OSError:pass\nelse:os.remove({path!r})"
        )

    def write_tree(self, contents: Mapping[str, bytes]) -> None:
        """Write each of `contents` to its key, a path whose directories are created first."""
        for directory in sorted({path.rpartition("/")[0] for path in contents}):
            self.make_directory(directory)
        for path, data in contents.items():
            self.write(path, data)

    def remove_tree(self, path: str) -> None:
        """Remove the file `path`, or that directory with all that it holds, if it exists."""
        self._run_write_command(_REMOVE_TREE.format(path=path))

    def make_directory(self, directory: str) -> None:
        """Create `directory` and its parents, unless they exist."""
        self._run_write_command(_MAKE_DIRECTORIES.format(directory=directory))

    def _run_write_command(self, source: str, data: bytes = b"") -> object:
        return self._repl.run(WRITE_PROLOGUE + source, data)

    def _try_write(self, source: str, data: bytes, expected: object) -> bool:
        """Return whether `source` runs with no OSError, and gives the `expected` result."""
        try:
            return bool(self._run_write_command(source, data) == expected)
        except RemoteError as error:
            if error.exception_name != "OSError":
                raise
            return False
