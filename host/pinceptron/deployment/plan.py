"""A deployment whose options are resolved, and the checks that it can run on the board."""

from dataclasses import dataclass
from typing import Any

from pinceptron_device.novelty.detector import UNKNOWN
from pinceptron_device.training.replay_buffer import ReplayBuffer

from ..acquisition.sampler import compute_period_us, needs_block_sampling
from ..acquisition.sensor_spec import format_sensor
from ..acquisition.user_modules import UserModule
from ..acquisition.wiring import Wiring, find_pin_columns, translate_device_errors
from ..boards.connection import Connection
from ..boards.rpc import rpc_pins
from ..errors import InputError, convert_to_input_error
from ..formatting import format_quoted_names
from ..model import Model
from ..tables.cells import fold_case
from .hooks import check_imports
from .mqtt import MqttPlan
from .signals import Signals
from .sleep import SleepPlan


@dataclass(frozen=True)
class DeploymentPlan:
    model: Model
    is_pretrained: bool  # if not, `model` only describes what the buttons will teach
    wiring: Wiring
    features: tuple[str, ...]  # the names of the board's readings
    signals: Signals
    rate: float | None  # in Hz
    span: tuple[float, ...] | None
    hook: UserModule | None  # of --on-change
    driver_settings: list[dict[str, Any] | None]  # for each sensor; None for a file
    order: list[int] | None  # the index of each feature among all readings, unless they are equal
    reading_count: int
    mqtt: MqttPlan | None = None
    min_interval_s: float = 1  # between two reports of a number
    sleep: SleepPlan | None = None

    @property
    def output_labels(self) -> tuple[str, ...]:
        """The label that each output indicates."""
        classes, output_count = self.model.classes, len(self.wiring.outputs)
        if 0 < len(classes) < output_count:
            return *classes, UNKNOWN
        return classes[len(classes) - output_count :]

    def describe_sensors(self) -> tuple[str, ...]:
        """Return each sensor as `--sensor` takes it, with a part's wiring in parentheses."""
        return tuple(
            format_sensor(sensor) + (f" ({options['wiring']})" if options else "")
            for sensor, options in zip(self.wiring.sensors, self.driver_settings, strict=True)
        )

    def check(self, connection: Connection) -> None:
        """Raise InputError for what would fail at power-on on the board of `connection`."""
        extractor = self.model.feature_extractor
        if self.is_pretrained:
            check_inputs_match(self.model, self.features, bool(self.wiring.sensors))
        if self.wiring.teach:
            with convert_to_input_error():
                ReplayBuffer(self.model.config, extractor.config)  # raises if too few examples fit
        if extractor.traits.needs_fixed_rate and self.rate:
            _check_sampling_speed(connection, self.wiring, self.rate)
        if self.hook:
            check_imports(connection, self.hook)
        if self.mqtt:
            self.mqtt.check(connection, self.wiring)

    def to_settings(self) -> dict[str, Any]:
        """Return what the device's standalone.py reads, except for the paths of files."""
        return (
            {
                "inputs": self.wiring.inputs,
                "outputs": self.wiring.outputs,
                "teach": self.wiring.teach,
                "fault": self.wiring.fault_pin,
                "features": list(self.features),
                "order": self.order,
                "reading_count": self.reading_count,
                "sensor_specs": list(map(format_sensor, self.wiring.sensors)),
                "kind": self.model.config.kind,
                "options": self.model.config.options,
                "span": self.span,
                "rate": self.rate,
                "signals": self.signals.to_settings(self.model),
            }
            | self._get_report_settings()
            | self._get_sleep_settings()
        )

    def _get_sleep_settings(self) -> dict[str, Any]:
        if not self.sleep:
            return {}
        pin_by_label = dict(zip(self.output_labels, self.wiring.outputs, strict=False))
        unknown_pin = pin_by_label.get(UNKNOWN) if self.model.can_reject else None
        return {"every": self.sleep.to_settings(self.wiring, unknown_pin)}

    def _get_report_settings(self) -> dict[str, Any]:
        if not (self.hook or self.mqtt):
            return {}
        return {
            "min_interval_ms": round(1000 * self.min_interval_s),
            "deadbands": self.span and self._get_deadbands(self.span),
            "mqtt": self.mqtt and self.mqtt.to_settings(self.model, self.rate),
        }

    def _get_deadbands(self, span: tuple[float, ...]) -> list[float]:
        """Return each output's noise or, for a model that stores none, 1% of its `span`."""
        return [
            abs(high - low) / 100 if output.residual_std is None else output.residual_std
            for output, low, high in zip(self.model.outputs, span[::2], span[1::2], strict=True)
        ]


def check_inputs_match(model: Model, features: tuple[str, ...], with_sensor: bool) -> None:
    """Raise InputError unless the board's readings, named `features`, can be `model`'s columns.

    `with_sensor` is whether a sensor gives the last of them.
    """
    expected, actual = list(map(fold_case, model.columns)), list(map(fold_case, features))
    if len(expected) != len(actual) or (expected != actual and set(expected) == set(actual)):
        hint = "The sensor's readings come last" if with_sensor else "Give --inputs in that order"
        raise InputError(
            f"The model takes {format_quoted_names(model.columns)}, but the board would read "
            f"{format_quoted_names(features)}. {hint}, one for each."
        )
    for column, feature in zip(find_pin_columns(model.columns), actual, strict=False):
        is_pin = not with_sensor or find_pin_columns([feature])
        if is_pin and fold_case(column).startswith("adc") != feature.startswith("adc"):
            raise InputError(
                f"The model was trained on {column}, whose readings {feature} cannot give. "
                "Use an adc input for an adc input, and a pin or button for the others."
            )


def _check_sampling_speed(connection: Connection, wiring: Wiring, rate: float) -> None:
    """If sampling is too slow, every window overruns, which a board reports only to its console."""
    if needs_block_sampling(wiring, rate):
        with translate_device_errors():
            return connection.call(rpc_pins.check_block_sampling, wiring.inputs, rate)
    time_us = connection.call(rpc_pins.measure_read_time_us, wiring.inputs, bool(wiring.sensors))
    if time_us > compute_period_us(rate):
        raise InputError(
            f"A reading takes {time_us / 1000:.3g} ms, too long for {rate:g} a second. "
            "Record and deploy at a lower --rate, or make the sensor's read() faster."
        )
