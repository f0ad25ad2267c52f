"""The taught examples from which a model is retrained. Plain Python, shared with the host.

Each example is a section of its own in the model's file, so none is copied to be saved or loaded.
"""

import json
from binascii import crc32

from ..core.protocols import Config, FeatureConfig, Label, Sections
from ..core.viper import Any, const
from ..storage.modelfile import EXAMPLE_INITIALS
from .example import PackedExample, pack_example

EXAMPLES_SECTION = b"EXMP"  # lists the batch id of each class's examples
SAMPLE_SECTION = b"SMPL"  # records from a model's training, which fine-tuning replays
ORIGIN_SECTION = b"ORGN"  # a checksum of the table that the sample is from, if there was just one
BASE_SECTION = b"BASE"  # the file of the model that the examples fine-tune
METHOD = const(4)  # the version of the way from examples to weights, which the host must share

_MAX_WINDOW_BYTES = const(36_000)  # of all stored windows together
_TRAINING_BYTES = const(200)  # for each example, beside two copies of its features
_MIN_CLASS_ROWS = const(8)  # in an epoch
_PRESENTED_ROWS = const(4000)  # in all epochs together
_MLP_PRESENTED_ROWS = const(6000)


def is_example_section(name: bytes) -> bool:
    """Return whether the section `name` holds, or describes, a user's examples."""
    names = EXAMPLES_SECTION, SAMPLE_SECTION, ORIGIN_SECTION, BASE_SECTION
    return name in names or name[:1] in EXAMPLE_INITIALS


def remove_example_sections(sections: Sections) -> Sections:
    """Return a copy of `sections` without those of examples."""
    return {name: data for name, data in sections.items() if not is_example_section(name)}


