"""The novelty detector's macros, for templates/decision.py."""

from typing import Any

from pinceptron_device.novelty.detector import UNKNOWN

from ...model import Model
from ...reference.novelty import find_ignored_clusters


def get_novelty_macros(model: Model) -> dict[str, Any]:
    """Return the macros that describe the novelty detector of `model`, or its absence."""
    if not (detector := model.novelty_detector):
        return {"HAS_NOVELTY_DETECTOR": False}
    return {
        "HAS_NOVELTY_DETECTOR": True,
        "UNKNOWN_CLASS_NUMBER": model.labels.index(UNKNOWN) + 1,
        "NOVELTY_INPUT_LIMIT": model.novelty_input_limit,
        "RELATION_BYTES": len(detector.relations),
        "MIN_CONFIDENCE": detector.confidence,
        "IGNORED_CLUSTERS": [{"CLUSTER_INDEX": index} for index in find_ignored_clusters(detector)],
        "EXTRA_CLUSTERS": [
            {"CLUSTER_INDEX": index, "CLUSTER_CLASS_NUMBER": class_index + 1}
            for index, class_index in enumerate(detector.cluster_classes, len(detector.thresholds))
        ],
    }
