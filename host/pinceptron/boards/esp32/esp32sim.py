"""One esp32sim process, from power-on to power-off, in lockstep with the host.

The emulator runs only between two exchanges on a loopback socket, so the host owns its clock.
Messages are those of esp32sim's docs/socket-board.md, with times in nanoseconds since power-on.
"""

import json
import re
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from ...errors import BoardError
from .chips import EmulatedChip

type Message = dict[str, Any]

_WALL_TIMEOUT_S = 120  # for one exchange; it only detects a hung emulator
_ACCEPT_POLL_S = 0.1
_EVENT_LATENCY_NS = 200_000  # the longest delay between an output and the end of its step
_MIN_STEP_NS = 10_000  # esp32sim takes no shorter one
_MAX_STEP_NS = 100_000_000  # bounds the wall time for which KeyboardInterrupt is deferred
_LINK_STEP_NS = 1_000_000
_LINK_MAGIC = b"ESPLINK1"
# The pipe closes however the host dies, and then the shell terminates the emulator.
_ORPHAN_GUARD = 'read _; kill "$0"'


class Simulation(ABC):
    """Runs `chip` on the flash image in `flash_path`, with further command-line `arguments`."""

    network_mode = "none"  # "nat" would relay the firmware's traffic to the host's network

    def __init__(self, chip: EmulatedChip, flash_path: Path, arguments: list[str]) -> None:
        self.time_ns = 0
        self._chip = chip
        self._log_path = flash_path.with_name("esp32sim.log")
        self._resources = ExitStack()
        command = ["esp32sim", "--chip", chip.name, "--boot", "rom", "--net", self.network_mode]
        command += ["--rom", str(chip.rom.fetch_file()), "--flash-file", str(flash_path)]
        command += ["--flash-mb", str(flash_path.stat().st_size >> 20)]
        command += ["--console", "none", "--no-dump", *arguments]
        try:
            self._start_process(command)
            self._perform_handshake()
        except BaseException as error:
            self._resources.close()
            if isinstance(error, OSError):
                raise self._create_error(error) from None
            raise

    def run_step(self, inputs: list[Message], until_ns: int) -> list[Message]:
        """Apply `inputs`, run to `until_ns` or to soon after an output, and return the outputs."""
        try:
            return self._exchange_messages(inputs, until_ns)
        except OSError as error:
            raise self._create_error(error) from None

    def stop(self) -> None:
        """End the process, which writes the flash image back."""
        with self._resources:
            self._process.terminate()
            with suppress(OSError, subprocess.TimeoutExpired):
                self._run_to_exit()
                self._process.wait(_WALL_TIMEOUT_S)

    def _find_port(self, pattern: str) -> int:
        """Return the loopback port that follows `pattern` in the emulator's log."""
        match = re.search(rf"{pattern}\S*127\.0\.0\.1:(\d+)", self._read_log())
        if not match:
            raise self._create_error(f"its log has no port for {pattern!r}")
        return int(match[1])

    @abstractmethod
    def _get_link_arguments(self, address: str) -> list[str]: ...

    @abstractmethod
    def _perform_handshake(self) -> None: ...

    @abstractmethod
    def _exchange_messages(self, inputs: list[Message], until_ns: int) -> list[Message]: ...

    @abstractmethod
    def _run_to_exit(self) -> None: ...

    def _start_process(self, command: list[str]) -> None:
        with socket.create_server(("127.0.0.1", 0)) as server, self._log_path.open("wb") as log:
            command += self._get_link_arguments(f"127.0.0.1:{server.getsockname()[1]}")
            self._process = self._spawn_process(command, stdin=subprocess.DEVNULL, stderr=log)
            self._spawn_process(
                ["/bin/sh", "-c", _ORPHAN_GUARD, str(self._process.pid)], subprocess.PIPE
            )
            self._socket = self._resources.enter_context(self._accept_connection(server))
        self._socket.settimeout(_WALL_TIMEOUT_S)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._reader = self._resources.enter_context(self._socket.makefile("rb"))

    def _spawn_process(
        self, command: list[str], stdin: int, stderr: Any = subprocess.DEVNULL
    ) -> subprocess.Popen[bytes]:
        # In a session of its own, it does not get the terminal's Ctrl-C.
        process = subprocess.Popen(
            command, stdin=stdin, stdout=subprocess.DEVNULL, stderr=stderr, start_new_session=True
        )
        self._resources.enter_context(process)
        self._resources.callback(process.kill)
        return process

    def _accept_connection(self, server: socket.socket) -> socket.socket:
        server.settimeout(_ACCEPT_POLL_S)
        deadline = time.monotonic() + _WALL_TIMEOUT_S
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(TimeoutError):
                return server.accept()[0]
        raise ConnectionError("it did not connect")

    def _read_log(self) -> str:
        return self._log_path.read_text(encoding="utf-8", errors="replace")

    def _create_error(self, cause: object) -> BoardError:
        log_tail = " ".join(self._read_log().splitlines()[-3:])[-500:]
        return BoardError(
            f"esp32sim failed on {self._chip.board_name} ({cause}). It needs version 0.5 or "
            f"later, and images for this chip. Its log ends: {log_tail}"
        )


