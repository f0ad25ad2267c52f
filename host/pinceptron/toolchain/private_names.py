"""Replaces the device package's private identifiers with a few short ones that modules share.

A board interns every identifier that it imports, and never frees it. The 1,261st makes the firmware
allocate a table of 9 KB in one block, which a fragmented heap may not have.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import count

_PRIVATE_NAME = re.compile(r"\b_[A-Za-z]\w*")


def assign_short_names(sources: Mapping[str, str]) -> dict[str, str]:
    """Return the short name of each private identifier in `sources`, which has every module.

    Two identifiers share one unless they occur in one module, or in modules whose classes inherit
    from each other.
    """
    nodes = {module: list(ast.walk(ast.parse(source))) for module, source in sources.items()}
    fixed_names = {name for each in nodes.values() for name in _find_fixed_names(each)}
    groups_by_name: dict[str, set[frozenset[str]]] = defaultdict(set)
    for module, group in _group_by_inheritance(nodes).items():
        for name in set(_PRIVATE_NAME.findall(sources[module])) - fixed_names:
            groups_by_name[name].add(group)
    used_indices: dict[frozenset[str], set[int]] = defaultdict(set)
    short_names = {}
    for name, groups in sorted(groups_by_name.items()):
        index = next(i for i in count() if all(i not in used_indices[each] for each in groups))
        for group in groups:
            used_indices[group].add(index)
        short_names[name] = f"_{index}"
    return short_names


def replace_private_names(source: str, short_names: Mapping[str, str]) -> str:
    """Return `source` with the replacements `short_names`."""
    return _PRIVATE_NAME.sub(lambda match: short_names.get(match[0], match[0]), source)


def _find_fixed_names(nodes: list[ast.AST]) -> Iterable[str]:
    """Yield the names in `nodes` that the firmware or a string may use, and those of constants."""
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        match node:
            case ast.Constant(str() | bytes() as text) if node not in docstrings:
                yield from _PRIVATE_NAME.findall(text if isinstance(text, str) else repr(text))
            case ast.Attribute(owner, name) if name[0] == "_" and ast.unparse(owner) != "self":
                yield name
            case ast.Import(aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(str(module), aliases, 0):
                yield from (module, *(alias.name for alias in aliases))
            case ast.Assign([ast.Name(name)], ast.Call(ast.Name("const"))):
                yield name


def _group_by_inheritance(nodes: Mapping[str, list[ast.AST]]) -> dict[str, frozenset[str]]:
    """Return for each module all those that a chain of base classes connects it with."""
    modules_by_class: dict[str, set[str]] = defaultdict(set)
    for module, module_nodes in nodes.items():
        for node in module_nodes:
            if isinstance(node, ast.ClassDef):
                for name in node.name, *map(ast.unparse, node.bases):
                    modules_by_class[name.rpartition(".")[2]].add(module)
    groups = {module: frozenset([module]) for module in nodes}
    for modules in modules_by_class.values():
        merged = frozenset().union(*(groups[module] for module in modules))
        groups |= dict.fromkeys(merged, merged)
    return groups
