"""The check of the stages around a network: feature extraction and novelty detection."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pinceptron_device.novelty.detector import UNKNOWN

from ..boards.connection import Connection
from ..boards.rpc import rpc_check
from ..errors import BoardError
from ..model import Model
from ..pipeline.extractors import RowExtractor
from ..pipeline.extractors.audio import AudioExtractor
from ..pipeline.extractors.windows import WindowExtractor
from ..reference import Integers
from ..tables import Table
from .margin import Margin, find_worst_margin
from .remote_model import RESULT_FIELDS, RemoteModel, check_equal
from .sounds import check_sounds
from .windows import check_windows

# Each feature extractor's check. It returns the board's results, and its margins by description.
_FEATURE_CHECKS: dict[type, Callable[..., tuple[Integers, dict[str, Margin]]]] = {
    RowExtractor: lambda remote, table: (remote.predict(table.rows), {}),
    WindowExtractor: check_windows,
    AudioExtractor: check_sounds,
}


def check_stages(model: Model, table: Table, connection: Connection) -> dict[str, Margin]:
    """Check the board of `connection` on the file of `model` and the examples in `table`.

    Return the margins to float, by description. The board releases any network that it held.
    """
    remote = RemoteModel(model, connection)
    try:
        actual, margins = _FEATURE_CHECKS[type(model.feature_extractor)](remote, table)
    finally:
        with suppress(BoardError):
            connection.call(rpc_check.release_model)
    classes = replace(model.plain(), calibration=None).predict_raw(table.rows)
    is_unknown = [label == UNKNOWN for label in model.predict(table).tolist()]
    distances = model.compute_distances(table.rows, classes)
    check_equal(actual, np.c_[classes, is_unknown, distances], RESULT_FIELDS)
    if model.can_reject:
        # Rounding changes each term by less than 1, and so their norm by less than sqrt(inputs).
        unrounded = model.compute_distances(table.rows, classes, rounded=False)
        errors = abs(distances**0.5 - unrounded**0.5)
        margins["a distance"] = find_worst_margin(errors, model.config.inputs**0.5)[0]
    return {description: margin.check(description) for description, margin in margins.items()}
