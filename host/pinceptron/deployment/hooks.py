"""Validates the module of `deploy --on-change` without running it, since it may use the network."""

import ast
import symtable
from pathlib import Path

from ..acquisition.user_modules import UserModule, upload_imports
from ..boards.connection import Connection
from ..errors import InputError, RemoteError


def read_hook(path: Path) -> UserModule:
    """Return the module at `path`, which must be valid Python that defines `on_change`."""
    module = UserModule.read(path, "on_change(answer)")
    try:
        names = symtable.symtable(module.source.decode(), str(path), "exec").get_identifiers()
    except SyntaxError as error:
        raise InputError(f"{path} is not Python in UTF-8: {error}. Fix it.") from None
    if "on_change" not in names:
        raise InputError(f"{path} has no function on_change(answer). Add one.")
    return module


def check_imports(connection: Connection, module: UserModule) -> None:
    """Run the top-level imports of `module` through `connection`. Raise InputError if one fails."""
    upload_imports(connection, [module])
    body = ast.parse(module.source).body
    imports = (node for node in body if isinstance(node, ast.Import | ast.ImportFrom))
    for statement in map(ast.unparse, imports):
        try:
            connection.repl.run(f"exec({statement!r},{{}})")
        except RemoteError as error:
            raise InputError(
                f"The board cannot `{statement}` for --on-change ({error.exception_message}). "
                "Put that module beside the file, or install it with `mpremote mip install`."
            ) from None
