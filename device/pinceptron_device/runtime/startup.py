"""Builds a deployment's Controller from its settings, importing only what they ask for.

A board keeps its settings when the package is upgraded, so keys of later releases are optional.
"""

import sys

from ..controller import Controller
from ..core.formats import MAX_POLL_RATE_HZ
from ..core.heap import import_learning_kernels
from ..core.manifest import NOVELTY_KERNELS, STARTUP_MODULES, TEACHING_MODULES
from ..core.protocols import Input, Settings, Smoother
from ..core.viper import Any
from ..loader import load, read_model
from ..pins import Pins
from .supervisor import Supervisor
from .unloading import unload_modules, unload_training_code

_NO_ROOM_MESSAGE = "no room to teach: pull its examples, and train on the computer"


def create_supervised_controller(settings: Settings) -> Controller:
    """Return the Controller for `settings`, with its Supervisor.

    If the model or the input cannot be loaded, it stays in the fault state and reports why.
    """
    feature_names, hook_path = settings["features"], settings.get("on_change")
    user_code: Any = None
    sensor = settings["sensor"]  # a file's path, or a list of paths and drivers' options
    entries = [sensor] if isinstance(sensor, str) else sensor or ()
    if hook_path or any(isinstance(entry, str) for entry in entries):
        from .user_code import UserCode

        user_code = UserCode(settings.get("modules"))
    if isinstance(sensor, str):
        sensor = user_code.open_sensor(sensor)
    elif sensor:
        from ..sensors.sensor_set import SensorSet

        sensor = SensorSet(entries, user_code and user_code.open_sensor)
    input_type = _import_input_type(settings)
    inputs = settings["inputs"] if input_type.uses_input_pins else ()
    wiring = inputs, settings["outputs"], settings["teach"], sensor
    count, order = settings.get("reading_count", len(feature_names)), settings.get("order")
    pins = Pins(*wiring, fault=settings.get("fault"), count=count, order=order)
    source = None
    try:
        source = input_type.from_settings(settings, _create_smoother(settings))
        if settings.get("prunes_code"):
            unload_modules(STARTUP_MODULES)  # the pins are open, and the model needs that heap
        controller = _create_within_heap(pins, source, settings)
    except Exception as error:
        from .failed_model import FailedModel

        if source:
            source.close()
        pins.teach, pins.count = (), len(feature_names)
        controller = Controller(pins, FailedModel(settings, error))
        controller.startup_error = error
    supervisor = Supervisor(controller, feature_names, user_code)
    if hook_path:
        from .hook import Hook

        controller.observers += (Hook(settings, controller, supervisor.watchdog, user_code),)
    _prune_code(settings, "running")
    return controller


def train_saved_examples(settings: Settings):
    """Train and save the taught model of `settings`, whose examples a DeferredTrainer has saved."""
    source = _import_input_type(settings).from_settings(settings, None)
    source.close()
    _import_kernels(source, settings)
    trainer = _create_trainer(source, settings)
    trainer.undo()  # with no batch to revert, this only marks the model as stale
    trainer.save()


def _import_input_type(settings: Settings) -> "type[Input]":
    """This is the only code that maps settings to a modality."""
    signals = settings.get("signals") or {}
    if "sound" in signals:
        from ..inputs.audio_input import AudioInput as InputType
    elif isinstance(settings["sensor"], list):
        if signals.get("window"):
            from ..inputs.sensor_window_input import SensorWindowInput as InputType
        else:
            from ..inputs.sensor_row_input import SensorRowInput as InputType
    elif not signals.get("window"):
        from ..inputs.row_input import RowInput as InputType
    elif settings["rate"] > MAX_POLL_RATE_HZ:
        from ..inputs.block_window_input import BlockWindowInput as InputType
    else:
        from ..inputs.window_input import WindowInput as InputType
    return InputType


def _create_smoother(settings: Settings) -> "Smoother | None":
    signals = settings.get("signals")
    if not (signals and (signals["hold"] or signals["vote"])):
        return None
    from ..smoothing import Hold, Vote

    return Hold(signals["hold"]) if signals["hold"] else Vote(signals["vote"])


def _create_within_heap(pins: Pins, source: Input, settings: Settings) -> Controller:
    """If teaching no longer fits the heap, as after an upgrade, predict with the taught model."""
    try:
        return _create_complete(pins, source, settings)
    except MemoryError:
        if not pins.teach:
            raise
    unload_modules(TEACHING_MODULES)
    try:
        with open(settings["taught"], "rb") as stream:
            model = read_model(stream, examples=False)
    except OSError:
        model = None
    if not (model and model.epochs):
        raise MemoryError(_NO_ROOM_MESSAGE)
    pins.teach = ()
    controller = Controller(pins, model, settings["span"], source)
    controller.faults.report("save", _NO_ROOM_MESSAGE)
    controller.startup_error = MemoryError(_NO_ROOM_MESSAGE)
    return controller


def _create_complete(pins: Pins, source: Input, settings: Settings) -> Controller:
    if pins.teach or sys.platform == "esp32":  # see `import_learning_kernels`
        _import_kernels(source, settings)
    _prune_code(settings, "loading")
    model = _create_trainer(source, settings) if pins.teach else load(settings["model"])
    _prune_code(settings, "attaching")
    controller = Controller(pins, model, settings["span"], source, checks_roles=False)
    if sampling := settings.get("least_sure"):
        from .uncertainty_sampler import UncertaintySampler

        controller.observers += (
            UncertaintySampler(controller, sampling["path"], sampling["count"]),
        )
    return controller


def _prune_code(settings: Settings, phase: str):
    if settings.get("prunes_code"):
        from .pruning import prune_modules

        prune_modules(settings, phase)


def _import_kernels(source: Input, settings: Settings):
    # Beside Wi-Fi the heap no longer grows, so the kernels that a model needs can follow later.
    names = source.stage_modules if settings.get("defers_training") else source.kernel_modules
    for name in names + (NOVELTY_KERNELS if _get_unknown(settings) else ()):
        __import__("pinceptron_device." + name)


def _get_unknown(settings: Settings) -> Any:
    return (settings.get("signals") or {}).get("unknown")


def _create_trainer(source: Input, settings: Settings) -> Any:
    is_deferred = settings.get("defers_training")
    if sys.platform != "rp2" and not is_deferred:
        import_learning_kernels()
    example_format = source.create_example_format(settings)
    if is_deferred:
        from .deferred_trainer import DeferredTrainer as Trainer
    else:
        from ..trainer import Trainer

    # An ESP32 never frees native code. Where examples may fill the heap, the code must stay too.
    can_unload = sys.platform == "rp2" and not example_format.reserve_bytes
    arguments = settings["features"], settings["kind"], settings["taught"], settings["model"]
    unload_code = unload_training_code if can_unload else None
    unknown = _get_unknown(settings)
    return Trainer(example_format, *arguments, unknown, settings["options"], unload_code)
