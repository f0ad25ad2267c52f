"""Generates the code that deals with MicroPython: arguments, boxed values and runtime calls.

A viper function is the C function `f(function_object, n_args, n_kw, args)`. It reaches the
firmware through `mp_fun_table`, a constant of its module. These layouts are part of .mpy 6.3.
"""

from enum import IntEnum
from typing import NamedTuple

from .builder import Builder, Operand, Register
from .mpy_file import MpyFile

# In the order of their MP_NATIVE_TYPE codes
VIPER_TYPES = ("object", "bool", "int", "uint", "ptr", "ptr8", "ptr16", "ptr32")

_FUNCTION_CONTEXT, _FUNCTION_CODE = 1, 3  # word indices in mp_obj_fun_bc_t
_CONTEXT_GLOBALS, _CONTEXT_NAMES, _CONTEXT_CONSTANTS = 1, 2, 3  # in mp_module_context_t
_SMALL_INT_LIMIT = 1 << 30
_MAX_UNROLLED_ARGUMENTS = 2  # more are converted in a loop, which is smaller


class Entry(IntEnum):
    """Indices in `mp_fun_table`, from py/nativeglue.h."""

    NONE = 0
    FALSE = 1
    TRUE = 2
    UNBOX = 3
    BOX = 4
    SWAP_GLOBALS = 5
    LOAD_GLOBAL = 7
    LOAD_ATTRIBUTE = 9
    LOAD_METHOD = 10
    STORE_ATTRIBUTE = 14
    SUBSCRIPT = 15
    BINARY_OPERATION = 18
    CALL_FUNCTION = 27
    CALL_METHOD = 28
    GET_ITERATOR = 30
    GET_NEXT = 31
    UNPACK = 39
    CHECK_ARGUMENT_COUNT = 44
    FLOOR_DIVIDE = 46
    MODULO = 47


class Value(NamedTuple):
    """An operand and its viper type."""

    operand: Operand
    type_name: str = "int"


