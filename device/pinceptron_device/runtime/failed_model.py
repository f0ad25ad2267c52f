"""Replaces a deployed model that cannot be loaded, so that the board can still report its fault."""

from ..core.config import Config
from ..core.protocols import Prediction, Readings, Settings


class FailedModel:
    """A Predictor with the classes in `settings`, whose every prediction reports `error`."""

    feature_config = None

    def __init__(self, settings: Settings, error: Exception):
        self.config = Config(settings["kind"], len(settings["features"]), **settings["options"])
        self.novelty_detector = (settings.get("signals") or {}).get("unknown")
        # What a Controller reads of a regression
        self.regressor, self.has_answer = self, True
        self.output_count = len(settings["outputs"])
        self._message = "cannot start: %r" % error

    def predict(self, readings: Readings) -> Prediction:
        raise ValueError(self._message)

    def confidence(self) -> int:
        return 0
