"""Reports for a board that sleeps, whose radio is on only for news and for a heartbeat."""

import json
import sys
from time import sleep_ms, ticks_diff, ticks_ms

from ...core.change_filter import ChangeFilter
from ...core.protocols import Controller, Settings, Task
from ...core.viper import Any, const

_TIMEOUT_MS = const(15_000)  # for joining, logging in and publishing
_TLS_TIMEOUT_MS = const(45_000)  # a Pico W computes for most of that
_POLL_INTERVAL_MS = const(10)


class MqttReporter:
    """Reports as a deployment's `settings` describe.

    `pending_state` is what `send_report` is to publish, or None. `error` is why the last report
    failed, or None.
    """

    retained_names = (
        "pending_state",
        "error",
        "_fault_names",
        "_until_heartbeat_ms",
        "_until_retry_ms",
        "_retry_delay_ms",
    )

    def __init__(self, settings: Settings):
        self._settings, self._schedule = settings["mqtt"], settings["every"]
        self.filter = ChangeFilter(settings, bool(settings["span"]))
        self.pending_state: dict | None = None
        self.error: str | None = None
        self._fault_names: list[str] = []
        self._until_heartbeat_ms = self._until_retry_ms = self._retry_delay_ms = 0

    def prepare_report(self, controller: Controller, elapsed_ms: int):
        """Set `pending_state` if `controller` has news, `elapsed_ms` after the previous call."""
        self._until_heartbeat_ms = max(0, self._until_heartbeat_ms - elapsed_ms)
        self._until_retry_ms = max(0, self._until_retry_ms - elapsed_ms)
        fault_names = sorted(controller.faults.active)
        has_news = self.filter.is_due(controller.answer) or fault_names != self._fault_names
        if (has_news or self.error or not self._until_heartbeat_ms) and not self._until_retry_ms:
            from .mqtt_state import create_state

            self.filter.mark_reported(controller.answer)
            self.pending_state, self._fault_names = create_state(controller), fault_names

    def send_report(self, feed_watchdog: Task):
        """Publish `pending_state`, calling `feed_watchdog` meanwhile, and turn the radio off."""
        try:
            self._publish_state(feed_watchdog)
            self.pending_state, self.error, self._retry_delay_ms = None, None, 0
        except Exception as error:
            self.record_failure(str(error) or repr(error))
        finally:
            import network

            station: Any = network.WLAN(network.STA_IF)
            station.active(False)
            if sys.platform == "rp2":
                station.deinit()  # only this removes the radio's power

    def record_failure(self, message: str):
        """Set `error` to `message`. Retries are 1, 2, 4... wakes apart, up to a heartbeat."""
        delay_ms = 2 * self._retry_delay_ms or self._schedule["interval_ms"]
        self._until_retry_ms = self._retry_delay_ms = min(delay_ms, self._schedule["heartbeat_ms"])
        self.pending_state, self.error = None, message

    def _publish_state(self, feed_watchdog: Task):
        from .network_startup import start_network

        start_ms, tls = ticks_ms(), start_network(self._settings)
        from .mqtt_client import MqttClient

        client = MqttClient(self._settings, tls, has_will=False)
        try:
            for _ in self._send_messages(client):
                while not client.is_ready:
                    feed_watchdog()
                    sleep_ms(_POLL_INTERVAL_MS)
                    client.poll()
                    if ticks_diff(ticks_ms(), start_ms) > (_TLS_TIMEOUT_MS if tls else _TIMEOUT_MS):
                        client.reconnect(OSError("timed out"))
                    if client.error:
                        raise OSError(client.error)
            client.disconnect()
        finally:
            client.close()
        self._until_heartbeat_ms = self._until_heartbeat_ms or self._schedule["heartbeat_ms"]

    def _send_messages(self, client: Any) -> Any:
        yield
        client.publish(self._settings["topic"] + "/state", json.dumps(self.pending_state).encode())
        yield
        if not self._until_heartbeat_ms:  # the broker may have lost its retained messages
            yield from client.publish_file(self._settings["discovery"])
