"""Publishes a deployed board's discovery messages and its state, between two steps of the loop."""

import json
from time import ticks_diff, ticks_ms

from ...core.change_filter import ChangeFilter
from ...core.protocols import Controller, Prediction, Settings
from ...core.viper import Any, const
from .mqtt_client import MqttClient
from .mqtt_state import create_state, get_confidence, get_taught_label

_POLL_INTERVAL_MS = const(40)
_MIN_MESSAGE_INTERVAL_MS = const(200)  # bounds the messages of a class that flickers
_CONFIDENCE_DEADBAND = const(5)  # percentage points
_FAULT_KEY = "mqtt"


class MqttPublisher:
    """Attaches itself to `controller`, and reports through `client` as its `settings` describe."""

    def __init__(self, client: MqttClient, controller: Controller, settings: Settings):
        self.client, self._controller, self._settings = client, controller, settings["mqtt"]
        self._filter = ChangeFilter(settings, not controller.model.config.labels)
        self._polled_ms = ticks_ms()
        self._messages: Any = None
        self._error: str | None = None
        if self._settings["press_ms"] and controller.buttons:
            from .remote_buttons import RemoteButtons

            buttons = RemoteButtons(controller, self._settings["press"], self._settings["press_ms"])
            client.on_message = buttons.handle_message
        supervisor: Any = controller.supervisor
        supervisor.tasks += (self.poll,)
        controller.observers += (self,)

    def poll(self):
        """A task of the Supervisor, which also runs it in the fault state and between edges."""
        if 0 <= ticks_diff(ticks_ms(), self._polled_ms) < _POLL_INTERVAL_MS:
            return
        self._polled_ms, client, faults = ticks_ms(), self.client, self._controller.faults
        if client.is_connected or not client.tls:
            client.poll()
        else:
            self._poll_handshake()
        if client.error is not self._error:
            self._error = client.error
            if client.error:
                faults.report(_FAULT_KEY, client.error)
            else:
                faults.clear(_FAULT_KEY)
        if not client.is_connected:
            self._messages = None
        elif client.is_ready:
            try:
                self._messages = self._messages or self._send_messages()
                next(self._messages)
            except Exception as error:
                client.reconnect(error)

    def on_step(self, answer: Prediction):
        pass

    def on_second(self):
        pass

    def close(self):
        self.client.close()

    def _poll_handshake(self):
        """A step of TLS computes for seconds on a Pico W, so it must not fall within teaching."""
        buttons, supervisor = self._controller.buttons, self._controller.supervisor
        if supervisor and not (buttons and (buttons.label is not None or buttons.is_teaching())):
            supervisor.run_slow_task(self.client.poll)

    def _send_messages(self) -> Any:
        """A generator for one connection, which sends at most one packet between two yields."""
        client, settings = self.client, self._settings
        state = self._publish_state()
        yield
        yield from client.publish_file(settings["discovery"])
        if client.on_message:
            client.subscribe(settings["topic"] + "/teach")
            yield
        client.publish(settings["topic"] + "/availability", b"online")
        while True:
            yield
            if self._has_changed(state):
                state = self._publish_state()

    def _has_changed(self, state: dict) -> bool:
        controller, changes = self._controller, self._filter
        if not changes.has_elapsed(_MIN_MESSAGE_INTERVAL_MS):
            return False
        if changes.is_due(controller.answer) or get_taught_label(controller) != state["teaching"]:
            return True
        if not changes.has_elapsed():
            return False
        return controller.faults.active != self._reported_faults or (
            abs((get_confidence(controller) or 0) - (state["confidence"] or 0))
            > _CONFIDENCE_DEADBAND
        )

    def _publish_state(self) -> dict:
        controller = self._controller
        self._filter.mark_reported(controller.answer)
        self._reported_faults = controller.faults.active.copy()
        state = create_state(controller)
        self.client.publish(self._settings["topic"] + "/state", json.dumps(state).encode())
        return state