class ReplayBuffer:
    """A list of (batch id, packed example) for each class of `config`, so none evicts another's.

    An example is a row of readings or, given a `feature_config`, a list of those. The examples in
    `sections` are moved here. Lists are replaced, never changed, so an earlier `class_buffers` is
    a snapshot. With a `base_model_file` the examples fine-tune that model, whose `sample` it is.
    """

    def __init__(
        self,
        config: Config,
        feature_config: "FeatureConfig | None" = None,
        sections: "Sections | None" = None,
    ):
        self._config, self._has_windows = config, bool(feature_config)
        self.channels = feature_config.channels if feature_config else config.inputs
        self.length = feature_config.length if feature_config else 1
        self._class_count = class_count = len(config.labels) - config.is_one_class
        self.capacity = max(8, min(32, 2000 // (class_count * (self.channels + 8))))  # of a class
        if feature_config:
            self.capacity = 24
            window_bytes = 2 * self.channels * self.length
            self._limit_capacity(_MAX_WINDOW_BYTES // (class_count * window_bytes))
        self.class_buffers: list[list[tuple[int, bytes]]] = [[] for _ in config.labels]
        self.checksum: int | None = None  # of the weights that METHOD made of the file's examples
        sections = sections or {}
        self.base_model_file = sections.pop(BASE_SECTION, b"")
        self.sample = sections.pop(SAMPLE_SECTION, b"")
        sections.pop(ORIGIN_SECTION, None)
        if EXAMPLES_SECTION in sections:
            self._load_examples(sections)
        self.batch_id = max([0] + [entry[0] for buffer in self.class_buffers for entry in buffer])

    def pack_sections(self, checksum: int = 0) -> Sections:
        """Return the sections that store this. `checksum` is the CRC-32 of the trained weights."""
        examples = [packed for buffer in self.class_buffers for _, packed in buffer]
        sections = {("e%03x" % index).encode(): packed for index, packed in enumerate(examples)}
        batch_ids = [[batch_id for batch_id, _ in buffer] for buffer in self.class_buffers]
        listing = {"method": METHOD, "checksum": checksum, "lessons": batch_ids}
        sections[EXAMPLES_SECTION] = json.dumps(listing).encode()
        if self.base_model_file:
            sections[BASE_SECTION], sections[SAMPLE_SECTION] = self.base_model_file, self.sample
        return sections

    def counts(self) -> "list[int]":
        """Return the number of examples in each class."""
        return [len(buffer) for buffer in self.class_buffers]

    def limit_to_free_bytes(self, free_bytes: int):
        """Lower `capacity` to what `free_bytes` more can hold and train on. Nothing is dropped."""
        example_bytes, row_bytes = 2 * self.channels * self.length, 2 * self._config.inputs
        free_bytes += sum(self.counts()) * example_bytes
        # An epoch's rows count twice, since they need one contiguous block of the heap.
        free_bytes -= 2 * self._class_count * _MIN_CLASS_ROWS * row_bytes
        buffer_count = self._class_count + 1  # `undo` keeps what a batch evicts
        capacity = free_bytes // (buffer_count * (example_bytes + 2 * row_bytes + _TRAINING_BYTES))
        # A buffer that has examples has been trained on before.
        self._limit_capacity(max(2, capacity) if any(self.counts()) else capacity)

    def add(self, example: Any, class_index: int, starts_batch: bool = False):
        """Store `example` under `class_index`, replacing an equal one. An error changes nothing.

        It joins the latest batch, unless it `starts_batch` (default: False).
        """
        rows = example if self._has_windows else [example]
        packed = pack_example(rows, self.channels, self.length)
        buffers = [[entry for entry in old if entry[1] != packed] for old in self.class_buffers]
        buffer = buffers[class_index]
        buffer.append((self.batch_id + starts_batch, packed))
        if len(buffer) > self.capacity:
            # Evict from the largest batch, so one long press cannot displace the short ones.
            batch_ids = [batch_id for batch_id, _ in buffer]
            largest = max(sorted(set(batch_ids)), key=batch_ids.count)
            del buffer[batch_ids.index(largest) + crc32(packed) % batch_ids.count(largest)]
        self.class_buffers = buffers
        self.batch_id += starts_batch

    def clear(self, class_index: "int | None" = None):
        """Remove the examples of `class_index` or, by default, all."""
        self.class_buffers = [
            [] if class_index in (None, index) else buffer
            for index, buffer in enumerate(self.class_buffers)
        ]

    def unpack_example(self, packed: bytes) -> "PackedExample | list[float]":
        """Return the example `packed`, as `add` takes it."""
        example = PackedExample(packed, self.channels)
        return example if self._has_windows else example[0]

    def plan_replay(self) -> "tuple[list, list[Label], int, list[int]]":
        """Return the arguments of a model's `iter_fit_steps`: examples, labels, epochs and order.

        The order interleaves the classes equally, whatever order they were taught in.
        """
        examples, labels, spans = [], [], []
        for label, buffer in zip(self._config.labels, self.class_buffers):
            spans += [(len(examples), len(buffer))] if buffer else []
            examples += map(self.unpack_example, sorted([packed for _, packed in buffer]))
            labels += [label] * len(buffer)
        count = max(self.counts() + [_MIN_CLASS_ROWS])
        order = [start + rank * size // count for rank in range(count) for start, size in spans]
        presented = _MLP_PRESENTED_ROWS if self._config.kind == "mlp" else _PRESENTED_ROWS
        return examples, labels, presented // len(order) + 1, order

    def _limit_capacity(self, capacity: int):
        if capacity < 2:
            raise ValueError(
                "no room for examples: use fewer classes or shorter windows, or train on recordings"
            )
        self.capacity = min(self.capacity, capacity)

    def _load_examples(self, sections: Sections):
        listing = json.loads(sections.pop(EXAMPLES_SECTION))
        names = sorted(filter(is_example_section, sections))
        if isinstance(listing, list):
            from .migration import iter_format_1_examples

            examples = iter_format_1_examples(listing, sections, names, self.channels * self.length)
            for class_index, batch_id, packed in examples:
                self.class_buffers[class_index].append((batch_id, packed))
            return
        self.checksum = listing["checksum"] if listing["method"] == METHOD else None
        for buffer, batch_ids in zip(self.class_buffers, listing["lessons"]):
            for batch_id in batch_ids:
                packed = sections.pop(names.pop(0))
                if len(PackedExample(packed, self.channels)) != self.length:
                    raise ValueError("its examples are malformed")
                buffer.append((batch_id, packed))
