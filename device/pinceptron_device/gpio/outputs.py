"""Shows a model's answers on the output pins: a class as a level, a number as a PWM duty."""

from ..core.formats import PROBABILITY_ONE
from ..core.protocols import OutputDriver, Pins, Prediction, Predictor
from ..core.viper import Any, const

_FULL_DUTY = const(65535)


class Outputs:
    """Maps the answers of `model` to `pins`. `span` is a regression's (no duty, full duty)."""

    def __init__(self, pins: Pins, model: Predictor, span: Any):
        self._pins, self._span = pins, span
        self._model: Any = model
        self._shown_answer: Prediction = None
        self._driver_by_label: dict[Prediction, OutputDriver] = {}
        self.pwm_drivers: list[tuple[int, OutputDriver]] = []  # each with its class index
        labels = model.config.labels
        first_index = int(len(pins.outputs) < len(labels))  # a single pin shows the second class
        for index, drive in enumerate(pins.drivers):
            if pins.is_pwm[index]:
                self.pwm_drivers.append((first_index + index, drive))
            elif drive:
                self._driver_by_label[(labels + ("unknown",))[first_index + index]] = drive
        self.unknown_driver = (
            self._driver_by_label.get("unknown") if model.novelty_detector else None
        )

    def set_levels(self, answer: Prediction):
        """Take the pin of the previous answer low, and that of `answer` high."""
        drivers, previous_answer = self._driver_by_label, self._shown_answer
        if previous_answer in drivers:
            drivers[previous_answer](0)
        if answer in drivers:
            drivers[answer](1)
        self._shown_answer = answer

    def set_duties(self, answer: Any):
        """Set each PWM output to its class's probability, or to a regression's `answer`."""
        labels = self._model.config.labels
        for class_index, drive in self.pwm_drivers:
            if answer is None or (labels and answer not in labels):  # or it is "unknown"
                duty = 0
            elif labels:
                duty = 2 * self._get_probability(class_index)
            else:
                start = 2 * class_index % len(self._span)
                low, high = self._span[start], self._span[start + 1]
                value = answer[class_index] if isinstance(answer, tuple) else answer
                duty = round((value - low) / (high - low) * _FULL_DUTY)
            drive(max(0, min(_FULL_DUTY, duty)))

    def reset(self, is_faulted: bool):
        """Take every output low, except that the pin for "unknown" goes high if `is_faulted`."""
        self._shown_answer = None
        for drive in self._pins.drivers:
            if drive:
                drive(int(is_faulted and drive is self.unknown_driver))

    def _get_probability(self, class_index: int) -> int:
        outputs = self._model.network.outputs
        if len(outputs) > 1:
            return outputs[class_index]
        return outputs[0] if class_index else PROBABILITY_ONE - outputs[0]
