"""The intervals during which a page reported a class's button as down."""

import time
from dataclasses import dataclass, field

_HEARTBEAT_TIMEOUT_S = 1.0  # a page reports a pressed button ten times a second
_MAX_PRESSES = 32  # older presses are discarded


@dataclass(eq=False)
class ButtonPress:
    """Nothing after `last_report_s` is recorded, so closing the tab stops a recording.

    All times except `heartbeat_s` are on the sample stream's clock.
    """

    press_id: float
    class_index: int
    start_s: float
    last_report_s: float
    playback_end_s: float = 0  # when the simulated sensor finishes playing this press's class
    source: tuple[str, bool] = ("", False)  # that class, and whether it is synthetic
    heartbeat_s: float = field(default_factory=time.monotonic)
    is_released: bool = False
    batch_id: int | None = None  # of the last batch that it recorded
    is_finished: bool = False  # once no further segment can belong to it

    @property
    def is_down(self) -> bool:
        """Whether it is unreleased and its heartbeat has not timed out."""
        return not self.is_released and time.monotonic() < self.heartbeat_s + _HEARTBEAT_TIMEOUT_S

    @property
    def end_s(self) -> float:
        """The latest time at which one of its segments may start."""
        return max(self.last_report_s, self.playback_end_s)


class PressTracker:
    """Pages report button events to it, and the worker thread reads them."""

    def __init__(self) -> None:
        self.recent: tuple[ButtonPress, ...] = ()
        self._cancelled_id: float | None = None

    @property
    def pending(self) -> list[ButtonPress]:
        """The unfinished presses, oldest first."""
        return [press for press in self.recent if not press.is_finished]

    @property
    def pressed_class_index(self) -> int | None:
        """The class whose button is down, if any."""
        return next((press.class_index for press in self.recent[-1:] if press.is_down), None)

    def handle_event(
        self, class_index: int | None, press_id: float, now_s: float, duration_s: float
    ) -> None:
        """Record at `now_s` that the press `press_id` holds `class_index`, or with None has ended.

        The page measures `duration_s` itself, so a delayed event does not lengthen a recording.
        """
        press = next((press for press in self.recent if press.press_id == press_id), None)
        if press and not press.is_released:
            press.last_report_s = min(now_s, press.start_s + duration_s)
            press.heartbeat_s = time.monotonic()
            press.is_released, press.is_finished = class_index is None, False
        elif not press and class_index is not None and press_id != self._cancelled_id:
            press = ButtonPress(press_id, class_index, now_s, now_s)
            self.recent = (*self.recent[-_MAX_PRESSES:], press)

    def cancel_all(self) -> None:
        """Stop recording for every press so far, including one that is still down."""
        if recent := self.recent:
            self._cancelled_id, self.recent = recent[-1].press_id, ()
