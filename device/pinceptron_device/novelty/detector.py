"""The novelty detector: each class's clusters and threshold. Plain Python, shared with the host.

A cluster has three centres and, for each dimension, a gain: the reciprocal of its standard
deviation. Deviations from a centre are counted in 1/16 of that. A row belongs to a class if, for
one of its centres, the sum of the squared deviations is at most the class's threshold, and it
satisfies that cluster's relations: see relations.py.
"""

import struct

from ..core.formats import INPUT_LIMIT, PROBABILITY_BITS, PROBABILITY_ONE, REGRESSION
from ..core.protocols import Config, FeatureConfig, Indexable, Integers
from ..core.rng import isqrt
from ..core.values import check_range, to_fixed_point
from ..core.viper import Any, const
from .relations import check_relations, iter_relations

UNKNOWN = "unknown"
GAIN_BITS = 18
MAX_GAIN = 1 << 15
MAX_DEVIATION = 511  # of one value, so that 4,096 squares fit a small integer
CENTRE_COUNT = 3
MIN_AVERAGED_COUNT = 3  # the mean and deviation of fewer examples disclose their values
NO_CLIPPING = 32768  # the clipping limit of features, which never reach it
ENTRY_FORMAT = "<H3h"  # for each cluster and dimension: the gain and the centres
ENTRY_BYTES = 8

_HEADER = "<HH"  # of the file's section: confidence and tolerance
_HEADER_BYTES = const(4)
_HAS_RELATIONS = const(0x8000)  # a flag in the tolerance
_MAX_THRESHOLD = const(0x3FFFFFFF)  # the largest small integer
_INPUT_NOISE = const(8)  # the minimum standard deviation of a scaled input
_OUTLIER_FACTOR = const(48)  # the minimum distance of an outlier, in median distances
_SMALL_COUNT = const(4)  # up to so many examples, none is an outlier, and two may agree by chance
_SMALL_COUNT_DEVIATION = const(128)  # replaces MAX_DEVIATION when fitting to so few
_MAX_EXAMPLES = const(500)  # per class; more would hardly change its clusters


