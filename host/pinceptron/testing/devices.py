"""Mocks of the devices on a simulated board's I2C bus, SPI bus and UARTs."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ..boards.simulation.buses import I2C_REGISTER_COUNT, I2CBus, SPIBus, UARTLine
from ..errors import InputError

type Registers = Mapping[int, int | bytes]
type Encoder = Callable[..., Registers]  # from one reading's numbers to their registers
type Responder = Callable[[bytes], bytes | None]  # from a request to its response

_SENSOR_ADDRESS = 0x77
_MAX_SENSOR_VALUES = I2C_REGISTER_COUNT // 8
# A Pico board uses these two pins internally, so they cannot conflict with a test's pins.
_SENSOR_SOURCE = """import struct
from machine import I2C, Pin

NAMES = {names!r}
bus = I2C(0, sda=Pin(24), scl=Pin(29))


def read():
    numbers = struct.unpack("<{count}d", bus.readfrom_mem({address}, 0, 8 * {count}))
    return [int(number) if number % 1 == 0 else number for number in numbers]
"""


class RegisterDevice(ABC):
    """8-bit registers. A transfer of several bytes increments the register's address."""

    def __setitem__(self, register: int, value: int | bytes) -> None:
        self._store_bytes(register, bytes([value]) if isinstance(value, int) else bytes(value))

    def update(self, registers: Registers) -> None:
        """Store each value of `registers`, a byte or several, starting at its key."""
        for register, value in registers.items():
            self[register] = value

    @abstractmethod
    def _store_bytes(self, register: int, data: bytes) -> None: ...


class I2CDevice(RegisterDevice):
    """A target at `address` on `bus`, with 256 registers whose initial values are `registers`."""

    def __init__(self, bus: I2CBus, address: int, registers: Registers) -> None:
        self._bus, self._address = bus, address
        self[0] = bytes(I2C_REGISTER_COUNT)
        self.update(registers)
        self.plug()

    def __getitem__(self, register: int) -> int:
        return self._bus.read_registers(self._address)[register]

    def _store_bytes(self, register: int, data: bytes) -> None:
        self._bus.write_registers(self._address, register, data)

    def plug(self) -> None:
        """Connect the device to its bus."""
        self._bus.set_presence(self._address, True)

    def unplug(self) -> None:
        """Disconnect the device, so that the driver's calls raise OSError."""
        self._bus.set_presence(self._address, False)


class SPIDevice(RegisterDevice):
    """A target on `bus`; `BoardHarness.spi` describes the other parameters.

    `transfers` has the bytes that the board sent, one item for each assertion of the chip select.
    """

    def __init__(
        self,
        bus: SPIBus,
        cs: int | None,
        registers: Registers,
        respond: Responder | None,
        address_mask: int,
        read_level: int,
    ) -> None:
        self._bus, self._cs, self.respond = bus, cs, respond
        self._address_mask, self._read_level = address_mask, read_level
        self._registers = bytearray(address_mask + 1)
        self._latched_registers = b""  # so that no transfer mixes two readings
        self._request = bytearray()
        self.transfers: list[bytearray] = []
        self.update(registers)
        self.plug()

    def __getitem__(self, register: int) -> int:
        return self._registers[register & self._address_mask]

    def plug(self) -> None:
        """Connect the device to its bus."""
        self.end_transfer()
        self._bus.targets[self._cs] = self

    def unplug(self) -> None:
        """Disconnect the device, so that the driver reads zeros."""
        self._bus.targets.pop(self._cs, None)

    def get_response(self, byte: int) -> int:
        index = len(self._request)
        if self.respond:
            response = self.respond(bytes([*self._request, byte])) or b""
            return response[index] if index < len(response) else 0
        if index and self._is_reading():
            return self._latched_registers[self._request[0] + index - 1 & self._address_mask]
        return 0

    def accept_byte(self, byte: int) -> None:
        if not self._request:
            self.transfers.append(self._request)
            self._latched_registers = bytes(self._registers)
        elif not self._is_reading():
            self._registers[self._request[0] + len(self._request) - 1 & self._address_mask] = byte
        self._request.append(byte)

    def end_transfer(self) -> None:
        self._request = bytearray()

    def _is_reading(self) -> bool:
        return self._request[0] >> 7 == self._read_level

    def _store_bytes(self, register: int, data: bytes) -> None:
        start = register & self._address_mask
        if not 0 <= register <= 0xFF or start + len(data) > len(self._registers):
            raise ValueError(
                f"{len(data)} bytes at register {register:#x} do not fit "
                f"address_mask={self._address_mask:#x}"
            )
        self._registers[start : start + len(data)] = data


class UARTDevice:
    """The other end of `line`; `BoardHarness.uart` describes `respond` and `terminator`.

    `wait_until(condition, timeout_s, describe_failure)` runs the board.
    """

    def __init__(
        self,
        line: UARTLine,
        respond: Responder | None,
        terminator: bytes,
        wait_until: Callable[[Callable[[], bool], float, Callable[[], str]], None],
    ) -> None:
        self._line, self.respond, self._terminator = line, respond, terminator
        self._wait_until = wait_until
        self._request = bytearray()
        line.on_transmit = self._accept_byte

    def write(self, data: bytes | str) -> None:
        """Send `data` to the program. It stays queued until the program has opened the UART."""
        self._line.enqueue(_encode_text(data))

    def read(self) -> bytes:
        """Return what the program has sent since the last `read` or `expect`, without waiting."""
        return self._consume_bytes(len(self._line.from_board))

    def expect(self, data: bytes | str, within_s: float = 2) -> bytes:
        """Wait up to `within_s` seconds for the program to send `data`, or fail the test.

        Return the unread bytes up to the end of `data`.
        """
        expected, unread = _encode_text(data), self._line.from_board
        self._wait_until(
            lambda: expected in unread,
            within_s,
            lambda: f"the UART sent {bytes(unread[-200:])!r}, and not {expected!r},",
        )
        return self._consume_bytes(unread.index(expected) + len(expected))

    def _consume_bytes(self, count: int) -> bytes:
        data = bytes(self._line.from_board[:count])
        del self._line.from_board[:count]
        return data

    def _accept_byte(self, byte: int) -> None:
        self._request.append(byte)
        if self._request.endswith(self._terminator):
            response = self.respond(bytes(self._request)) if self.respond else None
            if response is not None:
                self.write(response)
            if response is not None or self._terminator:
                self._request.clear()


def _encode_text(data: bytes | str) -> bytes:
    return data.encode() if isinstance(data, str) else data


def write_sensor(path: Path, names: Sequence[str]) -> tuple[int, Encoder]:
    """Write to `path` a driver that reads the values `names`. Return its address and encoder."""
    count = len(names)
    if not 0 < count <= _MAX_SENSOR_VALUES:
        raise InputError(f"A mock sensor reads 1 to {_MAX_SENSOR_VALUES} numbers, not {count}.")
    source = _SENSOR_SOURCE.format(names=list(names), count=count, address=_SENSOR_ADDRESS)
    path.write_text(source, encoding="utf-8")
    return _SENSOR_ADDRESS, lambda *numbers: {0: struct.pack(f"<{count}d", *numbers)}
