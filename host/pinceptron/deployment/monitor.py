"""Polls a deployed board for its readings and predictions, without stopping its program."""

import json
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from pinceptron_device.core.formats import PROBABILITY_ONE, REQUEST_NAMES, REQUEST_STATUS
from pinceptron_device.window import Window

from ..boards import Board, open_board
from ..boards.repl import WAKE_HINT
from ..errors import BoardError, InputError, LinkLostError
from ..pipeline.extractors.descriptions import describe_inputs

_RETRY_INTERVAL_S = 1
_STATUS_TIMEOUT_S = 15  # allows for a hang and the watchdog's reset
_MAX_LINE_BYTES = 100_000  # bounds the buffer if the program never prints a newline


@dataclass(frozen=True)
class Status:
    """A deployed board's state. Its fields are the keys of `watch --json`."""

    uptime_s: int
    readings: dict[str, float] | None  # None in the fault state
    answer: str | float | list[float] | None  # a list for a regression with several outputs
    confidence: float | None  # from 0 to 1
    faults: list[str]  # those that are active
    fault_count: int  # since startup
    last_fault: str | None
    outlying_input: str | None = None  # the input or window feature that made the answer "unknown"


def watch(
    board: Board | str | None = None,
    *,
    every_s: float = 0.2,
    seconds: float | None = None,
    on_output: Callable[[str], None] = lambda _: None,
) -> Iterator[Status]:
    """Yield the status of `board` every `every_s` seconds, for `seconds` or by default for ever.

    `on_output` receives each line that the board's program prints.
    """
    if not every_s > 0 or not (seconds is None or seconds > 0):
        raise InputError("--every and --seconds take a time above 0.")
    with nullcontext(board) if isinstance(board, Board) else open_board(board) as opened:
        console = _ConsoleClient(opened, on_output)
        names, inputs = console.request(REQUEST_NAMES, _parse_names)
        end_s = opened.get_time_s() + (seconds or float("inf"))
        while (start_s := opened.get_time_s()) < end_s:
            yield console.request(
                REQUEST_STATUS, lambda fields: _parse_status(names, inputs, *fields)
            )
            for _ in console.iter_responses(min(start_s + every_s, end_s)):
                pass


def _parse_names(fields: list[Any]) -> tuple[tuple[str, ...], dict[int, str]]:
    """Return the names of the readings, and the description of each of the network's inputs."""
    names, window = tuple(field for field in fields if isinstance(field, str)), None
    if len(names) < len(fields):
        length, features, rate_hz = fields[-1]
        window = Window(len(names), length, features=features, rate=rate_hz)
    return names, dict(enumerate(describe_inputs(names, window)))


def _parse_status(
    names: tuple[str, ...],
    inputs: dict[int, str],
    uptime_s: int,
    readings: list[float] | None,
    answer: str | float | list[float] | None,
    confidence: int | None,
    faults: list[str],
    fault_count: int,
    last_fault: str | None,
    outlying_index: int = -1,
) -> Status:
    by_name = None if readings is None else dict(zip(names, readings, strict=True))
    rest = faults, fault_count, last_fault, inputs.get(outlying_index)
    if confidence is None:
        return Status(uptime_s, by_name, answer, None, *rest)
    return Status(uptime_s, by_name, str(answer), round(confidence / PROBABILITY_ONE, 4), *rest)


class _ConsoleClient:
    """A request is one byte. Its response is that byte and a line of JSON, amid other output."""

    def __init__(self, board: Board, on_output: Callable[[str], None]) -> None:
        self._board, self._on_output = board, on_output
        self._partial_line = b""

    def request(self, code: int, parse: Callable[[Any], Any]) -> Any:
        board = self._board
        deadline_s = board.get_time_s() + _STATUS_TIMEOUT_S
        while (now_s := board.get_time_s()) < deadline_s:
            for response in self.iter_responses(now_s + _RETRY_INTERVAL_S, bytes([code])):
                try:
                    if response[0] == code:
                        return parse(json.loads(response[1:]))
                except TypeError, ValueError:
                    break  # the line was corrupted, so retry
        raise BoardError(
            f"{board.name} gives no status. If its program was stopped, reset the board. "
            f"{WAKE_HINT} Otherwise give it a program with `pinceptron deploy`."
        )

    def iter_responses(self, deadline_s: float, request: bytes = b"") -> Iterator[bytes]:
        board = self._board
        try:
            board.write(request)
            while (remaining_s := deadline_s - board.get_time_s()) > 0:
                *lines, rest = (self._partial_line + board.read(remaining_s)).split(b"\n")
                self._partial_line = rest[-_MAX_LINE_BYTES:]
                # Built eagerly, so that no output is lost if the caller stops at a response.
                yield from list(filter(None, map(self._extract_response, lines)))
        except LinkLostError:  # a reset disconnects USB
            board.close()  # or `reopen` would probe the port with a Ctrl-C
            board.reopen(_STATUS_TIMEOUT_S)

    def _extract_response(self, line: bytes) -> bytes:
        """Pass the program's output in `line` on, and return the response that may follow it."""
        start = max(line.rfind(REQUEST_NAMES), line.rfind(REQUEST_STATUS))
        text, response = (line, b"") if start < 0 else (line[:start], line[start:])
        if text.strip():
            self._on_output(text.decode(errors="replace").rstrip())
        return response
