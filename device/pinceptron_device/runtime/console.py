"""Answers `pinceptron watch`. The board writes only on request, so it never waits for a host."""

import json
import select
import sys

from ..core.formats import REQUEST_NAMES, REQUEST_STATUS
from ..core.protocols import Controller
from ..core.viper import Any, const

_CTRL_C = const(3)


class Console:
    """Reports the status of `controller`, whose readings have the `feature_names`."""

    def __init__(self, controller: Controller, feature_names: "list[str]"):
        self._controller, self._feature_names = controller, feature_names
        self.uptime_s = self.request_count = 0
        self.has_ctrl_c = False  # one has arrived as a byte, while Ctrl-C was disabled
        self._request = bytearray(1)
        poller = select.poll()
        poller.register(sys.stdin, select.POLLIN)
        self._poll_stdin = poller.ipoll
        self._poll_stdin(0)  # only the first call allocates

    def poll(self):
        """Answer pending requests, and raise KeyboardInterrupt for a Ctrl-C among them."""
        self.read_requests()
        if self.has_ctrl_c:
            raise KeyboardInterrupt

    def read_requests(self):
        """Answer all input up to a Ctrl-C. What follows that is for the REPL."""
        while not self.has_ctrl_c:
            for _ in self._poll_stdin(0):
                self._handle_request()
                break
            else:
                return

    def _handle_request(self):
        sys.stdin.buffer.readinto(self._request)  # pyright: ignore[reportAttributeAccessIssue]
        request = self._request[0]
        self.has_ctrl_c = request == _CTRL_C
        if request in (REQUEST_NAMES, REQUEST_STATUS):
            self.request_count += 1
            response = self._get_names() if request == REQUEST_NAMES else self._get_status()
            print(chr(request) + json.dumps(response))

    def _get_names(self) -> list:
        """The readings' names and then, for a window, what the host needs to name its features."""
        window: Any = self._controller.model.feature_config
        if not window or window.fit_cluster:
            return self._feature_names
        return self._feature_names + [[window.length, window.features, window.rate]]  # pyright: ignore

    def _get_status(self) -> list:
        """It has no keys, so that the line fits an ESP32's UART buffer and does not block."""
        controller = self._controller
        answer, model, faults = controller.answer, controller.model, controller.faults
        detector: Any = model if answer == "unknown" and model.novelty_detector else None
        return [
            self.uptime_s,
            None if controller.steps_until_recovery else list(controller.source.latest_readings),
            answer,
            None if answer is None or not model.config.labels else model.confidence(),
            list(faults.active.values()),
            faults.count,
            faults.last_message,
            detector.find_outlying_input() if detector else None,
        ]
