"""Estimates the motion trigger, from a live signal or from labeled recordings."""

from collections.abc import Sequence
from itertools import chain, compress

import numpy as np
from numpy.typing import NDArray

from pinceptron_device.motion import LAG, Motion

from ...reference import Floats, Integers

_BLOCK_LENGTH = 12  # readings per block, whose peak motions are compared
_REST_RATIO = 4  # by which a movement exceeds rest
_MIN_VIBRATION_CROSSINGS = 8  # of the mean, in one recording
_MIN_SHARED_VARIANCE = 0.4  # that a class's mean waveform explains, if it is a gesture's
_WAVEFORM_LENGTH = 32
_MIN_GESTURE_FRACTION = 1 / 3  # of the moving classes; others, such as a shake, may look steady
_MAX_RECORDINGS_PER_CLASS = 50  # that an estimate uses

type _Mask = NDArray[np.bool_]


def compute_motion(rows: Floats) -> Floats:
    """Return the value that the board's `Motion` compares with its level, for each of `rows`."""
    return abs(rows[:, :3] - rows[np.maximum(0, np.arange(len(rows)) - LAG), :3]).sum(axis=1)


def find_onset(rows: Floats, level: float) -> int:
    """Return the index at which the board's trigger fires, or `len(rows)`. Level 0 gives 0."""
    if not level:
        return 0
    readings = chain.from_iterable(rows[i : i + 64].tolist() for i in range(0, len(rows), 64))
    detections = map(Motion(level), readings)
    return next((index for index, is_moving in enumerate(detections) if is_moving), len(rows))


def estimate_live_trigger(rows: Floats) -> float | None:
    """Return a level well between the noise and the peak motion in `rows`.

    Return None if nothing in `rows` stands out from the noise.
    """
    if len(rows) < LAG + _BLOCK_LENGTH:
        return None
    floor, peak = _measure_motion(rows)
    return _round_level(max(peak / 6, 5 * floor)) if peak > 10 * floor else None


def estimate_trigger(recordings: Sequence[Floats], labels: Integers) -> float | None:
    """Return the trigger's level for `recordings` with the class indices `labels`.

    Return None unless they are gestures: a steady signal has no start to detect.
    """
    if not (classes := _group_by_class(recordings, labels)):
        return None
    floors, peaks, noises, is_rest = _measure_classes(classes)
    # Steady signals are recorded for a fixed time, and gestures for as long as they take.
    are_timed_by_hand = is_rest.any() and len(set(map(len, recordings))) > 1
    is_gesture = [
        peaks[index] > _REST_RATIO * floors[index]
        or (_is_slow(classes[index]) and (are_timed_by_hand or _share_waveform(classes[index])))
        for index in np.flatnonzero(~is_rest)
    ]
    if not is_gesture or np.mean(is_gesture) < _MIN_GESTURE_FRACTION:
        return None
    weakest = peaks[~is_rest].min()
    # A hand that rests trembles. Its quietest block has a third of the peak that must not fire.
    tremors = [*3 * floors[peaks > 2 * _REST_RATIO * floors], *2 * peaks[is_rest]]
    lower_bound = max(weakest / 5, min(noises.min(), weakest / 2), np.median(tremors or 0))
    level = _round_level(min(lower_bound, weakest * 2 / 3))
    return level if 1e-9 <= level <= 1e9 else None


def has_rest_class(recordings: Sequence[Floats], labels: Integers, level: float) -> bool:
    """Return whether a class in `labels` has `recordings` at rest, below the trigger `level`."""
    if not (classes := _group_by_class(recordings, labels)):
        return False
    _, peaks, _, is_rest = _measure_classes(classes)
    return bool((peaks[is_rest] < level).any())


def _group_by_class(recordings: Sequence[Floats], labels: Integers) -> list[list[Floats]]:
    """Return a sample of each class's `recordings`, without those too short to show motion."""
    classes = (
        [rows for rows in compress(recordings, labels == label) if len(rows) > LAG]
        for label in np.unique(labels)
    )
    return [each[:: len(each) // _MAX_RECORDINGS_PER_CLASS + 1] for each in classes if each]


def _measure_classes(classes: list[list[Floats]]) -> tuple[Floats, Floats, Floats, _Mask]:
    """Return each class's median floor, peak and noise peak, and whether the class is at rest.

    A gentle gesture is weak too, so rest must also be mere noise, or far weaker.
    """
    floors, peaks = np.array([np.median([*map(_measure_motion, c)], axis=0) for c in classes]).T
    noises = np.array([np.median([*map(_estimate_noise_peak, each)]) for each in classes])
    limits = np.clip(noises, peaks.max() / _REST_RATIO**2, peaks.max() / _REST_RATIO)
    return floors, peaks, noises, peaks <= limits


def _measure_motion(rows: Floats) -> tuple[float, float]:
    """Return the peak motion of the quietest block of `rows`, and that of all of them."""
    motion = compute_motion(rows)
    blocks = np.lib.stride_tricks.sliding_window_view(motion, min(_BLOCK_LENGTH, len(motion)))
    return blocks.max(axis=1).min(), motion.max()


def _estimate_noise_peak(rows: Floats) -> float:
    """Return a motion that the white noise in `rows` hardly reaches.

    A second difference cancels smooth movement, and has 3 times the variance of a first one. The
    median of a normal variable's magnitude is 0.67 standard deviations, and its mean 0.8.
    """
    stds = np.median(abs(np.diff(rows[:, :3], 2, axis=0)), axis=0) / (0.67 * np.sqrt(3))
    return float(0.8 * stds.sum() + 3.5 * np.linalg.norm(stds))


def _is_slow(recordings: list[Floats]) -> bool:
    """Return whether most `recordings` cross their mean too seldom to be a vibration."""
    signals = (rows[:, rows[:, :3].var(axis=0).argmax()] for rows in recordings)
    deviations = (signal - signal.mean() for signal in signals)
    counts = [np.count_nonzero(np.diff(x[abs(x) > x.std() / 2] > 0)) for x in deviations]
    return bool(np.median(counts) < _MIN_VIBRATION_CROSSINGS)


def _share_waveform(recordings: list[Floats]) -> bool:
    """Return whether `recordings` are in phase with one another, as a steady signal's are not."""
    positions = np.linspace(0, 1, _WAVEFORM_LENGTH, endpoint=False)
    waveforms = np.array([rows[(positions * len(rows)).astype(int), :3] for rows in recordings])
    waveforms = waveforms - waveforms.mean(axis=1, keepdims=True)
    # The mean of n unrelated waveforms explains 1/n of their variance.
    threshold = _MIN_SHARED_VARIANCE + (1 - _MIN_SHARED_VARIANCE) / len(waveforms)
    return bool(waveforms.mean(axis=0).var() > threshold * waveforms.var())


def _round_level(level: float) -> float:
    return float(f"{level:.2g}")
