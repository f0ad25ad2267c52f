"""Rewrites a device module's source for mpy-cross. Comments and line numbers are preserved.

- Constants and manifest entries are inlined, since viper treats an imported name as an object.
- Imports are flattened and redirected to bundles, since a board's package has no subpackages.
- The intrinsics of viper.pyi are expanded, since their code depends on the word size.
"""

import ast
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from pinceptron_device.core import formats, manifest, memory_map, object_layout

from ..errors import BuildError
from .module_graph import PACKAGE

# The modules that no board receives, and the values that are inlined from each.
BUILD_TIME_MODULES = {
    "formats": vars(formats),
    "manifest": vars(manifest),
    "memory_map": vars(memory_map),
    "object_layout": vars(object_layout),
    "protocols": {},
    "viper": {"TYPE_CHECKING": 0},
}
# Without the prefix u, each import of these first searches the filesystem, for 5 ms on a Pico.
_EXTENSIBLE_BUILTINS = ("array", "binascii", "json", "struct")
_SIGNED_LOAD_BITS = {"int16": 16, "int32": 32}

type Position = tuple[int, int]  # a line number from 1, and a column offset in bytes
type Node = ast.expr | ast.stmt | ast.arg
type Nodes = list[ast.AST]  # every node of one module


class Edit(NamedTuple):
    """Replaces the source from `start` to `end` with `text`."""

    start: Position
    end: Position
    text: str


def replace_node(node: Node, text: str) -> Edit:
    """Return the edit that replaces the source of `node` with `text`."""
    assert node.end_lineno and node.end_col_offset is not None
    return Edit((node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset), text)


def apply_edits(source: str, edits: Iterable[Edit]) -> str:
    """Return `source` with `edits`, which must not overlap. A line that is removed stays blank."""
    lines = source.encode().split(b"\n")
    for (first, start), (last, end), text in sorted(edits, reverse=True):
        line = lines[first - 1][:start] + text.encode() + lines[last - 1][end:]
        lines[first - 1 : last] = [line, *[b""] * (last - first)]
    return b"\n".join(lines).decode()


def get_imported_module(node: ast.ImportFrom) -> str:
    """Return the unqualified name of the device module that `node` imports from, or else ""."""
    module = node.module or ""
    return module.rpartition(".")[2] if node.level or module.startswith(PACKAGE) else ""


def get_defined_names(statement: ast.stmt) -> set[str]:
    """Return the names that the top-level `statement` defines."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        return set()
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def preprocess(
    source: str,
    word_bits: int | None,
    subpackages: Container[str] = (),
    bundle_by_module: Mapping[str, str] | None = None,
    module_name: str = "",
) -> str:
    """Return `source`, of the module `module_name`, as the compiler takes it.

    `word_bits` is 32 or 64. With None, the result suits either, and is a little slower.
    `subpackages` has the names of the package's directories, and `bundle_by_module` the bundle of
    each module that is in one. Raises BuildError, with a line number, for what cannot be rewritten.
    """
    if re.search(
        "address_of|word_of|word_at|object_at", source
    ):  # first: their arguments hold constants
        object_loads = _expand_object_loads(list(ast.walk(ast.parse(source))), word_bits)
        source = apply_edits(source, object_loads)
    nodes, bundles = list(ast.walk(ast.parse(source))), bundle_by_module or {}
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.level]
    _check_no_module_literals(nodes)
    edits = [
        *(_flatten_import(node, subpackages, bundles, module_name) for node in imports),
        *(_prefix_builtin_imports(nodes) if bundles else ()),
        *inline_constants(nodes, lambda _, value: _format_constant(value, bundles)),
        *_expand_signed_loads(nodes, word_bits),
    ]
    return apply_edits(source, edits)


def inline_constants(nodes: Nodes, format_value: Callable[[str, Any], str]) -> Iterator[Edit]:
    """Replace each use in `nodes` of a build-time constant with `format_value(name, value)`."""
    values = {}
    for node in (node for node in nodes if isinstance(node, ast.ImportFrom)):
        module = get_imported_module(node)
        for alias in node.names if module in BUILD_TIME_MODULES else ():
            if alias.name in BUILD_TIME_MODULES[module]:
                values[alias.asname or alias.name] = BUILD_TIME_MODULES[module][alias.name]
            elif module not in ("protocols", "viper"):  # which declare types and intrinsics
                raise _create_error(node, f"{module} has no {alias.name}")
    attributes = {node.value: node for node in nodes if isinstance(node, ast.Attribute)}
    for item in nodes:
        if isinstance(item, ast.arg) and item.arg in values:
            raise _create_error(item, f"the parameter {item.arg} shadows a constant")
        if isinstance(item, ast.Name) and item.id in values:
            value = values[item.id]
            use = attributes.get(item, item) if isinstance(value, type) else item
            value = vars(value).get(use.attr) if isinstance(use, ast.Attribute) else value
            is_literal = isinstance(value, int | bytes | str | tuple | dict)
            if not (is_literal and isinstance(use.ctx, ast.Load)):
                raise _create_error(item, f"{ast.unparse(use)} cannot be replaced by a literal")
            yield replace_node(use, format_value(ast.unparse(use), value))


def _format_constant(value: Any, bundle_by_module: Mapping[str, str]) -> str:
    """Return the literal for `value`. Only the manifest has strings, and they are module names."""

    def resolve_bundles(entry: Any) -> Any:
        if isinstance(entry, dict):
            return {key: resolve_bundles(item) for key, item in entry.items()}
        if isinstance(entry, tuple):
            return tuple(map(resolve_bundles, entry))
        return bundle_by_module.get(entry, entry)

    literal = repr(resolve_bundles(value))
    return f"({literal})" if literal[0] == "-" else literal


def _check_no_module_literals(nodes: Nodes) -> None:
    """Reject a qualified module name in a string, which the manifest's check would miss."""
    for node in nodes:
        if isinstance(node, ast.Constant) and re.fullmatch(rf"{PACKAGE}\.\w+", str(node.value)):
            raise _create_error(node, f"take the module name {node.value!r} from manifest.py")


