"""The cross-check of an exported module: a board imports it, and must match the reference."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np

from ..boards.filesystem import RemoteFilesystem
from ..boards.repl import RawRepl
from ..crosscheck.formula import pack_readings
from ..errors import BoardError, CrossCheckError, RemoteError
from ..pipeline.regression import NO_ANSWER
from ..reference import Floats
from .frozen_model import FrozenModel
from .regression_module import format_output_name

_MODULE_NAME = "_pinceptron_trial"  # while the module is on the board
_MAX_BYTES_PER_COMMAND = 4096
_MAX_WEIGHTS_PER_COMMAND = 100_000  # bounds the time for which a command leaves the board silent
_HINT = "Nothing was written. Please report this, with the model and the firmware's version."

_UNLOAD = f"import gc,sys\nm=None;sys.modules.pop({_MODULE_NAME!r},0);gc.collect()\n"
_CLASSIFY = """from array import array
result=[]
for i in range(0,len(data),{row_bytes}):
 a=m.classify(array('h',data[i:i+{row_bytes}]));result.append({prediction})
"""
# The exact sum is from long integers. A `predict` that differs from its float is reported instead.
_SUM_TERMS = """import struct
result=[]
for i in range(0,len(data),{row_bytes}):
 r=struct.unpack_from({row_format!r},data,i);t=m.scale(r);a=m.predict(r)
 if a==m.classify(t):a={no_answer} if a is None else m.sum_terms(m._FORMULA,m._WEIGHTS,t)
 result.append(a)
"""
# Makes `m` stand for one output of a module that has several.
_SELECT_OUTPUT = f"""class m:
 def __getattr__(self,name):return getattr(sys.modules[{_MODULE_NAME!r}],name+{{suffix!r}})
m=m()
"""


@contextmanager
def import_on_board(repl: RawRepl, module: bytes, suffix: str) -> Iterator[None]:
    """Import `module` as `m` through `repl`, from a temporary file that ends in `suffix`."""
    files = RemoteFilesystem(repl)
    _remove_module_files(files)  # which a lost connection may have left
    try:
        files.write(_MODULE_NAME + suffix, module)
        repl.run(f"{_UNLOAD}import {_MODULE_NAME} as m")
        yield
    except RemoteError as error:
        if error.exception_name == "MemoryError":
            hint = "Export it as .mpy" if suffix == ".py" else "Train a smaller model"
            raise BoardError(f"{error}. The module is too large for it. {hint}.") from None
        if error.exception_name in ("ImportError", "OSError"):
            raise
        raise CrossCheckError(f"Cross-check failed. {error}. {_HINT}") from None
    finally:
        with suppress(BoardError):
            repl.run(_UNLOAD)
            _remove_module_files(files)


def check_imported_module(
    repl: RawRepl, frozen: FrozenModel, rows: Floats, report: Callable[[str], None]
) -> None:
    """Compare the module `m` on `repl` with `frozen`: `classify` on `rows`, then the rest.

    `report` receives progress messages. Raises CrossCheckError at the first difference.
    """
    for index, output in enumerate(frozen.outputs):
        if len(frozen.outputs) > 1:
            repl.run(_SELECT_OUTPUT.format(suffix=format_output_name("", index)))
        _check_output(repl, output, rows, report)


def _check_output(
    repl: RawRepl, frozen: FrozenModel, rows: Floats, report: Callable[[str], None]
) -> None:
    if frozen.model.is_precise:
        row_format, packed, rows = pack_readings(rows)
        row_bytes = len(packed[0])
        source = _SUM_TERMS.format(row_bytes=row_bytes, row_format=row_format, no_answer=NO_ANSWER)
    else:
        packed = [row.tobytes() for row in frozen.model.get_novelty_inputs(rows).astype("<i2")]
        row_bytes = len(packed[0])
        # A board's floats have 32 bits, so a regression is compared by its integer sum.
        total = f"{NO_ANSWER} if a is None else m._memory[{frozen.output_index}]"
        prediction = "m.LABELS.index(a)" if frozen.config.labels else total
        source = _CLASSIFY.format(row_bytes=row_bytes, prediction=prediction)
    max_rows_by_time = _MAX_WEIGHTS_PER_COMMAND // frozen.config.weight_count
    batch_size = max(1, min(_MAX_BYTES_PER_COMMAND // row_bytes, max_rows_by_time))
    for start in range(0, len(rows), batch_size):
        report(f"Testing example {start + 1:,} of {len(rows):,} on the board")
        batch = rows[start : start + batch_size]
        actual = repl.run(source, b"".join(packed[start : start + batch_size]))
        expected = frozen.predict_raw(batch)
        for index in np.flatnonzero(expected != actual)[:1].tolist():
            raise CrossCheckError(
                f"Cross-check failed at test example {start + index + 1}: the module predicts "
                f"{actual[index]} on the board, and the reference {expected[index]}. {_HINT}"
            )
    for test in () if frozen.model.is_precise else frozen.stage.iter_board_tests():
        if (actual := repl.run(test.source, test.data)) != test.expected:
            raise CrossCheckError(
                f"Cross-check failed: the module {test.description} as {actual} on the board, and "
                f"the reference as {test.expected}. {_HINT}"
            )


def _remove_module_files(files: RemoteFilesystem) -> None:
    for name in files.list_directory():
        if name.startswith(f"{_MODULE_NAME}."):
            files.remove(name)
