"""The model file: a header, tagged sections and a CRC-32. docs/model-file.md specifies it.

Plain Python, shared with the host. A file contains no executable code.
"""

import json
import struct
from binascii import crc32

from ..core.config import Config
from ..core.formats import CRC_RESIDUE
from ..core.protocols import BinaryIO, Sections
from ..core.viper import const
from ..scaling.scale_format import check_packed_scaling

MAGIC = b"\x89PCN"
VERSION = 3

# Section tags
SETTINGS = b"SETS"
SCALING = b"SCAL"
WEIGHTS = b"WGTS"
NAMES = b"NAME"
WINDOW = b"WNDW"
SOUND = b"SOND"
NOVELTY = b"FNCE"
CALIBRATION = b"CALB"
OUTPUTS = b"OUTS"  # a regression's further outputs
STATISTICS = b"STAT"  # each class's distribution, in a file that the host wrote without its rows
EXAMPLE_INITIALS = b"ex"  # the tag of a taught example starts with one of these

_HEADER = "<4sI"  # of the file: magic and version. Of a section: tag and size
_HEADER_BYTES = const(8)


def encode_settings(config: Config, epochs: int, is_scaled: bool) -> bytes:
    """Return the settings section of a model with `config` that has trained for `epochs`.

    `is_scaled` tells whether its scaling is fixed.
    """
    settings = {
        "kind": config.kind,
        "inputs": config.inputs,
        "options": config.options,
        "activity": config.mean_squared_norm,
        "class_weights": config.class_weights,
        "epochs": epochs,
        "scaled": is_scaled,
    }
    return json.dumps(settings).encode()


def write_sections(stream: BinaryIO, sections: Sections, weights: memoryview):
    """Write a file of `sections` and `weights`, a view of int32 that is not copied, to `stream`."""
    chunks: list[bytes | memoryview] = [struct.pack(_HEADER, MAGIC, VERSION)]
    for tag in sorted(sections):
        chunks += [struct.pack(_HEADER, tag, len(sections[tag])), sections[tag]]
    crc = 0
    for chunk in chunks + [struct.pack(_HEADER, WEIGHTS, 4 * len(weights)), weights]:
        stream.write(chunk)
        crc = crc32(chunk, crc)
    stream.write(struct.pack("<I", crc))


def verify_file(stream: BinaryIO) -> int:
    """Return the size of `stream` in bytes. Raises ValueError unless it is an intact model file."""
    chunk = header = stream.read(_HEADER_BYTES)
    if header[:4] != MAGIC[: len(header)]:
        raise ValueError("it is not a pinceptron model")
    size = crc = 0
    while chunk:
        size, crc = size + len(chunk), crc32(chunk, crc)
        chunk = stream.read(512)
    if crc != CRC_RESIDUE or size < _HEADER_BYTES + 4:
        raise ValueError("it is cut short or altered: use another copy")
    version = struct.unpack(_HEADER, header)[1]
    if version > VERSION:
        raise ValueError(
            "its format is version %d, newer than %d: upgrade pinceptron" % (version, VERSION)
        )
    return size


class ModelFile:
    """The validated contents of `stream`, without the example sections unless `examples` is true.

    The stream is left at the weights, so that the caller can read them in place. The section
    `mutable_tag` is a bytearray.
    """

    def __init__(self, stream: BinaryIO, examples: bool = True, mutable_tag: bytes = b""):
        remaining = verify_file(stream) - _HEADER_BYTES - 4
        stream.seek(_HEADER_BYTES)
        self.sections: dict[bytes, bytes] = {}
        while True:
            _check_layout(remaining >= _HEADER_BYTES)
            tag, size = struct.unpack(_HEADER, stream.read(_HEADER_BYTES))
            remaining -= _HEADER_BYTES + size
            _check_layout(remaining >= 0)
            if tag == WEIGHTS:
                break
            if tag == mutable_tag:
                self.sections[tag] = section = bytearray(size)  # type: ignore[assignment]
                stream.readinto(section)  # type: ignore[attr-defined]
            elif examples or tag[:1] not in EXAMPLE_INITIALS:
                self.sections[tag] = stream.read(size)
            else:
                stream.seek(size, 1)

        try:
            settings = json.loads(self.sections.pop(SETTINGS))
            self.config = config = Config(
                settings["kind"], settings["inputs"], **settings["options"]
            )
            self.epochs: int = _check_int(settings["epochs"], 1 << 29)
            self.scaled = bool(settings["scaled"])
            config.mean_squared_norm = _check_int(settings["activity"], config.inputs)
            class_weights = [_check_int(weight, 1 << 14) for weight in settings["class_weights"]]
        except (AttributeError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise ValueError("its settings are malformed (%s)" % error) from None
        _check_layout(remaining == 0 and size == 4 * config.weight_count)
        _check_layout(len(class_weights) == len(config.class_weights))
        config.class_weights = class_weights
        config.choose_rate(1)

        self.scaling = self.sections.pop(SCALING, None)
        if self.scaling is not None:
            check_packed_scaling(self.scaling, config.inputs + (not config.labels), config.inputs)


def _check_layout(condition: bool):
    if not condition:
        raise ValueError("its sections are malformed")


def _check_int(value: object, high: int) -> int:
    if not (isinstance(value, int) and 0 <= value <= high):
        raise ValueError(repr(value))
    return value
