# mypy: ignore-errors
"""I2C, whose targets are in a file with the layout of the host's `I2CBus`."""

import errno
import os

_REGISTER_COUNT = 256

_file = open(os.getenv("PINS") + ".i2c", "r+b")  # noqa: SIM115
_target = bytearray(1 + _REGISTER_COUNT)
_selected_registers = bytearray(128)


def _latch_target(address: int) -> bool:
    """Snapshot the target's registers, so that a read is atomic. Return whether it is present."""
    _file.seek(address * len(_target))
    return bool(_file.readinto(_target) and _target[0])


def _start_transfer(address: int) -> None:
    if not _latch_target(address):
        raise OSError(errno.EIO)


def _select_register(address: int, register: int, address_bits: int) -> None:
    if address_bits != 8:
        raise NotImplementedError(f"a mock I2C device has addrsize=8, not {address_bits}")
    _selected_registers[address] = register


class I2C:
    """Every bus reaches every target."""

    def __init__(self, *number_or_pins: object, **pins_and_speed: object) -> None:
        pass

    init = __init__

    def scan(self) -> "list[int]":
        return [address for address in range(8, 120) if _latch_target(address)]

    def writeto(self, address: int, data: bytes, stop: bool = True) -> int:
        _start_transfer(address)
        if data:
            _selected_registers[address] = data[0]
        for index in range(1, len(data)):
            _file.seek(address * len(_target) + 1 + _selected_registers[address])
            _file.write(data, index, 1)
            _selected_registers[address] = (_selected_registers[address] + 1) % _REGISTER_COUNT
        return len(data)

    def writevto(self, address: int, buffers: "list[bytes]", stop: bool = True) -> int:
        return self.writeto(address, b"".join(map(bytes, buffers)))

    def readfrom_into(self, address: int, buffer: bytearray, stop: bool = True) -> None:
        _start_transfer(address)
        for index in range(len(buffer)):
            buffer[index] = _target[1 + _selected_registers[address]]
            _selected_registers[address] = (_selected_registers[address] + 1) % _REGISTER_COUNT

    def readfrom(self, address: int, count: int, stop: bool = True) -> bytes:
        buffer = bytearray(count)
        self.readfrom_into(address, buffer)
        return bytes(buffer)

    def writeto_mem(self, address: int, register: int, data: bytes, *, addrsize: int = 8) -> None:
        _select_register(address, register, addrsize)
        self.writeto(address, bytes([register]) + data)

    def readfrom_mem_into(
        self, address: int, register: int, buffer: bytearray, *, addrsize: int = 8
    ) -> None:
        _select_register(address, register, addrsize)
        self.readfrom_into(address, buffer)

    def readfrom_mem(self, address: int, register: int, count: int, *, addrsize: int = 8) -> bytes:
        _select_register(address, register, addrsize)
        return self.readfrom(address, count)
