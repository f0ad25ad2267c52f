"""The layouts of the int32 arrays that the kernels work on. Each class lists one array's indices.

The build inlines these values, like those of formats.py, so they take no RAM on a board.
"""


class Header:
    """The start of a network's array. The layer descriptors, values and weights follow."""

    # Configuration
    OUTPUT = 0
    ACTIVATION = 1
    THRESHOLD = 2  # a single output unit predicts 1 from this value up
    LAST_LAYER = 3  # index of the output layer's descriptor
    WEIGHTS = 4  # index of the first weight
    WEIGHTS_END = 5
    DELTAS = 6  # offset from a weight to its accumulated delta in batch mode, else 0
    CLASS_WEIGHTS = 7  # index of the first class's weight, or 0
    DECAY = 8
    BASE_RATE = 9  # the rate of `learn`, and of the first epoch

    # Arguments of `run_rows`
    RATE = 10  # 0 evaluates without learning
    EXTRA_BITS = 11  # additional fraction bits of a step in batch mode
    PENDING_ROWS = 12
    COUNTER = 13  # the shuffle's next input
    KEY = 14  # selects the shuffle's permutation; 0 keeps the rows in order
    ROW_COUNT = 15
    MASK = 16  # this and the next two are the shuffle's parameters
    XOR_SHIFT = 17
    MULTIPLIER = 18

    # Results of `run_rows`
    MISTAKES = 19
    LOSS = 20
    LOSS_FRACTION = 21
    COST = 22  # mistakes, each weighted by its class
    SATURATIONS = 23
    PREDICTION = 24

    # Passed between kernels
    HEADROOM = 25  # the total step magnitude that cannot take any weight past its limit
    JOB = 26
    LAYER = 27  # index of the current layer's descriptor
    TARGET = 28
    ROWS = 29  # the address of the rows, saved by the Thumb kernel

    FIRST_LAYER = 30


class Layer:
    """A layer descriptor. The first is at Header.FIRST_LAYER."""

    WIDTH = 0  # inputs per unit
    UNITS = 1
    INPUTS = 2  # index of the first input, in an array of int16
    BIASES = 3  # index of the first unit's bias; each unit's weights follow its bias
    VALUES = 4  # index of the units' outputs; their steps follow
    WORDS = 5


class FitState:
    """The progress of a `fit`, in an array separate from the network's."""

    SEED = 0  # negative keeps the rows in order
    HALF_LIFE_EPOCHS = 1  # of the learning rate, or 0 for a constant rate
    EPOCH = 2  # epochs started since the model was created
    REMAINING_ROWS = 3  # in this epoch
    HISTORY_INDEX = 4  # of this epoch's entry
    ROWS_PER_CALL = 5  # Ctrl-C is handled between calls
    HISTORY_CAPACITY = 6  # in epochs
    BATCH_EXTRA_BITS = 7
    SAVED_HEADER = 8  # the network's words from RATE to COST, while an epoch is paused
    WORDS = SAVED_HEADER + Header.COST + 1 - Header.RATE  # then the history of mistakes and losses


class RingState:
    """A ring buffer's shape, one channel's statistics, and a feature kernel's parameters."""

    CHANNELS = 0
    LENGTH = 1
    OLDEST = 2  # index of the oldest reading, which the next one overwrites

    # Statistics of the current channel
    CHANNEL = 3
    MINIMUM = 4
    MAXIMUM = 5
    TOTAL_VARIATION = 6  # the sum of the absolute differences between consecutive readings
    MEAN = 7  # with a feature's fraction bits
    ROUNDED_MEAN = 8  # with a reading's
    TOTAL_DEVIATION = 9  # the sum of the absolute deviations from ROUNDED_MEAN
    CROSSING_COUNT = 10

    # A kernel's arguments and results
    VALUE_COUNT = 11
    ARGUMENT = 12
    NUMERATOR = 13  # the first of up to window.MAX_PARTS pairs
    DIVISOR = 14

    PREFIX_SUMS = 77  # of the current channel, starting with 0


class Job:
    """The operations of the Thumb dense kernel."""

    FORWARD = 0
    UPDATE = 1
    RUN_ROWS = 2


class EndpointState:
    """The state of the endpoint detector between frames."""

    ELAPSED_FRAMES = 0  # counted only until the warm-up ends
    STORED_FRAMES = 1  # of the current sound; for continuous sound, the ring buffer's write index
    ACTIVE_FRAMES = 2  # the stored frames without the trailing quiet ones
    PEAK = 3  # the largest log energy of a frame, or 0 before the onset
    BACKGROUND = 4  # the largest log energy of what followed the last sound, or 0 after quiet
    LAST_SLOPE = 5  # the first difference after the last sample that was tested for a spike
    LAST_CURVATURE = 6  # the magnitude of that sample's second difference
    NOISE_FLOORS = 7  # one for each band


class ScalerLayout:
    """The start of a scaler's table. Its Columns follow, and then a scratch row of int32."""

    COLUMNS = 0  # 0 rejects all readings
    COLUMN_STRIDE = 1  # 0 if all share one unscaled column, which rejects what it would clip
    CLIPPED = 2

    # By default the readings are one row. A `fit` scales rows of a flat array into its records.
    LENGTH = 3
    SOURCE_INDEX = 4  # index of the first reading
    OUTPUT_INDEX = 5  # index of the first input

    # The addresses of MicroPython's type objects
    ARRAY = 6
    MEMORYVIEW = 7
    LIST = 8
    TUPLE = 9
    FLOAT = 10  # 0 where floats have 64 bits

    FIRST_COLUMN = 11


class SampleLayout:
    """The state of a ColumnSample. A SegmentLayout for each of its segments follows."""

    LENGTH = 0  # of the whole state, in words
    CLASS_COUNT = 1  # 0 in regression
    LOW = 2  # index of the lowest value in any span
    HIGH = 3  # index of the highest
    MIN_SPAN_WIDTH = 4
    FIRST_SEGMENT = 5


class SegmentLayout:
    """One sorted run of a ColumnSample's values, described by indices into them."""

    END = 0  # where the next segment starts
    INLIERS_START = 1
    INLIERS_END = 2
    SPAN_LOW = 3  # the span is the part of the inliers that a scale must not clip
    SPAN_HIGH = 4
    WORDS = 5


class SampleSummary:
    """The statistics of an unsorted sample."""

    MINIMUM = 0
    MAXIMUM = 1
    TOTAL = 2
    SQUARE_TOTAL = 3
    HISTOGRAM = 4
    BIN_COUNT = 66
    WORDS = HISTOGRAM + BIN_COUNT


class Column:
    """The scale of one column in a scaler's table."""

    # For integers
    LOWEST = 0
    SPAN = 1  # from LOWEST to the highest reading that is not clipped
    SLOPE = 2  # 0 if 32 bits are not enough
    START = 3  # the scaled value of LOWEST

    # For floats
    GAIN = 4  # in the high half; the low half is the exponent that leaves one fraction bit, or 0
    OFFSET = 5
    WORDS = 6


class FormulaStep:
    """One scaling of a reading in the table of formula_kernel.py."""

    GAIN = 0
    SHIFT = 1
    COARSE_OFFSET = 2
    FRACTION_OFFSET = 3
    LOW = 4  # the lowest coarse value that the kernel handles
    HIGH = 5  # the first that it does not
    HAS_LOGARITHM = 6  # whether the next step scales the logarithm of this one's result
    WORDS = 7
