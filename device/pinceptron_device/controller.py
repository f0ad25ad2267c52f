"""The control loop of a standalone board: read an input, predict, and drive the outputs."""

from time import sleep_ms, sleep_us

from .core.ctrl_c import suppress_ctrl_c
from .core.faults import Faults
from .core.protocols import (
    Input,
    Observer,
    Pins,
    Prediction,
    Predictor,
    Readings,
    Supervisor,
    Task,
    TeachingButtons,
)
from .core.viper import Any, const

_RETRY_DELAY_MS = const(100)  # after a step has raised
_MAX_SLEEP_MS = const(50)  # bounds how long the supervisor's tasks wait


class Controller:
    """Connects `pins` to `model`, which is a trained model or a Teacher.

    Controller(Pins(["pin2", "pin3"], [15]), load("and.model")).run()

    `span` is a regression's values at no duty and at full duty, by default (0, 1). With several
    outputs it may have such a pair for each, one after the other. `source` is the `Input`
    of the model's modality, by default that of single rows. `checks_roles=False` saves the heap
    of checking that the pins suit the model, where the host has done so.
    """

    startup_error: "Exception | None" = None  # why a deployment runs only in part, or not at all

    def __init__(
        self,
        pins: Pins,
        model: Predictor,
        span: "Readings | None" = (0, 1),
        source: "Input | None" = None,
        checks_roles: bool = True,
    ):
        regression: Any = None if model.config.labels else model
        value_count = regression.regressor.output_count if regression else 1
        if checks_roles:
            from .gpio.chips import check_roles

            can_reject = bool(model.novelty_detector)
            check_roles(model.config, pins.outputs, pins.teach, can_reject, value_count)
        if span is not None and (
            len(span) not in (2, 2 * value_count)
            or not all(span[index + 1] - span[index] for index in range(0, len(span), 2))
        ):
            raise ValueError("span=%r must be two different numbers" % (span,))
        self.pins, self.model = pins, model
        if source is None:
            from .inputs.row_input import RowInput

            source = RowInput()
        self.source = source
        self.answer: Prediction = None
        self.faults = Faults(pins.fault_driver)
        self.steps_until_recovery = 0  # nonzero in the fault state
        self.supervisor: Supervisor | None = None
        self.observers: tuple[Observer, ...] = ()
        if regression:
            from .regression.range_monitor import RangeMonitor

            self.observers = (RangeMonitor(self),)
        self.buttons: TeachingButtons | None = None
        if pins.teach:
            from .gpio import buttons

            self.buttons = buttons.TeachingButtons(pins, model, self.faults, source)
        self._outputs = outputs = source.create_outputs(pins, model, span)
        # What runs for every reading is cached here, since an instance attribute is found faster.
        self._run_step, self._set_levels = self._run_step, outputs.set_levels
        self._set_duties = outputs.set_duties if outputs.pwm_drivers else None
        self._has_backlog = source.has_backlog
        source.attach(self)
        self.decide = source.decide  # from readings to an answer or None; the user may replace it

    def step(self, readings: "Readings | None" = None) -> Prediction:
        """Run one iteration from the caller's own loop, and return the current answer.

        `readings` replaces those of the input. Without it, nothing happens unless some are due. On
        an exception this enters the fault state and re-raises.
        """
        try:
            if readings is None:
                readings = self.source.poll_readings()
            while readings is not None:
                self._run_step(readings)
                readings = self.source.poll_readings() if self._has_backlog else None
        except Exception:
            self.fail()
            raise
        return self.answer

    def run(self, rate: "float | None" = None):
        """Step until Ctrl-C, and then close. Other exceptions enter the fault state.

        `rate` in Hz applies to single rows. Its default is each edge if all inputs are digital,
        and otherwise 100.
        """
        supervisor = self.supervisor
        run_tasks = supervisor.run_due_tasks if supervisor else lambda: None
        recoverable = BaseException if supervisor else Exception  # a driver may call sys.exit
        try:
            self.source.start(rate)
            if self.steps_until_recovery:
                self._notify_no_readings()
            has_failed = False
            while True:
                try:
                    if has_failed:
                        for _ in range(_RETRY_DELAY_MS // _MAX_SLEEP_MS):
                            run_tasks()
                            sleep_ms(_MAX_SLEEP_MS)
                        self._notify_no_readings()
                    self._run_loop(run_tasks)
                except KeyboardInterrupt:
                    raise
                except recoverable as error:  # most likely from a disconnected sensor
                    self.fail(error)
                    has_failed = True
        finally:
            self.close()

    def fail(self, error: object = None):
        """Enter the fault state, and report `error` if it is given.

        All outputs go low, except the fault pin and the pin for "unknown".
        """
        self._outputs.reset(True)
        self.faults.set_pin(1)
        self.answer, self.steps_until_recovery = None, self.source.recovery_step_count
        self.source.reset_state()
        if error:
            self.faults.report("loop", error)

    @suppress_ctrl_c  # a host that interrupts the program sends Ctrl-C more than once
    def close(self):
        """Take the outputs low, save what has been taught, and release the input."""
        try:
            if self.supervisor:
                self.supervisor.stop()
            self._outputs.reset(False)
            self.faults.set_pin(0)
            self.answer = None
            if self.buttons:
                self.buttons.close()
            for observer in self.observers:
                observer.close()
        finally:
            self.source.close()

    def _run_loop(self, run_tasks: Task):
        source, run_step = self.source, self._run_step
        poll_readings, get_wait_time_us = source.poll_readings, source.get_wait_time_us
        is_paced = not source.is_edge_triggered
        # An edge may come at any time, so only one task runs between two polls.
        tasks = self.supervisor.tasks if self.supervisor and not is_paced else (run_tasks,)
        while True:
            for task in tasks:
                readings = poll_readings()
                if readings is not None:
                    run_step(readings)
                task()
                if is_paced and (wait_us := get_wait_time_us()) > 0:
                    if wait_us < 1000:
                        sleep_us(wait_us)
                    else:  # unlike sleep_us, this lets the processor idle
                        sleep_ms(min(wait_us // 1000, _MAX_SLEEP_MS))

    def _run_step(self, readings: Readings):
        # With a `try` here, MicroPython would allocate the frame on the heap, which is slow.
        answer = self.decide(readings)
        if self.steps_until_recovery:
            self._count_recovery_step(answer)
        if answer is not self.answer:
            self._set_levels(answer)
            self.answer = answer
        if self._set_duties:
            self._set_duties(answer)
        if self.buttons:
            self.buttons.poll(readings)
        for observer in self.observers:
            observer.on_step(answer)

    def _notify_no_readings(self):
        if self.buttons:
            self.buttons.poll(None)
        for observer in self.observers:
            observer.on_step(None)

    def _count_recovery_step(self, answer: Any):
        self.steps_until_recovery -= 1
        if not self.steps_until_recovery:
            if self._outputs.unknown_driver and answer != "unknown":
                self._outputs.unknown_driver(0)
            self.faults.set_pin(0)
            self.faults.clear("loop")
