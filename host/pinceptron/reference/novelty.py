"""Novelty detection, in a board's integers and in floats."""

import numpy as np

from pinceptron_device.core.formats import IGNORED_THRESHOLD, PROBABILITY_ONE
from pinceptron_device.novelty import relations
from pinceptron_device.novelty.detector import GAIN_BITS, MAX_DEVIATION, NoveltyDetector

from .network import Integers, Numbers, iter_blocks

_ENTRY = np.dtype([("gain", "<u2"), ("centres", "<i2", 3)])
_MAX_RELATION_SCORE = 1 << 22


def compute_distances(
    detector: NoveltyDetector, values: Numbers, classes: Integers, clip: int
) -> Numbers:
    """Return each row of `values`' squared distance from `detector`'s nearest cluster of its class.

    `classes` has each row's class index. A value whose magnitude reaches `clip` counts as
    MAX_DEVIATION. Integer `values` are rounded as on a board, and floats only in relations.
    """
    return _find_nearest_clusters(detector, values, classes, clip)[1]


def find_outlying_values(
    detector: NoveltyDetector, values: Integers, classes: Integers, clip: int
) -> Integers:
    """Return the index of each row's value that best explains why it is novel, or -1 if it is not.

    `detector`, `values`, `classes` and `clip` are as for `compute_distances`.
    """
    clusters, distances = _find_nearest_clusters(detector, values, classes, clip)
    thresholds, indices = np.take(detector.thresholds, classes), np.full(len(values), -1)
    novel_rows = np.flatnonzero((distances > thresholds) & (thresholds >= 0))
    for block in iter_blocks(len(novel_rows), detector.width):
        rows = novel_rows[block]
        deviations = abs(_compute_deviations(detector, values[rows], clusters[rows])).min(axis=2)
        floors = np.where(abs(values[rows]) >= clip, MAX_DEVIATION, 0)
        scores = deviations.clip(floors, relations.MAX_TERM) ** 2
        scores += _score_relations(detector, values[rows], clusters[rows], thresholds[rows])
        indices[rows] = scores.argmax(axis=1)
    return indices


def is_rejected(
    detector: NoveltyDetector, distances: Numbers, classes: Integers, probabilities: Numbers
) -> Numbers:
    """Return whether `detector` rejects each of the predicted `classes`, given their `distances`.

    `probabilities` has the network's outputs, from 0 to 1.
    """
    if probabilities.shape[1] == 1:
        probabilities = np.hstack([1 - probabilities, probabilities])
    confidences = probabilities[np.arange(len(classes)), classes] * PROBABILITY_ONE
    is_improbable = (confidences < detector.confidence) & bool(detector.confidence)
    return (distances > np.take(detector.thresholds, classes)) | is_improbable


def find_ignored_clusters(detector: NoveltyDetector) -> list[int]:
    """Return the indices of `detector`'s clusters of sounds to ignore."""
    if IGNORED_THRESHOLD not in detector.thresholds:
        return []
    class_index = detector.thresholds.index(IGNORED_THRESHOLD)
    return [class_index, *detector.find_clusters(class_index)]


def is_ignored(
    detector: NoveltyDetector, values: Integers, distances: Numbers, clip: int
) -> Numbers:
    """Return whether each row of `values` is less than its `distances` from a sound to ignore.

    `detector` and `clip` are as for `compute_distances`.
    """
    mask = np.zeros(len(values), bool)
    for cluster in find_ignored_clusters(detector):
        mask |= _measure_clusters(detector, values, np.full(len(values), cluster), clip) < distances
    return mask


def _find_nearest_clusters(
    detector: NoveltyDetector, values: Numbers, classes: Integers, clip: int
) -> tuple[Integers, Numbers]:
    clusters, distances = np.array(classes), _measure_clusters(detector, values, classes, clip)
    for cluster, class_index in enumerate(detector.cluster_classes, len(detector.thresholds)):
        rows = np.flatnonzero(classes == class_index)
        others = _measure_clusters(detector, values[rows], np.full(len(rows), cluster), clip)
        clusters[rows[others < distances[rows]]] = cluster
        distances[rows] = np.minimum(distances[rows], others)
    return clusters, distances


def _measure_clusters(
    detector: NoveltyDetector, values: Numbers, clusters: Integers, clip: int
) -> Numbers:
    parts = [np.empty(0, np.int64)]
    for rows in iter_blocks(*values.shape):
        deviations = abs(_compute_deviations(detector, values[rows], clusters[rows]))
        is_clipped = abs(values[rows, :, None]) >= clip
        deviations = np.where(is_clipped, MAX_DEVIATION, deviations.clip(0, MAX_DEVIATION))
        parts.append((deviations**2).sum(axis=1).min(axis=1))
    distances = np.concatenate(parts)
    for relation in relations.iter_relations(detector.relations):
        indices = np.flatnonzero(clusters == relation.cluster)
        violations = _measure_relation(relation, values, indices)
        distances[indices] = np.maximum(distances[indices], violations)
    return distances


def _compute_deviations(detector: NoveltyDetector, values: Numbers, clusters: Integers) -> Numbers:
    """Return each value's deviations from its row's three centres, in 1/16 standard deviations."""
    entries = np.frombuffer(detector.table, _ENTRY).reshape(-1, detector.width)[clusters]
    differences = values[..., None] - entries["centres"].astype(np.int64)
    scaled: Numbers = 16 * differences * entries["gain"][..., None]
    return scaled / (1 << GAIN_BITS) if values.dtype.kind == "f" else scaled >> GAIN_BITS


def _score_relations(
    detector: NoveltyDetector, values: Integers, clusters: Integers, thresholds: Integers
) -> Integers:
    """Return what the relations add to each value's score, in the rows that violate one."""
    scores, is_violated = np.zeros(values.shape, np.int64), np.zeros(len(values), bool)
    for relation in relations.iter_relations(detector.relations):
        rows = np.flatnonzero(clusters == relation.cluster)
        distances = _measure_relation(relation, values, rows)
        is_violated[rows] |= distances > thresholds[rows]
        allowances = thresholds[rows].clip(0, _MAX_RELATION_SCORE) >> 2
        changes = distances.clip(0, _MAX_RELATION_SCORE) - allowances
        if len(relation.entries) == 1:  # lying within a range is no evidence
            changes *= distances > thresholds[rows]
        for index, _, _, weight in relation.entries:
            if weight and not index & relations.PRODUCT_FLAG:
                scores[rows, index] += changes
    return scores * is_violated[:, None]


def _measure_relation(relation: relations.Relation, values: Numbers, rows: Integers) -> Integers:
    """Return the squared distances of the `rows` of `values` from `relation`, as on a board."""
    total = term = np.zeros(len(rows), np.int64)
    for index, centre, gain, weight in relation.entries:
        column = values[rows, index & ~relations.PRODUCT_FLAG].astype(np.int64)
        factor = _saturate((column - centre) * gain >> relations.STANDARDIZE_SHIFT)
        is_product = index & relations.PRODUCT_FLAG
        term = _saturate(term * factor >> relations.PRODUCT_SHIFT) if is_product else factor
        total = total + (term * weight >> 4)
    residuals = abs((total >> relations.WEIGHT_SHIFT - 4) + relation.bias)
    roots = residuals.clip(0, relations.MAX_RESIDUAL) * relation.gain >> relations.RESIDUAL_SHIFT
    distances: Integers = roots.clip(0, relations.MAX_INT16) ** 2
    return distances


def _saturate(terms: Integers) -> Integers:
    return terms.clip(-relations.MAX_TERM, relations.MAX_TERM)
