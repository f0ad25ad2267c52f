"""Splits a multimodal class into clusters, so that the space between its modes stays unknown.

Plain Python, shared with the host. `rows` are the features of `feature_config` or, if that is None,
scaled inputs. Each `iter_*_steps` is a generator, which yields so that a board can serve its pins.
"""

import struct

from ..core.formats import INPUT_LIMIT
from ..core.protocols import FeatureConfig, Integers, Steps
from ..core.rng import isqrt
from ..core.viper import Any, const
from ..window import FEATURE_NOISE
from .detector import (
    CENTRE_COUNT,
    ENTRY_BYTES,
    ENTRY_FORMAT,
    GAIN_BITS,
    MAX_GAIN,
    MIN_AVERAGED_COUNT,
    NoveltyDetector,
    subsample_indices,
)
from .relations import iter_relations

_MAX_CLUSTERS = const(6)  # into which one set of rows is split
_MIN_CLUSTER_SIZE = const(5)  # fewer rows separate by chance, unless the class's variance is known
_MIN_RELATION_ROWS = const(8)
_MIN_INPUT_GAP = const(256)  # between two clusters; it must exceed the distance from 0 to 1
_MIN_FEATURE_GAP = 8 * FEATURE_NOISE
_MIN_GAP_DEVIATIONS = const(6)  # the same in standard deviations, once those are known
_OUTLIER_IQRS = const(24)  # the interquartile ranges from the nearer quartile to an outlier


def fit_clusters(*arguments: Any):
    """Run all of `iter_cluster_fit_steps` with `arguments`."""
    list(iter_cluster_fit_steps(*arguments))


def extend_clusters(*arguments: Any):
    """Run all of `iter_cluster_extension_steps` with `arguments`."""
    list(iter_cluster_extension_steps(*arguments))


def iter_cluster_fit_steps(
    detector: NoveltyDetector, class_index: int, rows: list, feature_config: "FeatureConfig | None"
) -> Steps:
    """Replace the clusters of `detector`'s class `class_index` with ones fitted to `rows`.

    Outliers get clusters of their own. Only an anomaly detector's class is split. With several
    classes the modes are mostly people or days, and the next of those lies between them.
    """
    if not rows:
        return
    min_gap = _MIN_FEATURE_GAP if feature_config else _MIN_INPUT_GAP
    gaps, outliers = [min_gap] * (detector.width if detector.is_one_class else 0), []
    groups = _split_rows(rows, feature_config, gaps, _MIN_CLUSTER_SIZE)
    first, *others = [_remove_outliers(group, gaps, outliers) for group in groups]
    _remove_relations(detector, class_index)
    detector.remove_clusters(class_index)
    excluded = detector.fit_class(class_index, first, feature_config)
    relations = yield from _iter_relation_steps(
        detector, class_index, first, excluded, feature_config
    )
    if feature_config and not feature_config.fit_cluster:
        from .gesture_direction import fit_direction

        inliers = [row for row in first if row not in excluded]
        radius = detector.get_radius(class_index)
        # Only a Window has no `fit_cluster`.
        relations += fit_direction(feature_config, inliers, radius)  # pyright: ignore
    _add_relations(detector, class_index, relations)
    outliers += excluded
    for group in others:
        outliers += yield from _iter_addition_steps(
            detector, class_index, group, feature_config, None
        )
    # A clipped input could have had any value, so no cluster can be centred on it.
    outliers = [row for row in outliers if feature_config or max(map(abs, row)) < INPUT_LIMIT]
    yield from iter_cluster_extension_steps(detector, class_index, outliers, feature_config)


