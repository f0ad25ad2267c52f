"""Runs a schedule's epochs over a record buffer, without allocating.

The kernels take `context`: the addresses of the network's memory and of the records, the network's
`run_rows` and `commit_weights`, and the FitState array.
"""

from struct import unpack_from

from uctypes import addressof

from ..core.formats import KEY_MASK, LOSS_BITS
from ..core.memory_map import FitState, Header
from ..core.protocols import Model
from ..core.viper import int32, micropython, ptr32
from ..network.layers import allocate_zeros, clamp_weights
from .record_buffer import RecordBuffer
from .schedule import Schedule


@micropython.viper
def _copy_words(source: ptr32, destination: ptr32, count: int):
    for index in range(count):
        word = source[index]
        destination[index] = word


@micropython.viper
def _copy_pass_state(source: ptr32, destination: ptr32, source_index: int, destination_index: int):
    """Copy the words from RATE to COST. A timer's `predict` between two slices overwrites them."""
    for index in range(Header.COST + 1 - Header.RATE):
        word = source[source_index + index]
        destination[destination_index + index] = word


@micropython.viper
def _run_epoch_slice(context, last_epoch: int) -> bool:
    """Learn from up to ROWS_PER_CALL rows. Return False once `last_epoch` has ended."""
    memory, records, run_rows, commit_weights, fit_state = context
    header = ptr32(memory)
    state = ptr32(fit_state)
    budget = state[FitState.ROWS_PER_CALL]
    if state[FitState.REMAINING_ROWS]:
        _copy_pass_state(fit_state, memory, FitState.SAVED_HEADER, Header.RATE)
    while budget:
        # Start an epoch: rate = base rate x half life / (half life + epoch)
        if state[FitState.REMAINING_ROWS] == 0:
            epoch = state[FitState.EPOCH]
            if epoch == last_epoch:
                return False
            rate = header[Header.BASE_RATE]
            half_life = state[FitState.HALF_LIFE_EPOCHS]
            if half_life:
                rate = rate // (half_life + epoch) * half_life | 1
            key = 0
            if int32(state[FitState.SEED]) >= 0:  # the shuffle's key is a hash of seed and epoch
                key = ((epoch << 15) + state[FitState.SEED]) * header[Header.MULTIPLIER] & KEY_MASK
                key = (key >> 15 ^ key) * header[Header.MULTIPLIER] & KEY_MASK
                key = key >> 15 ^ key | 1 << 29
            header[Header.RATE] = rate
            header[Header.EXTRA_BITS] = state[FitState.BATCH_EXTRA_BITS]
            header[Header.KEY] = key
            header[Header.COUNTER] = header[Header.MISTAKES] = header[Header.COST] = 0
            header[Header.LOSS] = header[Header.LOSS_FRACTION] = 0
            state[FitState.EPOCH] = epoch + 1
            state[FitState.REMAINING_ROWS] = header[Header.ROW_COUNT]

        # Learn
        remaining = state[FitState.REMAINING_ROWS]
        row_count = remaining if remaining < budget else budget
        header[Header.PENDING_ROWS] = row_count
        while header[Header.PENDING_ROWS]:
            run_rows(memory, records)
            if int32(header[Header.HEADROOM]) < 0:
                clamp_weights(memory)
        budget -= row_count
        state[FitState.REMAINING_ROWS] = remaining - row_count

        # End the epoch: record its metrics, and apply a batch's deltas
        if remaining == row_count:
            index = state[FitState.HISTORY_INDEX]
            state[index] = header[Header.MISTAKES]
            state[index + state[FitState.HISTORY_CAPACITY]] = header[Header.LOSS]
            state[index + 2 * state[FitState.HISTORY_CAPACITY]] = header[Header.LOSS_FRACTION]
            state[FitState.HISTORY_INDEX] = index + 1
            if header[Header.DELTAS]:
                commit_weights()
    _copy_pass_state(memory, fit_state, Header.RATE, FitState.SAVED_HEADER)
    return True