class SocketBoardSimulation(Simulation):
    """Carries the UARTs and GPIO over `--board tcp:`. Runs repeat exactly."""

    def _get_link_arguments(self, address: str) -> list[str]:
        return ["--board", f"tcp:{address}"]

    def _perform_handshake(self) -> None:
        self._receive_message()
        hello = {"type": "hello", "version": 1, "name": "pinceptron", "quiet_until": _MIN_STEP_NS}
        pins = list(range(self._chip.pin_count))
        self._send_messages([hello | {"latency": _EVENT_LATENCY_NS, "gpio": pins}])
        self._receive_until_sync()

    def _exchange_messages(self, inputs: list[Message], until_ns: int) -> list[Message]:
        step_ns = min(max(until_ns - self.time_ns, _MIN_STEP_NS), _MAX_STEP_NS)
        messages = [message | {"t": self.time_ns} for message in inputs]
        self._send_messages([*messages, {"type": "done", "quiet_until": self.time_ns + step_ns}])
        return self._receive_until_sync()

    def _run_to_exit(self) -> None:
        """It polls for the signal every 2**24 cycles, and saves nothing if the socket closes."""
        self._send_messages([{"type": "done", "quiet_until": None, "latency": None}])
        self._reader.read()

    def _send_messages(self, messages: list[Message]) -> None:
        self._socket.sendall("".join(f"{json.dumps(message)}\n" for message in messages).encode())

    def _receive_message(self) -> Message:
        if not (line := self._reader.readline()):
            raise ConnectionError("it exited")
        return json.loads(line)

    def _receive_until_sync(self) -> list[Message]:
        outputs = []
        while (message := self._receive_message())["type"] != "sync":
            outputs.append(message)
        self.time_ns = message["t"]
        return outputs


class UartLinkSimulation(Simulation):
    """For a chip without a socket board. It carries UART0 alone, over `--uart-tcp`.

    The host acts as the peer of `--uart1-link`, whose exchange every millisecond is the clock.
    """

    def _get_link_arguments(self, address: str) -> list[str]:
        return ["--uart1-link", f"connect:{address}", "--uart-tcp", "127.0.0.1:0"]

    def _perform_handshake(self) -> None:
        self._reader.read(len(_LINK_MAGIC))
        console = socket.create_connection(("127.0.0.1", self._find_port("UART0 on tcp ")))
        self._console = self._resources.enter_context(console)
        self._console.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.sendall(_LINK_MAGIC)
        self._receive_frame()

    def _exchange_messages(self, inputs: list[Message], until_ns: int) -> list[Message]:
        for message in inputs:
            self._console.sendall(bytes.fromhex(message["data"]))
        self._socket.sendall(bytes(4))
        self._receive_frame()
        try:
            data = self._console.recv(1 << 16, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return []
        return [{"type": "uart_tx", "t": self.time_ns, "port": 0, "data": data.hex()}]

    def _run_to_exit(self) -> None:
        """It polls for the signal while it waits for a frame."""

    def _receive_frame(self) -> None:
        if not (header := self._reader.read(4)):
            raise ConnectionError("it exited")
        self._reader.read(int.from_bytes(header, "little"))
        self.time_ns += _LINK_STEP_NS
