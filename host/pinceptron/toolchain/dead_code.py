"""Finds the definitions that a deployment never needs, or needs only to start.

The analysis is conservative. An attribute or a string stands for every definition with its name.
Whatever start-up could have stored for later stays too: a function that it mentions without calling
it, a closure or a generator. Only a constructor needs the running code itself to name its class.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set

from ..errors import BuildError
from .preprocessor import Edit, apply_edits, get_defined_names, replace_node

type Symbol = tuple[str, str, str]  # a module, a class or "", and a name

_ENTRY_POINTS = (("standalone", "", "main"), ("startup_check", "", "check_startup"))
# The analysis does not enter these functions. A board that prunes trains only between two resets.
_TRAINING = {"learn", "fit", "iter_fit_steps", "_start_training", "train_saved_examples"}
_TRAINING_IMPORTS = {"import_learning_kernels", "fit_cluster"}
_TEACHING = {"_create_trainer", "buttons", "RemoteButtons"}
# Library users may create an Ear or open a microphone late, but a deployment never does.
_STARTUP = {"create_supervised_controller", "start_network", "Ear", "open_microphone"}
_LOADING = {"load", "read_model"}
_NEVER_CALLED = _TRAINING | _TRAINING_IMPORTS
_SKIPPED_BY_MODE = {"predict": _NEVER_CALLED | _TEACHING, "teach": _NEVER_CALLED}
_FINISHED_BY_PHASE = {
    "predict": {"attaching": _LOADING, "running": _STARTUP},
    "teach": {"running": _STARTUP},  # a trainer that does not fit falls back to `read_model`
}
_HOST_METHODS = ("write",)  # with which the host rescues unsaved examples after Ctrl-C


def list_dead_code(
    sources: Mapping[str, str],
    driver_names: Set[str],
    short_names: Mapping[str, str],
    modes: Iterable[str] = ("predict", "teach"),
) -> str:
    """Return the lines "MODE PHASE MODULE PATH..." for the package of the preprocessed `sources`.

    MODE is one of `modes`, and PHASE as for `prune_modules`. A PATH is a global or
    CLASS.ATTRIBUTE, spelled with `short_names`. The modules `driver_names` are loaded on request.
    """
    package = _Package(sources)
    lines = []
    for mode in modes:
        skipped, startup = _SKIPPED_BY_MODE[mode], _analyze_startup(package, mode, driver_names)
        kept_by_phase = {"loading": startup.kept}
        for phase, finished in _FINISHED_BY_PHASE[mode].items():
            later = _Reachability(package, skipped | finished, startup.modules)
            later.run(_ENTRY_POINTS, startup.escapes)
            kept_by_phase[phase] = later.kept
        for phase, kept in kept_by_phase.items():
            paths = defaultdict(list)
            for module, *names in sorted(package.nodes.keys() - kept, reverse=True):
                if module in startup.modules and module != "pruning":  # which is then running
                    paths[module].append(".".join(short_names.get(n, n) for n in names if n))
            lines += [" ".join([mode, phase, module, *each]) for module, each in paths.items()]
    return "\n".join(lines)


def check_skipped_names(sources: Mapping[str, str]) -> None:
    """Raise BuildError if this module names a definition that is in none of `sources`."""
    defined_names = {*_Package(sources).symbols_by_name, *sources}
    if missing := (_NEVER_CALLED | _TEACHING | _STARTUP | _LOADING) - defined_names:
        raise BuildError(f"dead_code.py names {', '.join(sorted(missing))}, which nothing defines.")


def remove_dead_code(
    sources: Mapping[str, str], driver_names: Set[str], mode: str
) -> dict[str, str]:
    """Return `sources` without the modules and definitions that `mode` never reaches.

    `mode` is "predict" or "teach". The modules `driver_names` are kept.
    """
    while True:  # a removed import can make its module unreachable
        package = _Package(sources)
        startup = _analyze_startup(package, mode, driver_names)
        pruned = {}
        for module in sorted(startup.modules):
            edits = _iter_removals(package.trees[module].body, module, "", startup.kept)
            pruned[module] = apply_edits(sources[module], edits)
        if pruned == sources:
            return pruned
        sources = pruned


def _analyze_startup(package: _Package, mode: str, driver_names: Set[str]) -> _Reachability:
    startup = _Reachability(package, _SKIPPED_BY_MODE[mode])
    startup.run([*_ENTRY_POINTS, *(key for key in package.nodes if key[0] in driver_names)])
    return startup


def _iter_removals(
    body: list[ast.stmt], module: str, owner: str, kept: Set[Symbol]
) -> Iterator[Edit]:
    """Remove what is not `kept` from the `body` of `module`, or of its class `owner`."""
    for node in body:
        match node:
            case ast.ImportFrom(origin, aliases, 1):
                aliases = [a for a in aliases if (module, owner, a.asname or a.name) in kept]
                text = ast.unparse(ast.ImportFrom(origin, aliases, 1)) if aliases else "pass"
                yield replace_node(node, text)
            case ast.FunctionDef(name) | ast.ClassDef(name) if (module, owner, name) not in kept:
                yield _replace_definition(node, "pass")
            case ast.FunctionDef(name) if name in _NEVER_CALLED:
                yield _replace_definition(node, f"def {name}(*_): raise NotImplementedError")
            case ast.ClassDef(name) if not owner:
                yield from _iter_removals(node.body, module, name, kept)


def _replace_definition(node: ast.FunctionDef | ast.ClassDef, text: str) -> Edit:
    first_line = min(each.lineno for each in (node, *node.decorator_list))
    return replace_node(node, text)._replace(start=(first_line, node.col_offset))


class _Package:
    """The statements that bind each global and class attribute in `sources`."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self.trees = {name: ast.parse(text) for name, text in sources.items() if name != "__init__"}
        self.nodes: dict[Symbol, list[ast.stmt]] = defaultdict(list)
        self.symbols_by_name: dict[str, list[Symbol]] = defaultdict(list)
        self.imports: dict[tuple[str, str], set[Symbol]] = defaultdict(set)  # also in functions
        self.firmware_modules: set[tuple[str, str]] = set()  # each importer, and its name for one
        for module, tree in self.trees.items():
            self._add_definitions(module, "", tree.body)
            for node in ast.walk(tree):
                if isinstance(node, ast.ImportFrom) and node.level and node.module:
                    for alias in node.names:
                        origin = node.module, "", alias.name
                        self.imports[module, alias.asname or alias.name].add(origin)
                elif isinstance(node, ast.Import):
                    self.firmware_modules |= {(module, a.asname or a.name) for a in node.names}

    def is_class(self, symbol: Symbol) -> bool:
        """Return whether `symbol` is a class, or an import of one."""
        is_defined = any(isinstance(node, ast.ClassDef) for node in self.nodes.get(symbol, ()))
        return is_defined or any(map(self.is_class, self.imports.get((symbol[0], symbol[2]), ())))

    def _add_definitions(self, module: str, owner: str, body: list[ast.stmt]) -> None:
        for node in body:
            names = get_defined_names(node)
            match node:
                case ast.ImportFrom(_, aliases, 1):
                    names = {alias.asname or alias.name for alias in aliases}
                case ast.Assign(_, ast.Call(ast.Name("const"))) | ast.AnnAssign(value=None):
                    continue
                case ast.ClassDef(name) if not owner:
                    self._add_definitions(module, name, node.body)
            for name in names:
                self.nodes[module, owner, name].append(node)
                if not isinstance(node, ast.ImportFrom):
                    self.symbols_by_name[name].append((module, owner, name))


