"""Decides when a new answer is worth reporting, to `on_change` or over MQTT."""

from time import ticks_add, ticks_diff, ticks_ms

from .protocols import Settings
from .viper import Any


class ChangeFilter:
    """Passes every change of class. A number must leave its deadband, after a minimum interval.

    `settings` are a deployment's, and `is_regression` is whether its answers are numbers.
    `reported` is the answer last given to `mark_reported`.
    """

    retained_names = ("reported",)  # across a deep sleep

    def __init__(self, settings: Settings, is_regression: bool):
        self._is_regression, self._deadbands = is_regression, settings.get("deadbands") or (0,)
        self._interval_ms = settings.get("min_interval_ms", 1000)
        self._reported_ms = ticks_add(ticks_ms(), -self._interval_ms)
        self.reported: Any = None

    def is_due(self, answer: Any) -> bool:
        """Return whether `answer` should be reported now."""
        reported = self.reported
        if answer == reported or not self._is_regression:
            return answer != reported
        if not self.has_elapsed():
            return False
        if answer is None or reported is None or reported is ...:
            return True
        if not isinstance(answer, (list, tuple)):
            return abs(answer - reported) > self._deadbands[0]
        for index, deadband in enumerate(self._deadbands):
            if abs(answer[index] - reported[index]) > deadband:
                return True
        return False

    def has_elapsed(self, duration_ms: "int | None" = None) -> bool:
        """Return whether the last report is `duration_ms` old; by default, the minimum interval."""
        limit_ms = self._interval_ms if duration_ms is None else duration_ms
        return not 0 <= ticks_diff(ticks_ms(), self._reported_ms) < limit_ms  # ticks wrap

    def mark_reported(self, answer: Any):
        """Record that `answer` has been reported."""
        self.reported = answer[:] if isinstance(answer, list) else answer
        self._reported_ms = ticks_ms()
