"""How far a window's features drift on a later day. Plain Python, shared with the host.

Every sensor meets tilt or offset, a change of gain and a new mounting. Training data seldom shows
those, so their effect is derived from each feature's kind and size.
"""

from ..core.protocols import Config, Integers, Targets, Window
from ..core.viper import const
from ..scaling.channel_scales import is_gravity, measure_axis_centres
from ..scaling.drift_floors import ClassGaps
from ..window import FEATURE_NOISE, GAIN_DRIFT_BITS, UNIT_COUNT, UNIT_MAGNITUDE, UNIT_VALUE, Feature

_EXTRA_BITS = const(3)  # the fraction bits that a feature has beyond a reading's
_TILT_BITS = const(5)  # a level drifts by 1/32 of its vector: a tilt of 1.8 degrees
_SPECTRUM_DRIFT = const(384)  # 4.5 dB
_CORRELATION_DRIFT = const(512)  # 1, since it depends on the direction of the vibration
_MIN_AVERAGED_ROWS = const(32)


def estimate_drifts(
    window: Window, channel_scaling: bytes, config: Config, rows: list, labels: Targets
) -> "list[int]":
    """Return the drift of each feature of `window`, as far as the classes of `config` allow it.

    `channel_scaling` is packed. `rows` are the training features, and `labels` their classes. The
    result is empty for a regression. An anomaly detector gets only an accelerometer's tilt.
    """
    if not config.labels:
        return []
    step = len(rows) // _MIN_AVERAGED_ROWS | 1  # odd, since two classes may alternate
    sample = [rows[index] for index in range(0, len(rows), step)]
    drifts, minima = [], []
    for channel in range(window.channels):
        means = window.average_features(sample, channel)
        is_vibration = window.is_vibration(means)
        # Whatever the classes, a level is uncertain by a part of the vibration around it.
        min_level_drift = means.get("spread", 0) // 2 * is_vibration
        centres = measure_axis_centres(channel_scaling, channel, window.channels)
        tilt = max(centres) << _EXTRA_BITS >> _TILT_BITS
        for feature in window.get_channel_features():
            if config.is_one_class:
                drifts.append(tilt * (feature.unit == UNIT_VALUE and is_gravity(centres)))
            elif feature.unit == UNIT_VALUE:
                drifts.append(tilt)
                minima.append(min_level_drift)
            else:
                drifts.append(_estimate_vibration_drift(feature, means) * is_vibration)
                minima.append(0)

    if config.is_one_class:
        return drifts

    def read_column(column: int, indices: Integers) -> "list[int]":
        return [int(rows[index][column]) for index in indices]

    gaps = ClassGaps(list(map(max, drifts, minima)), read_column, labels, FEATURE_NOISE)
    return list(map(max, gaps.limit_drifts(), minima))


def _estimate_vibration_drift(feature: Feature, means: "dict[str, int]") -> int:
    """Return the drift of a vibration's `feature`, whose channel has these `means`.

    A mounting decides which axes share a vibration and which resonances ring. It changes the
    total amplitude least.
    """
    if feature.unit == UNIT_MAGNITUDE:  # a vibration's shape averages 0, so its spread sizes that
        return means.get("spread" if feature.can_drift else feature.name, 0) >> GAIN_DRIFT_BITS
    if feature.unit == UNIT_COUNT:
        return means[feature.name] // 2
    return _SPECTRUM_DRIFT if feature.name == "spectrum" else _CORRELATION_DRIFT
