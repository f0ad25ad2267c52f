"""The fixed-point formats and their limits. docs/arithmetic.md derives the bounds.

Viper treats an imported name as an object, so the build inlines these values at each use.
"""

from math import exp

# Fraction bits
INPUT_BITS = 8
WEIGHT_BITS = 24
FACTOR_BITS = 12  # a factor is the high part of a weight, which enters a sum
SUM_BITS = 10  # errors too
STEP_BITS = 16  # a step is rate x error
RATE_BITS = 24
PROBABILITY_BITS = 15
LOSS_BITS = 14
CLASS_WEIGHT_BITS = 8
DECAY_BITS = 20
SLOPE_BITS = 18  # input scaling
OCTAVE_BITS = 12  # a reading's base-2 logarithm

FACTOR_SHIFT = WEIGHT_BITS - FACTOR_BITS  # from a weight to a factor
SUM_SHIFT = FACTOR_BITS + INPUT_BITS - SUM_BITS  # from factor x input to a sum
PROBABILITY_ONE = 1 << PROBABILITY_BITS

# A linear regression's formula, in long integers
TERM_BITS = 22  # the fraction bits of a scaled reading
COARSE_SHIFT = TERM_BITS - INPUT_BITS  # from a term to an input
PRODUCT_SHIFT = 12  # from weight x term to a sum
PRECISE_SUM_BITS = WEIGHT_BITS + TERM_BITS - PRODUCT_SHIFT
LOWER_SUM_BITS = 3 * COARSE_SHIFT - PRODUCT_SHIFT  # of a sum's lower word: 30, a small integer
TERM_LIMIT = 1 << 39  # with MAX_PRECISE_INPUTS, a sum then fits 63 bits
MAX_PRECISE_INPUTS = 32

# Saturation limits
INPUT_LIMIT = (8 << INPUT_BITS) - 1
WEIGHT_LIMIT = (32 << WEIGHT_BITS) - 1
ERROR_LIMIT = 8 << SUM_BITS
STEP_LIMIT = 1 << STEP_BITS
SATURATIONS_LIMIT = 1 << 29

MAX_INPUTS = 4096
MAX_UNITS = 256
MAX_LAYERS = 4
MAX_CLASSES = 64
MAX_ROWS = 65535  # in one call of `run_rows`, so that the summed loss fits 32 bits

# Output and activation functions
LIMITER = 0  # the perceptron's hard limiter
QUANTISER = 1  # Adaline's: it learns from the linear output, and predicts its sign
REGRESSION = 2
SIGMOID = 3
SOFTMAX = 4
RELU = 5

# The lookup tables of exp(-x) and then sigmoid(-x), as uint16, for x from 0 to 12 in steps of 1/16
CURVE_STEP_BITS = SUM_BITS - 4
CURVE_POINTS = 193
_EXPONENTIALS = [exp(-index / 16) for index in range(CURVE_POINTS)]
CURVES = b"".join(
    round(PROBABILITY_ONE * value).to_bytes(2, "little")
    for value in _EXPONENTIALS + [value / (1 + value) for value in _EXPONENTIALS]
)

KNEE_BITS = 6  # a logarithmic scale is nearly linear within 2**6 steps of its origin
LOG_INPUT_LIMIT = (1 << 29) - 1
LOG_CURVATURE = 355  # log2(1 + f) is approximated by f + 355/1024 x f(1 - f)

MANTISSA_BITS = 24  # a 32-bit float holds every integer of this many bits
SAMPLE_BITS = 25  # of a typical reading while its scale is fitted
SAMPLE_LIMIT = (1 << 30) - 1  # where outliers then saturate
MOMENT_BITS = 11  # of the range that is summed, so that 512 squares fit a small integer
OUTLIER_MARGIN = 8  # an outlier lies this many times the inliers' range beyond them
MAX_DEVIATION = 6  # every span lies within this many input units, short of the limit of 8
MIN_COUNT_TO_TRIM = 16  # a class with fewer values keeps its whole range as its span
NARROW_GAP = 1 << INPUT_BITS - 2  # a gap between classes that a learner is slow to find

