"""A frame's power spectrum, by a fixed-point radix-4 FFT. docs/arithmetic.md derives the bounds.

Pairs of real samples form complex points, so the transform has half the frame's length. Each frame
is first normalized to the largest amplitude that 32 bits allow, which preserves a quiet one.

Viper keeps only a function's first two variables in registers, so those do most of the work. Where
they are `x` and `y`, their arguments are ignored. `hann` is the table of `compute_hann_table`.
"""

from array import array

from ..core.viper import const, int16, int32, micropython, ptr16, ptr32, uint
from .fft_tables import compute_bit_reversal, compute_hann_table

_COSINE_BITS = const(13)
_ONE = const(8192)
_SUM_BITS = const(21)  # bound a frame's length x its largest normalized sample


@micropython.viper
def load_frame(
    sample: ptr16, value: int, hann: ptr16, order: ptr16, points: ptr32, length: int
) -> int:
    """Write `length` samples, minus `value`, to `points`. Return the exponent of their powers."""
    # 1. Bound the amplitude, by or-ing the magnitudes.
    centre = value
    start = uint(sample)
    end = start + (length << 1)
    amplitude = 1
    while uint(sample) != end:
        value = int16(sample[0]) - centre
        amplitude = value >> 31 ^ value | amplitude
        value = int16(sample[1]) - centre
        amplitude = value >> 31 ^ value | amplitude
        sample = ptr16(uint(sample) + 4)

    # 2. Find the smallest shift that keeps the transform within _SUM_BITS.
    value = amplitude * (length if length > 16 else 16) >> _SUM_BITS - _COSINE_BITS - 1
    shift = 0
    while value:
        value >>= 1
        shift += 1

    # 3. Store (sample - centre) x hann >> shift, in the bit-reversed `order`.
    sample = ptr16(start)
    while uint(sample) != end:
        value = order[0] + int(points)
        ptr32(value)[0] = (int16(sample[0]) - centre) * hann[0] >> shift
        ptr32(value)[1] = (int16(sample[1]) - centre) * hann[1] >> shift
        sample = ptr16(uint(sample) + 4)
        hann = ptr16(uint(hann) + 4)
        order = ptr16(uint(order) + 2)
    return 2 * shift - 18


@micropython.viper
def transform_points(x: int, y: int, points: ptr32, hann: ptr16, length: int):
    """Replace the `length` / 2 bit-reversed `points` with their discrete Fourier transform.

    A butterfly multiplies the points a, c, b and d by w**0 to w**3, where w = cos - i sin, which
    gives t0 to t3. It then stores their 4-point transform:

        a = (t0 + t2) + (t1 + t3)        b = (t0 - t2) + i (t3 - t1)
        c = (t0 + t2) - (t1 + t3)        d = (t0 - t2) - i (t3 - t1)
    """
    a = points
    end = uint(points) + (length << 2)
    span = 8  # the bytes of one finished sub-transform
    stride = length >> 2  # between twiddle factors in `hann`

    # 1. If the point count is twice a power of four, start with a radix-2 pass.
    if length & 0x1554:
        while uint(a) != end:
            x = int32(a[0])
            y = int32(a[2])
            a[0] = x + y
            a[2] = x - y
            x = int32(a[1])
            y = int32(a[3])
            a[1] = x + y
            a[3] = x - y
            a = ptr32(uint(a) + 16)
        span = 16
        stride >>= 1

    sines = ptr16(uint(hann) + (length >> 1))
    while span < length << 2:
        angle = offset = 0
        while offset != span:
            # 2. Look up the twiddle factors, which all butterflies at this offset share.
            x = angle
            cos1 = _ONE - hann[x]
            sin1 = sines[x] - _ONE
            y = x + x
            cos2 = _ONE - hann[y]
            sin2 = sines[y] - _ONE
            y += x
            cos3 = _ONE - hann[y]
            sin3 = sines[y] - _ONE
            angle = x + stride
            x = int(points) + offset
            while uint(x) < end:
                # 3. Compute t2, t1 and t3.
                a = ptr32(x)
                y = span
                b = ptr32(x + y)
                c = ptr32(x + y + y)
                d = ptr32(x + y + y + y)
                x = int32(b[0])
                y = int32(b[1])
                real2 = x * cos2 + y * sin2 >> _COSINE_BITS
                imag2 = y * cos2 - x * sin2 >> _COSINE_BITS
                x = int32(c[0])
                y = int32(c[1])
                real1 = x * cos1 + y * sin1 >> _COSINE_BITS
                imag1 = y * cos1 - x * sin1 >> _COSINE_BITS
                x = int32(d[0])
                y = int32(d[1])
                real3 = x * cos3 + y * sin3 >> _COSINE_BITS
                y = y * cos3 - x * sin3 >> _COSINE_BITS

                # 4. Compute t3 + t1, whose real part stays in y, and t3 - t1.
                imag_sum = y + imag1
                imag_difference = y - imag1
                x = real3
                real_difference = x - real1
                y = x + real1

                # 5. Store the real parts, and then the imaginary parts.
                x = int32(a[0])
                real1 = x - real2
                x += real2
                a[0] = x + y
                c[0] = x - y
                x = real1
                b[0] = x - imag_difference
                d[0] = x + imag_difference
                y = int32(a[1])
                x = y + imag2
                a[1] = x + imag_sum
                c[1] = x - imag_sum
                x = y - imag2
                b[1] = x + real_difference
                d[1] = x - real_difference
                x = span
                x += int(d)
            offset += 8
        span <<= 2
        stride >>= 2


