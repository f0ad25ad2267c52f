"""How far a class's window features may move on a later day. Plain Python, shared with the host.

A sensor gets tilted and its gain changes, and a gesture starts early or runs slowly. Training data
seldom shows that, so each feature's standard deviation gets a floor that covers it.
"""

from ..core.protocols import Integers, Window
from ..core.viper import const
from ..window import FEATURE_NOISE, GAIN_DRIFT_BITS, UNIT_COUNT, UNIT_MAGNITUDE, UNIT_VALUE, Feature

_CHANNEL_DEVIATION = const(2048)  # a channel's standard deviation, in a feature's steps
_LEVEL_SPREADS = const(3)  # the minimum standard deviation of a vibration's level, in its spreads
_MIN_NOISE = const(8)
_GESTURE_SPECTRUM_NOISE = const(256)  # 3 dB


def estimate_noise(window: Window, rows: list, is_one_class: bool, drifts: Integers) -> "list[int]":
    """Return the standard deviation to add to each feature of `window` in one class's `rows`.

    `drifts` is empty, or from `estimate_drifts`. If `is_one_class`, the model is an anomaly
    detector, to which a change in a vibration's amplitude is a fault.
    """
    channel_means = [window.average_features(rows, channel) for channel in range(window.channels)]
    slow_channels = [
        (channel, means.get("spread", 0))
        for channel, means in enumerate(channel_means)
        if "crossings" in means and not window.is_vibration(means)
    ]
    is_gesture, noises = 2 * len(slow_channels) >= window.channels, []
    if is_gesture and is_one_class:  # which must notice a slow oscillation's change of speed
        is_gesture = any(_share_shape(window, rows, *pair) for pair in slow_channels)
    for means in channel_means:
        spread, is_vibration = means.get("spread", 0), window.is_vibration(means)
        for feature, parts in window.layout:
            for part in range(parts):
                minimum, noise = FEATURE_NOISE, 0
                if is_vibration and feature.can_drift:
                    noise = _LEVEL_SPREADS * spread
                elif is_gesture:
                    noise = _estimate_timing_noise(feature, 16 * part // max(1, parts - 1), means)
                elif feature.unit == UNIT_MAGNITUDE and not is_one_class:
                    noise = means[feature.name] >> GAIN_DRIFT_BITS
                elif feature.unit == UNIT_MAGNITUDE and is_vibration:
                    # A tilt in training widens the channel's scale, which must not mask a fault.
                    minimum = min(minimum, max(_MIN_NOISE, spread // 16))
                drift = drifts[len(noises)] if drifts else 0
                if drift and feature.unit == UNIT_VALUE and not is_gesture:
                    if is_one_class:  # an imbalance tilts a machine, which must not be masked
                        noise = min(noise, max(drift * 2 // 3, spread // 2))
                    else:
                        noise = max(noise, min(drift // 2, _CHANNEL_DEVIATION))
                noises.append(max(minimum, noise))
    return noises


def _estimate_timing_noise(feature: Feature, position: int, means: "dict[str, int]") -> int:
    """Return the noise of a gesture's `feature`, whose channel has these `means`.

    It is about the root mean square change when the gesture starts 1/12 of the window early, or
    its speed changes by a quarter. `position` is 0 for a feature's first part and 16 for its last.
    """
    spread = means.get("spread", 0)
    if feature.unit == UNIT_VALUE:
        return spread // 4
    if feature.can_drift:  # a shape changes most at its ends: by 0.4 and 0.5 of the spread
        return spread * (81 + (position - 7) ** 2) // 324
    if feature.unit == UNIT_MAGNITUDE:
        return means[feature.name] // 3
    if feature.unit == UNIT_COUNT:
        return means[feature.name] // 8
    return _GESTURE_SPECTRUM_NOISE if feature.name == "spectrum" else 0


def _share_shape(window: Window, rows: list, channel: int, spread: int) -> bool:
    """Return whether some part of `channel` is on one side of its mean in nearly all `rows`.

    The part must clear the mean by an eighth of the channel's `spread`.
    """
    features, margin = window.get_channel_features(), max(FEATURE_NOISE, spread // 8)
    for index, feature in enumerate(features, channel * len(features)):
        if feature.name == "shape":
            values, outlier_count = sorted([row[index] for row in rows]), len(rows) // 8
            if values[outlier_count] > margin or values[-1 - outlier_count] < -margin:
                return True
    return False
