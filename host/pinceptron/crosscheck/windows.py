"""The check of window features: for the same readings, a board's must equal the reference's."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from pinceptron_device.core.formats import INPUT_BITS
from pinceptron_device.window import UNIT_COUNT

from ..boards.rpc import rpc_check
from ..pipeline.extractors.base import FeatureExtractor
from ..pipeline.extractors.window_table import WindowTable
from ..reference import Integers, features
from .margin import Margin, find_worst_margin, merge_margins
from .remote_model import RESULT_FIELDS, RemoteModel, check_equal, iter_payloads


def check_windows(remote: RemoteModel, table: WindowTable) -> tuple[Integers, dict[str, Margin]]:
    """Check `remote` on the windows of `table`. Return its results, and its features' margin."""
    replies = np.frombuffer(
        b"".join(_send_windows(remote, table)),
        [("result", "<i4", (len(RESULT_FIELDS),)), ("features", "<i2", (len(table.features),))],
    )
    check_equal(replies["features"], table.rows, table.features)
    margins = _compare_to_float(remote.model.feature_extractor, table)
    return replies["result"], {"a feature": merge_margins(margins)}


def _send_windows(remote: RemoteModel, table: WindowTable) -> Iterator[bytes]:
    """Yield the reply for each window. Readings that the board still holds are not sent again."""
    connection = remote.connection
    scaled = remote.model.feature_extractor.scaling.scale_exactly(table.readings)[0]
    # The indices of the readings in the board's ring buffer, which a reconnect invalidates
    buffered, reconnect_count = range(0), connection.reconnect_count

    def send_window(start: int) -> bytes:
        can_reuse = reconnect_count == connection.reconnect_count and start in buffered[1:]
        readings = scaled[buffered.stop if can_reuse else start : start + table.length]
        *payloads, last = iter_payloads(readings)
        for data in payloads:
            connection.call(rpc_check.push_readings, data=data)
        return connection.call(rpc_check.predict_window, data=last)

    for number, start in enumerate(table.starts.tolist(), 1):
        connection.report(f"Window {number:,} of {len(table.starts):,} on the board")
        yield remote.run_with_reconnect(partial(send_window, start))
        buffered, reconnect_count = range(start, start + table.length), connection.reconnect_count


def _compare_to_float(extractor: FeatureExtractor, table: WindowTable) -> Iterator[Margin]:
    """Yield the margins of the exact features in `table` to those of unrounded readings."""
    window = extractor.config
    units = [feature.unit for feature in window.get_channel_features()] * window.channels
    is_count = np.equal(units, UNIT_COUNT)
    inputs = extractor.scaling.scale_unrounded(table.readings, whole_logarithms=True)
    for rows, readings in table.iter_blocks(inputs * (1 << INPUT_BITS)):
        lows, highs = features.compute_feature_bounds(window, readings)
        # A count is an integer, so half a step more admits no other value, and avoids a bound of 0.
        errors, bounds = abs(table.rows[rows] - (lows + highs) / 2), (highs - lows + is_count) / 2
        errors[(errors <= bounds) & is_count] = 0  # a count is always at one end of a narrow range
        yield find_worst_margin(errors, bounds)[0]
