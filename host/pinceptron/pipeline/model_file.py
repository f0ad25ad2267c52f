"""Serialization of a model. The device's modelfile.py defines the format."""

import json
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np

from pinceptron_device.core.formats import WEIGHT_LIMIT
from pinceptron_device.novelty.detector import unpack_detector
from pinceptron_device.regression.calibration import Calibration
from pinceptron_device.regression.output_section import check_outputs, pack_outputs, unpack_outputs
from pinceptron_device.storage import modelfile
from pinceptron_device.training.replay_buffer import is_example_section

from ..tables.table import resolve_input_names
from .extractors import unpack_extractor
from .stages import Pipeline

PSEUDO_MASK = b"PSDO"  # a bit for each record of the sample, which is set for a pseudo-example

_MAX_FILE_BYTES = 16 << 20  # bounds the read when the path is not a model's


def strip_replay_data[AnyModel: Pipeline](model: AnyModel) -> AnyModel:
    """Return a shallow copy of `model` without the sections that only fine-tuning reads."""
    sections = {
        name: data
        for name, data in model.sections.items()
        if not (is_example_section(name) or name in (modelfile.STATISTICS, PSEUDO_MASK))
    }
    further_outputs = tuple(map(strip_replay_data, model.further_outputs))
    return replace(model, sections=sections, further_outputs=further_outputs)


def serialize_model(model: Pipeline) -> bytes:
    """Return the contents of a file that holds `model` with all of its sections."""
    stream = BytesIO()
    modelfile.write_sections(stream, pack_sections(model), model.weights.astype("<i4").data)
    return stream.getvalue()


def pack_sections(model: Pipeline) -> dict[bytes, bytes]:
    """Return every section of the file for `model`, except the weights."""
    names = {"features": model.columns, "target": model.target}
    settings = json.loads(modelfile.encode_settings(model.config, model.epochs, model.scaled))
    # MicroPython does not decode the surrogate pair into which an emoji would be escaped.
    sections = model.sections | {
        modelfile.SETTINGS: json.dumps(settings, ensure_ascii=False).encode(),
        modelfile.NAMES: json.dumps(names, ensure_ascii=False).encode(),
    }
    if model.scaling:
        sections[modelfile.SCALING] = model.scaling.pack(model.target_scaling)
    sections |= model.feature_extractor.pack_sections()
    if model.novelty_detector:
        sections[modelfile.NOVELTY] = bytes(model.novelty_detector.pack_section())
    if model.further_outputs:
        files = list(map(serialize_model, model.further_outputs))
        sections[modelfile.OUTPUTS] = pack_outputs(files)
    if model.calibration:
        sections[modelfile.CALIBRATION] = model.calibration.pack_section()
    return sections


def read_model_file[AnyModel: Pipeline](cls: type[AnyModel], path: Path | str) -> AnyModel:
    """Read the file at `path`, without its companion, as a `cls`. Raises OSError or ValueError."""
    with open(path, "rb") as stream:
        return parse_model(cls, stream.read(_MAX_FILE_BYTES))


def parse_model[AnyModel: Pipeline](cls: type[AnyModel], data: bytes) -> AnyModel:
    """Parse the file contents `data` as a `cls`. Raises ValueError unless it is a valid model."""
    stream = BytesIO(data)
    contents = modelfile.ModelFile(stream)
    config, sections = contents.config, contents.sections
    weights = np.frombuffer(stream.read(4 * config.weight_count), "<i4").astype(np.int64)
    if abs(weights).max() > WEIGHT_LIMIT:
        raise ValueError("its weights are out of range")
    model = cls(config, weights, (), epochs=contents.epochs, sections=sections)
    names_section = sections.pop(modelfile.NAMES, b"{}")  # a board may have written none

    def read_names(count: int) -> tuple[str, ...]:
        try:
            names = json.loads(names_section)
            model.target = None if names.get("target") is None else str(names["target"])
            return resolve_input_names(names.get("features"), count)
        except AttributeError, TypeError, ValueError, RecursionError:
            raise ValueError("its names are malformed") from None

    model.set_feature_extractor(unpack_extractor(sections, config.inputs, read_names))
    if modelfile.NOVELTY in sections:
        model.novelty_detector = unpack_detector(sections.pop(modelfile.NOVELTY), config)
    if modelfile.CALIBRATION in sections and not config.labels:
        model.calibration = Calibration(config, sections.pop(modelfile.CALIBRATION))
    if contents.scaling:
        model.set_scaling(contents.scaling)
    model.scaled = contents.scaled
    if section := sections.pop(modelfile.OUTPUTS, None):
        model.further_outputs = tuple(parse_model(cls, file) for file in unpack_outputs(section))
        check_outputs(model.outputs)
    return model
