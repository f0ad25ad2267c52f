"""Backpressure for redraws: a slow browser skips frames instead of queueing them."""

from collections.abc import Callable

from bokeh.document import Document
from bokeh.models import Spacer

_ACK_TIMEOUT_MS = 3000  # an acknowledgement is lost if the browser reconnects


class FrameLimiter:
    """Calls `redraw` for `document` only after the browser has acknowledged the previous frame.

    Each frame ends with its number in the tags of `sequence`, which the browser echoes.
    """

    def __init__(self, document: Document, redraw: Callable[[], None]) -> None:
        self._document, self._redraw = document, redraw
        self._is_dirty = self._is_awaiting_ack = True
        self.sequence, ack = Spacer(name="frame", tags=[0]), Spacer()
        self.sequence.js_link("tags", ack, "tags")
        ack.on_change("tags", lambda _name, _old, _new: self._handle_ack())
        document.add_root(self.sequence)
        document.on_event("document_ready", lambda _: self._handle_ack())
        document.add_periodic_callback(self._handle_ack, _ACK_TIMEOUT_MS)

    def request_frame(self) -> None:
        """Schedule a redraw. Any thread may call this."""
        was_dirty, self._is_dirty = self._is_dirty, True
        if not was_dirty and self._document.session_context:
            self._document.add_next_tick_callback(self._send_frame)

    def _handle_ack(self) -> None:
        self._is_awaiting_ack = False
        self._send_frame()

    def _send_frame(self) -> None:
        if self._is_dirty and not self._is_awaiting_ack:
            self._is_dirty, self._is_awaiting_ack = False, True
            self._redraw()
            self.sequence.tags = [self.sequence.tags[0] + 1]