@micropython.viper
def compute_powers(x: int, y: int, points: ptr32, hann: ptr16, power: ptr32, length: int):
    """Write the `power` of each bin of `length` real samples, from their transformed `points`.

    With E and O the transforms of the even and the odd samples, and w = cos - i sin:

        power[k] = |E[k] + w**k O[k]|**2        power[length / 2 - k] = |E[k] - w**k O[k]|**2
    """
    sines = ptr16(uint(hann) + (length >> 1))
    half = length >> 1
    x = 1
    while x + x <= half:
        # 1. Separate E[k] and O[k], from the points k and half - k.
        index = x
        cos = _ONE - hann[x]
        sin = sines[x] - _ONE
        low = ptr32((x << 3) + int(points))
        high = ptr32((half - x << 3) + int(points))
        x = int32(low[1])
        y = int32(high[1])
        even_imag = x - y + 32 >> 6
        odd_real = x + y >> 3
        x = int32(low[0])
        y = int32(high[0])
        even_real = x + y + 32 >> 6
        y = y - x >> 3

        # 2. Multiply O[k], whose imaginary part is in y, by w**k.
        x = odd_real
        odd_real = x * cos + y * sin >> _COSINE_BITS + 3
        y = y * cos - x * sin >> _COSINE_BITS + 3

        # 3. Square the sum and the difference.
        x = y + even_imag
        low_power = x * x
        x = y - even_imag
        high_power = x * x
        y = odd_real
        x = y + even_real
        y -= even_real
        low_power = x * x + low_power
        x = index
        power[x] = low_power
        power[half - x] = y * y + high_power
        x += 1


class PowerSpectrum:
    """The Hann-windowed spectrum of frames of `length` samples, a power of two.

    `power[k]` is the bin of k cycles per frame, and `power[0]` stays 0. Their sum is below 2**30.
    """

    def __init__(self, length: int):
        self.length, hann = length, compute_hann_table(length)
        self.power = array("i", bytes(2 * length))
        order, points = compute_bit_reversal(length // 2), array("i", bytes(4 * length))
        self._context = points, hann, order, self.power, length  # faster than attribute lookups

    @micropython.viper
    def compute(self, samples, centre):
        """Fill `power` from int16 `samples`, unvalidated. Return its exponent, a power of two.

        `centre` is subtracted first. Pass the mean, or any sample if `power[1]` is not used.
        """
        points, hann, order, power, length = self._context
        exponent = load_frame(samples, centre, hann, order, points, length)
        transform_points(0, 0, points, hann, length)
        compute_powers(0, 0, points, hann, power, length)
        return exponent
