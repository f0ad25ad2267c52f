"""Runs a deployed Controller, and turns a hang into the fault state and a restart.

The loop feeds the watchdog. While the loop is stalled in Python or in a wait, a timer does so until
a timeout, and then enters the fault state. A hang that also stops timers is left to the watchdog.
"""

import sys
from time import ticks_add, ticks_diff, ticks_ms

import machine

from ..core.protocols import Controller, Task, UserCode
from ..core.viper import Any, const
from .console import Console
from .watchdog import IN_HOOK, IN_LOOP, INTERRUPTED, MAX_STALL_MS, Watchdog

_TASK_INTERVAL_MS = const(50)
_CHECK_INTERVAL_MS = const(250)
_HANG_TIMEOUT_MS = const(4000)
_UNSAVED_TIMEOUT_MS = const(30_000)  # replaces that while a restart would lose examples


class Supervisor:
    """Attaches itself to `controller`, whose readings have the `feature_names`.

    With neither `user_code` nor teaching buttons it starts no timer, which would delay an edge.
    """

    def __init__(
        self, controller: Controller, feature_names: "list[str]", user_code: "UserCode | None"
    ):
        self._controller, self._user_code = controller, user_code
        self.console, self.watchdog = Console(controller, feature_names), Watchdog()
        self._timer: Any = None
        self._fed_ms = self._second_ms = ticks_ms()
        self.tasks: tuple[Task, ...] = self._feed_watchdog, self.console.poll, self._count_seconds
        controller.supervisor = self

    def run(self, rate: "float | None"):
        """Run the controller at `rate` Hz, or at its default rate, until Ctrl-C."""
        controller, watchdog = self._controller, self.watchdog
        if watchdog.hang_context == INTERRUPTED:
            return controller.close()
        if watchdog.hang_context in (IN_LOOP, IN_HOOK):
            controller.fail("restarted after a hang")
        try:
            self.start()
            controller.run(rate)
        finally:
            self.stop()  # in case a second Ctrl-C has interrupted the controller's `close`

    def start(self):
        """Start the watchdog and the timer."""
        self.watchdog.start()
        self._feed_watchdog()
        if self._user_code or self._controller.buttons:
            self._timer = _create_timer()
            self._timer.init(period=_CHECK_INTERVAL_MS, callback=self._check_for_hang)

    def run_due_tasks(self):
        """Run all `tasks` if they are due. The loop calls this, or else each task in turn."""
        if ticks_diff(ticks_ms(), self._fed_ms) >= _TASK_INTERVAL_MS:
            for task in self.tasks:
                task()

    def run_slow_task(self, task: Task):
        """Run `task`, whose call into the firmware may take up to 8 s, without a restart."""
        self.watchdog.start(MAX_STALL_MS)
        try:
            task()
        finally:
            self.watchdog.start()

    def stop(self):
        """Stop the timer and the watchdog."""
        if self._timer:
            self._timer.deinit()
            self._timer = None
        self.watchdog.stop()

    def _feed_watchdog(self):
        self._fed_ms = ticks_ms()
        self.watchdog.feed()

    def _count_seconds(self):
        elapsed_s = ticks_diff(self._fed_ms, self._second_ms) // 1000
        if elapsed_s:
            self._second_ms = ticks_add(self._second_ms, 1000 * elapsed_s)
            self.console.uptime_s += elapsed_s
            for observer in self._controller.observers:
                observer.on_second()

    def _check_for_hang(self, _: Any):
        controller, stalled_ms = self._controller, ticks_diff(ticks_ms(), self._fed_ms)
        if not self._timer or stalled_ms < 2 * _CHECK_INTERVAL_MS:
            return
        user_code, buttons, console = self._user_code, controller.buttons, self.console
        is_interruptible = user_code and user_code.allow_ctrl_c()
        is_unsaved = buttons and buttons.trainer.is_unsaved
        if stalled_ms < (_UNSAVED_TIMEOUT_MS if is_unsaved else _HANG_TIMEOUT_MS):
            self.watchdog.feed()
        if stalled_ms < _HANG_TIMEOUT_MS:
            return
        controller.fail("the program hangs")
        if buttons and is_interruptible:  # so neither the trainer nor littlefs is in mid-call
            buttons.save_now(self.watchdog.feed)
        console.read_requests()
        if console.has_ctrl_c and user_code and user_code.is_running and not is_unsaved:
            # An exception would end in this callback. littlefs survives a reset at any point.
            self.watchdog.set_context(INTERRUPTED)
            machine.reset()


def _create_timer() -> Any:
    """On an ESP32, one that a sensor's file is unlikely to use. The C3 and C6 have only two."""
    try:
        return machine.Timer(2 if sys.platform == "esp32" else -1)
    except ValueError:
        return machine.Timer(1)
