"""The exact check of a linear regression's formula, on raw readings."""

from contextlib import suppress
from functools import partial

import numpy as np

from ..boards.connection import Connection
from ..boards.link import MAX_DATA_BYTES
from ..boards.rpc import rpc_check
from ..errors import BoardError
from ..model import Model
from ..pipeline.regression import NO_ANSWER
from ..reference import Floats
from .remote_model import RemoteModel, check_equal

_MAX_ROWS_PER_CALL = 32  # bounds the reply's size, and the time of one call
_MAX_EXACT_INTEGER = 2**45  # times a column's gain, it fits a 64-bit float


def pack_readings(rows: Floats) -> tuple[str, list[bytes], Floats]:
    """Return a struct format, each of `rows` packed by it, and the readings that those hold.

    As on a board, a column is of integers if it can be, and otherwise of 32-bit floats.
    """
    is_integer = ((rows == rows.round()) & (abs(rows) < _MAX_EXACT_INTEGER)).all(axis=0)
    packed = np.rec.fromarrays(
        list(rows.clip(-1e38, 1e38).T), formats=["<i8" if each else "<f4" for each in is_integer]
    )
    row_format = "<" + "".join(np.where(is_integer, "q", "f"))
    return row_format, [row.tobytes() for row in packed], np.array(packed.tolist(), np.float64)


def check_formula(model: Model, rows: Floats, connection: Connection) -> None:
    """Raise CrossCheckError unless the board of `connection` has `model`'s sums for `rows`.

    The board releases any network that it held.
    """
    row_format, packed, readings = pack_readings(rows)
    row_count = min(_MAX_ROWS_PER_CALL, MAX_DATA_BYTES // len(packed[0]))
    remote, sums = RemoteModel(model, connection), []
    try:
        for start in range(0, len(packed), row_count):
            data = b"".join(packed[start : start + row_count])
            call = partial(connection.call, rpc_check.compute_precise_sums, row_format, data=data)
            sums += remote.run_with_reconnect(call)
    finally:
        with suppress(BoardError):
            connection.call(rpc_check.release_model)
    actual = np.array([[NO_ANSWER if total is None else total] for total in sums])
    check_equal(actual, model.predict_raw(readings)[:, None], ("the sum",))
