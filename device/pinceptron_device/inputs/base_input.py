"""The interface through which a Controller reads any modality, with its default behaviour."""

from array import array

from ..core.protocols import (
    Controller,
    ExampleFormat,
    Pins,
    Prediction,
    Predictor,
    Readings,
    Settings,
    Smoother,
)
from ..core.viper import Any
from ..gpio.outputs import Outputs


class Input:
    """Acquires readings on time, and assembles them into examples to predict from or to teach.

    A modality implements `poll_readings`, `get_wait_time_us` and `poll_example`, and extends
    `attach`, `reset_state` and `close` if it has state. For `deploy` it also implements
    `from_settings` and `create_example_format`. `smooth` is a `Hold`, a `Vote` or None.
    """

    uses_input_pins = True  # False if `Pins` must leave the deployed inputs to this class
    kernel_modules: "tuple[str, ...]" = ()  # native code, which a deployment imports early
    stage_modules: "tuple[str, ...]" = ()  # those that wrap its model
    is_edge_triggered = False  # True if `poll_readings` itself waits briefly for an edge
    has_backlog = False  # True if one `Controller.step` must consume all buffered readings
    max_press_ms = 300_000  # a teaching button that is down for longer is stuck
    answer_lifetime = 0  # steps for which an answer outlasts its example
    recovery_step_count = 1  # steps without an error that end the fault state

    def __init__(self, smooth: "Smoother | None" = None):
        self.smooth = smooth
        self._answer: Prediction = None
        self._remaining_lifetime = 0
        self.has_new_answer = True  # whether the last step made a prediction

    @classmethod
    def from_settings(cls, settings: Settings, smooth: "Smoother | None") -> "Input":
        """Return the input of the deployment with these `settings`."""
        raise NotImplementedError

    def create_example_format(self, settings: Settings) -> ExampleFormat:
        """Return the format in which the deployment with these `settings` is taught."""
        raise NotImplementedError

    def create_outputs(self, pins: Pins, model: Predictor, span: Any) -> Outputs:
        """Return what shows `model`'s answers on `pins`. `span` is as for a Controller."""
        return Outputs(pins, model, span)

    def attach(self, controller: Controller):
        """Bind to the pins, model and buttons of `controller`, as its constructor's last step."""
        self._controller, self._pins = controller, controller.pins
        self._buttons = controller.buttons
        self._model: Any = controller.model  # a Trainer if there are buttons
        self.latest_readings = self._pins.latest  # what `watch` shows

    def start(self, rate: "float | None"):
        """Prepare for `Controller.run`, which was given `rate` in Hz."""

    def poll_readings(self) -> "Readings | None":
        """Return the next readings, or None if none are due. It must not block."""
        raise NotImplementedError

    def get_wait_time_us(self) -> int:
        """Return how long the loop may sleep before it calls `poll_readings` again."""
        raise NotImplementedError

    def poll_example(self, readings: Readings) -> Any:
        """Consume `readings`. Return an example for `predict` if they complete one, else None.

        An example that began while a teaching button was down goes to the buttons instead.
        """
        raise NotImplementedError

    def predict(self, example: Any) -> Prediction:
        """Return the model's answer for an `example` from `poll_example`."""
        return self._model.predict(example)

    def decide(self, readings: Readings) -> Prediction:
        """Consume `readings`, and return the smoothed answer that is still current, or None."""
        example = self.poll_example(readings)
        answer = None if example is None else self.predict(example)
        self.has_new_answer = answer is not None
        if answer is not None:
            self._answer = self.smooth(answer) if self.smooth else answer
            self._remaining_lifetime = self.answer_lifetime
        elif self._remaining_lifetime and example is None:
            self._remaining_lifetime -= 1
        else:
            self._answer = None
        return self._answer

    def capture_readings(self, readings: Readings):
        """Receive each step's `readings` while one teaching button is down."""

    def reset_state(self):
        """Discard the answer and any incomplete example, since readings are missing."""
        self._answer = None
        if self._buttons:
            self._buttons.pending_label = None

    def close(self):
        """Release the sampling hardware."""

    def request_pause(self) -> bool:
        """Return whether sampling may stall now, as it does for a flash write."""
        return True

    def allocate_snapshot(self) -> array:
        """Return a buffer for `copy_snapshot`."""
        return array("f", [0] * self._pins.count)

    def copy_snapshot(self, snapshot: array) -> int:
        """Copy the last example to `snapshot`, and return the index of its oldest reading."""
        for index in range(len(snapshot)):
            snapshot[index] = self.latest_readings[index]
        return 0

    def _check_reading_count(self, expected_count: int):
        if self._pins.count != expected_count:
            raise ValueError(
                "the model takes %d readings, not %d" % (expected_count, self._pins.count)
            )