class _Reachability:
    """Finds the symbols of `package` that code can reach, without entering the `skipped` names.

    `loaded` are the modules that have been imported before. `kept` must stay defined. `escapes` are
    the expressions and functions, with their modules, that may be stored and used later.
    """

    def __init__(self, package: _Package, skipped: Set[str], loaded: Iterable[str] = ()) -> None:
        self._package, self._skipped, self.modules = package, skipped, set(loaded)
        self._is_startup = not self.modules
        self.kept: set[Symbol] = set()
        self.escapes: list[tuple[str, ast.AST]] = []
        self._entered: set[Symbol] = set()
        self._imported: set[str] = set()
        self._attributes = {*_HOST_METHODS, *filter(_is_implicit, package.symbols_by_name)}
        self._pending: list[tuple[str, ast.AST]] = []

    def run(self, roots: Iterable[Symbol], escapes: Iterable[tuple[str, ast.AST]] = ()) -> None:
        """Follow all references from the symbols `roots` and from `escapes`."""
        self._pending += escapes
        for symbol in roots:
            self._import_module(symbol[0])
            self._enter(symbol)
        while self._pending:
            while self._pending:
                self._visit(*self._pending.pop())
            for name in list(self._attributes):
                for symbol in self._package.symbols_by_name.get(name, ()):
                    if symbol[0] in self.modules:
                        self._enter(symbol)

    def _import_module(self, module: str) -> None:
        if module in self._package.trees and module not in self._imported:
            self._imported.add(module)
            self.modules.add(module)
            self._pending += (
                (module, node) for node in _iter_top_level(self._package.trees[module])
            )

    def _keep(self, symbol: Symbol) -> None:
        if symbol not in self.kept:
            self.kept.add(symbol)
            for origin in self._package.imports.get((symbol[0], symbol[2]), ()):
                self._keep(origin)

    def _enter(self, symbol: Symbol) -> None:
        module, owner, name = symbol
        self._keep(symbol)
        if symbol in self._entered or name in self._skipped:
            return
        self._entered.add(symbol)
        for origin in () if owner else self._package.imports.get((module, name), ()):
            self._enter(origin)
        for node in self._package.nodes.get(symbol, ()):
            if isinstance(node, ast.ClassDef):
                self._enter((module, name, "__init__"))
                self._pending += ((module, base) for base in node.bases)
            elif isinstance(node, ast.FunctionDef):
                self._pending += ((module, statement) for statement in node.body)
                if any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(node)):
                    self.escapes.append((module, node))
            elif not isinstance(node, ast.ImportFrom):
                self._pending.append((module, node))

    def _visit(self, module: str, node: ast.AST, is_called: bool = False) -> None:
        children = list(ast.iter_child_nodes(node))
        stored: ast.AST | None = None
        match node:
            case ast.Call(ast.Name("unload_modules") as function):
                children = [function]
            case ast.Call(function):
                match function:
                    case ast.Name("cls") | ast.Call(ast.Name("type")):
                        self._attributes.add("__init__")
                self._visit(module, children.pop(0), is_called=True)
            case ast.ImportFrom(origin, aliases, 1):
                for name in {alias.name for alias in aliases} - self._skipped:
                    self._import_module(origin or name)
                for alias in aliases:
                    self._keep((origin or "", "", alias.name))
            case _BaseClass(ast.Name(name)):
                self._keep((module, "", name))
                children = []
            case ast.Name(name, ast.Load()):
                self._enter((module, "", name))
                stored = None if self._package.is_class((module, "", name)) else node
            case ast.Attribute(ast.Name(owner)) if (
                module,
                owner,
            ) in self._package.firmware_modules:
                pass
            case ast.Attribute(_, name, ast.Load()) if name != "__init__":
                self._attributes.add(name)
                stored = _create_attribute(name)
            case ast.Constant(str(text)):
                self._attributes.add(text)
                stored = _create_attribute(text)
                if self._is_startup and text not in self._skipped:
                    self._import_module(text)  # as `__import__` may
            case ast.FunctionDef() | ast.Lambda() | ast.GeneratorExp():
                stored = node
        if stored and not is_called:
            self.escapes.append((module, stored))
        self._pending += ((module, child) for child in children)


class _BaseClass(ast.Expr):
    """A base in a `class` statement, which needs the base to exist but does not construct it."""


def _create_attribute(name: str) -> ast.Attribute:
    return ast.Attribute(ast.Constant(None), name, ast.Load())


def _is_implicit(name: str) -> bool:
    """Whether the firmware may call the method `name` of an existing object."""
    return name.startswith("__") and name != "__init__"


def _iter_top_level(parent: ast.Module | ast.ClassDef) -> Iterator[ast.AST]:
    """Yield what the definition of `parent` evaluates."""
    for node in parent.body:
        if isinstance(node, ast.FunctionDef):
            yield from (*node.decorator_list, *node.args.defaults)
            yield from filter(None, node.args.kw_defaults)
        elif isinstance(node, ast.ClassDef):
            yield from (*map(_BaseClass, node.bases), *_iter_top_level(node))
        else:
            yield node
