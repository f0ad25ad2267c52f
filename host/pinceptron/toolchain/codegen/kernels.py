"""Finds the kernels of a module, and replaces viper's machine code for them with generated code."""

import ast
import symtable
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise

from ...errors import BuildError
from ..preprocessor import Edit, apply_edits, get_defined_names, replace_node
from .allocator import allocate_registers
from .emitter import Emitter
from .ir import UnsupportedError
from .lowering import Scope, get_parameter_types, lower_function
from .mpy_file import MpyFile
from .optimizer import optimize
from .riscv import RiscVEmitter
from .runtime import Entry, Runtime, Value
from .thumb import ThumbEmitter
from .xtensa import XtensaEmitter

TARGETS: dict[str, type[Emitter]] = {
    "armv6m": ThumbEmitter,
    "rv32imc": RiscVEmitter,
    "xtensawin": XtensaEmitter,
}
_VIPER, _ASSEMBLER = "micropython.viper", "micropython.asm_thumb"
_MAX_INLINED_CALLS = 2  # each is a copy of the callee's code
_JUMP_BYTES = 2  # of a short Thumb jump


def compile_with_kernels(source: str, arch: str, run_mpy_cross: Callable[[str], bytes]) -> bytes:
    """Return the .mpy file of the preprocessed `source`, with generated code for `arch`.

    `run_mpy_cross` compiles a source. A kernel keeps its code from that if it has a construct that
    `lowering` lacks, such as `try` or a builtin other than `len`. An assembler function becomes
    a viper function if a constant just before it lists its parameters' viper types.
    """
    if arch not in TARGETS or _VIPER not in source:
        return run_mpy_cross(source)
    tree = ast.parse(source)
    constants = _evaluate_constants(tree)
    integers = {name: value for name, value in constants.items() if isinstance(value, int)}
    # A constant may have no global, so only viper can load one that is an object.
    scope = Scope(integers, _find_inlinable(tree), _find_globals(tree) - constants.keys())
    functions, signatures = list(_iter_native_functions(tree)), _find_assembler_signatures(tree)
    while True:
        remaining = [item for item in functions if item[0] not in scope.inlined.values()]
        removals = map(_remove_definition, scope.inlined.values())
        module = MpyFile(run_mpy_cross(apply_edits(source, removals)))
        if len(module.machine_code) != len(remaining):
            raise BuildError("Decorate each kernel with exactly `@micropython.viper`.")
        missing: set[str] = set()  # removed kernels that viper's code still calls
        for index, (function, enclosing) in enumerate(remaining):
            if parameter_types := signatures.get(function):
                _wrap_assembler(module, index, function, parameter_types)
                continue
            try:
                code = _generate_code(function, enclosing, scope, module, TARGETS[arch])
                module.machine_code[index] = code
            except UnsupportedError:
                missing.update(scope.inlined.keys() & _count_names(function))
        if not missing:
            return module.to_bytes()
        inlined = {name: node for name, node in scope.inlined.items() if name not in missing}
        scope = scope._replace(inlined=inlined)


def _generate_code(
    function: ast.FunctionDef,
    enclosing: list[ast.FunctionDef],
    scope: Scope,
    module: MpyFile,
    target: type[Emitter],
) -> bytes:
    """Return the machine code for `target` of `function`, which has `scope` in `module`."""
    if _VIPER not in _get_decorators(function):
        raise UnsupportedError("assembler")
    builder, free_names = Runtime(target), _find_free_names(function, enclosing)
    parameter_types = ["object"] * len(free_names) + get_parameter_types(function)
    arguments = builder.enter_function(module, parameter_types)
    cells = dict(zip(free_names, arguments, strict=False))
    result = lower_function(builder, scope, function, arguments[len(cells) :], cells)
    builder.emit("return", builder.box(result))
    return _assemble(builder)


def _find_assembler_signatures(tree: ast.Module) -> dict[ast.FunctionDef, list[str]]:
    signatures = {}
    for previous, node in pairwise(tree.body):
        match previous:
            case ast.Assign(_, ast.Call(_, [ast.Constant(str(text))])):
                if isinstance(node, ast.FunctionDef) and _ASSEMBLER in _get_decorators(node):
                    signatures[node] = text.split()
    return signatures


