"""The window that `train` chooses for recordings."""

from dataclasses import replace

import numpy as np
import pytest

from pinceptron.pipeline.extractors.window_length import choose_window_length
from pinceptron.tables import Table


def create_table(lengths, *, level_step=0, is_noise=False, has_files=False, **fields):
    """Return a table with a recording of each of `lengths`, for each of two classes."""
    runs = np.arange(2 * len(lengths)).repeat([*lengths, *lengths])
    labels = runs // len(lengths)
    signal = np.sin(np.arange(len(runs)) / (3 + labels))
    signal = np.random.default_rng(0).normal(size=len(runs)) if is_noise else signal
    table = Table.from_arrays((signal + level_step * labels)[:, None], labels)
    return replace(table, runs=runs, files=runs * has_files, **fields)


@pytest.mark.parametrize(
    ("lengths", "options", "expected"),
    [
        ([50] * 2, {"rate_hz": 50}, 50),
        ([119] * 6, {}, 119),
        ([500] * 6, {"rate_hz": 50, "has_files": True}, 100),
        ([47, 50, 9], {"is_signal": True, "rate_hz": 50}, 50),
        ([1000], {"is_signal": True, "rate_hz": 100}, 200),
        ([1024] * 2, {"is_signal": True}, 1024),
        ([20] * 6, {"is_signal": True, "rate_hz": 1}, None),
        ([500] * 6, {"rate_hz": 50}, None),
        ([150] * 2, {"rate_hz": 50}, None),
        ([50] * 6, {"rate_hz": 50, "level_step": 9}, None),
        ([50] * 6, {"is_noise": True, "has_files": True}, None),
    ],
)
def test_window_is_chosen_only_for_recordings_of_a_signal(lengths, options, expected):
    assert choose_window_length(create_table(lengths, **options)) == expected