def _flatten_import(
    node: ast.ImportFrom,
    subpackages: Container[str],
    bundles: Mapping[str, str],
    importer: str,
) -> Edit:
    module = "" if node.module in subpackages else get_imported_module(node)
    is_same_bundle = module in bundles and bundles[module] == bundles.get(importer)
    if module in BUILD_TIME_MODULES or (is_same_bundle and not any(a.asname for a in node.names)):
        return replace_node(node, "pass" if node.col_offset else "")
    aliases = [
        ast.alias(bundles[alias.name], alias.asname or alias.name)
        if alias.name in bundles and not module
        else alias
        for alias in node.names
    ]
    flat_import = ast.ImportFrom(bundles.get(module, module) or None, aliases, level=1)
    return replace_node(node, ast.unparse(flat_import))


def _prefix_builtin_imports(nodes: Nodes) -> Iterator[Edit]:
    for node in nodes:
        match node:
            case ast.ImportFrom(module, aliases, 0) if module in _EXTENSIBLE_BUILTINS:
                yield replace_node(node, ast.unparse(ast.ImportFrom(f"u{module}", aliases, 0)))
            case ast.Import([ast.alias(module, None)]) if module in _EXTENSIBLE_BUILTINS:
                yield replace_node(node, f"import u{module} as {module}")


def _expand_signed_loads(nodes: Nodes, word_bits: int | None) -> Iterator[Edit]:
    """Expand `int16(load)` and `int32(load)` to sign extensions. Viper's loads are unsigned."""
    calls = {node.func: node for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        if isinstance(node, ast.Name) and (bits := _SIGNED_LOAD_BITS.get(node.id)):
            call = calls.get(node)
            if not call or len(call.args) != 1 or call.keywords:
                raise _create_error(node, f"{node.id} must be called, with one argument")
            if word_bits is None:
                sign = "32768" if bits == 16 else "(int(1) << 31)"  # too large for a viper literal
                prefix, suffix = "((", f" ^ {sign}) - {sign})"
            elif shift := word_bits - bits:
                prefix, suffix = "(", f" << {shift} >> {shift})"
            else:
                prefix = suffix = ""
            end = replace_node(call, "").end
            yield from (replace_node(node, prefix), Edit(end, end, suffix))


def _expand_object_loads(nodes: Nodes, word_bits: int | None) -> Iterator[Edit]:
    """Expand `address_of`, `word_of`, `word_at` and `object_at`, as viper.pyi describes them."""
    for call in nodes:
        match call:
            case ast.Call(ast.Name("address_of" | "word_of" as name), [argument]):
                # Viper has no cast for this, but gives a conditional the type of its last branch.
                bits = f"(({ast.unparse(argument)}) if int(1) else int(0))"
                address = f"(0 if {bits} & 3 else {bits} >> 2)"
                yield replace_node(call, bits if name == "word_of" else address)
            case ast.Call(ast.Name("word_at" | "object_at" as name), arguments):
                address, index = (f"({ast.unparse(argument)})" for argument in arguments)
                words = f"ptr32({address})"
                shift = "1" if word_bits else "(int(1) << 16 << 16 >> 16 >> 16)"  # 1 on 64 bits
                low, high = (
                    f"{words}[{index} << {shift}]",
                    f"{words}[({index} << {shift}) + {shift}]",
                )
                load = f"{words}[{index}]" if word_bits == 32 else f"({low} | {high} << 16 << 16)"
                as_object = f"({load} if int(1) else len)"  # likewise, with any object
                yield replace_node(call, as_object if name == "object_at" else load)


def _create_error(node: Node, reason: str) -> BuildError:
    return BuildError(f"line {node.lineno}: {reason}")
