"""Thumb for ARMv6-M, which every Cortex-M runs: the RP2040, and the RP2350's Arm cores."""

import struct

from .emitter import Emitter, count_trailing_zeros
from .ir import ACCESS_BYTES, ARITHMETIC, COMMUTATIVE, Instruction

_SCRATCH = 12  # never allocated
_SHIFTS = {"shl": 0x0000, "shr": 0x0800, "sar": 0x1000}
_TWO_REGISTERS = {
    "and": 0x4000,
    "xor": 0x4040,
    "shl": 0x4080,
    "shr": 0x40C0,
    "sar": 0x4100,
    "or": 0x4300,
    "mul": 0x4340,
}
# The opcodes with an immediate offset and with an index register
_ACCESSES = {
    "store32": (0x6000, 0x5000),
    "store16": (0x8000, 0x5200),
    "store8": (0x7000, 0x5400),
    "load32": (0x6800, 0x5800),
    "load16": (0x8800, 0x5A00),
    "load8": (0x7800, 0x5C00),
    "load16s": (0x8800, 0x5E00),  # the first is `ldrh`, and needs a `sxth`
}
_CONDITIONS = {"eq": 0, "ne": 1, "geu": 2, "ltu": 3, "ge": 10, "lt": 11}
_FLAG_CONDITIONS = {"eq": 0, "ne": 1, "lt": 4, "ge": 5}  # mi and pl, which ignore an overflow
_EXTENSIONS = {255: 0xB2C0, 65535: 0xB280}  # uxtb and uxth, by their masks


def _pack(*halfwords: int) -> bytes:
    return struct.pack(f"<{len(halfwords)}H", *halfwords)


def _encode_fields(opcode: int, low: int, middle: int, high: int = 0) -> bytes:
    return _pack(opcode | high << 6 | middle << 3 | low)


def _encode_move(result: int, source: int) -> bytes:
    return b"" if result == source else _pack(0x4600 | (result & 8) << 4 | source << 3 | result & 7)


def _encode_add(result: int, source: int, value: int) -> bytes:
    if abs(value) < 8:
        return _encode_fields(0x1E00 if value < 0 else 0x1C00, result, source, abs(value))
    opcode = 0x3800 if value < 0 else 0x3000
    return _encode_move(result, source) + _pack(opcode | result << 8 | abs(value))