class NoveltyDetector:
    """Decides which rows belong to none of the classes of `config`.

    `tolerance` scales each class's radius. A prediction with a probability below `confidence` is
    rejected too. Class k's first cluster is cluster k; any others follow those of all classes.
    """

    drifts: Integers = ()  # of a window's features, from the latest fit of all classes

    def __init__(
        self,
        config: Config,
        tolerance: float = 1,
        confidence: float = 0,
        section: "bytearray | None" = None,  # for `unpack_detector`
    ):
        if not config.labels:
            raise ValueError("unknown needs classes, and a regression has none")
        check_range("tolerance", tolerance, 0.1, 100.0)
        check_range("confidence", confidence, 0, 0.999)
        if confidence and config.output <= REGRESSION:
            raise ValueError("confidence needs the model logistic or mlp")
        self.tolerance = to_fixed_point(tolerance, 8)
        self.confidence = to_fixed_point(confidence, PROBABILITY_BITS)
        self.thresholds = [-1] * len(config.labels)  # an untrained class accepts nothing
        self.width, self.is_one_class = config.inputs, config.is_one_class
        self.cluster_classes = b""  # the class of each additional cluster
        # In the section: the end of the thresholds, and the table. Any relations lie between them.
        self._header_end = self._start = _HEADER_BYTES + 4 * len(self.thresholds)
        table_bytes = ENTRY_BYTES * self.width * len(self.thresholds)
        self._section = bytearray(self._start + table_bytes) if section is None else section

    @property
    def table(self) -> memoryview:
        """The entries of all clusters. Adding or removing a cluster invalidates this view."""
        end = len(self._section) - len(self.cluster_classes)
        return memoryview(self._section)[self._start : end]

    @property
    def relations(self) -> memoryview:
        """The packed relations of all clusters. This view is invalidated as `table` is."""
        return memoryview(self._section)[min(self._header_end + 4, self._start) : self._start]

    def set_relations(self, packed: "bytes | bytearray"):
        """Replace `relations` with `packed`. If their size changes, that invalidates the views."""
        block = struct.pack("<I", len(packed)) + packed if packed else b""
        self._section[self._header_end : self._start] = block
        self._start = self._header_end + len(block)
        self.pack_section()

    def set_table_start(self, offset: int):
        """Take the section's relations to end, and its table to start, at the byte `offset`."""
        self._start = offset

    def read_entries(self, cluster: int) -> "list[tuple]":
        """Return the gain and the centres of each dimension of `cluster`."""
        table, size = self.table, ENTRY_BYTES * self.width
        offsets = range(cluster * size, (cluster + 1) * size, ENTRY_BYTES)
        return [struct.unpack_from(ENTRY_FORMAT, table, offset) for offset in offsets]

    def find_clusters(self, class_index: int) -> "list[int]":
        """Return the indices of the additional clusters of the class `class_index`."""
        pairs = enumerate(self.cluster_classes, len(self.thresholds))
        return [cluster for cluster, owner in pairs if owner == class_index]

    def get_radius(self, class_index: int) -> int:
        """Return the square root of the threshold of `class_index`, at a tolerance of 1."""
        return isqrt(self.thresholds[class_index]) * 256 // self.tolerance

    def add_cluster(self, class_index: int, entries: bytearray):
        """Append a cluster with the packed `entries` to the class `class_index`."""
        end = len(self._section) - len(self.cluster_classes)
        self.cluster_classes += bytes([class_index])
        self._section[end:] = entries + self.cluster_classes
        self.pack_section()

    def remove_clusters(self, class_index: int):
        """Remove the additional clusters of the class `class_index`."""
        size = ENTRY_BYTES * self.width
        for cluster in self.find_clusters(class_index)[::-1]:
            start, index = self._start + cluster * size, cluster - len(self.thresholds)
            classes = self.cluster_classes
            self.cluster_classes = classes[:index] + classes[index + 1 :]
            tail = self._section[start + size : -len(classes)]
            self._section[start:] = tail + self.cluster_classes

    def set_sensitivity(self, tolerance: float, confidence: float):
        """Change `tolerance` and `confidence`, and keep the clusters."""
        old, self.tolerance = self.tolerance, to_fixed_point(tolerance, 8)
        self.confidence = to_fixed_point(confidence, PROBABILITY_BITS)
        self.thresholds = [
            value if value < 0 else min(value * self.tolerance**2 // old**2, _MAX_THRESHOLD)
            for value in self.thresholds
        ]
        self.pack_section()

    def fit_class(
        self, class_index: int, rows: "Indexable[Integers]", feature_config: "FeatureConfig | None"
    ) -> "list[Integers]":
        """Fit the first cluster and the threshold of the class `class_index` to `rows`.

        `rows` are the features of `feature_config` or, if that is None, scaled inputs. Return the
        outliers, which are excluded because each would widen the cluster to accept anything.
        """
        rows, outliers = [rows[index] for index in subsample_indices(len(rows))], []
        fit_cluster = feature_config.fit_cluster if feature_config else None
        cluster = fit_cluster(rows) if fit_cluster else None
        while not cluster:
            cluster = self._fit_cluster(rows, feature_config, outliers)
        gains, centres, threshold = cluster
        self.thresholds[class_index] = min(threshold * self.tolerance**2 >> 16, _MAX_THRESHOLD)
        for index, centre in enumerate(centres):
            if len(rows) < MIN_AVERAGED_COUNT or any(centre is row for row in rows):
                centres[index] = self.quantize_centre(class_index, centre, gains)
        table = self.table
        for index, entry in enumerate(zip(gains, *centres), class_index * self.width):
            struct.pack_into(ENTRY_FORMAT, table, ENTRY_BYTES * index, *entry)
        self.pack_section()
        return outliers

    def quantize_centre(self, class_index: int, centre: Integers, gains: Integers) -> "list[int]":
        """Return `centre` rounded, so that the model file does not store an example.

        With these `gains`, a step is half of the root mean square deviation that the class
        `class_index` accepts. The example's squared distance from the result is thus at most 1/16
        of the threshold.
        """
        radius = isqrt(self.thresholds[class_index] // self.width) * 256 // max(256, self.tolerance)
        steps = [max(1, (radius << GAIN_BITS - 5) // max(1, gain)) for gain in gains]
        return [
            max(1 - NO_CLIPPING, min(NO_CLIPPING - 1, (value + step // 2) // step * step))
            for value, step in zip(centre, steps)
        ]

    def summarize_columns(self, rows: list, window: Any) -> "list[ColumnStats]":
        """Return the statistics of `rows`: the features of `window` or, if None, scaled inputs."""
        if window:
            from .window_noise import estimate_noise

            noises = estimate_noise(window, rows, self.is_one_class, self.drifts)
            pairs = enumerate(zip(noises, window.get_channel_features() * window.channels))
            return [
                ColumnStats(rows, index, noise, feature.variance_factor, NO_CLIPPING)
                for index, (noise, feature) in pairs
            ]
        return [ColumnStats(rows, index) for index in range(self.width)]

    def _fit_cluster(self, rows: list, window: Any, outliers: list) -> "tuple | None":
        """Return the gains, centres and threshold, or None after moving `rows` to `outliers`."""
        count, columns = len(rows), self.summarize_columns(rows, window)
        distances = [_measure(columns, row, None) for row in rows]
        # Among many rows, an outlier must be far enough to double their mean distance by itself.
        bound = max(_OUTLIER_FACTOR, count) * max(sorted(distances)[count // 2], 64 * self.width)
        if count > _SMALL_COUNT and max(distances) > bound:
            outliers += [rows.pop(i) for i in range(count - 1, -1, -1) if distances[i] > bound]
            return None
        # The mean of few rows in many dimensions is unreliable, so the farthest are centres too.
        chosen: list[int] = []
        for _ in range(min(CENTRE_COUNT, count) - 1 if count <= self.width else 0):
            farthest = max((distances[i], i) for i in range(count) if i not in chosen)[1]
            chosen.append(farthest)
            for i in range(count):
                if i != farthest:
                    distances[i] = min(distances[i], _measure(columns, rows[i], rows[farthest]))
        mean = [column.total // count for column in columns]
        centres = [rows[i] for i in chosen] + [mean] * (CENTRE_COUNT - len(chosen))
        return [column.compute_gain() for column in columns], centres, _choose_threshold(distances)

    def include_example(
        self, class_index: int, values: Integers, feature_config: "FeatureConfig | None"
    ):
        """Move the first centre of the class `class_index` near `values`, which lie outside it.

        The relations that they violate are widened. An untrained class is fitted to them instead,
        with `feature_config` as for `fit_class`.
        """
        if self.thresholds[class_index] < 0:
            self.fit_class(class_index, [values], feature_config)
            return
        gains = [entry[0] for entry in self.read_entries(class_index)]
        centre = self.quantize_centre(class_index, values, gains)
        for index, value in enumerate(centre, class_index * self.width):
            struct.pack_into("<h", self._section, self._start + ENTRY_BYTES * index + 2, value)
        packed, radius = bytearray(), isqrt(self.thresholds[class_index])
        for relation in iter_relations(self.relations):
            if relation.cluster == class_index:
                relation.widen_limit(abs(relation.compute_residual(values)), radius)
            packed.extend(relation.pack())
        self.set_relations(packed)

    def pack_section(self) -> bytearray:
        """Return the model file's section. It is not a copy, so it reflects later changes."""
        layout = "%s%di" % (_HEADER, len(self.thresholds))
        tolerance = self.tolerance | _HAS_RELATIONS * (self._start > self._header_end)
        struct.pack_into(layout, self._section, 0, self.confidence, tolerance, *self.thresholds)
        return self._section


class ColumnStats:
    """The sums of dimension `index` over one class's `rows`.

    `noise` is added in quadrature to its standard deviation, and its variance is multiplied by
    `factor`. A value whose magnitude reaches `clip` counts as MAX_DEVIATION.
    """

    def __init__(
        self,
        rows: "list[Integers]",
        index: int,
        noise: int = _INPUT_NOISE,
        factor: int = 1,
        clip: int = INPUT_LIMIT,
    ):
        values = [row[index] for row in rows]
        self.count, self.total = len(values), sum(values)
        self._squares = sum(value * value for value in values)
        self._noise, self._factor, self._clip = noise, factor, clip
        self.relation_noise = noise if clip == NO_CLIPPING else noise // 2

    def compute_gain(self) -> int:
        variance = (self.count * self._squares - self.total * self.total) // self.count**2
        return (1 << GAIN_BITS) // isqrt((variance + self._noise**2) * self._factor)

    def measure(self, value: int, centre: "int | None") -> int:
        """Return the leave-one-out squared deviation of `value` from `centre` or from the mean."""
        others, total = self.count - 1, self.total - value
        if abs(value) >= self._clip:
            return MAX_DEVIATION**2
        if not others:
            return 256
        variance = others * (self._squares - value * value) - total * total
        difference = others * value - (total if centre is None else others * centre)
        variance = (variance + (self._noise * others) ** 2) * self._factor
        limit = MAX_DEVIATION if self.count > _SMALL_COUNT else _SMALL_COUNT_DEVIATION
        return min(256 * difference * difference // variance, limit**2)


def _measure(columns: "list[ColumnStats]", row: Integers, centre: "Integers | None") -> int:
    """Return the squared distance that `row` would have if it were not a training example."""
    return sum(
        column.measure(row[index], centre[index] if centre else None)
        for index, column in enumerate(columns)
    )


def subsample_indices(count: int) -> range:
    """Return evenly spaced indices of at most _MAX_EXAMPLES of a class's `count` examples."""
    return range(0, count, max(0, count - 1) // _MAX_EXAMPLES + 1)


def _choose_threshold(distances: "list[int]") -> int:
    """Return 1.8**2 x the mean of the squared `distances`, plus a margin for few dimensions."""
    count = len(distances)
    threshold = 13 * sum(distances) // (4 * count) + 12 * 256
    # Enough examples give a usable 98th percentile, which is high if dimensions are correlated.
    return max(threshold, 2 * sorted(distances)[-1 - count // 50]) if count >= 50 else threshold


def unpack_detector(section: Any, config: Config, is_owned: bool = False) -> NoveltyDetector:
    """Return the detector in the model file's `section`, for the classes of `config`.

    With `is_owned`, `section` is a bytearray that the detector keeps, which saves a copy.
    """
    section = section if is_owned else bytearray(section)
    detector, class_count = NoveltyDetector(config, section=section), len(config.labels)
    start = _HEADER_BYTES + 4 * class_count
    if len(section) > start + 4 and struct.unpack_from(_HEADER, section)[1] & _HAS_RELATIONS:
        size = struct.unpack_from("<I", section, start)[0]
        start += 4 + size if size else len(section)
    detector.set_table_start(start)
    extra_bytes = len(section) - start - ENTRY_BYTES * detector.width * class_count
    extra_count, remainder = divmod(extra_bytes, ENTRY_BYTES * detector.width + 1)
    if extra_count >= 0 and not remainder:
        end = len(section) - extra_count
        detector.cluster_classes = bytes(section[end:])
        detector.confidence, detector.tolerance, *detector.thresholds = struct.unpack_from(
            "%s%di" % (_HEADER, class_count), section
        )
        detector.tolerance &= ~_HAS_RELATIONS
        gains = (section[i] | section[i + 1] << 8 for i in range(start, end, ENTRY_BYTES))
        if (
            max(gains) <= MAX_GAIN
            and detector.confidence <= (PROBABILITY_ONE if config.output > REGRESSION else 0)
            and detector.tolerance
            and all(index < class_count for index in detector.cluster_classes)
        ):
            check_relations(detector.relations, class_count + extra_count, detector.width)
            return detector
    raise ValueError("its limits for unknown are malformed")
