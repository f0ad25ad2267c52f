"""Endpoint detection and sound features, as docs/arithmetic.md defines them.

`levels` are log energies, with a row per frame and a column per band. `loudness` is the log of
each frame's total energy.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pinceptron_device.core import formats as f
from pinceptron_device.features.cepstra import compute_cepstral_weights
from pinceptron_device.features.sound_config import Sound

from . import spectra
from .network import Integers, Numbers, iter_blocks

_WEIGHTS = np.reshape(compute_cepstral_weights(), (f.CEPSTRUM_SIZE, f.BAND_COUNT)).astype(np.int64)
_DROPPED_FRAMES = 8  # from the start of a full buffer


def split_frames(samples: Numbers) -> Numbers:
    """Return a frame for each complete hop of `samples`. The first is padded with silence."""
    padded = np.pad(samples[: len(samples) // f.HOP * f.HOP], (f.FRAME - f.HOP, f.HOP))
    return sliding_window_view(padded, f.FRAME)[:: f.HOP][:-1]


def remove_spikes(samples: Numbers) -> Numbers:
    """Return the complete hops of the int16 `samples`, with each spike interpolated.

    As on a board, a hop's test covers the samples from two before its first to two before its end.
    """
    padded = np.pad(samples[: len(samples) // f.HOP * f.HOP], (4, 0)).astype(np.int32)
    curvatures = -np.diff(padded, 2)
    magnitudes = abs(curvatures)
    tested = magnitudes[1:-1]
    thresholds = f.SPIKE_RATIO * tested.reshape(-1, f.HOP).sum(axis=1) // f.HOP
    is_spike = tested > np.repeat(thresholds + f.MIN_SPIKE_CURVATURE, f.HOP)
    is_spike &= (tested >= magnitudes[:-2]) & (tested > magnitudes[2:])
    padded[2:-2] -= is_spike * (curvatures[1:-1] >> 1)
    return padded[4:].astype(np.int16)


def iter_frame_blocks(samples: Numbers, config: Sound) -> Iterator[Numbers]:
    """Yield blocks of the frames that a board with `config` transforms for the int16 `samples`."""
    frames, padded = split_frames(samples), np.pad(samples, (f.FRAME, 0))
    for rows in iter_blocks(*frames.shape):
        block = frames[rows]
        if config.version > 1:  # two earlier hops are the context of the block's first
            cleaned = remove_spikes(padded[rows.start * f.HOP : rows.stop * f.HOP + f.FRAME])
            block = np.hstack([split_frames(cleaned)[2:, :-2], block[:, -2:]])
        yield block


def compute_levels(samples: Numbers, config: Sound) -> Integers:
    """Return the levels that `config` gives for `samples`, which are int16 at SOUND_RATE."""
    parts = (
        spectra.compute_exact_levels(block, f.SOUND_RATE, f.BAND_COUNT)
        for block in iter_frame_blocks(samples, config)
    )
    return np.concatenate([np.empty((0, f.BAND_COUNT), np.int64), *parts])


def compute_loudness(levels: Integers) -> Integers:
    """Return the loudness of `levels`. Each band adds about 32 log2(1 + 2**(-difference / 32))."""
    total = np.zeros_like(levels[:, 0])
    for level in levels.T:
        overlap = np.maximum(0, 160 - abs(total - level))
        total = np.maximum(total, level) + (5 * overlap * overlap >> 12)
    return total


def detect_segments(levels: Integers, config: Sound) -> Iterator[tuple[slice, int, Integers]]:
    """Yield the frames, the detection frame's index and the features of each sound in `levels`.

    If `config` is continuous, the sounds are overlapping windows.
    """
    is_continuous, loudness = config.is_continuous, compute_loudness(levels)
    extract = _extract_window_features if is_continuous else extract_sound_features
    for span, index in _find_windows(levels) if is_continuous else find_sounds(levels, config):
        yield span, index, extract(levels[span], loudness[span], config)


def find_sounds(levels: Integers, config: Sound) -> Iterator[tuple[slice, int]]:
    """Yield the frames of each short sound in `levels`, and the index that detects its end."""
    floors, totals = np.zeros(f.BAND_COUNT, np.int64), compute_loudness(levels)
    start = end = peak = background = 0
    for index, (frame, loudness) in enumerate(zip(levels, totals, strict=True)):
        differences = (np.maximum(frame, f.MIN_NOISE_FLOOR) << f.FLOOR_BITS) - floors
        excess = (np.maximum(0, (differences >> f.FLOOR_BITS) - f.FLOOR_MARGIN) ** 2).sum()
        if index < f.WARMUP_FRAMES:
            floors += differences >> (0, 0, 1, 1, 2, 2, 2, 2)[index]
            start = index + 1
            continue
        if peak or excess > f.ONSET_EXCESS:
            peak = max(peak, loudness)
        if excess > f.SUSTAIN_EXCESS and loudness > peak - f.SUSTAIN_RANGE:
            end = index + 1
        elif not peak:
            start = index + 1
        if not peak:
            has_dropped = differences.sum() < -f.BAND_COUNT * f.FLOOR_MARGIN << f.FLOOR_BITS
            floors += differences >> (2 if has_dropped else 5)
            background = max(0, background - f.BACKGROUND_DECAY)
        is_full = index + 1 - start == f.MAX_SOUND_FRAMES
        if is_full:
            recent = levels[index - 15 : index + 1].sum(axis=0) << f.FLOOR_BITS - 4
            floors = np.maximum(recent, f.MIN_NOISE_FLOOR << f.FLOOR_BITS)
        has_ended = is_full or (peak and index + 1 - end == f.HANGOVER_FRAMES)
        span = range(end - start if peak else 0)  # relative to `start`
        if peak and config.version > 1:
            first, last = _find_core(totals[start:end])
            if has_ended := has_ended or index - start - last >= f.CORE_TIMEOUT_FRAMES:
                span, background = _trim_background(totals[start:end], first, last, background)
            elif index + 2 - start == f.MAX_SOUND_FRAMES and first >= 2 * _DROPPED_FRAMES:
                start += _DROPPED_FRAMES
        if has_ended:
            if span:
                yield slice(start + span.start, start + span.stop), index
            start, peak = index + 1, 0


def _find_core(loudness: Integers) -> tuple[int, int]:
    """Return the first and last index of the run of loud frames around the peak of `loudness`."""
    loud = np.flatnonzero(loudness > loudness.max() - f.CORE_RANGE)
    runs = np.cumsum(np.diff(loud, prepend=loud[0]) > f.HANGOVER_FRAMES)
    core = loud[runs == runs[loudness[loud].argmax()]]
    return int(core[0]), int(core[-1])


def _trim_background(loudness: Integers, first: int, last: int, carried: int) -> tuple[range, int]:
    """Return the foreground's indices in `loudness`, and the background's level after it.

    The core spans `first` to `last`. `carried` is the background's level after the previous sound.
    """
    peak, after = loudness.max(), int(loudness[last + f.CONTEXT_FRAMES + 1 :].max(initial=0))
    before = loudness[: first - f.CONTEXT_FRAMES].max() if first > f.CONTEXT_FRAMES else carried
    background = max(before, after)
    if peak <= background + f.MIN_PROMINENCE:
        return range(0), after
    if background <= peak - f.SUSTAIN_RANGE:
        return range(len(loudness)), after
    is_above = loudness > min(background, peak - f.MIN_MARGIN_RANGE)
    leading, trailing = (
        int(side[: f.MAX_MARGIN_FRAMES].cumprod().sum())
        for side in (is_above[:first][::-1], is_above[last + 1 :])
    )
    return range(first - leading, last + 1 + trailing), after


def _find_windows(levels: Integers) -> Iterator[tuple[slice, int]]:
    """Yield each window's frames and last index. Frame 0 is half silence, and is skipped."""
    for end in range(f.CONTINUOUS_FRAMES + 1, len(levels) + 1, f.CONTINUOUS_STRIDE):
        yield slice(end - f.CONTINUOUS_FRAMES, end), end - 1


