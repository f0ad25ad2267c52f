"""Lowers the syntax tree of a viper function to the intermediate representation.

The types are viper's: a variable has the type of its first assignment, arithmetic that of its left
operand, and a conditional expression that of its last branch. The unix port's build checks them.
"""

import ast
from collections.abc import Callable, Mapping
from typing import NamedTuple

from .builder import Operand, Register
from .ir import INVERSE_CONDITION, UnsupportedError, wrap_int32
from .runtime import VIPER_TYPES, Entry, Runtime, Value

_OPERATIONS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "shl",
    ast.RShift: "sar",
}
_OBJECT_OPERATIONS: dict[type, int] = {ast.Add: 27, ast.Sub: 28, ast.Mult: 29}  # mp_binary_op_t
_DIVISIONS: dict[type, Entry] = {ast.FloorDiv: Entry.FLOOR_DIVIDE, ast.Mod: Entry.MODULO}
_CONDITIONS: dict[type, str] = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.GtE: "ge",
    ast.Gt: "lt",  # this and the next, with the operands swapped
    ast.LtE: "ge",
}
_ITEM_BITS = {"ptr8": 8, "ptr16": 16, "ptr32": 32}
_SUBSCRIPT_LOAD = 4  # MP_OBJ_SENTINEL, in place of a value to store
_ITERATOR_WORDS = 4
_MAX_UNROLLED_ITERATIONS, _MAX_UNROLLED_STATEMENTS = 8, 2
_CELL_VALUE = 1  # its word index in mp_obj_cell_t


class Scope(NamedTuple):
    """What a kernel's free names can be: constants, kernels to inline, or other globals."""

    constants: Mapping[str, int]
    inlined: Mapping[str, ast.FunctionDef]
    globals: set[str]


def get_parameter_types(function: ast.FunctionDef) -> list[str]:
    """Return the viper type of each parameter of `function`."""
    return [_get_type_name(parameter.annotation) for parameter in function.args.args]


def _get_type_name(annotation: ast.expr | None) -> str:
    return ast.unparse(annotation) if annotation else "object"


def lower_function(
    builder: Runtime,
    scope: Scope,
    function: ast.FunctionDef,
    arguments: list[Value],
    cells: Mapping[str, Value],
) -> Value:
    """Append the body of `function` on `arguments` to `builder`, and return its result.

    `cells` has the cell object of each free variable of a closure.
    """
    return _FunctionLowerer(builder, scope, function, cells).lower_body(arguments)


