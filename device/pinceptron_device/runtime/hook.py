"""Calls the user's `on_change` with each new answer. Its errors never affect the outputs."""

from time import ticks_diff, ticks_ms

from ..core.change_filter import ChangeFilter
from ..core.protocols import Controller, Prediction, Settings, UserCode
from ..core.viper import Any, const
from .watchdog import IN_HOOK, IN_LOOP, Watchdog

_MIN_RETRY_S = const(5)
_MAX_RETRY_S = const(300)
_SLOW_FAILURE_MS = const(250)  # a call that fails after longer is suspended until its retry
_FUNCTION_NAME = "on_change"  # also its key in the settings and the faults


class Hook:
    """An Observer of `controller` that runs the file that `settings` name through `user_code`.

    A call may hang, which `watchdog` records, so calls wait until taught examples are saved.
    """

    retained_names = "_seconds_until_call", "_retry_s", "_is_suspended"  # across a deep sleep

    def __init__(
        self, settings: Settings, controller: Controller, watchdog: Watchdog, user_code: UserCode
    ):
        self._path, self._controller = settings[_FUNCTION_NAME], controller
        self._watchdog, self._user_code = watchdog, user_code
        self._script_globals: Any = None
        self.filter = ChangeFilter(settings, not controller.model.config.labels)
        if watchdog.hang_context == IN_LOOP:
            self.filter.reported = ...  # the receiver still has the answer from before the hang
        self._seconds_until_call, self._retry_s = 0, _MIN_RETRY_S
        self._is_suspended = False
        if watchdog.hang_context == IN_HOOK:
            self.suspend()

    def suspend(self):
        """Make no call for 5 minutes after one that hung, or it would hang at every start."""
        self._is_suspended, self._seconds_until_call = True, _MAX_RETRY_S
        self._controller.faults.report(_FUNCTION_NAME, "on_change hung, and rests for 5 minutes")

    def on_wake(self, elapsed_s: int):
        """Replaces the calls of `on_second` for the last `elapsed_s`, on a board that sleeps."""
        if self._seconds_until_call:
            self._seconds_until_call = max(1, self._seconds_until_call - elapsed_s + 1)
        self.on_second()

    def on_step(self, answer: Prediction):
        changes = self.filter
        if answer != changes.reported and changes.is_due(answer):
            if not (self._is_suspended or self._is_deferred()):
                self._send_answer(answer)

    def on_second(self):
        if self._seconds_until_call and not self._is_deferred():
            self._seconds_until_call -= 1
            if not self._seconds_until_call:
                self._send_answer(self._controller.answer)
        self.on_step(self._controller.answer)  # with digital inputs, no step follows a delayed one

    def close(self):
        pass

    def _is_deferred(self) -> bool:
        buttons = self._controller.buttons
        return buttons is not None and buttons.is_teaching()

    def _send_answer(self, answer: Prediction):
        self.filter.mark_reported(answer)
        start_ms, faults = ticks_ms(), self._controller.faults
        self._watchdog.set_context(IN_HOOK)
        try:
            if not self._script_globals:
                self._script_globals = self._user_code.load_script(self._path, _FUNCTION_NAME)
            self._user_code.call(self._script_globals[_FUNCTION_NAME], answer)
            repeat_s = self._script_globals.get("REPEAT_S")
            self._seconds_until_call = max(1, round(repeat_s)) if repeat_s else 0
            self._is_suspended, self._retry_s = False, _MIN_RETRY_S
            faults.clear(_FUNCTION_NAME)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            faults.report(_FUNCTION_NAME, "on_change: %r" % error)
            # Waiting for an unreachable server at every new answer would starve the loop.
            self._is_suspended = ticks_diff(ticks_ms(), start_ms) > _SLOW_FAILURE_MS
            self._seconds_until_call = self._retry_s
            self._retry_s = min(2 * self._retry_s, _MAX_RETRY_S)
        self._watchdog.set_context(IN_LOOP)
