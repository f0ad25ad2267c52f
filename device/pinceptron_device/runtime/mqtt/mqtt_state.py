"""The payload of a board's state topic."""

from ...core.formats import PROBABILITY_ONE
from ...core.protocols import Controller, Prediction


def create_state(controller: Controller) -> dict:
    """Return the present state of `controller`."""
    return {
        "answer": controller.answer,
        "confidence": get_confidence(controller),
        "faults": list(controller.faults.active.values()),
        "teaching": get_taught_label(controller),
    }


def get_confidence(controller: Controller) -> "int | None":
    """Return that of the answer of `controller` in percent, or None if it has none."""
    model = controller.model
    if controller.answer is None or not model.config.labels:
        return None
    return (100 * model.confidence() + PROBABILITY_ONE // 2) // PROBABILITY_ONE


def get_taught_label(controller: Controller) -> Prediction:
    """Return the class whose button on `controller` is down, or None."""
    return controller.buttons.label if controller.buttons else None
