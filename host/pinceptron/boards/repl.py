"""Runs code through MicroPython's raw REPL, on a board that needs no device package for it.

The raw REPL has no checksums, and a corrupt command could damage the user's files. So only a small
loader is sent as plain text; code, data and results then travel as base64 lines with a CRC-32.
Source that is sent to a board, here and in the sibling modules, is minified to save transfer time.
"""

import binascii
import json
import re
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pinceptron_device.core.formats import CRC_RESIDUE

from ..errors import BoardError, LinkLostError, RemoteError
from .base import Board

# A deployed program may defer Ctrl-C for 4 s and then reset, after which USB enumerates again.
INTERRUPT_TIMEOUT_S = 10
# After a reset or a request of `watch`, an ESP32 with `deploy --every` stays awake for this long.
AWAKE_AFTER_RESET_S = 20
WAKE_HINT = (
    "If it sleeps (deploy --every), press its RST or EN button, and repeat the command within "
    f"{AWAKE_AFTER_RESET_S} seconds."
)
# Code prints this before a slow flash operation. littlefs can take seconds to compact a directory.
BUSY_MARKER = "(flash busy)"

_BUSY_TIMEOUT_S = 30  # the silence that is tolerated after BUSY_MARKER
_MIN_TIMEOUT_S = 3.0  # the silence that is tolerated otherwise, on a fast link
_TIMEOUT_ROUND_TRIPS = 150  # the same on a slow link
_MAX_ATTEMPTS, _MAX_TIMEOUTS = 20, 3  # per command
_MAX_RESPONSE_BYTES = 50_000  # ends the wait for a board that never stops printing
_LINE_BYTES = 182  # with its CRC, in base64, a line fits an ESP32's 256-byte input buffer
_MIN_CHUNK_BYTES = 128  # of `read_chunks`, after a retry

_CTRL_A, _CTRL_B, _CTRL_C, _CTRL_D = b"\x01", b"\x02", b"\x03", b"\x04"
_RAW_PROMPT = b"raw REPL; CTRL-B to exit\r\n>"
_REBOOT_END = re.compile(rb"(reboot|exit).*>", re.DOTALL)
_COMMAND_END = re.compile(rb"\x04>")
# Either end of a request such as <182> matches, so that one corrupt byte causes no timeout.
_LINE_REQUEST_OR_END = re.compile(rb"\d>|<\d.{0,9}\n|\x04>")
_RESULT = re.compile(rb"\[(\d{1,10}) ((?:[\w+/]{4})*(?:[\w+/]{2}[\w+/=]=)?)\]")
# _run reports a command's exception, but may itself lack the memory to receive it or to respond.
_OUT_OF_MEMORY = re.compile(rb"\nMemoryError: ?([ -~]*)\r?\n\x04>")

# _get requests each line by its offset, which also seeds the line's CRC. It is the only unchecked
# code. It receives _run, which verifies a complete command before executing it.
_LOADER = f"""import sys as _s,binascii as _b
def _get(n):
 d=b''
 while len(d)<n:
  print('<%d>'%len(d))
  try:l=_b.a2b_base64(_s.stdin.readline())
  except ValueError:continue
  if _b.crc32(l,len(d))=={CRC_RESIDUE}:d+=l[:-4]
 return d"""
_RUNNER = b"""import json as _j
def _run(n,c):
 global data,result
 result=f=None;d=_get(n)
 assert _b.crc32(d)==c
 d,data=d.split(b'\\0',1)
 try:exec(d,globals())
 except Exception as e:f=type(e).__name__,str(e)
 data=None;d=_j.dumps([result,f]).encode()
 print('[%d %s]'%(_b.crc32(d),_b.b2a_base64(d).decode()[:-1]))"""


class _TransientError(LinkLostError):
    """A response was corrupt or missing, and a retry may succeed."""


