"""Makes a board read, predict and drive its pins from power-on, and undoes that."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pinceptron_device.core.formats import INPUT_BITS
from pinceptron_device.gpio.chips import check_roles
from pinceptron_device.novelty.detector import UNKNOWN

from ..acquisition.examples import parse_class_names
from ..acquisition.sampler import DEFAULT_RATE_HZ
from ..acquisition.sensor_loading import load_sensor_names
from ..acquisition.sensor_settings import check_sensor_rate
from ..acquisition.sensor_spec import SensorSpecs
from ..acquisition.user_modules import remove_uploaded_imports
from ..acquisition.wiring import (
    PinNames,
    Wiring,
    find_pin_columns,
    parse_pin_names,
    translate_device_errors,
)
from ..boards import Board
from ..boards.connection import Connection
from ..errors import InputError
from ..formatting import format_quoted_names
from ..model import Model, parse_labels
from ..pipeline.extractors import FeatureExtractor
from ..session import ensure_connection
from ..tables.table import resolve_input_names
from ..unknown import Caution
from .board_directory import MAIN_PATH, SETTINGS_PATH, BoardDirectory
from .column_matching import match_columns, omit_unused_sensors, recall_sensors
from .hooks import read_hook
from .installation import DeploymentResult, install_plan
from .mqtt import Mqtt, MqttPlan
from .plan import DeploymentPlan
from .signals import Signals
from .sleep import SleepPlan
from .task_index import TaskIndex

_MIN_TEACHING_RATE_HZ = 20  # below this, polling misses short button presses
_MAX_INTERVAL_S = 86_400
_MAX_SPAN_MAGNITUDE = 1e37  # so that a span's width fits a board's 32-bit float


@dataclass(frozen=True)
class UndeployResult:
    """The result of `undo_deploy`. Its fields are the keys of `deploy --undo --json`."""

    board: str
    restored: bool  # whether the user's own main.py was restored
    taught_copies: list[str]  # the paths of the taught models that remain
    edited_main_copy: str | None  # the path of the user's edits of the generated main.py


def deploy(
    model: Model | None = None,
    board: Connection | Board | str | None = None,
    *,
    outputs: PinNames = (),
    inputs: PinNames = (),
    sensor: SensorSpecs = None,
    teach: PinNames = (),
    classes: str | Sequence[str] = (),
    kind: str | None = None,
    span: Sequence[float] | None = None,
    rate: float | None = None,
    signals: Signals | None = None,
    fault_pin: PinNames = (),
    on_change: Path | str | None = None,
    mqtt: Mqtt | None = None,
    min_interval_s: float = 1,
    every: str | None = None,
    forget: bool = False,
    confirm: Callable[[str], bool] = lambda _: False,
    report: Callable[[str], None] = lambda _: None,
) -> DeploymentResult:
    """Deploy `model`, or buttons to `teach` one, or both, to `board` (default: the one connected).

    The board reads the pins `inputs` (default: the model's columns) and `sensor` at `rate` Hz.
    `sensor` is a part's name, a file or a list of those, by default what the model was recorded
    with. It drives the pins `outputs` and `fault_pin`, and calls the module `on_change`.
    `span` is a regression's values at 0% and 100% duty. With no `model`, buttons teach `classes` to
    a model of the type `kind` (default "logistic"). `signals` has the options for windows, sound,
    novelty detection and smoothing. `forget` sets aside the examples taught so far. With `mqtt`
    the board reports to a broker. That and `on_change` get a number at most every `min_interval_s`.
    With `every`, such as "5m", the board decides once in that interval and sleeps in between.

    Nothing is written until everything is validated. `confirm` is called before the user's own
    main.py is replaced, and `report` receives progress messages. The program starts when a physical
    board is released, and when a simulated one is next powered on.
    """
    signals = signals or Signals()
    pretrained = model and signals.configure_model(model, inputs, rate)
    is_remote = bool(mqtt and mqtt.remote_teach)
    if not (model or parse_pin_names(teach) or is_remote):
        raise InputError("Give a MODEL to deploy, or buttons to teach one, such as --teach 10,11.")
    wiring = _parse_wiring(model, inputs, teach, sensor)
    if is_remote and every is not None:
        raise InputError("A sleeping board's radio is off, so --remote-teach cannot reach it.")
    if is_remote and not wiring.teach:
        wiring = replace(wiring, teach=("-",) * _count_remote_buttons(model, classes, signals))
    if model and (classes or kind):
        raise InputError("A MODEL has its own kind and classes. Omit --model and --classes.")
    if model and wiring.teach and not model.classes:
        raise InputError("Buttons teach classes, and this model predicts a number. Omit --teach.")

    def resolve_model(channels: tuple[str, ...]) -> tuple[Model, float | None]:
        if pretrained:
            return pretrained
        extractor, polling_rate = signals.create_extractor(wiring, channels, rate)
        novelty_options = signals.get_novelty_options(extractor)
        return _create_untrained(wiring, extractor, novelty_options, classes, kind), polling_rate

    # Only the board can name a sensor's readings, but invalid options must be reported before its
    # program is stopped. So they are first validated with placeholder names.
    placeholder_names = resolve_input_names(None, len(wiring.inputs) + len(wiring.sensors))
    provisional, polling_rate = resolve_model(placeholder_names)
    output_pins = signals.resolve_outputs(outputs, provisional)
    wiring = replace(wiring, outputs=output_pins, fault_pin=_parse_fault_pin(fault_pin))
    duty_span = _resolve_span(provisional, span)
    signals.check(provisional, wiring, polling_rate)
    _check_pin_roles(provisional, wiring, polling_rate)
    hook = None if on_change is None else read_hook(Path(on_change))
    if not 0 <= min_interval_s <= _MAX_INTERVAL_S:
        raise InputError(f"--min-interval takes 0 to {_MAX_INTERVAL_S} seconds.")
    sleep = None
    if every is not None:
        sleep = SleepPlan.from_options(every, provisional, wiring, signals, polling_rate)
    mqtt_plan = MqttPlan.from_options(mqtt) if mqtt else None
    user_modules = [*wiring.sensors, hook]

    with ensure_connection(board, report=report) as connection:
        try:
            sensor_names, order = load_sensor_names(connection, wiring.sensors), None
            if model and wiring.sensors and not sensor:
                wiring = omit_unused_sensors(model, wiring, sensor_names)
                sensor_names *= bool(wiring.sensors)
            if model and wiring.sensors:
                input_pins, order = match_columns(model, wiring, sensor_names)
                wiring = replace(wiring, inputs=input_pins)
            if model:
                _check_scaling(model, wiring)
            readings = wiring.check(connection, sensor_names)
            features = tuple(readings[index] for index in order) if order else readings
            driver_settings = _start_sensors(connection, wiring, provisional, polling_rate)
            plan = DeploymentPlan(
                model=resolve_model(features)[0],
                is_pretrained=model is not None,
                wiring=wiring,
                features=features,
                signals=signals,
                rate=polling_rate,
                span=duty_span,
                hook=hook,
                mqtt=mqtt_plan,
                min_interval_s=0 if sleep else min_interval_s,
                sleep=sleep and sleep.adapt_to_chip(connection, wiring),
                driver_settings=driver_settings,
                order=order if features != readings else None,
                reading_count=len(readings),
            )
            plan.check(connection)
        finally:
            remove_uploaded_imports(connection, user_modules)
        return install_plan(plan, connection, forget, confirm, report)


def undo_deploy(
    board: Connection | Board | str | None = None, *, report: Callable[[str], None] = lambda _: None
) -> UndeployResult:
    """Restore the main.py that `deploy` replaced on `board`, or remove the generated one.

    Taught models remain. `report` receives progress messages.
    """
    with ensure_connection(board, report=report) as connection:
        files, directory = connection.files, BoardDirectory(connection.files)
        if not (directory.is_deployed or directory.settings):
            raise InputError(f"Nothing is deployed on {connection.board.name}, so nothing changed.")
        replaced_path = edited_path = None
        if directory.is_deployed:
            replaced_path, edited_path = directory.find_replaced_main(), directory.back_up_main()
            if replaced_path:
                files.rename(replaced_path, MAIN_PATH)
            else:
                files.remove(MAIN_PATH)
        TaskIndex(directory).write()
        files.remove(f"{SETTINGS_PATH}.draft")
        files.remove(SETTINGS_PATH)
        directory.remove_obsolete_files()
        taught_paths = directory.list_files("taught")
        return UndeployResult(connection.board.name, bool(replaced_path), taught_paths, edited_path)


def _parse_wiring(
    model: Model | None, inputs: PinNames, teach: PinNames, sensor: SensorSpecs
) -> Wiring:
    if model and not sensor and len(parse_pin_names(inputs)) < len(model.columns):
        sensor = recall_sensors(model)
    if model and not (sensor or parse_pin_names(inputs)):
        inputs = find_pin_columns(model.columns)
        if len(inputs) < len(model.columns):
            raise InputError(
                f"The model's inputs are {format_quoted_names(model.columns)}, which does not "
                "say how they are wired. Give a pin for each with --inputs, or a --sensor."
            )
    wiring = Wiring.parse(inputs, teach, sensor)
    if model:
        _check_scaling(model, wiring)
    return wiring


def _check_scaling(model: Model, wiring: Wiring) -> None:
    if not model.scaling and wiring.has_adc:
        raise InputError("This model has no scaling for an ADC's readings. Give it ranges=.")


def _start_sensors(
    connection: Connection, wiring: Wiring, model: Model, rate: float | None
) -> list[dict[str, Any] | None]:
    """Return the options of the drivers of `wiring`, once they work for `model` at `rate` Hz."""
    is_continuous = model.feature_extractor.traits.needs_fixed_rate
    if is_continuous and rate:
        check_sensor_rate(wiring.sensors, bool(wiring.inputs), rate)
    return wiring.start_sensors(connection, rate or DEFAULT_RATE_HZ, is_continuous)


def _count_remote_buttons(
    model: Model | None, classes: str | Sequence[str], signals: Signals
) -> int:
    """Return how many classes can be taught, where no pin has a button."""
    if model:
        if not model.classes:
            raise InputError("This model predicts a number, not classes. Omit --remote-teach.")
        return 1 if model.can_reject and model.config.is_one_class else len(model.classes)
    names = classes.split(",") if isinstance(classes, str) else classes
    if len(names) < 2 and not (signals.unknown or signals.unknown_pin):
        raise InputError("--remote-teach needs two or more --classes, or --unknown.")
    return max(1, len(names))


def _create_untrained(
    wiring: Wiring,
    extractor: FeatureExtractor,
    novelty_options: Caution | None,
    classes: str | Sequence[str],
    kind: str | None,
) -> Model:
    """Return the model that the buttons will teach."""
    if len(wiring.teach) > 1:
        kind, names = kind or "logistic", parse_class_names(classes or range(len(wiring.teach)))
    elif not novelty_options:
        raise InputError(
            "Teaching needs a button for each of at least two classes, as in --teach 10,11, "
            "or --unknown to detect whatever is unlike one."
        )
    elif kind:
        raise InputError("With one class there is nothing to choose between. Omit --model.")
    else:
        kind = "perceptron"
        names = parse_class_names([*parse_class_names(classes or "normal"), UNKNOWN])
    return Model.create_with_stages(kind, extractor, novelty_options, classes=parse_labels(names))


def _parse_fault_pin(fault_pin: PinNames) -> str | None:
    names = parse_pin_names(fault_pin)
    if len(names) > 1 or not all(name.startswith("pin") for name in names):
        raise InputError("--fault-pin takes one plain pin, such as 14.")
    return names[0] if names else None


def _check_pin_roles(model: Model, wiring: Wiring, rate: float | None) -> None:
    if wiring.teach and rate and rate < _MIN_TEACHING_RATE_HZ:
        raise InputError(f"A --rate below {_MIN_TEACHING_RATE_HZ} would miss presses. Raise it.")
    with translate_device_errors():
        pins = list(wiring.outputs), list(wiring.teach)
        check_roles(model.config, *pins, model.can_reject, len(model.outputs))


def _resolve_span(model: Model, span: Sequence[float] | None) -> tuple[float, ...] | None:
    """Return the values at 0% and 100% duty, for each output of a regression in turn."""
    if model.classes:
        if span:
            raise InputError("--span belongs to a regression, and this model has classes.")
        return None
    if span is None:
        span = [value for output in model.outputs for value in _estimate_target_range(output)]
    span = list(span) * (len(model.outputs) if len(span) == 2 else 1)
    if (
        len(span) != 2 * len(model.outputs)
        or any(low == high for low, high in zip(span[::2], span[1::2], strict=True))
        or not all(abs(value) < _MAX_SPAN_MAGNITUDE for value in span)
    ):
        hint = " It may give such a pair for each target." * bool(model.further_outputs)
        raise InputError(
            f"--span takes the value for no duty and that for full duty, as in 0,100.{hint}"
        )
    return tuple(map(float, span))


def _estimate_target_range(model: Model) -> tuple[float, float]:
    scaling = model.target_scaling
    if not scaling or (scaling.centres[0], scaling.scales[0]) == (0, 1):
        return 0, 1
    half_width = math.sqrt(3)  # of a uniform distribution with a standard deviation of 1
    low, high = model.calibration.ranges[-2:] if model.calibration else (0, 0)
    if 0 < high - low < 2 << INPUT_BITS:  # least squares has widened the scale
        half_width = (high - low) / (2 << INPUT_BITS)
    half_width *= scaling.scales[0]
    return scaling.centres[0] - half_width, scaling.centres[0] + half_width