def _wrap_assembler(
    module: MpyFile, index: int, function: ast.FunctionDef, parameter_types: list[str]
) -> None:
    """Give the Thumb `function`, at `index` of `module`, a viper entry with `parameter_types`.

    The firmware's own call of assembler code takes 260 cycles, and this one about 70.
    """
    if module.function_table_index < 0:  # the module has no viper function
        return
    builder, body = Runtime(ThumbEmitter), module.machine_code[index]
    arguments = builder.enter_function(module, parameter_types, is_unrolled=True)
    result = builder.call_own_code(_JUMP_BYTES, arguments)
    if function.returns:
        builder.emit("return", builder.box(Value(result, ast.unparse(function.returns))))
    else:
        builder.emit("return", builder.load_entry(Entry.NONE))
    jump = ThumbEmitter(0, set()).encode_jump(_JUMP_BYTES + len(body))
    if len(jump) != _JUMP_BYTES:  # a long jump would overwrite the return address
        raise BuildError(f"The assembler function {function.name} exceeds 2 KB.")
    module.replace_with_viper(index, jump + body + _assemble(builder))


def _assemble(builder: Runtime) -> bytes:
    target = builder.target
    return target.assemble(*allocate_registers(optimize(builder.code), builder.slot_count, target))


def _find_free_names(function: ast.FunctionDef, enclosing: list[ast.FunctionDef]) -> list[str]:
    """Return the variables whose cells `function` gets before its arguments, in that order."""
    if not enclosing:
        return []
    table = symtable.symtable(ast.unparse(enclosing[0]), "", "exec")
    for node in (*enclosing, function):
        tables = [child for child in table.get_children() if child.get_name() == node.name]
        if len(tables) != 1 or len(enclosing) > 1:
            raise UnsupportedError("a deeply nested function")
        [table] = tables
    free_names = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_free()}
    parameters = [parameter.arg for parameter in enclosing[0].args.args]
    if not free_names.issubset(parameters):  # the order of others depends on mpy-cross
        raise UnsupportedError("a free variable that is not a parameter")
    return [name for name in parameters if name in free_names]


def _get_decorators(function: ast.FunctionDef) -> set[str]:
    return set(map(ast.unparse, function.decorator_list))


def _iter_native_functions(
    parent: ast.AST, *enclosing: ast.FunctionDef
) -> Iterator[tuple[ast.FunctionDef, list[ast.FunctionDef]]]:
    """Yield each viper or assembler function, with the functions that enclose it."""
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.FunctionDef):
            if _get_decorators(node) & {_VIPER, _ASSEMBLER}:
                yield node, list(enclosing)
            else:
                yield from _iter_native_functions(node, *enclosing, node)
        elif not isinstance(node, ast.expr):
            yield from _iter_native_functions(node, *enclosing)


def _count_names(tree: ast.AST) -> Counter[str]:
    return Counter(node.id for node in ast.walk(tree) if isinstance(node, ast.Name))


def _find_inlinable(tree: ast.Module) -> dict[str, ast.FunctionDef]:
    """Return the private kernels whose only uses are a few calls by public kernels or methods."""
    private = {
        node.name: node
        for node in tree.body
        if isinstance(node, ast.FunctionDef)
        and node.name.startswith("_")
        and _VIPER in _get_decorators(node)
    }
    if not private:
        return {}
    call_counts = Counter(
        node.func.id
        for function, _ in _iter_native_functions(tree)
        if function not in private.values()
        for node in ast.walk(function)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
    )
    use_counts = _count_names(tree)
    return {
        name: function
        for name, function in private.items()
        if 0 < use_counts[name] == call_counts[name] <= _MAX_INLINED_CALLS
    }


def _remove_definition(function: ast.FunctionDef) -> Edit:
    return replace_node(function, "")._replace(start=(function.decorator_list[0].lineno, 0))


def _evaluate_constants(tree: ast.Module) -> dict[str, object]:
    constants: dict[str, object] = {}
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name(name)], ast.Call(ast.Name("const"), [value])):
                constants[name] = eval(ast.unparse(value), {}, constants)
    return constants


def _find_globals(tree: ast.Module) -> set[str]:
    names = {name for node in tree.body for name in get_defined_names(node)}
    imports = (node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom))
    return names | {alias.asname or alias.name for node in imports for alias in node.names}