def extract_sound_features(levels: Integers, loudness: Integers, config: Sound) -> Integers:
    """Return the cepstra, duration and burst count of a sound with `levels` and `loudness`."""
    dynamic_range, mean_weight, norm_bias = config.cepstrum_settings
    weights = np.maximum(0, loudness - loudness.max() + f.WEIGHTED_RANGE) ** 2 >> 8
    total, midpoints = weights.sum(), 2 * np.arange(f.RESAMPLED_FRAMES) + 1
    indices = np.searchsorted(2 * f.RESAMPLED_FRAMES * weights.cumsum(), midpoints * total)
    heights = np.maximum(0, levels[indices] - loudness.max() + dynamic_range)
    segments = heights.reshape(f.SEGMENT_COUNT, f.FRAMES_PER_SEGMENT, f.BAND_COUNT).sum(axis=1)
    cepstra = segments @ _WEIGHTS.T >> 11
    cepstra -= cepstra.sum(axis=0) * mean_weight >> 8
    gain = (f.NORM_TARGET << 10) // (abs(cepstra).sum() + norm_bias)
    cepstra = (cepstra * gain >> 10).clip(-f.INPUT_LIMIT, f.INPUT_LIMIT)
    duration = 0
    while total > f.WEIGHTED_RANGE**2 >> 8:
        total, duration = total * 7 >> 3, duration + 1
    return np.append(cepstra, [36 * duration, 15 * min(_count_bursts(loudness), 2 * f.BURST_RAMP)])


