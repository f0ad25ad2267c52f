"""Wakes at a fixed interval to decide and report, and sleeps in between.

On an RP2040 or RP2350, `deepsleep` is `lightsleep` followed by a reset. So these use `lightsleep`,
which saves as much and keeps RAM and outputs. An ESP32 restarts at each wake: see deep_sleep.py.
"""

import sys
from time import sleep_ms, ticks_add, ticks_diff, ticks_ms

import machine

from ...core.protocols import Controller, Settings
from ...core.viper import Any, const
from ..watchdog import IN_HOOK, IN_LOOP, IN_REPORT, INTERRUPTED, MAX_STALL_MS, Watchdog
from .measurement import Measurement

_POLL_INTERVAL_MS = const(20)
_SLEEP_SLICE_MS = const(1000)  # between two feeds of the watchdog
_BUTTON_SLICE_MS = const(100)  # between two polls of the teaching buttons
_USB_STARTUP_MS = const(2000)  # `lightsleep` stops USB unless a host has configured it


class DutyCycle:
    """Runs the deployment with these `settings`, whose "every" has the interval."""

    def __init__(self, settings: Settings):
        self._settings, self._interval_ms = settings, settings["every"]["interval_ms"]
        self._watchdog, self._due_ms = Watchdog(), ticks_ms()
        self._deep_sleep: Any = None
        self._reporter: Any = None
        self._awake_ms = _USB_STARTUP_MS  # after a reset, and after a request from the console
        if sys.platform == "esp32":
            from .deep_sleep import DeepSleep

            self._deep_sleep = DeepSleep(settings, self._watchdog)
            self._due_ms, self._awake_ms = self._deep_sleep.due_ms, settings["every"]["awake_ms"]
        self._is_awake = not (self._deep_sleep and self._deep_sleep.is_resumed)
        self._request_ms = ticks_ms()

    def run(self, create_controller: Any):
        """Run until Ctrl-C. `create_controller` takes settings, and returns their Controller."""
        try:
            if self._watchdog.hang_context != INTERRUPTED:
                self._start_reporter()
                # The radio starts only for a report, so the model has the whole heap.
                settings = dict(self._settings, mqtt=None, defers_training=False)
                self._run_cycles(create_controller(settings))
        except Exception as error:  # which would leave the board awake, at the REPL
            print("pinceptron: cannot run: %r" % error)
            self._restart_after_interval()
        finally:
            self._watchdog.stop()
            if self._deep_sleep:
                self._deep_sleep.release_outputs()

    def _start_reporter(self):
        if not self._settings.get("mqtt"):
            return
        from ..mqtt.mqtt_reporter import MqttReporter

        self._reporter = reporter = MqttReporter(self._settings)
        self._retain("mqtt", reporter, reporter.filter)
        if self._watchdog.hang_context == IN_REPORT:  # a weak battery may reset it at each attempt
            reporter.record_failure("restarted during a report")
        elif reporter.pending_state:
            self._send_report()
            self._deep_sleep.sleep(self._due_ms, self._due_ms)

    def _retain(self, key: str, *objects: Any):
        if self._deep_sleep:
            self._deep_sleep.retain(key, objects)

    def _run_cycles(self, controller: Controller):
        supervisor: Any = controller.supervisor
        hang_context, hook = self._watchdog.hang_context, None
        if self._settings.get("on_change"):  # which must see only the answer of each wake
            hook: Any = controller.observers[-1]
            controller.observers = controller.observers[:-1]
            self._retain("hook", hook, hook.filter)
        self._retain("loop", controller.source.smooth, controller.buttons, controller.faults)
        controller.faults.clear("loop")  # each wake finds that anew
        if hook and hang_context == IN_HOOK:
            hook.suspend()
        measurement = Measurement(controller, self._settings)
        try:
            while True:
                supervisor.start()
                if self._deep_sleep and measurement.is_teaching():
                    self._deep_sleep.release_outputs()
                if hang_context == IN_LOOP:  # trying again at once would be a reset loop
                    controller.fail("restarted after a hang")
                else:
                    measurement.run()
                if self._deep_sleep:
                    self._deep_sleep.release_outputs()
                elapsed_ms = self._advance_schedule()
                if hook:
                    hook.on_wake(0 if hang_context else elapsed_ms // 1000)
                supervisor.stop()
                if self._reporter and hang_context != IN_REPORT:
                    self._report_news(controller, elapsed_ms)
                hang_context = 0
                self._wait_until_due(supervisor, measurement)
        finally:
            controller.close()

    def _advance_schedule(self) -> int:
        """Move the due time past the present by whole intervals, and return how far, in ms."""
        late_ms = ticks_diff(ticks_ms(), self._due_ms)
        step_ms = max(0, late_ms // self._interval_ms + 1) * self._interval_ms
        self._due_ms = ticks_add(self._due_ms, step_ms)
        return step_ms

    def _report_news(self, controller: Controller, elapsed_ms: int):
        reporter = self._reporter
        controller.faults.clear("mqtt")
        reporter.prepare_report(controller, elapsed_ms)
        if reporter.pending_state and not self._deep_sleep:
            self._send_report()
        if reporter.error:
            controller.faults.report("mqtt", reporter.error)

    def _send_report(self):
        self._watchdog.start(MAX_STALL_MS)  # a step of a TLS handshake takes seconds
        self._watchdog.set_context(IN_REPORT)
        self._reporter.send_report(self._watchdog.feed)

    def _wait_until_due(self, supervisor: Any, measurement: Measurement):
        self._watchdog.start()
        slice_ms = _BUTTON_SLICE_MS if self._settings["teach"] else _SLEEP_SLICE_MS
        while not measurement.is_teaching():
            request_count = supervisor.console.request_count
            for task in supervisor.tasks:
                task()
            if supervisor.console.request_count != request_count:
                self._is_awake, self._request_ms = True, ticks_ms()
            self._is_awake &= ticks_diff(ticks_ms(), self._request_ms) < self._awake_ms
            remaining_ms = ticks_diff(self._due_ms, ticks_ms())
            if remaining_ms <= 0:
                return
            if self._is_awake:
                sleep_ms(min(remaining_ms, _POLL_INTERVAL_MS))
            elif self._deep_sleep:
                # Wi-Fi may not fit once the heap has grown, so a report gets a start of its own.
                has_report = self._reporter and self._reporter.pending_state
                self._deep_sleep.sleep(ticks_ms() if has_report else self._due_ms, self._due_ms)
            else:
                machine.lightsleep(min(remaining_ms, slice_ms))  # any interrupt ends it early

    def _restart_after_interval(self):
        """Show the fault state without a Controller, sleep for one interval, and start anew."""
        self._watchdog.stop()
        for number, level in self._settings["every"]["fault_levels"]:
            machine.Pin(number, machine.Pin.OUT, value=level)
        due_ms = ticks_add(ticks_ms(), self._interval_ms)
        if self._deep_sleep:
            self._deep_sleep.release_outputs()
        sleep_ms(self._awake_ms * self._is_awake)
        if self._deep_sleep:
            self._deep_sleep.discard_state()
            self._deep_sleep.sleep(due_ms, due_ms)
        while ticks_diff(due_ms, ticks_ms()) > 0:
            machine.lightsleep(_SLEEP_SLICE_MS)
        machine.reset()
