"""Changes windows as a later day would, so that a model can be judged on such data."""

from collections.abc import Sequence

import numpy as np

from pinceptron_device.core.formats import INPUT_LIMIT
from pinceptron_device.window import GAIN_DRIFT_BITS, UNIT_VALUE, Window

from ...reference import Integers, features

_MAX_SHIFT = 1 / 12  # of a window's length
_MAX_SPEED_CHANGE = 0.25


def perturb_windows(
    window: Window, readings: Integers, drifts: Sequence[int], rng: np.random.Generator
) -> Integers:
    """Return the scaled `readings` with an offset, gain, shift and speed that `rng` draws.

    `readings` has the shape (windows, length, channels) of `window`. `drifts` has each feature's
    drift, and those of the levels bound the offsets. A vibration keeps its timing, as its
    frequency may be its class.
    """
    count, length, channel_count = readings.shape
    is_level = [feature.unit == UNIT_VALUE for feature in window.get_channel_features()]
    level_drifts = (np.reshape(drifts, (channel_count, -1)) * is_level).max(axis=1)
    offsets = rng.uniform(-1, 1, (count, 1, channel_count)) * level_drifts / features.FEATURE_SCALE
    gains, shifts, speeds = rng.uniform(-1, 1, (3, count, 1, 1))

    counter = Window(channel_count, length, features=["crossings"])
    crossings = np.median(features.extract_exact_features(counter, readings), axis=1)
    is_slow = [not window.is_vibration({"crossings": median}) for median in crossings]
    times = np.arange(length)[:, None]
    warped = (times - shifts * _MAX_SHIFT * length) * (1 + speeds * _MAX_SPEED_CHANGE)
    times = np.where(np.reshape(is_slow, (-1, 1, 1)), warped.round().clip(0, length - 1), times)
    values = np.take_along_axis(readings, times.astype(np.int64), axis=1)

    deviations = values - values.mean(axis=1, keepdims=True)
    perturbed = values + deviations * gains / (1 << GAIN_DRIFT_BITS) + offsets
    return np.asarray(perturbed.round().clip(-INPUT_LIMIT, INPUT_LIMIT), np.int64)
