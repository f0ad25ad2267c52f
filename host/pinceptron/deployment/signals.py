"""A deployment's options for windows, sound, novelty detection and smoothing."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

from pinceptron_device.core.formats import MAX_POLL_RATE_HZ
from pinceptron_device.novelty.detector import UNKNOWN
from pinceptron_device.window import Window

from ..acquisition.sampler import DEFAULT_RATE_HZ, needs_block_sampling
from ..acquisition.wiring import PinNames, Wiring, parse_output_names, parse_pin_names
from ..errors import InputError, convert_to_input_error
from ..model import Model
from ..pipeline.extractors import FeatureExtractor, InputOptions, create_extractor
from ..pipeline.smoothing import create_smoother
from ..unknown import Caution


@dataclass(frozen=True)
class Signals:
    """`window`, `steady` and `unknown` apply to a model that buttons teach from scratch."""

    window: int | None = None  # readings per example
    stride: int | None = None  # readings between predictions
    unknown: bool | Caution = False  # whether, or how, to reject what is unlike the examples
    unknown_pin: PinNames = ()  # high while the prediction is "unknown"
    trigger: float | None = (
        None  # the motion that starts a window: 0 for none; by default the model's
    )
    hold: int | None = None  # equal predictions in a row that change the output
    vote: int | None = None  # predictions whose majority is the output
    steady: bool | None = None  # whether sounds are continuous

    def configure_model(
        self, model: Model, inputs: PinNames, rate: float | None
    ) -> tuple[Model, float | None]:
        """Return `model` as it runs on `inputs` at `rate` Hz, and the polling rate in Hz."""
        adds_detector = isinstance(self.unknown, Caution) or (self.unknown and not model.can_reject)
        if self.window is not None or adds_detector:
            raise InputError("A MODEL has its own window and unknown. Give those options to train.")
        options, model = self._to_input_options(parse_pin_names(inputs), rate), replace(model)
        extractor, polling_rate = model.feature_extractor.configure_deployment(options)
        model.set_feature_extractor(extractor)
        return model, polling_rate

    def create_extractor(
        self, wiring: Wiring, channels: tuple[str, ...], rate: float | None
    ) -> tuple[FeatureExtractor, float | None]:
        """Return an extractor of `channels` from `wiring` at `rate` Hz, and the polling rate."""
        options = self._to_input_options(wiring.inputs, rate)
        if self.window is not None:
            window_rate = rate or DEFAULT_RATE_HZ
            with convert_to_input_error():
                window = Window(len(channels), self.window, self.stride, rate=window_rate)
            options = replace(options, config=window)
        return create_extractor(channels, options).configure_deployment(options)

    def get_novelty_options(self, extractor: FeatureExtractor) -> Caution | None:
        """Return the novelty detector's options for a model with `extractor` that buttons teach."""
        if isinstance(self.unknown, Caution):
            return self.unknown
        is_requested = self.unknown or parse_pin_names(self.unknown_pin)
        return Caution() if is_requested or extractor.traits.is_open_set else None

    def check(self, model: Model, wiring: Wiring, rate: float | None) -> None:
        """Reject smoothing, or a `rate` in Hz, with which `wiring` could not run `model`."""
        is_triggered = bool(self.trigger)
        if create_smoother(self.hold, self.vote, model.classes) and is_triggered:
            raise InputError("With --trigger each window stands alone. Omit --hold and --vote.")
        can_use_blocks = model.feature_extractor.traits.needs_fixed_rate and not is_triggered
        if rate is not None and needs_block_sampling(wiring, rate) and not can_use_blocks:
            raise InputError(
                f"Above {MAX_POLL_RATE_HZ} readings a second, a board predicts only from windows "
                "that have no --trigger. Use those, or lower the rate."
            )

    def resolve_outputs(self, outputs: PinNames, model: Model) -> tuple[str, ...]:
        """Return `outputs`, with `unknown_pin` at the index of "unknown" in `model`'s labels."""
        pins, unknown_pins = list(parse_output_names(outputs)), parse_pin_names(self.unknown_pin)
        classes = model.classes
        class_count = sum(name != UNKNOWN for name in classes)
        if not unknown_pins:
            # A taught class "unknown" needs no output. A detector's single output shows it.
            has_all_pins = len(pins) == class_count or (len(pins), class_count) == (1, 2)
            is_detector = class_count == 1 and not model.config.class_weights
            if is_detector or not (model.can_reject and UNKNOWN in classes and has_all_pins):
                return tuple(pins)
            unknown_pins = ("-",)
        if not model.can_reject:
            raise InputError('This model never answers "unknown". Train it with --unknown.')
        if not pins or (len(pins), class_count) == (1, 2):
            pins[:0] = ["-"] * (class_count - len(pins))
        if len(pins) != class_count or len(unknown_pins) != 1:
            raise InputError(
                f"Give one --unknown-pin, and {class_count} --outputs for the classes."
            )
        pins.insert(classes.index(UNKNOWN) if UNKNOWN in classes else class_count, unknown_pins[0])
        return tuple(pins)

    def to_settings(self, model: Model) -> dict[str, Any] | None:
        """Return the "signals" of the settings for `model`, or None if they are all defaults."""
        settings = {
            "window": None,
            "unknown": model.novelty_options and astuple(model.novelty_options),
            "trigger": None,
            "hold": self.hold,
            "vote": self.vote,
        } | model.feature_extractor.get_deployment_settings()
        return settings if any(settings.values()) else None

    def _to_input_options(self, inputs: Sequence[str], rate: float | None) -> InputOptions:
        return InputOptions(
            steady=self.steady,
            inputs=tuple(inputs),
            rate_hz=rate,
            stride=self.stride,
            trigger=self.trigger,
            is_smoothed=bool(self.hold or self.vote),
        )