class ThumbEmitter(Emitter):
    parameter_registers = argument_registers = volatile_registers = (0, 1, 2, 3)
    call_register = _SCRATCH
    preserved_registers = (4, 5, 6, 7)
    code_address_tag = 1
    has_indexed_access = True

    @staticmethod
    def accepts_immediate(operation: str, value: int) -> bool:
        if operation in ACCESS_BYTES:
            return 0 <= value < 32 * ACCESS_BYTES[operation]
        if operation in _CONDITIONS:
            return 0 <= value < 256
        if operation == "and":
            return value > 0 and value & value + 1 == 0
        return operation in _SHIFTS or (operation == "add" and abs(value) < 256)

    @staticmethod
    def encode_constant(result: int, value: int) -> bytes:
        encode = ThumbEmitter.encode_constant
        if 0 <= value < 256:
            return _pack(0x2000 | result << 8 | value)  # movs
        if value < 0:
            return encode(result, ~value) + _encode_fields(0x43C0, result, result)  # mvns
        shift = count_trailing_zeros(value)
        if shift >= 8 or value >> shift < 256:
            return encode(result, value >> shift) + _encode_fields(0, result, result, shift)  # lsls
        low = -1 if value & 511 == 511 and value < (1 << 31) - 1 else value & 255
        return encode(result, value - low) + _encode_add(result, result, low)

    @staticmethod
    def fuse_instructions(previous: Instruction, current: Instruction) -> Instruction:
        """Arithmetic compares its result with 0. A branch without sources uses those flags."""
        is_extension = previous.operation == "and" and previous.immediate in _EXTENSIONS
        if previous.operation not in ARITHMETIC or is_extension:
            return current
        tests_result = current.sources == (previous.result,) and current.immediate == 0
        is_fused = tests_result and current.operation in _FLAG_CONDITIONS
        return current._replace(sources=()) if is_fused else current

    def encode_prologue(self) -> bytes:
        return self._transfer_saved_registers(0xB500) + self._adjust_stack(0xB080)  # push, sub

    def encode_epilogue(self) -> bytes:
        return self._adjust_stack(0xB000) + self._transfer_saved_registers(0xBD00)  # add, pop

    def _adjust_stack(self, opcode: int) -> bytes:
        padding = (self.slot_count + len(self.saved_registers) + 1) % 2  # to eight bytes
        return _pack(opcode | word_count) if (word_count := self.slot_count + padding) else b""

    def _transfer_saved_registers(self, opcode: int) -> bytes:
        return _pack(opcode | sum(1 << register for register in self.saved_registers))

    def encode_call(self, register: int) -> bytes:
        return _pack(0x4780 | register << 3)  # blx

    def encode_arithmetic(self, instruction: Instruction) -> bytes:
        operation, result, sources, value, _ = instruction
        match operation, *sources:
            case ("slot_address",):
                return _pack(0xA800 | result << 8 | value)
            case "move", int(source):
                return _encode_move(result, source)
            case "negate", int(source):
                return _encode_fields(0x4240, result, source)
            case "add", int(source):
                return _encode_add(result, source, value)
            case "and", int(source) if value in _EXTENSIONS:
                return _encode_fields(_EXTENSIONS[value], result, source)
            case "and", int(source):
                shift = 32 - value.bit_length()
                shifted = _encode_fields(_SHIFTS["shl"], result, source, shift)
                return shifted + _encode_fields(_SHIFTS["shr"], result, result, shift)
            case _, int(source):
                return _encode_fields(_SHIFTS[operation], result, source, value)
        left, right = (
            sources[::-1] if operation in COMMUTATIVE and sources[1] == result else sources
        )
        if operation in ("add", "sub"):
            return _encode_fields(0x1800 if operation == "add" else 0x1A00, result, left, right)
        opcode = _TWO_REGISTERS[operation]
        if result != right or result == left:
            return _encode_move(result, left) + _encode_fields(opcode, result, right)
        # The result replaces a shift count, so shift `left` in place and then restore it.
        shifted = _encode_move(_SCRATCH, left) + _encode_fields(opcode, left, right)
        return shifted + _encode_move(result, left) + _encode_move(left, _SCRATCH)

    def encode_access(
        self, operation: str, value: int, base: tuple[int, ...], offset: int
    ) -> bytes:
        if not base:
            return _pack((0x9800 if operation == "load32" else 0x9000) | value << 8 | offset // 4)
        with_offset, with_index = _ACCESSES[operation]
        if len(base) == 2:
            return _encode_fields(with_index, value, *base)
        access = _encode_fields(with_offset, value, base[0], offset // ACCESS_BYTES[operation])
        return access + _encode_fields(0xB200, value, value) if operation == "load16s" else access

    def encode_jump(self, distance: int) -> bytes:
        offset = distance - 4 >> 1
        if -1024 <= offset < 1024:
            return _pack(0xE000 | offset & 2047)
        return _pack(0xF000 | offset >> 11 & 2047, 0xF800 | offset & 2047)  # bl, as lr is saved

    def encode_branch(self, instruction: Instruction, distance: int) -> bytes | None:
        condition, _, sources, value, _ = instruction
        offset = distance - (6 if sources else 4) >> 1
        if not -128 <= offset < 128:
            return None
        if not sources:
            return _pack(0xD000 | _FLAG_CONDITIONS[condition] << 8 | offset & 255)
        left, *right = sources
        compare = 0x4280 | right[0] << 3 | left if right else 0x2800 | left << 8 | value
        return _pack(compare, 0xD000 | _CONDITIONS[condition] << 8 | offset & 255)
