"""Decides by cross-validation whether labelled recordings hold short or continuous sounds."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from pinceptron_device.core import formats as f
from pinceptron_device.features.sound_config import Sound
from pinceptron_device.novelty.detector import UNKNOWN

from ...reference import Floats, Integers
from ...tables.audio import AudioClipTable
from .audio_clips import DECIBEL, STATIONARY_RANGE, compute_frame_loudness, extract_sounds

_FOLD_COUNT = 4
_MAX_FILES_PER_CLASS, _MAX_SAMPLES_PER_FILE = 16, 30 * f.SOUND_RATE  # bound the run time
_MIN_ACCURACY_GAIN = 0.1  # by which cross-validation overrules the loudness envelopes
_MIN_SHORT_ACCURACY = 0.7  # of a class that evidently holds short sounds
_BACKGROUND_DEPTH = 20 * DECIBEL  # of a class of background noise, below the loudest class
_MAX_FILLED_FRACTION = 0.9  # of its file: a longer sound has no endpoints of its own
_MIN_EVENT_RANGE = 20 * DECIBEL  # a window this far below the peak of its file is a pause
_RIDGE_PENALTY = 256**2  # the square of a typical feature


def is_continuous_dataset(recordings: AudioClipTable) -> bool:
    """Return whether a model of continuous sound suits the labelled `recordings` better.

    If cross-validation finds no clear difference, that is whether their loudness is stationary.
    """
    assert recordings.targets is not None
    clips = tuple(clip[:_MAX_SAMPLES_PER_FILE] for clip in recordings.clips)
    class_rows = (
        np.flatnonzero(recordings.targets == target)
        for target, name in enumerate(recordings.classes)
        if name != UNKNOWN
    )
    rows = [row for rows in class_rows for row in rows[:: len(rows) // _MAX_FILES_PER_CLASS + 1]]
    sample = replace(recordings, clips=clips).take(np.array(rows, np.int64))
    envelopes = [compute_frame_loudness(clips[file], Sound()) for file in sample.files]
    if all(len(envelope) < f.CONTINUOUS_FRAMES for envelope in envelopes):
        return False
    assert sample.targets is not None
    targets = np.unique(sample.targets, return_inverse=True)[1]

    def average_by_class(values: ArrayLike) -> Floats:
        return np.bincount(targets, np.asarray(values, float)) / np.bincount(targets)

    is_stationary = (average_by_class(list(map(_is_stationary, envelopes))) > 0.5).mean() > 0.5
    short, continuous = (
        _cross_validate(sample, Sound(is_continuous)) for is_continuous in (False, True)
    )
    # A model of short sounds rightly gives no answer for background noise: a class that is faint,
    # or that stands beside several classes of short sounds.
    peaks = average_by_class([envelope.max(initial=0) for envelope in envelopes])
    short_accuracies = average_by_class(short)
    is_scored = short_accuracies > 0
    if (short_accuracies > _MIN_SHORT_ACCURACY).sum() < max(2, len(peaks) / 2):
        is_scored |= peaks > peaks.max() - _BACKGROUND_DEPTH
    gain = average_by_class(continuous - short)[is_scored].mean()
    return bool(gain > 0 if abs(gain) > _MIN_ACCURACY_GAIN else is_stationary)


def _is_stationary(loudness: Integers) -> bool:
    """Return whether `loudness` fills a window and has flat peaks, as a beeping alarm has."""
    if len(loudness) < f.CONTINUOUS_FRAMES:
        return False
    peaks = sliding_window_view(loudness, min(f.CONTINUOUS_FRAMES, len(loudness) // 4)).max(axis=1)
    return bool(np.quantile(peaks, 0.9) - np.quantile(peaks, 0.1) < STATIONARY_RANGE)


def _cross_validate(recordings: AudioClipTable, config: Sound) -> Floats:
    """Return, for each of `recordings`, the fraction of its examples that are classified correctly.

    The classifier is ridge regression on the features of `config`. A file with no example gets 0.
    """
    sounds = extract_sounds(recordings, config)
    assert sounds.targets is not None
    folds = np.zeros(len(sounds.rows), np.int64)
    for target in np.unique(sounds.targets):  # whole files, or consecutive examples of a single one
        files = sounds.files[sounds.targets == target]
        units = np.unique(files, return_inverse=True)[1] if np.ptp(files) else np.arange(len(files))
        folds[sounds.targets == target] = units * _FOLD_COUNT // (units.max() + 1)
    inputs = np.c_[sounds.rows, np.full(len(folds), f.INPUT_LIMIT)]
    outputs, is_correct = np.eye(len(sounds.classes))[sounds.targets], np.zeros(len(folds), bool)
    for fold in np.unique(folds):
        is_test = folds == fold
        # A class with all its examples in this fold cannot be validated, so they are trained on.
        is_train = ~is_test | ~np.isin(sounds.targets, sounds.targets[~is_test])
        gram = inputs[is_train].T @ inputs[is_train] + _RIDGE_PENALTY * np.eye(inputs.shape[1])
        weights = np.linalg.solve(gram, inputs[is_train].T @ outputs[is_train])
        is_correct[is_test] = (inputs[is_test] @ weights).argmax(axis=1) == sounds.targets[is_test]
    if config.is_continuous:
        # Between short sounds, a window can only tell the recordings' backgrounds apart.
        peaks = sounds.rows[:, -1] / 2
        is_correct &= peaks > _get_file_maxima(peaks, sounds.files) - _MIN_EVENT_RANGE
    else:
        # The end of a file or of the buffer cuts off a continuous sound, but not on a board.
        lengths = np.array([len(recordings.clips[file]) // f.HOP for file in sounds.files])
        limits = _MAX_FILLED_FRACTION * np.minimum(lengths, f.MAX_SOUND_FRAMES)
        is_cut_off = sounds.spans[:, 1] - sounds.spans[:, 0] > limits
        is_correct &= ~(is_cut_off & (lengths >= f.CONTINUOUS_FRAMES))
    counts = np.bincount(sounds.files, minlength=len(recordings.clips)).clip(1)
    accuracies: Floats = np.bincount(sounds.files, is_correct, len(counts)) / counts
    return accuracies[recordings.files]


def _get_file_maxima(values: Floats, files: Integers) -> Floats:
    """Return, for each of `values`, the largest of those with the same entry in `files`."""
    maxima = np.full(files.max(initial=0) + 1, -np.inf)
    np.maximum.at(maxima, files, values)
    return maxima[files]
