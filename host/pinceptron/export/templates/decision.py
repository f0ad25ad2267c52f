"""`_decide`: feature scaling, `_network` and novelty detection, as far as the model has them."""

from array import array

from pinceptron_device.core.formats import PROBABILITY_ONE
from pinceptron_device.core.viper import micropython, ptr32
from pinceptron_device.novelty.distance import compute_distance, compute_relation_distance

from .generated import _CLUSTERS, _RELATIONS, _THRESHOLDS, _memory
from .macros import (
    CLUSTER_CLASS_NUMBER,
    CLUSTER_INDEX,
    EXTRA_CLUSTERS,
    HAS_NOVELTY_DETECTOR,
    HAS_ONE_OUTPUT,
    IGNORED_CLUSTERS,
    INPUT_COUNT,
    MIN_CONFIDENCE,
    NEEDS_DECIDE,
    NOVELTY_INPUT_LIMIT,
    OUTPUT_INDEX,
    RELATION_BYTES,
    SCALES_FEATURES,
    UNKNOWN_CLASS_NUMBER,
)
from .network import _network
from .windows.viper import _scale_features

_inputs = array("h", bytes(2 * INPUT_COUNT))

if HAS_NOVELTY_DETECTOR:

    @micropython.viper
    def _measure(values, cluster: int) -> int:
        distance = int(
            compute_distance(values, _CLUSTERS, INPUT_COUNT, cluster, NOVELTY_INPUT_LIMIT)
        )
        if RELATION_BYTES:
            violation = int(
                compute_relation_distance(values, _RELATIONS, cluster, 0, RELATION_BYTES)
            )
            if violation > distance:
                return violation
        return distance


if NEEDS_DECIDE:

    @micropython.viper
    def _decide(values) -> int:
        if SCALES_FEATURES:
            _scale_features(values, _inputs)
            number = int(_network(_inputs))
        else:
            number = int(_network(values))
            if number == 0:
                return 0
        if HAS_NOVELTY_DETECTOR:
            threshold = int(_THRESHOLDS[number - 1])
            for _ in IGNORED_CLUSTERS:
                distance = int(_measure(values, CLUSTER_INDEX))
                if distance < threshold:
                    threshold = distance
            distance = int(_measure(values, number - 1))
            for _ in EXTRA_CLUSTERS:
                if number == CLUSTER_CLASS_NUMBER and distance > threshold:
                    distance = int(_measure(values, CLUSTER_INDEX))
            if distance > threshold:
                return UNKNOWN_CLASS_NUMBER
            if MIN_CONFIDENCE:
                if HAS_ONE_OUTPUT:
                    probability = ptr32(_memory)[OUTPUT_INDEX]
                    if number == 1:
                        probability = PROBABILITY_ONE - probability
                else:
                    probability = ptr32(_memory)[OUTPUT_INDEX + number - 1]
                if probability < MIN_CONFIDENCE:
                    return UNKNOWN_CLASS_NUMBER
        return number

else:
    _decide = _network