SHUFFLE_MULTIPLIER = 0x2C1B3C6D
KEY_MASK = 0x3FFFFFFF
CRC_RESIDUE = 0x2144DF1C  # the CRC-32 of any bytes followed by their own CRC-32

# Sentinel values for the index of the pressed button
NO_BUTTON = -1
SEVERAL_BUTTONS = -2

# Audio framing: a frame of 32 ms every 16 ms
SOUND_RATE = 8000  # Hz
FRAME = 256  # samples
HOP = 128  # samples
BAND_COUNT = 20
FRAME_STRIDE = BAND_COUNT + 1  # a stored frame: each band's log energy, and then the total

# Endpoint detection. Log energies have 10.6 steps per decibel.
WARMUP_FRAMES = 8  # these only estimate the noise floor
HANGOVER_FRAMES = 17  # consecutive quiet frames that end a sound
MAX_SOUND_FRAMES = 96
CONTINUOUS_FRAMES = 48  # in a window of continuous sound
CONTINUOUS_STRIDE = 16  # frames between two such windows
FLOOR_BITS = 6  # fraction bits of the noise floor
MIN_NOISE_FLOOR = 256  # the log energy of noise of about one sample step
FLOOR_MARGIN = 42  # 4 dB. A frame's excess is the summed squares of its bands beyond this margin.
SUSTAIN_EXCESS = 9000  # the excess that continues a sound
ONSET_EXCESS = 45000  # the excess that starts a sound
SUSTAIN_RANGE = 340  # 32 dB. A frame further below the peak is quiet.

# Foreground isolation
CORE_RANGE = 85  # 8 dB. A sound's core is within this of its peak.
CONTEXT_FRAMES = 20  # Whatever is audible further from the core is background.
CORE_TIMEOUT_FRAMES = 32  # after the core, at which a sound ends even without quiet
MIN_PROMINENCE = 64  # 6 dB. A peak that is closer to the background is part of it.
MAX_MARGIN_FRAMES = 10  # kept on either side of the core, over a background
MIN_MARGIN_RANGE = 106  # 10 dB. A margin may extend this far below the peak, in any background.
BACKGROUND_DECAY = 3  # of the background's log energy, in each quiet frame

# The novelty threshold that marks a class of sounds to ignore; see novelty/ignored.py
IGNORED_THRESHOLD = 0

# Spike removal
SPIKE_RATIO = 10  # of a spike's second difference to the mean over its hop
MIN_SPIKE_CURVATURE = 64  # added to that threshold, so that an ADC's last bit is no spike

# Sound features
WEIGHTED_RANGE = 384  # 36 dB. A frame further below the peak has no weight.
DYNAMIC_RANGE = 574  # 54 dB. A band of a continuous sound further below the peak counts as zero.
BURST_RANGE = 276  # 26 dB below the peak is the gap between two bursts, such as claps.
MIN_BURST_RISE = 170  # 16 dB. A smaller rise is no new burst.
BURST_RAMP = 53  # 5 dB. A rise that exceeds the minimum by this counts as a full burst.
REFERENCE_ENERGY = 850  # of a frame 45 dB below full scale: the zero of the loudness feature
SEGMENT_COUNT = 6
CEPSTRUM_SIZE = 10
FRAMES_PER_SEGMENT = 8
RESAMPLED_FRAMES = SEGMENT_COUNT * FRAMES_PER_SEGMENT
NORM_TARGET = 16500  # the L1 norm that strong cepstra approach after normalization

# The control bytes with which `watch` queries a running board. A REPL ignores both.
REQUEST_NAMES = 0x12
REQUEST_STATUS = 0x14

# Above this rate, the hardware must sample the inputs in blocks.
MAX_POLL_RATE_HZ = 2000
