"""Shows on a running board that a regression has no answer."""

from ..core.protocols import Controller, Prediction
from ..core.viper import Any

_FAULT_NAME = "range"


class RangeMonitor:
    """An Observer of `controller`, which raises its fault pin while readings are out of range."""

    def __init__(self, controller: Controller):
        model: Any = controller.model
        self._controller, self._regressor = controller, model.regressor

    def on_step(self, answer: Prediction):
        controller = self._controller
        faults = controller.faults
        if not self._regressor.has_answer:
            if _FAULT_NAME not in faults.active:
                faults.report(_FAULT_NAME, "no answer: a reading is outside the model's range")
            faults.set_pin(1)
        elif _FAULT_NAME in faults.active:
            faults.clear(_FAULT_NAME)
            faults.set_pin(int(controller.steps_until_recovery > 0))

    def on_second(self):
        pass

    def close(self):
        pass