class Runtime(Builder):
    """A Builder for a viper function. Call `enter_function` first."""

    def enter_function(
        self, module: MpyFile, parameter_types: list[str], *, is_unrolled: bool = False
    ) -> list[Value]:
        """Check the argument count, and return the arguments as `parameter_types`.

        If `is_unrolled`, each is converted by its own code, which is faster but larger.
        """
        parameters = [self.compute("parameter", immediate=index) for index in range(4)]
        self._function, given_count, keyword_count, arguments = map(self.copy, parameters)
        self._module, count = module, len(parameter_types)
        constants = self.load_word(self.load_module(), _CONTEXT_CONSTANTS)
        self._table = self.load_word(constants, module.function_table_index)

        invalid, valid = self.create_label(), self.create_label()
        self.branch("ne", keyword_count, 0, invalid)
        self.branch("eq", given_count, count, valid)
        self.emit("label", label=invalid)
        signature = count << 17 | count << 1  # the minimum and the maximum count
        self.call(Entry.CHECK_ARGUMENT_COUNT, given_count, keyword_count, signature)
        self.emit("unreachable")
        self.emit("label", label=valid)

        native_count = count - parameter_types.count("object")
        is_looped = native_count > _MAX_UNROLLED_ARGUMENTS and count <= 8 and not is_unrolled
        first_slot = self._unbox_to_slots(arguments, parameter_types) if is_looped else 0
        values = []
        for index, type_name in enumerate(parameter_types):
            if is_looped and type_name not in ("object", "bool"):
                value = Value(self.compute("load_slot", immediate=first_slot + index), type_name)
            else:
                value = self.cast(Value(self.load_word(arguments, index), "object"), type_name)
            values.append(value)
        return values

    def load_module(self) -> Register:
        """Return the function's context, which is also its module object."""
        return self.load_word(self._function, _FUNCTION_CONTEXT)

    def load_name(self, name: str) -> Register:
        """Return the number of the interned string `name`."""
        names = self.load_word(self.load_module(), _CONTEXT_NAMES)
        return self.load("load16", names, 2 * self._module.intern_name(name))

    def load_builtin(self, name: str) -> Register:
        """Return the builtin `name`, which must exist. The caller's globals cannot shadow it."""
        own_globals = self.load_word(self.load_module(), _CONTEXT_GLOBALS)
        previous_globals = self.call(Entry.SWAP_GLOBALS, own_globals)
        builtin = self.call(Entry.LOAD_GLOBAL, self.load_name(name))
        self.call(Entry.SWAP_GLOBALS, previous_globals)
        return builtin

    def load_entry(self, entry: Entry) -> Register:
        return self.load_word(self._table, entry)

    def call(self, entry: Entry, *arguments: Operand) -> Register:
        """Return the result of the firmware's function `entry` on `arguments`."""
        return self.compute("call", *arguments, self.load_entry(entry))

    def cast(self, value: Value, type_name: str) -> Value:
        """Return `value` as `type_name`. Between native types, that changes no bit."""
        if type_name == "object":
            return Value(self.box(value), type_name)
        if value.type_name != "object":
            return Value(value.operand, type_name)
        code = VIPER_TYPES.index(type_name)
        if type_name == "bool":
            return Value(self.call(Entry.UNBOX, value.operand, code), type_name)
        return Value(self._unbox(value.operand, code), type_name)

    def box(self, value: Value) -> Operand:
        """Return `value` as an object."""
        match value:
            case operand, "object":
                return operand
            case int(constant), "bool":
                return self.load_entry(Entry.TRUE if constant else Entry.FALSE)
            case int(constant), "int" if abs(constant) < _SMALL_INT_LIMIT:
                return 2 * constant + 1
            case operand, "bool":
                result, done = self.copy(self.load_entry(Entry.TRUE)), self.create_label()
                self.branch("ne", operand, 0, done)
                self.assign(result, self.load_entry(Entry.FALSE))
                self.emit("label", label=done)
                return result
        operand, done = value.operand, self.create_label()
        result = self.copy(self.apply("add", self.apply("shl", operand, 1), 1))
        self.branch("eq", self.apply("shr", operand, 30), 0, done)
        self.assign(result, self.call(Entry.BOX, operand, VIPER_TYPES.index(value.type_name)))
        self.emit("label", label=done)
        return result

    def store_arguments(self, values: list[Value], reserved_count: int = 0) -> int:
        """Box `values` into new slots, after `reserved_count` others. Return the first's index."""
        first_slot = self.allocate_slots(reserved_count + len(values))
        for slot, value in enumerate(values, first_slot + reserved_count):
            self.emit("store_slot", self.box(value), immediate=slot)
        return first_slot

    def get_slot_address(self, slot: int) -> Register:
        return self.compute("slot_address", immediate=slot)

    def call_object(self, callee: Operand, values: list[Value]) -> Register:
        """Call the object `callee`. Another kernel is entered directly, bypassing the firmware."""
        arguments = self.get_slot_address(self.store_arguments(values))
        address, third = self.copy(self.load_entry(Entry.CALL_FUNCTION)), self.copy(arguments)
        ready = self.create_label()
        self.branch("ne", self.apply("shl", callee, 30), 0, ready)  # it is not a pointer
        self.branch("ne", self.load_word(callee, 0), self.load_word(self._function, 0), ready)
        code = self.load_word(callee, _FUNCTION_CODE)
        self.assign(address, self.apply("add", code, self.target.code_address_tag))
        self.assign(third, 0)  # n_kw, where CALL_FUNCTION takes the arguments
        self.emit("label", label=ready)
        return self.compute("call", callee, len(values), third, arguments, address)

    def call_own_code(self, offset: int, values: list[Value]) -> Register:
        """Call the C function at `offset` bytes into this function's code, on unboxed `values`."""
        code = self.load_word(self._function, _FUNCTION_CODE)
        address = self.apply("add", code, offset + self.target.code_address_tag)
        return self.compute("call", *(value.operand for value in values), address)

    def _unbox(self, boxed: Operand, type_code: Operand) -> Register:
        """Convert a small integer inline, and any other object through the firmware."""
        result, done = self.copy(self.apply("sar", boxed, 1)), self.create_label()
        self.branch("lt", self.apply("shl", boxed, 31), 0, done)
        self.assign(result, self.call(Entry.UNBOX, boxed, type_code))
        self.emit("label", label=done)
        return result

    def _unbox_to_slots(self, arguments: Register, type_names: list[str]) -> int:
        """Convert `arguments` to `type_names`, in new slots. Return the first slot's index."""
        first_slot = self.allocate_slots(len(type_names))
        # UNBOX reads the low four bits. The loop ends after the last native argument.
        packed = sum(VIPER_TYPES.index(name) << 4 * index for index, name in enumerate(type_names))
        codes, source, top = self.copy(packed), self.copy(arguments), self.create_label()
        destination = self.copy(self.get_slot_address(first_slot))
        self.emit("loop")
        self.emit("label", label=top)
        self.store("store32", destination, 0, self._unbox(self.load_word(source, 0), codes))
        self.assign(source, self.apply("add", source, 4))
        self.assign(destination, self.apply("add", destination, 4))
        self.assign(codes, self.apply("shr", codes, 4))
        self.branch("ne", codes, 0, top)
        self.emit("end_loop")
        return first_slot
