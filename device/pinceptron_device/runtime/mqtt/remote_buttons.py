"""Holds a teaching button down for a fixed time when an MQTT message asks for that."""

from time import ticks_diff, ticks_ms

from ...core.ctrl_c import suppress_ctrl_c
from ...core.protocols import Controller
from ...core.viper import Any

_MAX_TIMESTAMP = 1 << 32  # one in milliseconds would block every later message


class RemoteButtons:
    """Adds presses of `press_ms` to the buttons of `controller`. A physical press ends one.

    The file at `path` keeps the last message's timestamp, so none teaches twice, even after a
    restart.
    """

    def __init__(self, controller: Controller, path: str, press_ms: int):
        self._controller, self._path, self._press_ms = controller, path, press_ms
        self._mask = self._pressed_ms = 0
        with open(path) as stream:
            self._last_timestamp = int(stream.read())
        pins: Any = controller.pins
        self._read_physical_mask, pins.read_button_mask = pins.read_button_mask, self._read_mask

    def handle_message(self, payload: bytes):
        """`payload` is a class's index, a space and a timestamp. Anything else is ignored."""
        fields, controller = payload.split(), self._controller
        if len(fields) != 2 or not b"".join(fields).isdigit():
            return
        class_index, timestamp = int(fields[0].decode()), int(fields[1].decode())
        is_new = self._last_timestamp < timestamp < _MAX_TIMESTAMP
        if class_index >= len(controller.pins.teach) or not is_new:
            return
        self._last_timestamp = timestamp
        controller.source.request_pause()
        try:
            self._save_timestamp()
        except OSError as error:
            return controller.faults.report("remote", "cannot teach remotely: %r" % error)
        controller.faults.clear("remote")
        if self._read_mask() == 0:
            self._mask, self._pressed_ms = 1 << class_index, ticks_ms()

    @suppress_ctrl_c
    def _save_timestamp(self):
        with open(self._path, "r+") as stream:  # a later timestamp is never shorter
            stream.write(str(self._last_timestamp))

    def _read_mask(self) -> "int | None":
        mask = self._read_physical_mask()
        if self._mask and (mask or ticks_diff(ticks_ms(), self._pressed_ms) > self._press_ms):
            self._mask = 0
        return self._mask or mask
