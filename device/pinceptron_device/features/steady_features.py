"""Kernels that extract the features of a window of continuous sound; see docs/arithmetic.md.

`frames` is a ring buffer of CONTINUOUS_FRAMES, with FRAME_STRIDE log energies per frame, and `peak`
is the largest total among them. A band's `height` is measured from DYNAMIC_RANGE below `peak`.
"""

from ..core.formats import (
    BAND_COUNT,
    CONTINUOUS_FRAMES,
    DYNAMIC_RANGE,
    FRAME_STRIDE,
    REFERENCE_ENERGY,
)
from ..core.viper import const, int16, micropython, ptr16

_RECIPROCAL = const(1365)  # 1 / CONTINUOUS_FRAMES, with 16 fraction bits


@micropython.viper
def compute_band_statistics(frames: ptr16, peak: int, out: ptr16):
    """Write to `out` each band's mean height and mean absolute deviation, and then the loudness."""
    for band in range(BAND_COUNT):
        mean = deviation = 0
        for frame in range(CONTINUOUS_FRAMES):
            height = frames[FRAME_STRIDE * frame + band] - peak + DYNAMIC_RANGE
            mean += height if height > 0 else 0
        mean = mean * _RECIPROCAL >> 14  # with 2 fraction bits
        for frame in range(CONTINUOUS_FRAMES):
            height = frames[FRAME_STRIDE * frame + band] - peak + DYNAMIC_RANGE
            height = (4 * height if height > 0 else 0) - mean
            deviation += height if height > 0 else 0 - height
        out[2 * band] = mean - 2 * DYNAMIC_RANGE >> 1
        out[2 * band + 1] = deviation * _RECIPROCAL >> 17
    out[2 * BAND_COUNT] = 2 * (peak - REFERENCE_ENERGY)


@micropython.viper
def compute_textures(frames: ptr16, peak: int, sums: ptr16, out: ptr16):
    """Replace the bands' deviations in `out` with four statistics of each group of four bands.

    They are the logarithms of the deviation, the flux (the mean change between frames), the crest
    (the maximum above the mean) and the ripple (the means' second difference across the bands,
    which tones raise). `sums` is a scratch buffer of four values.
    """
    for group in range(BAND_COUNT >> 2):
        # 1. Sum each statistic over the group, in the unit of `out`: half a step of log energy.
        deviation = flux = crest = ripple = 0
        for offset in range(4):
            band = 4 * group + offset
            previous = frames[FRAME_STRIDE * (CONTINUOUS_FRAMES - 1) + band] - peak + DYNAMIC_RANGE
            previous = largest = previous if previous > 0 else 0
            for frame in range(CONTINUOUS_FRAMES):
                height = frames[FRAME_STRIDE * frame + band] - peak + DYNAMIC_RANGE
                height = height if height > 0 else 0
                flux += height - previous if height > previous else previous - height
                largest = height if height > largest else largest
                previous = height
            deviation += out[2 * band + 1]
            crest += 2 * largest - DYNAMIC_RANGE - int16(out[2 * band])
            if band > 0 and band < BAND_COUNT - 1:
                height = int16(out[2 * band - 2]) + int16(out[2 * band + 2])
                height -= 2 * int16(out[2 * band])
                ripple += height if height > 0 else 0 - height
        sums[0] = deviation
        sums[1] = flux * _RECIPROCAL >> 15
        sums[2] = crest >> 1
        sums[3] = ripple

        # 2. feature = 256 x log2((sum + 32) / 256), linear between powers of two
        for offset in range(4):
            mantissa = sums[offset] + 32 << 3
            exponent = -4
            while mantissa >= 512:
                mantissa >>= 1
                exponent += 1
            out[8 * group + 2 * offset + 1] = (256 * exponent + mantissa) * (
                2 if offset == 1 else 1
            )
