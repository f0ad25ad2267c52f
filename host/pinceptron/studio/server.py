"""The web server. It accepts only same-origin requests on the loopback interface."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from socket import socket
from threading import Thread
from typing import Any, Self
from weakref import WeakSet

from bokeh.document import Document
from bokeh.resources import Resources
from bokeh.server.server import BaseServer
from bokeh.server.tornado import BokehTornado
from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPHeaders, HTTPServerRequest
from tornado.ioloop import IOLoop
from tornado.netutil import bind_sockets
from tornado.web import ErrorHandler, OutputTransform, RedirectHandler

from ..boards.connection import Connection
from ..boards.serial_port import list_board_ports
from ..boards.unix import board as unix
from ..errors import InputError
from .notifications import Notification
from .page import Page
from .playground import Playground
from .playground_page import PlaygroundPage
from .sensors_page import SensorsPage
from .startup import StartupOptions, start_session
from .storage import Storage
from .worker import Worker

_LOOPBACK = "127.0.0.1"
_CONTENT_SECURITY_POLICY = (
    "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; "
    "connect-src {websockets}; frame-ancestors 'none'"
)


def select_playground_board() -> str | None:
    """Return the name of a simulated board for the playground, or None if a board is attached."""
    if list_board_ports():
        return None
    return "unix" if unix.is_available() else "pico-emulator"


class Studio:
    """Serves the pages for the board at `connection`, at `url`, on its own threads until closed.

    It resumes the project in the directory `folder` (the current one) or, if there are no inputs,
    opens on the playground. A `port` of 0 (the default) selects a free one. `options` are the
    fields of `StartupOptions`.
    """

    def __init__(
        self, connection: Connection, *, folder: Path | str = ".", port: int = 0, **options: Any
    ) -> None:
        self._storage = Storage(Path(folder))
        self._socket = _bind_socket(port)  # first, so that a failed start modifies no file
        try:
            self.sensors, notification = start_session(
                connection, self._storage, StartupOptions(**options)
            )
        except BaseException:
            self._socket.close()
            raise
        try:
            state = self._storage.load_playground()
        except InputError as error:
            state, notification = None, Notification(str(error), is_error=True)
        self.playground = Playground(connection, state, self._storage.autosave_playground)
        self.worker = Worker(connection, [self.playground, self.sensors])
        self.worker.notify(notification)
        self.port: int = self._socket.getsockname()[1]
        self.url = f"http://{_LOOPBACK}:{self.port}/"
        self._home_path = "/sensors" if self.sensors.project.channels else "/playground"
        self._shutdown_event = asyncio.Event()
        self._loop = asyncio.SelectorEventLoop()
        run_server = partial(asyncio.run, self._serve_pages(), loop_factory=lambda: self._loop)
        self._thread = Thread(target=run_server, name="studio", daemon=True)
        self.worker.thread.start()
        self._thread.start()

    @property
    def backup_path(self) -> Path | None:
        """The autosave that holds every example recorded on the sensors page, if there are any."""
        return self._storage.backup_path

    def close(self) -> None:
        """Stop the worker and the server. The connection stays open."""
        try:
            self.worker.shut_down(self._stop_tasks)
        finally:  # even after a second Ctrl-C
            self._loop.call_soon_threadsafe(self._shutdown_event.set)
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _stop_tasks(self) -> None:
        self.sensors.sources.close()
        if self.playground.state.epoch_limit:
            self.playground.stop()  # which saves the run's progress

    def _build_page(self, page_type: Callable[..., Page], task: Any, document: Document) -> None:
        with document.models.freeze():  # otherwise each added widget rescans the whole document
            page_type(document, self.worker, task, self._storage).attach()

    async def _serve_pages(self) -> None:
        # Otherwise Bokeh warns of each frame that is in flight when a tab or the server closes.
        logging.getLogger("bokeh.server.views.ws").setLevel(logging.ERROR)
        routes = {
            "/playground": partial(self._build_page, PlaygroundPage, self.playground),
            "/sensors": partial(self._build_page, SensorsPage, self.sensors),
        }
        application = _SameOriginApplication(routes, self._home_path, self.port)
        http_server = HTTPServer(application)
        http_server.add_socket(self._socket)
        server = BaseServer(IOLoop.current(), application, http_server)
        server.start()
        await self._shutdown_event.wait()
        for websocket in application.websockets:
            websocket.close()
        await asyncio.sleep(0.2)  # to flush messages in flight
        for websocket in application.websockets:
            websocket.connection = None  # Bokeh fails an assertion if one closes after it stops
        await server.stop_async()


def _bind_socket(port: int) -> socket:
    try:
        return bind_sockets(port, _LOOPBACK)[0]
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: {error.strerror}. Choose another with --port."
        ) from None


class _SameOriginApplication(BokehTornado):  # type: ignore[misc]
    """Bokeh checks only its WebSocket's origin. This checks the host and origin of all requests."""

    def __init__(self, routes: dict[str, Any], home_path: str, port: int) -> None:
        self.websockets: WeakSet[Any] = WeakSet()
        self._hosts = [f"{name}:{port}" for name in (_LOOPBACK, "localhost")]
        websockets = " ".join(f"ws://{host}" for host in self._hosts)
        policy = _CONTENT_SECURITY_POLICY.format(websockets=websockets)

        class SecurityHeaders(OutputTransform):
            def transform_first_chunk(
                self, status_code: int, headers: HTTPHeaders, chunk: bytes, finishing: bool
            ) -> tuple[int, HTTPHeaders, bytes]:
                headers["Content-Security-Policy"] = policy
                if "text/html" in headers.get("Content-Type", ""):  # its session token expires
                    headers["Cache-Control"] = "no-store"
                return status_code, headers, chunk

        super().__init__(
            routes,
            extra_websocket_origins=self._hosts,
            extra_patterns=[("/", RedirectHandler, {"url": home_path, "permanent": False})],
            use_index=False,
            transforms=[SecurityHeaders],
        )

    def find_handler(self, request: HTTPServerRequest, **options: Any) -> Any:
        host, headers = request.headers.get("Host"), request.headers
        # A cross-site script tag sends no Origin header. A cross-site navigation is harmless.
        is_cross_site = headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        if (
            host not in self._hosts
            or headers.get("Origin", f"http://{host}") != f"http://{host}"
            or (is_cross_site and headers.get("Sec-Fetch-Dest") != "document")
        ):
            return self.get_handler_delegate(request, ErrorHandler, {"status_code": 403})
        return super().find_handler(request, **options)

    def new_connection(self, protocol: Any, websocket: Any, *args: Any) -> Any:
        # A frame is many small writes, which Nagle's algorithm would delay by 40 ms.
        websocket.set_nodelay(True)
        self.websockets.add(websocket)
        return super().new_connection(protocol, websocket, *args)

    def resources(self, absolute_url: Any = None) -> Resources:
        """Serve BokehJS from this server, regardless of Bokeh's settings."""
        components = ["bokeh", "bokeh-widgets"]
        return Resources("server", root_url="/", components=components, log_level="warn")
