"""What the instruction sets share: calls, parallel moves and branch relaxation."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from itertools import accumulate, pairwise
from typing import ClassVar

from .ir import ACCESS_BYTES, INVERSE_CONDITION, Instruction, UnsupportedError

_MAX_SLOT_COUNT = 120  # Thumb adjusts its stack pointer by at most 127 words


class Emitter(ABC):
    """Encodes one function, given its `slot_count` frame words and its `used_registers`.

    The `encode` methods take instructions whose registers are the machine's.
    """

    parameter_registers: ClassVar[tuple[int, ...]]  # as a callee sees them
    argument_registers: ClassVar[tuple[int, ...]]  # as a caller does; the first holds the result
    call_register: ClassVar[int]  # holds the callee's address
    volatile_registers: ClassVar[tuple[int, ...]]  # in order of preference, as are the next
    preserved_registers: ClassVar[tuple[int, ...]]
    code_address_tag = 0  # is added to the address of a function to call it
    has_add_shifted = has_indexed_access = False

    def __init__(self, slot_count: int, used_registers: set[int]) -> None:
        self.slot_count = slot_count
        self.saved_registers = sorted(used_registers.intersection(self.preserved_registers))

    @staticmethod
    @abstractmethod
    def accepts_immediate(operation: str, value: int) -> bool:
        """Return whether `value` can be the immediate of `operation`."""

    @staticmethod
    @abstractmethod
    def encode_constant(result: int, value: int) -> bytes:
        """Return code that sets the register `result` to `value`."""

    @staticmethod
    def fuse_instructions(previous: Instruction, current: Instruction) -> Instruction:
        """Return `current`, or a cheaper form that relies on `previous` having just run."""
        return current

    @abstractmethod
    def encode_prologue(self) -> bytes: ...

    @abstractmethod
    def encode_epilogue(self) -> bytes: ...

    @abstractmethod
    def encode_call(self, register: int) -> bytes: ...

    @abstractmethod
    def encode_arithmetic(self, instruction: Instruction) -> bytes:
        """Encode a move, a `slot_address` or any arithmetic."""

    @abstractmethod
    def encode_access(
        self, operation: str, value: int, base: tuple[int, ...], offset: int
    ) -> bytes:
        """Load or store `value` at `offset` from the sum of `base`, or from the stack pointer."""

    @abstractmethod
    def encode_jump(self, distance: int) -> bytes:
        """Jump `distance` bytes from the start of this code."""

    @abstractmethod
    def encode_branch(self, instruction: Instruction, distance: int) -> bytes | None:
        """Branch `distance` bytes from the start of this code. Return None if that is too far."""

    @classmethod
    def assemble(
        cls,
        code: list[tuple[Instruction, frozenset[int]]],
        registers: Mapping[int, int],
        slot_count: int,
    ) -> bytes:
        """Return the machine code of an allocator's `code`, `registers` and `slot_count`."""
        items = [
            expanded
            for item, live in code
            for expanded in cls._expand(item, live, registers, slot_count)
        ]
        items[1:] = [cls.fuse_instructions(*pair) for pair in pairwise(items)]
        slot_count = max([slot_count, *(i.immediate + 1 for i in items if "slot" in i.operation)])
        if slot_count > _MAX_SLOT_COUNT:
            raise UnsupportedError(f"a frame of {slot_count} words")
        emitter = cls(slot_count, set(registers.values()))

        # Branches start at size 0 and only grow, so this converges.
        chunks = [b"" if item.label else emitter._encode(item) for item in items]
        labels = {
            item.label: index for index, item in enumerate(items) if item.operation == "label"
        }
        branches = [i for i, item in enumerate(items) if item.label and item.operation != "label"]
        previous_offsets = None
        while (offsets := [0, *accumulate(map(len, chunks))]) != previous_offsets:
            previous_offsets = offsets
            for index in branches:
                distance = offsets[labels[items[index].label]] - offsets[index]
                chunks[index] = emitter._encode_transfer(items[index], distance)
        return emitter.encode_prologue() + b"".join(chunks)

    @classmethod
    def _expand(
        cls, item: Instruction, live: frozenset[int], registers: Mapping[int, int], free_slot: int
    ) -> Iterator[Instruction]:
        """Substitute machine registers in `item`, and add the moves of the calling convention."""
        sources = tuple(registers[name] for name in item.sources)
        result = registers.get(item.result, 0)
        if item.operation == "return":
            yield from _order_moves({cls.parameter_registers[0]: sources[0]})
        if item.operation != "call":
            yield item._replace(result=result, sources=sources)
            return
        *arguments, address = sources
        clobbered = {registers[name] for name in live - {item.result}} - {*cls.preserved_registers}
        slots = list(enumerate(sorted(clobbered), free_slot))
        moves = dict(zip(cls.argument_registers, arguments, strict=False))
        if address in moves:
            moves[cls.call_register], address = address, cls.call_register
        yield from (Instruction("store_slot", 0, (register,), slot) for slot, register in slots)
        yield from _order_moves(moves)
        yield Instruction("call", 0, (address,))
        if item.result in live:
            yield from _order_moves({result: cls.argument_registers[0]})
        yield from (Instruction("load_slot", register, (), slot) for slot, register in slots)

    def _encode(self, item: Instruction) -> bytes:
        operation, result, sources, immediate, _ = item
        match operation:
            case "loop" | "end_loop" | "parameter" | "unreachable":
                return b""
            case "move" if sources == (result,):
                return b""
            case "constant":
                return self.encode_constant(result, immediate)
            case "call":
                return self.encode_call(*sources)
            case "return":
                return self.encode_epilogue()
            case "load_slot":
                return self.encode_access("load32", result, (), 4 * immediate)
            case "store_slot":
                return self.encode_access("store32", sources[0], (), 4 * immediate)
            case _ if operation not in ACCESS_BYTES:
                return self.encode_arithmetic(item)
            case _ if operation.startswith("load"):
                return self.encode_access(operation, result, sources, immediate)
        return self.encode_access(operation, sources[0], sources[1:], immediate)

    def _encode_transfer(self, item: Instruction, distance: int) -> bytes:
        if item.operation == "jump":
            return self.encode_jump(distance)
        if encoded := self.encode_branch(item, distance):
            return encoded
        inverse = item._replace(operation=INVERSE_CONDITION[item.operation])
        branch_bytes = len(self.encode_branch(inverse, 0) or b"")
        jump = self.encode_jump(distance - branch_bytes)
        return (self.encode_branch(inverse, branch_bytes + len(jump)) or b"") + jump


def _order_moves(moves: dict[int, int]) -> Iterator[Instruction]:
    """Yield the equivalent of the simultaneous `moves`, which maps destinations to sources."""
    while moves := {result: source for result, source in moves.items() if result != source}:
        result = next((register for register in moves if register not in moves.values()), None)
        if result is not None:
            yield Instruction("move", result, (moves.pop(result),))
            continue
        first, second = moves.popitem()  # only cycles remain: swap two registers
        for pair in (first, second), (second, first), (first, second):
            yield Instruction("xor", pair[0], pair)
        moves = {result: second if source == first else source for result, source in moves.items()}


def count_trailing_zeros(value: int) -> int:
    """Return the index of the lowest set bit of `value`, which must not be 0."""
    return (value & -value).bit_length() - 1