class _FunctionLowerer:
    def __init__(
        self, builder: Runtime, scope: Scope, function: ast.FunctionDef, cells: Mapping[str, Value]
    ) -> None:
        self._builder, self._scope, self._function, self._cells = builder, scope, function, cells
        self._variables: dict[str, tuple[Register, str]] = {}
        self._constant_parameters: dict[str, Value] = {}  # of an inlined kernel
        self._unrolled_indices: dict[str, int] = {}
        self._loops: list[tuple[int, int]] = []  # the labels of `continue` and `break`
        self._result, self._exit = builder.create_variable(), builder.create_label()
        self._result_type = _get_type_name(function.returns)

    def lower_body(self, arguments: list[Value]) -> Value:
        for parameter, argument in zip(self._function.args.args, arguments, strict=True):
            value = self._builder.cast(argument, _get_type_name(parameter.annotation))
            if isinstance(value.operand, int) and not _is_assigned(parameter.arg, self._function):
                self._constant_parameters[parameter.arg] = value
            else:
                self._assign(ast.Name(parameter.arg), value)
        self._lower_block([*self._function.body, ast.Return()])
        self._builder.emit("label", label=self._exit)
        return Value(self._result, self._result_type)

    # Statements

    def _lower_block(self, body: list[ast.stmt]) -> None:
        for statement in body:
            self._lower_statement(statement)

    def _lower_statement(self, node: ast.stmt) -> None:
        builder = self._builder
        match node:
            case ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case ast.Expr(value):
                self._evaluate_unboxed(value)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(items)):
                if len(items) > 3 or all(map(self._is_literal, items)):
                    raise UnsupportedError("a tuple, whose items viper makes objects")
                values = [self._copy_if_variable(self._evaluate(item)) for item in items]
                for target, item in zip(targets, values, strict=True):
                    self._assign(target, item)
            case ast.Assign([target], value):
                self._assign(target, self._evaluate(value))
            case ast.Assign(targets, value):
                shared = self._copy_if_variable(self._evaluate(value))
                for target in targets:
                    self._assign(target, shared)
            case ast.AugAssign(ast.Subscript(owner, index), operator, value):
                bits, base, offset = self._locate(self._evaluate(owner), index)
                old = Value(builder.load(f"load{bits}", base, offset))
                new = self._apply(operator, old, self._evaluate(value))
                builder.store(f"store{bits}", base, offset, new.operand)
            case ast.AugAssign(ast.Name() as target, operator, value):
                old = self._evaluate(target)
                self._assign(target, self._apply(operator, old, self._evaluate(value)))
            case ast.Return(value):
                default = ast.Constant(None if self._result_type == "object" else 0)
                result = builder.cast(self._evaluate(value or default), self._result_type)
                builder.assign(self._result, result.operand)
                builder.emit("jump", label=self._exit)
            case ast.Break() | ast.Continue():
                builder.emit("jump", label=self._loops[-1][isinstance(node, ast.Break)])
            case ast.If(test, body, else_body):
                self._lower_choice(
                    test, lambda: self._lower_block(body), lambda: self._lower_block(else_body)
                )
            case ast.While(test, body, []):
                self._lower_loop(body, lambda top: self._emit_branch(test, True, top))
            case ast.For(ast.Name(name), ast.Call(ast.Name("range"), bounds), body, []):
                self._lower_range_loop(name, list(map(self._evaluate, bounds)), body)
            case ast.For(target, items, body, []):
                self._lower_iterator_loop(target, self._evaluate_object(items), body)
            case _:
                raise UnsupportedError(type(node).__name__)

    def _lower_choice(
        self, test: ast.expr, lower_true: Callable[[], object], lower_false: Callable[[], object]
    ) -> None:
        builder = self._builder
        otherwise, done = builder.create_label(), builder.create_label()
        self._emit_branch(test, False, otherwise)
        lower_true()
        builder.emit("jump", label=done)
        builder.emit("label", label=otherwise)
        lower_false()
        builder.emit("label", label=done)

    def _lower_loop(
        self,
        body: list[ast.stmt],
        lower_test: Callable[[int], object],
        lower_start: Callable[[], object] = lambda: None,
        lower_step: Callable[[], object] = lambda: None,
    ) -> None:
        """The test follows the body, so that an iteration takes one branch."""
        builder = self._builder
        top, step, test, done = (builder.create_label() for _ in range(4))
        builder.emit("loop")
        builder.emit("jump", label=test)
        builder.emit("label", label=top)
        lower_start()
        self._loops.append((step, done))
        self._lower_block(body)
        self._loops.pop()
        builder.emit("label", label=step)
        lower_step()
        builder.emit("label", label=test)
        lower_test(top)
        builder.emit("end_loop")
        builder.emit("label", label=done)

    def _lower_range_loop(self, name: str, bounds: list[Value], body: list[ast.stmt]) -> None:
        builder = self._builder
        start, end = (Value(0), bounds[0]) if len(bounds) == 1 else bounds[:2]
        step = bounds[2] if len(bounds) == 3 else Value(1)
        if {start.type_name, end.type_name} != {"int"} or not isinstance(step.operand, int):
            raise UnsupportedError("a range without int bounds and a constant step")
        if isinstance(start.operand, int) and isinstance(end.operand, int):
            indices = range(start.operand, end.operand, step.operand)
            if 0 < len(indices) <= _MAX_UNROLLED_ITERATIONS and _can_unroll(body, name):
                self._unroll_loop(name, indices, body)
                return
        counter, limit = builder.copy(start.operand), self._copy_if_variable(end).operand
        lower, upper = (counter, limit) if step.operand > 0 else (limit, counter)
        self._lower_loop(
            body,
            lambda top: builder.branch("lt", lower, upper, top),
            lambda: self._assign(ast.Name(name), Value(counter)),
            lambda: builder.assign(counter, builder.apply("add", counter, step.operand)),
        )

    def _unroll_loop(self, name: str, indices: range, body: list[ast.stmt]) -> None:
        for index in indices:
            self._unrolled_indices = {name: index}
            self._lower_block(body)
        self._unrolled_indices = {}
        self._assign(ast.Name(name), Value(indices[-1]))

    def _lower_iterator_loop(self, target: ast.expr, items: Operand, body: list[ast.stmt]) -> None:
        builder = self._builder
        slot, item = builder.allocate_slots(_ITERATOR_WORDS), builder.create_variable()
        builder.call(Entry.GET_ITERATOR, items, builder.get_slot_address(slot))

        def lower_test(top: int) -> None:
            builder.assign(item, builder.call(Entry.GET_NEXT, builder.get_slot_address(slot)))
            builder.branch("ne", item, 0, top)

        self._lower_loop(body, lower_test, lambda: self._assign(target, Value(item, "object")))

    def _assign(self, target: ast.expr, value: Value) -> None:
        builder = self._builder
        match target:
            case ast.Name(name):
                new = builder.create_variable(), value.type_name
                variable, type_name = self._variables.setdefault(name, new)
                if type_name != value.type_name:
                    raise UnsupportedError(f"{name} as both {type_name} and {value.type_name}")
                builder.assign(variable, value.operand)
            case ast.Tuple(names) if all(isinstance(name, ast.Name) for name in names):
                first = builder.allocate_slots(len(names))
                address = builder.get_slot_address(first)
                builder.call(Entry.UNPACK, builder.box(value), len(names), address)
                for index, element in enumerate(names, 1):  # UNPACK reverses the items
                    item = builder.compute("load_slot", immediate=first + len(names) - index)
                    self._assign(element, Value(item, "object"))
            case ast.Attribute(owner, name):
                owner_object, boxed = self._evaluate_object(owner), builder.box(value)
                builder.call(Entry.STORE_ATTRIBUTE, owner_object, builder.load_name(name), boxed)
            case ast.Subscript(owner, index):
                container = self._evaluate(owner)
                if container.type_name == "object":
                    key = builder.box(self._evaluate(index))
                    builder.call(Entry.SUBSCRIPT, container.operand, key, builder.box(value))
                else:
                    bits, base, offset = self._locate(container, index)
                    builder.store(f"store{bits}", base, offset, _require_native(value))
            case _:
                raise UnsupportedError(ast.unparse(target))

    def _copy_if_variable(self, value: Value) -> Value:
        """Return `value` in a form that later assignments do not change."""
        is_constant = isinstance(value.operand, int)
        return value if is_constant else Value(self._builder.copy(value.operand), value.type_name)

    # Expressions

    def _emit_branch(self, node: ast.expr, expected: bool, label: int) -> None:
        """Branch to `label` if the truth of `node` is `expected`."""
        builder = self._builder
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                self._emit_branch(operand, not expected, label)
            case ast.BoolOp(operator, [*first_operands, last]):
                decisive, skip = isinstance(operator, ast.Or), builder.create_label()
                for operand in first_operands:
                    self._emit_branch(operand, decisive, label if decisive == expected else skip)
                self._emit_branch(last, expected, label)
                builder.emit("label", label=skip)
            case ast.Compare(left, [operator], [right]) if type(operator) in _CONDITIONS:
                values = self._evaluate(left), self._evaluate(right)
                condition = _CONDITIONS[type(operator)]
                if values[0].type_name == "uint" and condition in ("lt", "ge"):
                    condition += "u"
                first, second = map(_require_native, values)
                if isinstance(operator, ast.Gt | ast.LtE):
                    first, second = second, first
                condition = condition if expected else INVERSE_CONDITION[condition]
                builder.branch(condition, first, second, label)
            case ast.Compare():
                raise UnsupportedError(ast.unparse(node))
            case _:
                truth = builder.cast(self._evaluate_unboxed(node), "bool").operand
                builder.branch("ne" if expected else "eq", truth, 0, label)

    def _evaluate(self, node: ast.expr) -> Value:
        builder = self._builder
        match node:
            case ast.Constant(None):
                return Value(builder.load_entry(Entry.NONE), "object")
            case ast.Constant(bool(value)):
                return Value(int(value), "bool")
            case _ if self._is_literal(node):  # which mpy-cross folds without wrapping
                return Value(wrap_int32(eval(ast.unparse(node), {}, self._scope.constants)))
            case ast.Name(name) if name in self._unrolled_indices:
                return Value(self._unrolled_indices[name])
            case ast.Name(name) if name in self._constant_parameters:
                return self._constant_parameters[name]
            case ast.Name(name) if name in self._variables:
                return Value(*self._variables[name])
            case ast.Name(name) if name in self._cells:
                return Value(builder.load_word(self._cells[name].operand, _CELL_VALUE), "object")
            case ast.Name(name) if name in self._scope.globals:
                return self._load_attribute(builder.load_module(), name)
            case ast.Name("len"):
                return Value(builder.load_builtin("len"), "object")
            case ast.Attribute(owner, name):
                return self._load_attribute(self._evaluate_object(owner), name)
            case ast.Subscript(owner, index):
                container = self._evaluate(owner)
                if container.type_name != "object":
                    bits, base, offset = self._locate(container, index)
                    return Value(builder.load(f"load{bits}", base, offset))
                key = builder.box(self._evaluate(index))
                item = builder.call(Entry.SUBSCRIPT, container.operand, key, _SUBSCRIPT_LOAD)
                return Value(item, "object")
            case ast.BinOp(left, operator, right):
                first, second = self._evaluate(left), self._evaluate(right)
                code = _OBJECT_OPERATIONS.get(type(operator))
                if code and first.type_name == second.type_name == "object":
                    item = builder.call(Entry.BINARY_OPERATION, code, first.operand, second.operand)
                    return Value(item, "object")
                return self._apply(operator, first, second)
            case ast.Compare():
                return self._select(node, ast.Constant(True), ast.Constant(False))
            case ast.IfExp(test, if_true, if_false):
                return self._select(test, if_true, if_false)
            case ast.BoolOp(operator, operands):
                return self._evaluate_short_circuit(isinstance(operator, ast.Or), operands)
            case ast.Call(ast.Name(name), [argument]) if name in VIPER_TYPES:
                return builder.cast(self._evaluate_unboxed(argument), name)
            case ast.Call(ast.Name(name)) if name in self._scope.inlined:
                return builder.cast(self._evaluate_unboxed(node), "object")
            case ast.Call(ast.Attribute(owner, name), arguments, []):
                owner_object = self._evaluate_object(owner)
                slot = builder.store_arguments(list(map(self._evaluate, arguments)), 2)
                address = builder.get_slot_address(slot)
                builder.call(Entry.LOAD_METHOD, owner_object, builder.load_name(name), address)
                address = builder.get_slot_address(slot)
                return Value(builder.call(Entry.CALL_METHOD, len(arguments), 0, address), "object")
            case ast.Call(function, arguments, []):
                callee = self._evaluate_object(function)
                result = builder.call_object(callee, list(map(self._evaluate, arguments)))
                return Value(result, "object")
        raise UnsupportedError(ast.unparse(node))

    def _is_literal(self, node: ast.expr) -> bool:
        match node:
            case ast.BinOp(left, _, right):
                return self._is_literal(right) and self._is_literal(left)
            case ast.UnaryOp(ast.USub() | ast.Invert(), operand):
                return self._is_literal(operand)
            case ast.Name(name):
                return name in self._scope.constants
        return isinstance(node, ast.Constant) and isinstance(node.value, int)

    def _evaluate_unboxed(self, node: ast.expr) -> Value:
        """Like `_evaluate`, but the result of an inlined kernel keeps its native type."""
        match node:
            case ast.Call(ast.Name(name), arguments, []) if name in self._scope.inlined:
                values = list(map(self._evaluate, arguments))
                callee = self._scope.inlined[name]
                return lower_function(self._builder, self._scope, callee, values, {})
        return self._evaluate(node)

    def _evaluate_object(self, node: ast.expr) -> Operand:
        return self._builder.box(self._evaluate(node))

    def _evaluate_short_circuit(self, is_or: bool, operands: list[ast.expr]) -> Value:
        builder = self._builder
        result, done, type_names = builder.create_variable(), builder.create_label(), []
        for operand in operands:
            value = self._evaluate(operand)
            builder.assign(result, value.operand)
            type_names.append(value.type_name)
            if operand is not operands[-1]:
                truth = builder.cast(value, "bool").operand
                builder.branch("ne" if is_or else "eq", truth, 0, done)
        builder.emit("label", label=done)
        return Value(result, type_names[-1])

    def _select(self, test: ast.expr, if_true: ast.expr, if_false: ast.expr) -> Value:
        """Neither branch is converted, as in viper. `address_of` relies on that."""
        result, type_names = self._builder.create_variable(), []

        def lower_branch(node: ast.expr) -> None:
            value = self._evaluate(node)
            self._builder.assign(result, value.operand)
            type_names.append(value.type_name)

        self._lower_choice(test, lambda: lower_branch(if_true), lambda: lower_branch(if_false))
        return Value(result, type_names[-1])

    def _apply(self, operator: ast.operator, left: Value, right: Value) -> Value:
        first, second = _require_native(left), _require_native(right)
        if entry := _DIVISIONS.get(type(operator)):
            return Value(self._builder.call(entry, first, second))
        if not (operation := _OPERATIONS.get(type(operator))):
            raise UnsupportedError(type(operator).__name__)
        if operation == "sar" and left.type_name == "uint":
            operation = "shr"
        return Value(self._builder.apply(operation, first, second), left.type_name)

    def _load_attribute(self, owner: Operand, name: str) -> Value:
        builder = self._builder
        return Value(builder.call(Entry.LOAD_ATTRIBUTE, owner, builder.load_name(name)), "object")

    def _locate(self, pointer: Value, index: ast.expr) -> tuple[int, Operand, Operand]:
        """Return the size in bits, the base address and the offset in bytes of `pointer[index]`."""
        if not (bits := _ITEM_BITS.get(pointer.type_name)):
            raise UnsupportedError(f"an item of {pointer.type_name}")
        offset = self._builder.scale_index(_require_native(self._evaluate(index)), bits // 8)
        return bits, pointer.operand, offset


def _is_assigned(name: str, tree: ast.AST) -> bool:
    return any(
        isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store)
        for node in ast.walk(tree)
    )


def _can_unroll(body: list[ast.stmt], index_name: str) -> bool:
    """Return whether the loop `body` is a few assignments, with no call and none to the index."""
    for node in (node for item in body for node in ast.walk(item)):
        match node:
            case ast.Name(name, ast.Store()) if name == index_name:
                return False
            case ast.Call(function) if getattr(function, "id", "") not in VIPER_TYPES:
                return False
    is_simple = all(isinstance(item, ast.Assign | ast.AugAssign) for item in body)
    return is_simple and len(body) <= _MAX_UNROLLED_STATEMENTS


def _require_native(value: Value) -> Operand:
    if value.type_name == "object":
        raise UnsupportedError("this operator on an object")
    return value.operand
