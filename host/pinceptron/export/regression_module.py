"""The Python source of a regression's formula, and of a model with several outputs."""

import ast
import re
from collections.abc import Iterator, Sequence

from ..pipeline.regression import get_formula
from ..toolchain.preprocessor import get_defined_names, preprocess
from .frozen_model import FrozenModel
from .linker import link
from .macros import render_python
from .viper_program import format_tuple

_PREDICT_ALL = '''
def predict(readings):
    """Return a tuple with a value for each of TARGETS, or None if `readings` are out of range."""
    values = ({calls},)
    return None if None in values else values
'''


def generate_plain_formula(frozen: FrozenModel) -> str:
    """Return a module in plain Python for `frozen`, which is a precise regression."""
    code = link(render_python("formula.py", frozen.macros | {"HAS_VIPER": False}))
    code = re.sub(r"const\((\d+)\)", r"\1", code.replace("@micropython.viper\n", ""))
    return _format_formula_data(frozen) + code


def generate_viper_formula(frozen: FrozenModel, word_bits: int | None) -> str:
    """Return the same with a kernel for `word_bits`, which is None if a board will compile it."""
    macros = frozen.macros | {"HAS_VIPER": True, "IS_SOURCE": word_bits is None}
    program = "\n".join(render_python(name, macros) for name in ("firmware_check.py", "formula.py"))
    return _format_formula_data(frozen) + preprocess(link(program), word_bits)


def _format_formula_data(frozen: FrozenModel) -> str:
    model = frozen.model
    return (
        f"COLUMNS = {format_tuple(model.columns)}\nLABELS = ()\n"
        f"_FORMULA = {get_formula(model)}\n_WEIGHTS = {model.weights.tolist()}\n"
    )


def format_output_name(name: str, output_index: int) -> str:
    """Return the joined module's name for the global `name` of the output at `output_index`."""
    return f"{name}_output{output_index}"


def join_output_sources(frozen: FrozenModel, sources: Sequence[str]) -> str:
    """Return one module for the `outputs` of `frozen`, from the module of each in `sources`."""
    calls = (f"{format_output_name('predict', index)}(readings)" for index in range(len(sources)))
    parts = [
        f"COLUMNS = {format_tuple(frozen.model.columns)}\nLABELS = ()",
        f"TARGETS = {format_tuple(frozen.target_names)}",
        *(_rename_globals(source, index) for index, source in enumerate(sources)),
        _PREDICT_ALL.format(calls=", ".join(calls)),
    ]
    return "\n\n".join(parts)


def _rename_globals(source: str, output_index: int) -> str:
    """Edit the text in place: `ast.unparse` adds parentheses that change viper's types."""
    tree, lines = ast.parse(source), source.encode().splitlines()  # columns count bytes
    names = {name for statement in tree.body for name in get_defined_names(statement)}
    for line_number, column, name in sorted(_iter_name_positions(tree), reverse=True):
        if name in names:
            line, new_name = lines[line_number - 1], format_output_name(name, output_index).encode()
            lines[line_number - 1] = line[:column] + new_name + line[column + len(name) :]
    return b"\n".join(lines).decode()


def _iter_name_positions(tree: ast.Module) -> Iterator[tuple[int, int, str]]:
    """Yield the line, column and text of each name that is not an attribute or a method's."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Name | ast.arg):
            yield node.lineno, node.col_offset, node.id if isinstance(node, ast.Name) else node.arg
        elif isinstance(node, ast.Module | ast.FunctionDef):
            for child in node.body:
                if isinstance(child, ast.FunctionDef | ast.ClassDef):
                    keyword = "def " if isinstance(child, ast.FunctionDef) else "class "
                    yield child.lineno, child.col_offset + len(keyword), child.name
