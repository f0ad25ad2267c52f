"""Fits the class "unknown" of short sounds, whose examples are assorted sounds to ignore.

A linear network would give that class all that lies between its examples, which may include a
command. So it gets centres and IGNORED_THRESHOLD, and a sound is rejected if it is nearer to one of
them than to its predicted class. Plain Python, shared with the host.
"""

import struct

from ..core.formats import IGNORED_THRESHOLD
from ..core.viper import Any, const
from .detector import CENTRE_COUNT, ENTRY_FORMAT, NoveltyDetector

_MAX_CLUSTERS = const(3)  # for one set of rows
_ROUNDING_THRESHOLD = const(110)  # per feature: sets the step to which centres are rounded


def add_ignored_sounds(
    detector: NoveltyDetector, class_index: int, rows: list, sound: Any, is_refit: bool
):
    """Add clusters for `rows`, the features of `sound`, to `detector`'s class `class_index`.

    If `is_refit`, they replace its present ones.
    """
    is_first = is_refit or detector.thresholds[class_index] < 0
    if is_first:
        detector.remove_clusters(class_index)
    cluster_count = min(_MAX_CLUSTERS, (len(rows) + CENTRE_COUNT - 1) // CENTRE_COUNT)
    gains, centres = sound.fit_centres(rows, CENTRE_COUNT * cluster_count)
    detector.thresholds[class_index] = _ROUNDING_THRESHOLD * detector.width
    centres = [detector.quantize_centre(class_index, centre, gains) for centre in centres]
    detector.thresholds[class_index] = IGNORED_THRESHOLD
    for start in range(0, len(centres), CENTRE_COUNT):
        packed = bytearray()
        for entry in zip(gains, *centres[start : start + CENTRE_COUNT]):
            packed.extend(struct.pack(ENTRY_FORMAT, *entry))
        if is_first and not start:
            detector.table[class_index * len(packed) : (class_index + 1) * len(packed)] = packed
        else:
            detector.add_cluster(class_index, packed)
    detector.pack_section()
