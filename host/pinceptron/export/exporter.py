"""Runs an export: generate the file, check its size and its predictions, and only then write it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..boards import Board
from ..boards.connection import Connection
from ..boards.install import identify_board, require_architecture
from ..errors import CrossCheckError, InputError
from ..evaluation import convert_to_targets
from ..files import check_output_path, write_atomically
from ..metrics import Score, compute_score
from ..model import Model
from ..reference import Floats
from ..session import open_repl
from ..tables import Table
from .backends import ANY_ARCH, SIGNATURE, Artifact, Backend, create_backend
from .board_check import check_imported_module, import_on_board
from .frozen_model import FrozenModel

# A board's own import is a better test than the RAM estimate. So with a board, the estimate only
# avoids copying a module that needs more than this many times the free heap.
_BOARD_RAM_TOLERANCE = 2


@dataclass(frozen=True, eq=False)
class ExportResult:
    """The file that `export` wrote, and the results of its checks."""

    path: Path
    arch: str | None  # None for viper source that suits any board
    size_bytes: int
    ram_bytes: int  # estimated heap to import and use a module; a C header's static RAM on an AVR
    score_before: Score | None  # the model's, on `table`
    score_after: Score | None  # the exported file's
    board: str | None  # where it was cross-checked
    checked_row_count: int  # including synthetic rows
    example_call: str  # such as "predict(readings)"
    ram_bytes_32_bit: int | None = None  # a C header's static RAM on a 32-bit processor


def export(
    model: Model,
    path: Path | str,
    *,
    arch: str | None = None,
    table: Table | None = None,
    board: Connection | Board | str | None = None,
    ram_kb: int | None = None,
    report: Callable[[str], None] = lambda _: None,
) -> ExportResult:
    """Write `model` to `path`: a compiled module for .mpy, source for .py, or a C header for .h.

    `arch` is the target architecture, or "any" for plain Python. `table` has examples on which to
    score and check the result. With a `board`, that board must import the module and predict
    exactly as the reference does. `ram_kb` is the target's free heap in kB. The default `arch` and
    `ram_kb` are those of `board`. `report` receives progress messages.
    """
    path = Path(path)
    backend = create_backend(path, arch)
    backend.check_request(has_board=board is not None)
    check_output_path(path, SIGNATURE.encode(), "an exported model")
    frozen = FrozenModel(model)
    table = None if table is None else model.examples(table)
    rows = frozen.generate_test_rows()
    rows = rows if table is None else np.vstack([table.rows, rows])
    score_before, score_after = _compare_predictions(frozen, rows, table)
    for output in frozen.outputs[1:]:  # a table has the targets of one output, so none is scored
        score_before, score_after = _compare_predictions(output, rows, None)
    board_name = None
    if board is None:
        artifact = _generate(backend, frozen, ram_kb or backend.default_free_kb)
    else:
        with open_repl(board) as repl:
            identity, board_name = identify_board(repl), repl.board.name
            if arch != ANY_ARCH and (board_arch := require_architecture(identity)) != (
                arch or board_arch
            ):
                raise InputError(
                    f"{board_name} is {board_arch}, so it cannot check a module for {arch}. "
                    "Omit --arch or --board."
                )
            backend = create_backend(path, identity.arch) if path.suffix == ".mpy" else backend
            tolerance = 1 if ram_kb else _BOARD_RAM_TOLERANCE
            artifact = _generate(backend, frozen, ram_kb or identity.free_bytes // 1000, tolerance)
            report(f"Copying {len(artifact.contents):,} bytes to the board")
            with import_on_board(repl, artifact.contents, path.suffix):
                check_imported_module(repl, frozen, rows, report)
    write_atomically(path, artifact.contents)
    return ExportResult(
        path=path,
        arch=backend.target,
        size_bytes=len(artifact.contents),
        ram_bytes=artifact.ram_bytes,
        score_before=score_before,
        score_after=score_after,
        board=board_name,
        checked_row_count=len(rows) if board_name else 0,
        example_call=backend.format_example_call(frozen),
        ram_bytes_32_bit=artifact.ram_bytes_32_bit,
    )


def _generate(backend: Backend, frozen: FrozenModel, free_kb: int, tolerance: int = 1) -> Artifact:
    """Generate the file, but reject a module that needs over `tolerance` times `free_kb`."""

    def check_ram(ram_bytes: int, hint: str) -> None:
        if backend.uses_heap and ram_bytes > 1000 * free_kb * tolerance:
            raise InputError(
                f"The module would need about {math.ceil(ram_bytes / 1000):,} kB of RAM, and the "
                f"board may have only {free_kb:,} kB free. {hint}, or give your board's free kB "
                "with --ram."
            )

    # The lower bound spares a long compilation.
    check_ram(backend.estimate_min_ram(frozen), "Train a smaller model")
    artifact = backend.generate(frozen)
    is_source = backend.path.suffix == ".py"
    check_ram(artifact.ram_bytes, "Export it as .mpy" if is_source else "Train a smaller model")
    return artifact


def _compare_predictions(
    frozen: FrozenModel, rows: Floats, table: Table | None
) -> tuple[Score | None, Score | None]:
    """Return the scores on `table` before and after freezing. No prediction may have changed."""
    model = frozen.model
    expected, actual = model.predict_raw(rows), frozen.predict_raw(rows)
    if count := np.count_nonzero(expected != actual):
        raise CrossCheckError(f"Freezing would change {count:,} predictions. Please report this.")
    if table is None or table.targets is None:
        return None, None
    before, after = (
        compute_score(table.targets, convert_to_targets(model, predictions), len(model.labels))
        for predictions in (expected[: len(table.rows)], actual[: len(table.rows)])
    )
    return before, after
