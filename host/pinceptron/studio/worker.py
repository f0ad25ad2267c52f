"""The only thread that uses the board. Pages submit jobs to it and subscribe to its changes."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Protocol

from ..boards.connection import Connection
from ..boards.rpc import rpc_train
from ..errors import PinceptronError
from .notifications import NonFatalError, Notification, strip_cli_hints

type Job = Callable[[], str | None]  # may return the text of a notification

_POLL_INTERVAL_S = 0.1  # of the background tasks
_PING_INTERVAL_S = 1.0  # bounds the time to detect a disconnect while idle
_SHUTDOWN_TIMEOUT_S = 10
_DISCONNECTED = Notification("The board is not answering, so nothing was changed.", is_error=True)


class BackgroundTask(Protocol):
    """Work that the worker advances between jobs."""

    def poll(self) -> bool:
        """Do a short slice of work, and return whether the pages need a redraw."""

    def stop(self) -> None:
        """Stop the work in progress. The worker calls this after `poll` has failed."""


class Worker:
    """Runs jobs and the background `tasks` on the board at `connection`.

    It outlives every page, so closing a tab loses nothing.
    """

    def __init__(self, connection: Connection, tasks: Sequence[BackgroundTask] = ()) -> None:
        self.connection, self._tasks = connection, tasks
        self.listeners: set[Callable[[], None]] = set()
        self.notification = Notification()
        self.is_disconnected, self._disconnect_count = False, connection.reconnect_count
        self._jobs: SimpleQueue[Job] = SimpleQueue()
        self._shutdown_job: Job | None = None
        self.thread = Thread(target=self._run_loop, name="worker", daemon=True)
        connection.report = self._handle_connection_status

    def shut_down(self, shutdown_job: Job) -> None:
        """End the thread after `shutdown_job`. A thread that awaits a reconnect is not joined."""
        self._shutdown_job = shutdown_job
        self.thread.join(0 if self.is_disconnected else _SHUTDOWN_TIMEOUT_S)

    def submit_job(self, job: Job) -> None:
        """Queue `job`, or reject it while disconnected, as running it later would be a surprise."""
        if self.is_disconnected:
            self.notify(_DISCONNECTED)
        else:
            self._jobs.put(job)

    def run_job(self, job: Job) -> None:
        """Run `job` on the calling thread and show its result. A page's `job` uses no board."""
        self.notify(self._try_job(job) or Notification())

    def notify(self, notification: Notification) -> None:
        """Show `notification` on every page, until the next job or until it is dismissed."""
        self.notification = notification._replace(text=strip_cli_hints(notification.text))
        self._call_listeners()

    def _run_loop(self) -> None:
        next_poll_s = next_ping_s = time.monotonic()
        while not self._shutdown_job:
            with suppress(Empty):
                self.run_job(self._jobs.get(timeout=max(0, next_poll_s - time.monotonic())))
                next_poll_s = 0  # continue at once with any work that the job has started
            if (now_s := time.monotonic()) >= next_poll_s:
                next_poll_s = now_s + _POLL_INTERVAL_S
                for task in self._tasks:
                    self._poll_task(task)
            if now_s >= next_ping_s or self.is_disconnected:
                next_ping_s = now_s + _PING_INTERVAL_S
                self._ping_board()
        self._try_job(self._shutdown_job)

    def _poll_task(self, task: BackgroundTask) -> None:
        def poll() -> None:
            try:
                if task.poll():
                    self._call_listeners()
            except NonFatalError as error:
                self.notify(Notification(str(error), is_error=True))

        # A task that a disconnect interrupted resumes after the reconnect.
        if (failure := self._try_job(poll)) and not self.is_disconnected:
            self._try_job(task.stop)
            self.notify(failure)

    def _ping_board(self) -> None:
        """Detect a disconnect while idle, and retry until the board reconnects."""
        connection = self.connection
        with suppress(PinceptronError):
            connection.run_with_reconnect(lambda: connection.call(rpc_train.release_network))
            if self.is_disconnected:
                self.is_disconnected = False
                self._call_listeners()

    def _try_job(self, job: Job) -> Notification | None:
        """Run `job`, and convert its text or its exception to a notification."""
        try:
            return Notification(text) if (text := job()) else None
        except PinceptronError as error:
            return Notification(str(error), is_error=True)
        except OSError as error:
            return Notification(f"That failed: {error.strerror or error}.", is_error=True)
        except Exception as error:  # the thread must survive a bug
            logging.getLogger(__name__).exception("A job failed")
            return Notification(f"Internal error: {error!r}. See the terminal.", is_error=True)

    def _handle_connection_status(self, _message: str) -> None:
        if self.connection.reconnect_count > self._disconnect_count:
            self._disconnect_count, self.is_disconnected = self.connection.reconnect_count, True
            while not self._jobs.empty():
                self.submit_job(self._jobs.get())  # which now rejects it
            self._call_listeners()

    def _call_listeners(self) -> None:
        for listener in tuple(self.listeners):
            listener()
