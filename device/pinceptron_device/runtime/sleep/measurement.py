"""One wake's work: start the sensors, read a row or a window, decide, and power them down."""

from time import sleep_ms, sleep_us, ticks_add, ticks_diff, ticks_ms

from ...core.protocols import Controller, Prediction, Readings, Settings
from ...core.viper import Any, const

_DEFAULT_RATE_HZ = const(100)
_RETRY_DELAY_MS = const(50)
_MAX_WAIT_US = const(50_000)  # bounds how long the supervisor's tasks wait
_TEACHING_IDLE_MS = const(3000)  # for which it stays awake after the last press and its training


class Measurement:
    """Steps `controller`, that of a deployment with these `settings`, until it has a new answer."""

    def __init__(self, controller: Controller, settings: Settings):
        self._controller, self._rate = controller, settings["rate"] or _DEFAULT_RATE_HZ
        self._timeout_ms = settings["every"]["timeout_ms"]
        self._sensors: Any = isinstance(settings["sensor"], list) and controller.pins.sensor
        self._has_predicted = False
        source: Any = controller.source
        self._decide, self._predict = controller.decide, source.predict
        if controller.model.feature_config:
            controller.decide, source.predict = self._decide_window, self._predict_window

    def is_teaching(self) -> bool:
        """Return whether the teaching buttons need the board to be awake."""
        buttons = self._controller.buttons
        return buttons is not None and buttons.is_active()

    def run(self):
        """Return with a new answer on the outputs or, after the timeout, in the fault state."""
        source = self._controller.source
        source.start(self._rate)
        source.reset_state()
        source.request_pause()  # so that the sleep is not reported as an overrun
        self._has_predicted = False
        try:
            self._step_until_answer()
        finally:
            if self._sensors:
                self._sensors.power_down()

    def _step_until_answer(self):
        controller = self._controller
        supervisor: Any = controller.supervisor
        start_ms, error = ticks_ms(), None
        while (elapsed_ms := ticks_diff(ticks_ms(), start_ms)) < self._timeout_ms:
            supervisor.run_due_tasks()
            try:
                has_answer = self._run_step()
            except KeyboardInterrupt:
                raise
            except BaseException as caught:  # a driver may call sys.exit
                error, has_answer = caught, False
                controller.source.reset_state()
                controller.source.request_pause()
                if controller.buttons:
                    controller.buttons.poll(None)
                sleep_ms(_RETRY_DELAY_MS)
            if self.is_teaching():
                start_ms, self._has_predicted = ticks_add(ticks_ms(), _TEACHING_IDLE_MS), False
            elif has_answer and elapsed_ms >= 0:
                return
        controller.fail(error or "no answer within %d ms" % self._timeout_ms)

    def _run_step(self) -> bool:
        """Take a reading, or wait for one. Return whether the answer is now a new one."""
        controller = self._controller
        readings = controller.source.poll_readings()
        if readings is None:
            wait_us = min(controller.source.get_wait_time_us(), _MAX_WAIT_US)
            if wait_us >= 1000:
                sleep_ms(wait_us // 1000)
            elif wait_us > 0:
                sleep_us(wait_us)
            return False
        controller.step(readings)
        return not (controller.steps_until_recovery or self._is_window_pending())

    def _is_window_pending(self) -> bool:
        model: Any = self._controller.model
        is_untrained = self._controller.buttons and not model.model
        return not (self._has_predicted or is_untrained or not model.feature_config)

    def _decide_window(self, readings: Readings) -> Prediction:
        """The outputs keep the last wake's answer while the window fills."""
        answer = self._decide(readings)
        return self._controller.answer if self._is_window_pending() else answer

    def _predict_window(self, example: Any) -> Prediction:
        self._has_predicted = True
        return self._predict(example)
