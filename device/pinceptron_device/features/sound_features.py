"""Kernels that extract a short sound's features from its frames; see docs/arithmetic.md.

`frames` holds FRAME_STRIDE log energies per frame, and `peak` is the largest total among them.
"""

from ..core.formats import (
    BAND_COUNT,
    BURST_RAMP,
    BURST_RANGE,
    CEPSTRUM_SIZE,
    FRAME_STRIDE,
    FRAMES_PER_SEGMENT,
    INPUT_LIMIT,
    MIN_BURST_RISE,
    NORM_TARGET,
    RESAMPLED_FRAMES,
    SEGMENT_COUNT,
    WEIGHTED_RANGE,
)
from ..core.viper import int16, micropython, ptr16, uint


@micropython.viper
def find_peak(frames: ptr16, count: int) -> int:
    """Return the largest total log energy among the first `count` of `frames`."""
    peak = 0
    for frame in range(count):
        if frames[FRAME_STRIDE * frame + BAND_COUNT] > peak:
            peak = frames[FRAME_STRIDE * frame + BAND_COUNT]
    return peak


@micropython.viper
def resample_frames(frames: ptr16, count: int, peak: int, offsets: ptr16, out: ptr16):
    """Write to `offsets` RESAMPLED_FRAMES of the `count` frames, which normalizes the tempo.

    They are equally spaced in cumulative weight, where weight = (WEIGHTED_RANGE - depth)**2 and
    depth is the distance below `peak`. So the exact endpoints matter little. The last two features
    in `out`, the duration and the burst count, are written too.
    """
    # 1. Sum the weights. At each fall of the envelope, count the rise before it as a burst.
    total = bursts = previous = 0
    trough = BURST_RANGE  # where the current rise began; the first rise is not counted
    for frame in range(count):
        depth = peak - frames[FRAME_STRIDE * frame + BAND_COUNT]
        total += (
            (WEIGHTED_RANGE - depth) * (WEIGHTED_RANGE - depth) >> 8
            if depth < WEIGHTED_RANGE
            else 0
        )
        height = BURST_RANGE - depth if depth < BURST_RANGE else 0
        if height < previous and (trough < BURST_RANGE or previous > MIN_BURST_RISE):
            rise = previous - trough - MIN_BURST_RISE
            if rise > 0:
                bursts += rise if rise < BURST_RAMP else BURST_RAMP
            trough = height
        previous = height

    # 2. Select frame k where the cumulative weight reaches (k + 1/2) / RESAMPLED_FRAMES of it all.
    index = 0
    surplus = 0 - total
    for frame in range(count):
        depth = peak - frames[FRAME_STRIDE * frame + BAND_COUNT]
        if depth < WEIGHTED_RANGE:
            surplus += (
                ((WEIGHTED_RANGE - depth) * (WEIGHTED_RANGE - depth) >> 8) * 2 * RESAMPLED_FRAMES
            )
        while surplus >= 0:
            offsets[index] = FRAME_STRIDE * frame
            index += 1
            surplus -= 2 * total

    # 3. duration = 36 x log(total weight / one frame's largest weight) / log(8/7)
    duration = 0
    while total > WEIGHTED_RANGE * WEIGHTED_RANGE >> 8:
        total = total * 7 >> 3
        duration += 36
    out[SEGMENT_COUNT * CEPSTRUM_SIZE] = duration
    out[SEGMENT_COUNT * CEPSTRUM_SIZE + 1] = 15 * (
        bursts if bursts < 2 * BURST_RAMP else 2 * BURST_RAMP
    )


@micropython.viper
def compute_cepstra(
    frames: ptr16, floor: int, offsets: ptr16, weights: ptr16, sums: ptr16, out: ptr16
):
    """Write to `out` the cepstrum of each segment of the frames at `offsets`.

    A band's height is its log energy above `floor`, which follows the peak so that loudness drops
    out. `weights` is the matrix of cepstra.py, and `sums` is a scratch buffer for one frame.
    """
    for segment in range(SEGMENT_COUNT):
        for band in range(BAND_COUNT):
            total = 0
            for index in range(FRAMES_PER_SEGMENT):
                height = frames[offsets[index] + band] - floor
                total += height if height > 0 else 0
            sums[band] = total
        for order in range(CEPSTRUM_SIZE):
            total = 0
            for band in range(BAND_COUNT):
                total += int16(weights[BAND_COUNT * order + band]) * sums[band]
            out[CEPSTRUM_SIZE * segment + order] = total >> 11
        offsets = ptr16(uint(offsets) + 2 * FRAMES_PER_SEGMENT)


@micropython.viper
def normalize_cepstra(out: ptr16, mean_weight: int, norm: int):
    """Subtract part of each coefficient's mean over the segments in `out`, and normalize them.

    That part is `mean_weight` / 256 x their sum. `norm` is added to the cepstra's L1 norm, which
    bounds the gain of a flat spectrum.
    """
    # 1. Subtract the means, and sum the magnitudes.
    for order in range(CEPSTRUM_SIZE):
        mean = 0
        for segment in range(SEGMENT_COUNT):
            mean += int16(out[CEPSTRUM_SIZE * segment + order])
        for segment in range(SEGMENT_COUNT):
            total = int16(out[CEPSTRUM_SIZE * segment + order]) - (mean * mean_weight >> 8)
            out[CEPSTRUM_SIZE * segment + order] = total
            norm += total if total > 0 else 0 - total

    # 2. gain = NORM_TARGET / norm, by long division with 10 fraction bits
    gain = 0
    bit = 1 << 11
    while bit:
        if (gain + bit) * norm <= NORM_TARGET << 10:
            gain += bit
        bit >>= 1

    # 3. Apply the gain, and saturate.
    for feature in range(SEGMENT_COUNT * CEPSTRUM_SIZE):
        total = int16(out[feature]) * gain >> 10
        if total > INPUT_LIMIT or total < 0 - INPUT_LIMIT:
            total = INPUT_LIMIT if total > 0 else 0 - INPUT_LIMIT
        out[feature] = total