def _count_bursts(loudness: Integers) -> int:
    """Return the sum of the rises of `loudness` after each trough, each up to BURST_RAMP."""
    heights = np.maximum(0, loudness - loudness.max() + f.BURST_RANGE)
    falls = np.flatnonzero(np.diff(heights) < 0)
    falls = falls[np.maximum.accumulate(heights[falls]) > f.MIN_BURST_RISE]
    rises = heights[falls[1:]] - heights[falls[:-1] + 1]
    return int((rises - f.MIN_BURST_RISE).clip(0, f.BURST_RAMP).sum())


def _extract_window_features(levels: Integers, loudness: Integers, config: Sound) -> Integers:
    """Return each band's mean height and a texture or its deviation, and then the peak loudness."""
    heights = np.maximum(0, levels - loudness.max() + f.DYNAMIC_RANGE)
    reciprocal = (1 << 16) // f.CONTINUOUS_FRAMES
    means = heights.sum(axis=0) * reciprocal >> 14
    deviations = abs(4 * heights - means).sum(axis=0) * reciprocal >> 17
    means = means - 2 * f.DYNAMIC_RANGE >> 1
    textures = _compute_textures(heights, means, deviations) if config.version > 1 else deviations
    bands = np.c_[means, textures]
    return np.append(bands, 2 * (loudness.max() - f.REFERENCE_ENERGY))


def _compute_textures(heights: Integers, means: Integers, deviations: Integers) -> Integers:
    """Return the log deviation, flux, crest and ripple of each group of four bands."""
    fluxes = abs(heights - np.roll(heights, 1, axis=0)).sum(axis=0)
    crests = 2 * heights.max(axis=0) - f.DYNAMIC_RANGE - means
    ripples = np.pad(abs(np.diff(means, 2)), 1)
    sums = np.c_[deviations, fluxes, crests, ripples].reshape(-1, 4, 4).sum(axis=1)
    sums[:, 1] = sums[:, 1] * ((1 << 16) // f.CONTINUOUS_FRAMES) >> 15
    sums[:, 2] >>= 1
    octaves = np.frexp(sums + 32)[1] - 1
    logarithms = 256 * (octaves - 9) + (sums + 32 << 8 >> octaves)
    return np.ravel(logarithms * [1, 2, 1, 1])