@micropython.viper
def _evaluate_slice(context, end: int, by_mistakes: bool) -> int:
    """Evaluate up to ROWS_PER_CALL rows. Return their score, or -1 if more remain.

    They are the validation rows before index `end` or, if there are none, all rows.
    """
    memory, records, run_rows, _, fit_state = context
    header = ptr32(memory)
    state = ptr32(fit_state)
    count = end - header[Header.ROW_COUNT] if end > header[Header.ROW_COUNT] else end
    remaining = state[FitState.REMAINING_ROWS]
    if remaining:
        _copy_pass_state(fit_state, memory, FitState.SAVED_HEADER, Header.RATE)
    else:
        remaining = count
        header[Header.COUNTER] = end - count
        header[Header.RATE] = header[Header.KEY] = header[Header.MISTAKES] = header[Header.COST] = 0
        header[Header.LOSS] = header[Header.LOSS_FRACTION] = 0
    budget = state[FitState.ROWS_PER_CALL]
    header[Header.PENDING_ROWS] = remaining if remaining < budget else budget
    state[FitState.REMAINING_ROWS] = remaining - header[Header.PENDING_ROWS]
    run_rows(memory, records)
    if state[FitState.REMAINING_ROWS]:
        _copy_pass_state(memory, fit_state, Header.RATE, FitState.SAVED_HEADER)
        return -1
    if by_mistakes:
        return header[Header.COST] if header[Header.COST] else header[Header.MISTAKES]
    # The mean in two parts, since the summed loss in fixed point would overflow.
    remainder = (header[Header.LOSS] % count << LOSS_BITS) + header[Header.LOSS_FRACTION]
    return (header[Header.LOSS] // count << LOSS_BITS) + remainder // count


class EpochRunner:
    """The `Learner` of `model` on the records of `buffer`, validation rows last, for `schedule`.

    Only its construction allocates. It owns the network's passes: start no other meanwhile.
    """

    def __init__(self, model: Model, buffer: RecordBuffer, schedule: Schedule):
        network, config = model.network, model.config
        self._model, self.buffer, self._weights = model, buffer, network.weights
        self._last_epoch = model.epochs + schedule.epochs
        self.validated_epochs = schedule.epochs  # those that ran without the validation rows
        self._saved_count = len(network.weights) if schedule.is_scored else 0
        self._saved_weights = allocate_zeros("i", self._saved_count)
        self.state = state = allocate_zeros("i", FitState.WORDS + 3 * schedule.epochs)
        buffer.configure_pass(buffer.capacity - schedule.validation_count, config.rate)
        state[FitState.SEED] = config.seed if config.shuffle else -1
        state[FitState.HALF_LIFE_EPOCHS] = schedule.half_life_epochs
        state[FitState.EPOCH], state[FitState.ROWS_PER_CALL] = model.epochs, buffer.rows_per_call
        state[FitState.HISTORY_INDEX] = FitState.WORDS
        state[FitState.HISTORY_CAPACITY] = schedule.epochs
        state[FitState.BATCH_EXTRA_BITS] = network.memory[Header.EXTRA_BITS]
        memory, records = addressof(network.memory), addressof(buffer.records)
        self._context = memory, records, network.run_rows, network.commit_weights, state
        # A bound method in the instance is found faster, which counts when epochs are short.
        self.run_epochs, self.save_weights = self.run_epochs, self.save_weights
        self.compute_score = self.compute_score

    def run_epochs(self, epochs: int) -> int:
        state = self.state
        last_epoch = state[FitState.EPOCH] + epochs
        if last_epoch > self._last_epoch:
            raise ValueError("more epochs than the schedule has")
        while _run_epoch_slice(self._context, last_epoch):
            pass  # Ctrl-C and timers are handled here
        self._model.epochs = last_epoch
        return state[state[FitState.HISTORY_INDEX] - 1 + state[FitState.HISTORY_CAPACITY]]

    def compute_score(self, by_mistakes: bool) -> int:
        score = -1
        while score < 0:
            score = _evaluate_slice(self._context, self.buffer.capacity, by_mistakes)
        return score

    def save_weights(self):
        _copy_words(self._weights, self._saved_weights, self._saved_count)

    def restore_weights(self):
        _copy_words(self._saved_weights, self._weights, self._saved_count)
        self._model.network.commit_weights()

    def merge_validation_rows(self):
        self.validated_epochs = self.state[FitState.HISTORY_INDEX] - FitState.WORDS
        self.buffer.configure_pass(self.buffer.capacity, self._model.config.rate)


class History:
    """The `errors` and mean `losses()` of each epoch that `runner` ran, and the `ending`."""

    def __init__(self, runner: EpochRunner, schedule: Schedule):
        self._state, self._validated_epochs = runner.state, runner.validated_epochs
        self.ending, self.schedule = schedule.stop_reason, schedule
        count = runner.state[FitState.HISTORY_INDEX] - FitState.WORDS
        self.errors: list[int] = []  # `list` would grow in steps, and search the heap for each
        self.errors[:] = unpack_from("%di" % count, runner.state, 4 * FitState.WORDS)

    def losses(self) -> "list[float]":
        return [self.compute_loss(epoch) for epoch in range(len(self.errors))]

    def compute_loss(self, epoch: int) -> float:
        """Return the mean loss of `epoch`, which is counted from 0."""
        state, schedule = self._state, self.schedule
        index = FitState.WORDS + state[FitState.HISTORY_CAPACITY] + epoch
        fraction = state[index + state[FitState.HISTORY_CAPACITY]] / (1 << LOSS_BITS)
        held_out_count = schedule.validation_count if epoch < self._validated_epochs else 0
        return (state[index] + fraction) / (schedule.row_count - held_out_count)
