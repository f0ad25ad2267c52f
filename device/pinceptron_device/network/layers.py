"""A network as the kernels see it: one int32 array, with the layout of memory_map.py."""

from array import array

from ..core.formats import (
    MAX_CLASSES,
    PROBABILITY_ONE,
    REGRESSION,
    SATURATIONS_LIMIT,
    SHUFFLE_MULTIPLIER,
    SIGMOID,
    SOFTMAX,
    SUM_BITS,
    WEIGHT_LIMIT,
)
from ..core.memory_map import Header, Job, Layer
from ..core.protocols import Config
from ..core.viper import int32, micropython, ptr32, uint
from .dense import run_single_unit


class _EmptySequence:
    """`array` allocates the length that this reports, and the allocator zeroes new memory."""

    def __init__(self, length: int):
        self._length = length

    def __len__(self) -> int:
        return self._length

    def __iter__(self):
        return iter(())


def allocate_zeros(typecode: str, count: int) -> array:
    """Return an array of `count` zeros of `typecode`.

    It needs no temporary buffer, which would fragment an ESP32's heap.
    """
    return array(typecode, _EmptySequence(count))


@micropython.viper
def clamp_weights(weight: ptr32):
    """Saturate every weight, and recompute HEADROOM. Pass the network's memory as `weight`."""
    magnitude = largest = 4096  # decay can move a weight this far across zero
    memory = weight
    end = uint(memory) + (memory[Header.WEIGHTS_END] << 2)
    weight = ptr32(uint(memory) + (memory[Header.WEIGHTS] << 2))
    limit = WEIGHT_LIMIT
    while uint(weight) != end:
        magnitude = int32(weight[0])
        if magnitude < 0:
            magnitude = 0 - magnitude
        if magnitude > largest:
            if magnitude > limit:
                magnitude = limit
                weight[0] = limit if int32(weight[0]) > 0 else 0 - limit
                memory[Header.SATURATIONS] += 1
            largest = magnitude
        weight = ptr32(uint(weight) + 4)
    memory[Header.HEADROOM] = limit - largest >> 11  # inputs are below 2**11
    if memory[Header.SATURATIONS] > SATURATIONS_LIMIT:
        memory[Header.SATURATIONS] = SATURATIONS_LIMIT


def _compute_margin(outputs: memoryview, index: int) -> int:
    """Return how far the output at `index` exceeds every other, up to 1.0."""
    margin = 1 << SUM_BITS
    for unit in range(len(outputs)):
        if unit != index:
            margin = min(margin, outputs[index] - outputs[unit])
    return margin


class Network:
    """The layers of `config`, and `run_rows(memory, rows)`, which processes PENDING_ROWS rows.

    That may return early once HEADROOM is negative. Call `clamp_weights` before resuming.
    """

    def __init__(self, config: Config):
        sizes = config.layer_sizes
        depth = len(sizes) - 1
        values = Header.FIRST_LAYER + depth * Layer.WORDS
        # Each unit has three words: its value, its step and its activation.
        biases = values + 3 * sum(sizes[1:]) + (MAX_CLASSES if config.class_weights else 0)
        count = config.weight_count
        self.memory = memory = allocate_zeros("i", biases + count * (2 if config.batch else 1))
        self.weights = memoryview(memory)[biases : biases + count]

        memory[Header.OUTPUT], memory[Header.ACTIVATION] = config.output, config.activation
        memory[Header.THRESHOLD], memory[Header.DECAY] = config.decision_threshold, config.decay
        memory[Header.WEIGHTS], memory[Header.WEIGHTS_END] = biases, biases + count
        memory[Header.DELTAS] = count if config.batch else 0
        memory[Header.CLASS_WEIGHTS] = biases - MAX_CLASSES if config.class_weights else 0
        memory[Header.MULTIPLIER] = SHUFFLE_MULTIPLIER
        for index in range(depth):
            memory[Header.LAST_LAYER] = layer = Header.FIRST_LAYER + index * Layer.WORDS
            width, units = sizes[index], sizes[index + 1]
            memory[layer + Layer.WIDTH], memory[layer + Layer.UNITS] = width, units
            memory[layer + Layer.INPUTS] = 2 * (values - width) if index else 0
            memory[layer + Layer.BIASES], memory[layer + Layer.VALUES] = biases, values
            biases += units * (width + 1)
            values += 3 * units
        self.outputs = memoryview(memory)[values - 3 * sizes[-1] : values - 2 * sizes[-1]]
        self.apply_config(config)

        is_plain = not (config.batch or config.class_weights or config.decay)
        if is_plain and sizes[1:] == (1,) and config.output <= REGRESSION:
            self.run_rows, memory[Header.JOB] = run_single_unit, Job.RUN_ROWS
        else:
            from .training_loop import TrainingLoop

            self._loop = TrainingLoop(memory)
            self.run_rows = self._loop.run_rows

    def apply_config(self, config: Config):
        """Copy the rate and class weights of `config`, which depend on the training rows."""
        self.memory[Header.BASE_RATE] = config.rate
        for index, weight in enumerate(config.class_weights):
            self.memory[self.memory[Header.CLASS_WEIGHTS] + index] = weight

    def confidence(self) -> int:
        """Return the last prediction's probability, up to PROBABILITY_ONE.

        Without probabilities, a margin of 0 to 1 maps to a confidence of 1/2 to 1.
        """
        outputs, memory = self.outputs, self.memory
        prediction = memory[Header.PREDICTION]
        if memory[Header.OUTPUT] == SOFTMAX:
            return outputs[prediction]
        if memory[Header.OUTPUT] == SIGMOID:
            return outputs[0] if prediction else PROBABILITY_ONE - outputs[0]
        margin = abs(outputs[0]) if len(outputs) == 1 else _compute_margin(outputs, prediction)
        return PROBABILITY_ONE // 2 + min(margin, 1 << SUM_BITS) * (PROBABILITY_ONE >> SUM_BITS + 1)

    def commit_weights(self):
        """Apply a batch's deltas and clamp the weights. Call this after writing to `weights`."""
        if self.memory[Header.DELTAS]:
            self._loop.apply_deltas(self.memory)
        clamp_weights(self.memory)
