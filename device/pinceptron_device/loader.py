"""Builds a model, with its stages, from a model file."""

from .core.formats import WEIGHT_LIMIT
from .core.heap import CompactHeap
from .core.manifest import NOVELTY_STAGE, SOUND_STAGE, WINDOW_STAGE
from .core.protocols import BinaryIO, Callable, Config, Pipeline
from .core.viper import Any
from .family import create_model
from .storage.modelfile import CALIBRATION, NOVELTY, OUTPUTS, SOUND, WINDOW, ModelFile
from .training.presets import set_scaling

# Each stage's section, and the module whose `load_stage` reads it, from the innermost outwards.
_STAGES = (NOVELTY, NOVELTY_STAGE), (WINDOW, WINDOW_STAGE), (SOUND, SOUND_STAGE)


def load(path: str) -> Pipeline:
    """Return the model that a board or the host saved at `path`, with all its stages."""
    try:
        stream = open(path, "rb")
    except OSError:
        from .storage.atomic_save import recover_file

        recover_file(path)
        stream = open(path, "rb")
    with stream:
        try:
            return read_model(stream)
        except ValueError as error:
            raise ValueError("cannot load %s: %s" % (path, error)) from None


def read_model(
    stream: BinaryIO, adapt: "Callable[[Config], Config] | None" = None, examples: bool = True
) -> Pipeline:
    """Return the model in the binary `stream`.

    `adapt` maps the file's configuration to the one to use. If `examples` is false, the sections
    that hold examples are skipped.
    """
    file = ModelFile(stream, examples, NOVELTY)
    model = create_model(adapt(file.config) if adapt else file.config)
    weights = model.network.weights
    stream.readinto(weights)  # pyright: ignore
    if max(weights) > WEIGHT_LIMIT or min(weights) < -WEIGHT_LIMIT:
        raise ValueError("its weights are out of range")
    model.network.commit_weights()
    set_scaling(model, file.scaling)
    model.is_scaled, model.epochs = file.scaled, file.epochs
    if model.regressor:
        model.regressor.load_section(file.sections.pop(CALIBRATION, None))
    for tag, name in _STAGES:
        if tag in file.sections and not model.feature_config:
            with CompactHeap():
                module = __import__("pinceptron_device." + name, None, None, (name,))
                model = module.load_stage(model, file.sections.pop(tag))
    outputs_section = file.sections.pop(OUTPUTS, None)
    model.sections.update(file.sections)
    return _add_outputs(model, outputs_section, examples) if outputs_section else model


def _add_outputs(first: Pipeline, section: bytes, examples: bool) -> Any:
    from io import BytesIO

    from .multi_output import MultiOutput
    from .regression.output_section import unpack_outputs

    others = [read_model(BytesIO(file), None, examples) for file in unpack_outputs(section)]
    return MultiOutput([first] + others)