def iter_cluster_extension_steps(
    detector: NoveltyDetector, class_index: int, rows: list, feature_config: "FeatureConfig | None"
) -> Steps:
    """Add clusters to `detector`'s class `class_index` for `rows`, which lie outside it."""
    if detector.thresholds[class_index] < 0 or not rows:
        yield from iter_cluster_fit_steps(detector, class_index, rows, feature_config)
        return
    # Few rows underestimate their variance, so the class's variance is a lower bound.
    gains = [entry[0] for entry in detector.read_entries(class_index)]
    gaps = [(_MIN_GAP_DEVIATIONS << GAIN_BITS) // max(1, gain) for gain in gains]
    max_gains = [gain or MAX_GAIN for gain in gains]
    for group in _split_rows(rows, feature_config, gaps, 1):
        outliers = yield from _iter_addition_steps(
            detector, class_index, group, feature_config, max_gains
        )
        yield from iter_cluster_extension_steps(detector, class_index, outliers, feature_config)


def rescale_dimension(
    detector: NoveltyDetector, index: int, offset: int, shift: int, noise: int, slack: int = 0
):
    """Adapt `detector` to dimension `index` changing from `x` to `(x + offset) >> shift`.

    `noise` bounds the new standard deviation from below. The gain is then divided by 2**`slack`.
    """
    table = detector.table
    for start in range(ENTRY_BYTES * index, len(table), ENTRY_BYTES * detector.width):
        gain, *centres = struct.unpack_from(ENTRY_FORMAT, table, start)
        gain = min(gain << shift, max(gain, (1 << GAIN_BITS) // noise)) >> slack
        centres = [max(0, x + offset) if offset < 0 else x + offset >> shift for x in centres]
        struct.pack_into(ENTRY_FORMAT, table, start, gain, *centres)
    del table  # the section cannot be resized while it has a view
    packed = bytearray()
    classes = bytes(range(len(detector.thresholds))) + detector.cluster_classes
    for relation in iter_relations(detector.relations):
        from .relation_fitting import rescale_relation

        radius = detector.get_radius(classes[relation.cluster])
        if rescale_relation(relation, index, None if slack else offset, shift, radius):
            packed.extend(relation.pack())
    detector.set_relations(packed)


def _iter_addition_steps(
    detector: NoveltyDetector,
    class_index: int,
    rows: list,
    feature_config: "FeatureConfig | None",
    max_gains: "Integers | None",
) -> Any:
    """Append a cluster for `rows`, and return their outliers.

    With `max_gains` it extends the class's first cluster, and otherwise it is a mode of its own.
    """
    # Fit it over the class's first cluster, and then restore that one.
    size, threshold = ENTRY_BYTES * detector.width, detector.thresholds[class_index]
    start, end = class_index * size, (class_index + 1) * size
    saved = bytes(detector.table[start:end])
    outliers = detector.fit_class(class_index, rows, feature_config)
    entries = detector.read_entries(class_index)
    # A class has one threshold, so the new cluster's gains are scaled to match it.
    ratio = isqrt((threshold << 16) // max(1, detector.thresholds[class_index]))
    detector.table[start:end], detector.thresholds[class_index] = saved, threshold
    limits = max_gains or [MAX_GAIN] * detector.width
    gains = [min(entry[0] * ratio >> 8, limit) for entry, limit in zip(entries, limits)]
    if len(rows) < MIN_AVERAGED_COUNT:  # lower gains widen the cluster, which allows coarser steps
        centres = list(zip(*entries))[-CENTRE_COUNT:]
        entries = zip(*[detector.quantize_centre(class_index, centre, gains) for centre in centres])
    packed = bytearray()
    for entry, gain in zip(entries, gains):
        packed.extend(struct.pack(ENTRY_FORMAT, gain, *entry[-CENTRE_COUNT:]))
    detector.add_cluster(class_index, packed)
    relations = yield from _iter_relation_steps(
        detector, class_index, rows, outliers, feature_config
    )
    if max_gains and not relations and len(detector.relations):
        from .relation_fitting import translate_relation

        # The cluster is as wide as the first, whose relations it would otherwise cancel.
        relations = [
            relation
            for relation in iter_relations(detector.relations)
            if relation.cluster == class_index
            and translate_relation(relation, rows, detector.get_radius(class_index))
        ]
    _add_relations(detector, detector.find_clusters(class_index)[-1], relations)
    return outliers


def _iter_relation_steps(
    detector: NoveltyDetector,
    class_index: int,
    rows: list,
    outliers: list,
    feature_config: "FeatureConfig | None",
) -> Any:
    """Return the relations in `rows` without `outliers`, for the threshold of `class_index`."""
    rows = [row for row in rows if row not in outliers]
    if len(rows) < _MIN_RELATION_ROWS or (feature_config and feature_config.fit_cluster):
        return []
    from .relation_fitting import iter_relation_fit_steps  # late: its code takes much heap

    stats = detector.summarize_columns(rows, feature_config)
    return (yield from iter_relation_fit_steps(rows, stats, detector.get_radius(class_index)))


def _add_relations(detector: NoveltyDetector, cluster: int, relations: list):
    """Append `relations` to those of `detector`, as the relations of `cluster`."""
    packed = bytearray(detector.relations)
    for relation in relations:
        relation.cluster = cluster
        packed.extend(relation.pack())
    detector.set_relations(packed)


def _remove_relations(detector: NoveltyDetector, class_index: int):
    """Remove the relations of the class `class_index`, before its additional clusters go."""
    removed, packed = detector.find_clusters(class_index), bytearray()
    for relation in iter_relations(detector.relations):
        if relation.cluster != class_index and relation.cluster not in removed:
            relation.cluster -= sum(cluster < relation.cluster for cluster in removed)
            packed.extend(relation.pack())
    detector.set_relations(packed)


def _split_rows(
    rows: list, feature_config: "FeatureConfig | None", gaps: Integers, min_size: int
) -> "list[list]":
    """Split `rows` recursively, wherever one dimension has groups that are `gaps` apart."""
    pending, groups = [[rows[index] for index in subsample_indices(len(rows))]], []
    if feature_config and feature_config.fit_cluster:
        return pending
    while pending:
        rows = pending.pop(0)
        for index, gap in enumerate(gaps):
            ranges = _find_ranges(sorted([row[index] for row in rows]), gap, min_size)
            if 1 < len(ranges) <= _MAX_CLUSTERS - len(groups) - len(pending):
                for low, high in ranges:
                    pending.append([row for row in rows if low <= row[index] <= high])
                break
        else:
            groups.append(rows)
    return groups


def _remove_outliers(rows: list, gaps: Integers, outliers: list) -> list:
    """Return `rows` without the few far outside the quartiles, which are added to `outliers`.

    The detector's leave-one-out test misses these, since they mask each other.
    """
    for index, gap in enumerate(gaps):
        if len(rows) > _MIN_CLUSTER_SIZE + 1:
            values = sorted([row[index] for row in rows])
            low, high = values[len(rows) // 4], values[-1 - len(rows) // 4]
            margin = max(2 * gap, _OUTLIER_IQRS * (high - low))
            outside = [row for row in rows if not low - margin <= row[index] <= high + margin]
            if len(outside) < max(_MIN_CLUSTER_SIZE, len(rows) // 4):
                outliers += outside
                rows = [row for row in rows if low - margin <= row[index] <= high + margin]
    return rows


def _find_ranges(values: "list[int]", min_gap: int, min_size: int) -> "list[tuple[int, int]]":
    """Return the first and last of each group of the sorted `values`.

    Return none unless each group has `min_size` values, and each gap exceeds both `min_gap` and
    twice the widest group.
    """
    gaps = [values[index] - values[index - 1] for index in range(1, len(values))]
    min_gap = max(min_gap, max(gaps + [0]) // 4)
    edges = [0] + [index for index, gap in enumerate(gaps, 1) if gap > min_gap] + [len(values)]
    groups = list(zip(edges, edges[1:]))
    max_width = max(values[end - 1] - values[start] for start, end in groups)
    for start, end in groups:
        if end - start < min_size or (start and gaps[start - 1] <= 2 * max_width):
            return []
    return [(values[start], values[end - 1]) for start, end in groups]
