"""Appends instructions, folding constants and selecting the operand forms that a target has."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

from .emitter import Emitter
from .ir import (
    ACCESS_BYTES,
    COMMUTATIVE,
    INVERSE_CONDITION,
    Code,
    Instruction,
    UnsupportedError,
    wrap_int32,
)

_UINT32_MASK = (1 << 32) - 1
_EVALUATORS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "sar": operator.rshift,
    "shr": lambda left, right: (left & _UINT32_MASK) >> right,
    "eq": operator.eq,
    "lt": operator.lt,
    "ltu": lambda left, right: left & _UINT32_MASK < right & _UINT32_MASK,
}


@dataclass(frozen=True)
class Register:
    """A virtual register. A temporary has its definition, which patterns match on.

    That is sound because a temporary is used only within the expression that computes it, where
    no variable changes.
    """

    number: int
    operation: str = ""
    operands: tuple[Operand, ...] = ()


type Operand = Register | int


def _is_low_mask(value: int) -> bool:
    return value > 0 and value & value + 1 == 0


class Builder:
    """Builds the `code` of one function for the instruction set of `target`."""

    def __init__(self, target: type[Emitter]) -> None:
        self.target, self.slot_count = target, 0
        self.code: Code = []
        self._numbers = count(1)

    def create_variable(self) -> Register:
        return Register(next(self._numbers))

    def create_label(self) -> int:
        return next(self._numbers)

    def allocate_slots(self, word_count: int) -> int:
        """Reserve `word_count` words of the stack frame, and return the index of the first."""
        self.slot_count += word_count
        return self.slot_count - word_count

    def emit(self, operation: str, *sources: Operand, immediate: int = 0, label: int = 0) -> None:
        """Append an instruction that has no result."""
        numbers = tuple(map(self._materialize, sources))
        self.code.append(Instruction(operation, 0, numbers, immediate, label))

    def compute(self, operation: str, *sources: Operand, immediate: int = 0) -> Register:
        """Append an instruction, and return its result."""
        numbers = tuple(map(self._materialize, sources))
        self.code.append(Instruction(operation, result := next(self._numbers), numbers, immediate))
        return Register(result)

    def assign(self, variable: Register, value: Operand) -> Register:
        """Copy `value` to `variable`, and return that."""
        if isinstance(value, int):
            self.code.append(Instruction("constant", variable.number, (), wrap_int32(value)))
        else:
            self.code.append(Instruction("move", variable.number, (value.number,)))
        return variable

    def copy(self, value: Operand) -> Register:
        """Return a new variable that is initialized to `value`."""
        return self.assign(self.create_variable(), value)

    def apply(self, operation: str, left: Operand, right: Operand) -> Operand:
        """Return the result of the arithmetic `operation` on `left` and `right`."""
        if operation in ("shl", "shr", "sar") and isinstance(right, int) and not 0 <= right < 32:
            raise UnsupportedError(f"a shift by {right}")
        if isinstance(left, int) and operation in COMMUTATIVE:
            left, right = right, left
        match operation, left, right:
            case _, int(first), int(second):
                return wrap_int32(_EVALUATORS[operation](first, second))
            case "sub", 0, _:
                return self.compute("negate", right)
            case "sub", _, int(value):
                return self.apply("add", left, wrap_int32(-value))
            case "mul", _, int(value) if value > 0 and value.bit_count() == 1:
                return self.apply("shl", left, value.bit_length() - 1)
            case (("add" | "or" | "xor" | "shl" | "shr" | "sar"), _, 0):
                return left
            case "add", Register(_, "add", (inner, int(first))), int(second):
                return self.apply("add", inner, wrap_int32(first + second))
            case "sar", Register(_, "shl", (Register(_, "load16", (base, offset)), 16)), 16:
                return self.load("load16s", base, offset)
            case ("add", Register(_, "shl", (index, 1 | 2 | 3 as shift)), Register() as base) | (
                "add",
                Register() as base,
                Register(_, "shl", (index, 1 | 2 | 3 as shift)),
            ) if self.target.has_add_shifted:
                return self.compute("add_shifted", index, base, immediate=shift)
            case _, _, int(value) if self.target.accepts_immediate(operation, value):
                result = self.compute(operation, left, immediate=value)
            case _:
                result = self.compute(operation, left, right)
        return Register(result.number, operation, (left, right))

    def load(self, operation: str, base: Operand, offset: Operand) -> Register:
        """Return the result of the load `operation`, at `offset` bytes from the address `base`."""
        sources, immediate = self._select_address(operation, base, offset)
        result = self.compute(operation, *sources, immediate=immediate)
        return Register(result.number, operation, (base, offset))

    def load_word(self, base: Operand, index: int) -> Register:
        return self.load("load32", base, 4 * index)

    def store(self, operation: str, base: Operand, offset: Operand, value: Operand) -> None:
        """Write `value` with the store `operation`, at `offset` bytes from the address `base`."""
        sources, immediate = self._select_address(operation, base, offset)
        self.emit(operation, value, *sources, immediate=immediate)

    def scale_index(self, index: Operand, item_bytes: int) -> Operand:
        """Return `index` x `item_bytes`. A constant term stays outermost, to become an offset."""
        match index:
            case Register(_, "add", (inner, int(term))):
                scaled = self.apply("mul", inner, item_bytes)
                return self.apply("add", scaled, wrap_int32(term * item_bytes))
        return self.apply("mul", index, item_bytes)

    def branch(self, condition: str, left: Operand, right: Operand, label: int) -> None:
        """Branch to `label` if `left` and `right` satisfy `condition`."""
        is_equality = condition in ("eq", "ne")
        match left, right:
            case int(first), int(second):
                test = condition if condition in _EVALUATORS else INVERSE_CONDITION[condition]
                if _EVALUATORS[test](first, second) == (test == condition):
                    self.emit("jump", label=label)
            case int(), _ if is_equality:
                self.branch(condition, right, left, label)
            case int(value), _ if value not in (-1, (1 << 31) - 1):  # k < x is x >= k + 1
                self.branch(INVERSE_CONDITION[condition], right, value + 1, label)
            case Register(_, "sub", (first, second)), 0 if is_equality:
                self.branch(condition, first, second, label)
            case Register(_, "sar" | "shr", (inner, 31)), 0 if is_equality:
                self.branch("lt" if condition == "ne" else "ge", inner, 0, label)
            case Register(_, "and", (inner, int(mask))), 0 if is_equality and _is_low_mask(mask):
                self.branch(condition, self.apply("shl", inner, 32 - mask.bit_length()), 0, label)
            case _, int(value) if self.target.accepts_immediate(condition, value):
                self.emit(condition, left, immediate=value, label=label)
            case _:
                self.emit(condition, left, right, label=label)

    def _select_address(
        self, operation: str, base: Operand, offset: Operand
    ) -> tuple[tuple[Operand, ...], int]:
        """Return the sources and the immediate of an access at `base` + `offset`."""

        def fits(value: int) -> bool:
            is_aligned = value % ACCESS_BYTES[operation] == 0
            return is_aligned and self.target.accepts_immediate(operation, value)

        match offset:
            case int(value) if fits(value):
                return (base,), value
            case Register(_, "add", (inner, int(value))) if fits(value):
                return (self.apply("add", base, inner),), value
        if self.target.has_indexed_access:
            return (base, offset), 0
        return (self.apply("add", base, offset),), 0

    def _materialize(self, operand: Operand) -> int:
        return (self.copy(operand) if isinstance(operand, int) else operand).number
