"""Saves a model on a board, so that a power loss leaves either the old file or the new one."""

import os

from ..core.ctrl_c import suppress_ctrl_c
from ..core.protocols import BinaryIO, Pipeline, Sections
from ..scaling.scale_format import COLUMN_BYTES
from .modelfile import CALIBRATION, SCALING, SETTINGS, encode_settings, verify_file, write_sections


def exists(path: str) -> bool:
    """Return whether there is a file or directory at `path`."""
    try:
        os.stat(path)
    except OSError:
        return False
    return True


def recover_file(path: str):
    """Complete an interrupted save to `path`.

    On FAT a rename first removes its target, so a power loss can leave only the temporary file.
    """
    temp_path = path + ".draft"
    if not exists(path) and exists(temp_path):
        try:
            with open(temp_path, "rb") as stream:
                verify_file(stream)
        except ValueError:
            return
        suppress_ctrl_c(os.rename)(temp_path, path)


def write_model(model: Pipeline, stream: BinaryIO, sections: Sections):
    """Write the settings, scaling and weights of `model`, and further `sections`, to `stream`."""
    model = model.base_model
    sections, packed = dict(sections), model.scaler.packed
    sections[SETTINGS] = encode_settings(model.config, model.epochs, model.is_scaled)
    if packed:
        end = model.config.inputs * COLUMN_BYTES
        target = model.target_scaler and model.target_scaler.packed
        sections[SCALING] = packed[:end] + (target or b"") + packed[end:]
    if model.regressor and model.regressor.calibration:
        sections[CALIBRATION] = model.regressor.calibration.pack_section()
    write_sections(stream, sections, model.network.weights)


@suppress_ctrl_c
def save_model(model: Pipeline, path: str, sections: Sections):
    """Atomically replace the file at `path` with `model` and its further `sections`."""
    recover_file(path)
    temp_path = path + ".draft"
    try:
        with open(temp_path, "wb") as stream:
            write_model(model, stream, sections)
        # A full FAT volume reports no error for a short write, so read the file back.
        with open(temp_path, "rb") as stream:
            verify_file(stream)
    except (OSError, ValueError) as error:
        if exists(temp_path):
            os.remove(temp_path)
        raise OSError(
            "cannot save %s (%s): is the directory missing, or the disk full?" % (path, error)
        ) from None
    os.rename(temp_path, path)
