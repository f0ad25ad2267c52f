"""A trigger for windows that begin with a movement. Plain Python, shared with the host."""

from .core.formats import MAX_INPUTS
from .core.values import check_range

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

LAG = 8  # readings over which the change is measured


class Motion:
    """Fires once the absolute changes of the first `channels`, by default 3, sum to `level`.

    `level` is in the readings' own units. The change is over the last eight readings, so gravity
    and offsets cancel.
    """

    def __init__(self, level: float, channels: int = 3):
        check_range("the trigger's level", level, 1e-9, 1e9)
        check_range("the trigger's channels", channels, 1, MAX_INPUTS)
        self._threshold = int(level) if level == int(level) else level
        self._channels = channels
        self._history: list[float] = [0] * (LAG * channels)  # a ring buffer
        self._reading_count = 0  # wraps from 2 * LAG to LAG

    def reset(self) -> None:
        """Discard the history, which is invalid after a gap in the readings."""
        self._reading_count = 0

    def __call__(self, readings: "Sequence[float]") -> bool:
        """Return whether `readings` start a movement."""
        history, count = self._history, self._reading_count
        write_index = count % LAG * self._channels
        oldest_index = write_index if count >= LAG else 0
        change: float = 0
        for channel in range(min(self._channels, len(readings))):
            change += abs(readings[channel] - history[oldest_index + channel])
            history[write_index + channel] = readings[channel]
        has_fired = count > 0 and change >= self._threshold
        self._reading_count = 0 if has_fired else count + 1 if count < 2 * LAG - 1 else LAG
        return has_fired
