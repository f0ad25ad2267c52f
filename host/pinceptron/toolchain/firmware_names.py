"""Replaces a pruned package's identifiers with names that the firmware already has in flash.

A board interns each new identifier in RAM, at about 20 bytes, and never frees it. A name that the
firmware defines for another purpose, such as `PULL_DOWN`, costs nothing.
"""

import ast
import builtins
import io
import keyword
import tokenize
from collections.abc import Iterable, Iterator, Mapping, Set

from .preprocessor import Edit, apply_edits, get_defined_names

# The firmware calls methods with these names by itself.
_PROTOCOL_NAMES = {"close", "flush", "ioctl", "keys", "read", "readinto", "send", "throw", "write"}


def find_renamable_names(sources: Mapping[str, str], shared_sources: Iterable[str]) -> set[str]:
    """Return the public identifiers that `sources` define, and that only their code can refer to.

    `shared_sources` is the code that runs beside them, and is not renamed.
    """
    defined_names, fixed_names = set[str](), set(sources)
    trees = [ast.parse(source) for source in sources.values()]
    for node in (node for tree in trees for node in ast.walk(tree)):
        match node:
            case ast.Module(body) | ast.ClassDef(body=body):
                defined_names.update(*map(get_defined_names, body))
            case ast.arg(name) | ast.Attribute(_, name, ast.Store()):
                defined_names.add(name)
            case ast.Constant(str(text)):
                fixed_names.add(text)  # as `getattr` takes it
    fixed_names.update(_find_unpacked_parameters(trees), *map(_find_identifiers, shared_sources))
    return {name for name in defined_names - fixed_names if name[0] != "_"}


def assign_firmware_names(
    names: Set[str], firmware_names: Set[str], sources: Iterable[str]
) -> dict[str, str]:
    """Map `names`, longest first, to those `firmware_names` that none of `sources` contains."""
    reserved_names = _PROTOCOL_NAMES.union(dir(builtins), keyword.kwlist, keyword.softkwlist)
    reserved_names.update(*map(_find_identifiers, sources))
    targets = sorted(name for name in firmware_names - reserved_names if name[0] != "_")
    return dict(zip(sorted(names, key=lambda name: (-len(name), name)), targets, strict=False))


def replace_identifiers(source: str, replacements: Mapping[str, str]) -> str:
    """Return `source` with the `replacements` of its identifiers. Its strings are unchanged."""
    edits = []
    for token in _iter_tokens(source):
        if token.type == tokenize.NAME and token.string in replacements:
            line, column = token.start
            offset = len(token.line[:column].encode())
            end = line, offset + len(token.string)
            edits.append(Edit((line, offset), end, replacements[token.string]))
    return apply_edits(source, edits)


def _iter_tokens(source: str) -> Iterator[tokenize.TokenInfo]:
    return tokenize.generate_tokens(io.StringIO(source).readline)


def _find_identifiers(source: str) -> set[str]:
    """Return the identifiers in `source`, and its strings without their quotes."""
    return {token.string.strip("'\"") for token in _iter_tokens(source)}


def _find_unpacked_parameters(trees: list[ast.Module]) -> Iterator[str]:
    """Yield the parameters of each callable that gets `**options`, whose keys files may hold."""
    nodes = [node for tree in trees for node in ast.walk(tree)]
    callee_names = {
        ast.unparse(node.func).rpartition(".")[2]
        for node in nodes
        if isinstance(node, ast.Call) and any(each.arg is None for each in node.keywords)
    }
    for node in nodes:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name in callee_names:
            yield from (each.arg for each in ast.walk(node) if isinstance(each, ast.arg))
