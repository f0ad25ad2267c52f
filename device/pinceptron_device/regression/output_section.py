"""The model file's section for a regression's further outputs. Shared with the host."""

from ..core.protocols import Indexable
from ..core.viper import Any


def pack_outputs(files: "list[bytes]") -> bytes:
    """Return the section that holds `files`, the model file of each output after the first."""
    return b"".join(len(file).to_bytes(4, "little") + file for file in files)


def unpack_outputs(section: bytes) -> "list[bytes]":
    """Return the files in the `section` that `pack_outputs` wrote."""
    files = []
    while section:
        end = 4 + int.from_bytes(section[:4], "little")
        files.append(section[4:end])
        section = section[end:]
    return files


def check_outputs(models: "Indexable[Any]"):
    """Raise ValueError unless `models` are two or more regressions with equally many inputs."""
    if len(models) < 2 or any(
        model.config.labels or model.config.inputs != models[0].config.inputs for model in models
    ):
        raise ValueError("several outputs need two or more regressions with the same inputs")
