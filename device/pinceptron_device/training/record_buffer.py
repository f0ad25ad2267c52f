"""Scaled rows in the board's RAM, and bounds-checked passes of the network over them."""

from uctypes import addressof

from ..core.formats import MAX_ROWS
from ..core.memory_map import Header, Layer
from ..core.protocols import Network
from ..core.viper import const
from ..network.layers import allocate_zeros, clamp_weights
from .schedule import count_extra_fraction_bits, count_index_bits

# Ctrl-C and timers wait for native code, so one call visits about this many weights.
# That is also fewer than 2,000 rows, whose loss the Thumb kernel can add up in one word.
_WEIGHTS_PER_CALL = const(100_000)


class RecordBuffer:
    """Holds `capacity` records for `network`: as int16, a row's scaled inputs and its target."""

    def __init__(self, network: Network, capacity: int):
        if not 0 < capacity <= MAX_ROWS:
            raise ValueError("a board takes 1 to %d rows at once" % MAX_ROWS)
        self.network, self.capacity = network, capacity
        self.stride = network.memory[Header.FIRST_LAYER + Layer.WIDTH] + 1
        self.records = allocate_zeros("h", capacity * self.stride)
        self.rows_per_call = _WEIGHTS_PER_CALL // (len(network.weights) + 50) + 1

    def configure_pass(self, row_count: int, rate: int, key: int = 0, counter: int = 0):
        """Start a pass over the first `row_count` records, and clear the metrics.

        `rate` has RATE_BITS, and 0 only evaluates. `key` selects the shuffle, and 0 (the default)
        keeps the order. `counter` is the position to start at.
        """
        if not (0 < row_count <= self.capacity and counter >= 0 and key >= 0):
            raise ValueError("rows are out of range: row_count=%d" % row_count)
        memory, bits = self.network.memory, count_index_bits(row_count)
        memory[Header.ROW_COUNT], memory[Header.MASK] = row_count, (1 << bits) - 1
        memory[Header.XOR_SHIFT] = bits // 2 + 1
        memory[Header.RATE], memory[Header.KEY], memory[Header.COUNTER] = rate, key, counter
        memory[Header.EXTRA_BITS] = count_extra_fraction_bits(rate) if memory[Header.DELTAS] else 0
        memory[Header.MISTAKES] = memory[Header.COST] = 0
        memory[Header.LOSS] = memory[Header.LOSS_FRACTION] = 0

    def run_rows(self, row_count: int):
        """Run the next `row_count` records of the pass through the network."""
        memory = self.network.memory
        if not memory[Header.KEY] and memory[Header.COUNTER] + row_count > memory[Header.ROW_COUNT]:
            raise ValueError("rows are out of range: row_count=%d" % row_count)
        while row_count > 0:
            memory[Header.PENDING_ROWS] = requested_count = min(row_count, self.rows_per_call)
            self.network.run_rows(memory, addressof(self.records))
            if memory[Header.HEADROOM] < 0:
                clamp_weights(memory)
            row_count -= requested_count - memory[Header.PENDING_ROWS]