class RawRepl:
    """The raw REPL of `board`. Nothing is sent until a method is called."""

    def __init__(self, board: Board) -> None:
        self.board = board
        self.is_statement_running = False  # the one given to `start`
        self.retry_count = 0
        self._round_trip_s = 0.0  # of sending the loader
        self._has_loader = False

    @property
    def timeout_s(self) -> float:
        """The longest silence that a command may cause, in seconds."""
        return max(_MIN_TIMEOUT_S, _TIMEOUT_ROUND_TRIPS * self._round_trip_s)

    def interrupt(self) -> None:
        """Stop the running program and enter the raw REPL. The program's variables remain."""
        # A timer or a thread keeps printing until a soft reset, so silence cannot be required.
        self._enter_raw_mode(require_silence=False)

    def soft_reset(self, *, is_interrupted: bool = False) -> None:
        """Clear the heap, without starting main.py. Pass `is_interrupted` after `interrupt`."""
        if not is_interrupted:
            self.interrupt()
        self.board.write(_CTRL_D)
        with suppress(_TransientError):
            self._read_until(_REBOOT_END, self.timeout_s)  # boot.py may be slow
        self._enter_raw_mode()

    def has_global(self, name: str) -> bool:
        """Return whether the variable `name` exists. This works directly after `interrupt`."""
        for _ in range(_MAX_TIMEOUTS):
            self.board.write(f"print([{name!r}in globals()])".encode() + _CTRL_D)
            with suppress(_TransientError):
                output = self._read_until(_COMMAND_END, self.timeout_s)
                if b"[True]" in output or b"[False]" in output:
                    return b"[True]" in output
            self.interrupt()
        return False

    def resume_program(self) -> None:
        """Soft-reset a physical board into its main.py, if the board is still reachable."""
        if self.board.is_simulated:
            return
        self._has_loader = False
        with suppress(BoardError):
            for keys in _CTRL_C, _CTRL_B + _CTRL_D:
                self.board.write(keys)
                self._drain_output()

    def run(self, source: str, data: bytes = b"") -> Any:
        """Execute `source` with the variable `data` set, and return its variable `result`.

        `source` must be idempotent, since a corrupt response causes a retry. An exception on the
        board is raised as RemoteError.
        """
        timeout_count = 0
        for _ in range(_MAX_ATTEMPTS):
            start_s = self.board.get_time_s()
            try:
                if not self._has_loader:
                    self._send_loader()
                result, exception = self._execute_command(source.encode() + b"\0" + data)
            except _TransientError as error:
                self._has_loader, last_error = False, error
                self.retry_count += 1
                timeout_count += self.board.get_time_s() - start_s > self.timeout_s
                if timeout_count == _MAX_TIMEOUTS:
                    break
                continue
            if exception:
                raise RemoteError(*exception)
            return result
        raise LinkLostError(f"{last_error} Try another cable or USB socket.")

    def read_chunks(self, get_source: Callable[[int, int], str], max_chunk_bytes: int) -> bytes:
        """Concatenate the bytes that the code `get_source(offset, size)` assigns to `d`.

        `size` is at most `max_chunk_bytes`, and a shorter chunk ends the data. A retry resends a
        complete chunk, so chunks start small and grow only while there is none.
        """
        data, size = b"", 2 * _MIN_CHUNK_BYTES
        while True:
            previous_retry_count = self.retry_count
            source = f"{get_source(len(data), size)}\nresult=_b.b2a_base64(d).decode();d=None"
            chunk = binascii.a2b_base64(self.run(source))
            data += chunk
            if len(chunk) < size:
                return data
            was_retried = self.retry_count > previous_retry_count
            size = _MIN_CHUNK_BYTES if was_retried else min(max_chunk_bytes, 2 * size)

    def start(self, statement: str) -> None:
        """Start `statement`, which owns the console until Ctrl-C. It is sent with no checksum."""
        if not self._has_loader:
            self._enter_raw_mode()
        self._has_loader, self.is_statement_running = False, True
        self.board.write(statement.encode() + _CTRL_D)

    def _enter_raw_mode(self, require_silence: bool = True) -> None:
        """Repeat Ctrl-C and Ctrl-A until the prompt arrives; with `require_silence`, alone."""
        self._has_loader = self.is_statement_running = False
        start_s = self.board.get_time_s()
        timeout_s = INTERRUPT_TIMEOUT_S + self.timeout_s - _MIN_TIMEOUT_S
        prompt_timeout_s, output, was_reopened = 0.05, b"", False
        while self.board.get_time_s() < start_s + timeout_s:
            try:
                # Ctrl-C makes a board discard its queued input, so Ctrl-A is sent separately.
                self.board.write(b"\r" + _CTRL_C)
                output += self._drain_output(1 if require_silence else 0.1)
                self.board.write(b"\r" + _CTRL_A)
                response = self._read_prompt(prompt_timeout_s)
                if _RAW_PROMPT in response and not require_silence:
                    return
                if response.endswith(_RAW_PROMPT) and not self._drain_output(1):
                    return
            except LinkLostError:  # a board with native USB drops its port when it resets
                if was_reopened:
                    raise
                self.board.reopen(INTERRUPT_TIMEOUT_S)
                start_s, prompt_timeout_s, was_reopened = self.board.get_time_s(), 0.05, True
                continue
            output, prompt_timeout_s = output + response, min(1.0, prompt_timeout_s * 2)
            if BUSY_MARKER.encode() in output:  # an interrupted install is being completed
                timeout_s = max(timeout_s, _BUSY_TIMEOUT_S)
        if output:
            raise LinkLostError(
                f"{self.board.name} sends data, but gives no MicroPython prompt. The line may be "
                "too noisy: try another cable. If the board runs other firmware, use "
                "`pinceptron flash --firmware`."
            )
        raise LinkLostError(
            f"{self.board.name} does not answer. Reset the board; if it has no MicroPython, use "
            f"`pinceptron flash --firmware`. {WAKE_HINT}"
        )

    def _read_prompt(self, timeout_s: float) -> bytes:
        """Read until the raw prompt has arrived, or for `timeout_s` in total."""
        deadline, output = self.board.get_time_s() + timeout_s, b""
        while _RAW_PROMPT not in output and (remaining_s := deadline - self.board.get_time_s()) > 0:
            output += self.board.read(remaining_s)
        return output

    def _drain_output(self, timeout_s: float = 0.3) -> bytes:
        """Read until the console is idle, or for `timeout_s`, and return the end of the output."""
        idle_s = 0.004 if self.board.is_simulated else 0.03
        deadline, output = self.board.get_time_s() + timeout_s, b""
        while self.board.get_time_s() < deadline and (data := self.board.read(idle_s)):
            output = output[-200:] + data
        return output

    def _send_loader(self) -> None:
        self._enter_raw_mode()
        start_s = self.board.get_time_s()
        self.board.write(_LOADER.encode() + _CTRL_D)
        output = self._read_until(_COMMAND_END, 2 * self.timeout_s)
        if not output.endswith(b"OK\x04\x04>"):
            raise self._create_error(output)
        self._round_trip_s = self.board.get_time_s() - start_s
        output = self._send_payload(f"exec(_get({len(_RUNNER)}))", _RUNNER)
        if b"has no attribute 'crc32'" in output:
            raise BoardError(
                f"The MicroPython on {self.board.name} is too old; 1.23 or later is needed. "
                "Install it with `pinceptron flash --firmware`."
            )
        if not output.endswith(b"\x04\x04>"):
            raise self._create_error(output)
        self._has_loader = True

    def _execute_command(self, command: bytes) -> Any:
        """Return [result, exception] for `command`, which is source and data with a NUL between."""
        output = self._send_payload(f"_run({len(command)},{binascii.crc32(command)})", command)
        if match := _RESULT.search(output):
            with suppress(ValueError):
                result = binascii.a2b_base64(match[2])
                if binascii.crc32(result) == int(match[1]):
                    return json.loads(result)
        raise self._create_error(output)

    def _send_payload(self, statement: str, payload: bytes) -> bytes:
        """Run `statement`, send the lines of `payload` that it requests, and return its output."""
        self.board.write(statement.encode() + _CTRL_D)
        line, output = b"\n", b""
        for _ in range(30 + 3 * len(payload) // _LINE_BYTES):
            output = self._read_until(_LINE_REQUEST_OR_END, self.timeout_s)
            if memory_error := _OUT_OF_MEMORY.search(output):
                raise RemoteError("MemoryError", memory_error[1].decode())
            if _COMMAND_END.search(output):
                break
            if requested_offsets := re.findall(rb"<(\d{1,7})>", output):
                offset = int(requested_offsets[-1])
                chunk = payload[offset : offset + _LINE_BYTES]
                line = binascii.b2a_base64(chunk + struct.pack("<I", binascii.crc32(chunk, offset)))
            self.board.write(line)
        return output

    def _read_until(self, pattern: re.Pattern[bytes], timeout_s: float) -> bytes:
        """Read until `pattern` matches. `timeout_s` bounds each silence, not the total time."""
        output = b""
        while not pattern.search(output):
            is_busy = output.rstrip().endswith(BUSY_MARKER.encode())
            data = self.board.read(max(timeout_s, _BUSY_TIMEOUT_S) if is_busy else timeout_s)
            if not data or len(output) > _MAX_RESPONSE_BYTES:
                raise self._create_error(output)
            output += data
        return output

    def _create_error(self, output: bytes) -> _TransientError:
        symptom = f"sent a corrupt response ({output[-60:]!r})" if output else "stopped answering"
        return _TransientError(f"{self.board.name} {symptom}.")
