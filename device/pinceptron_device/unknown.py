"""The pipeline stage that predicts "unknown" for readings unlike the training examples."""

from array import array

from .core.formats import IGNORED_THRESHOLD, INPUT_LIMIT
from .core.protocols import (
    Buffer,
    FeatureConfig,
    Integers,
    Label,
    Model,
    Readings,
    Rows,
    Steps,
    Targets,
)
from .core.stage import Stage
from .core.viper import Any, micropython
from .novelty.detector import NO_CLIPPING, UNKNOWN, NoveltyDetector, unpack_detector
from .novelty.distance import compute_distance, compute_relation_distance, find_outlying_value
from .perceptron import Perceptron, run_example
from .storage.modelfile import NOVELTY


class Cautious(Stage):
    """Wraps the classifier `model`, and rejects predictions that are novel or improbable.

    `tolerance` scales each class's radius. A prediction with a probability below `confidence` is
    rejected too. A fitted `detector` replaces both. After a prediction, `distance` is its squared
    distance from the class, and `limit` is the class's threshold.
    """

    def __init__(
        self,
        model: Model,
        tolerance: float = 1,
        confidence: float = 0,
        detector: "NoveltyDetector | None" = None,
    ):
        super().__init__(model)
        self.novelty_detector: NoveltyDetector = detector or NoveltyDetector(
            model.config, tolerance, confidence
        )
        self.sections[NOVELTY] = self.novelty_detector.pack_section()  # pyright: ignore
        self._cache_clusters()
        self.distance = self.limit = self._nearest_cluster = 0
        self._feature_config, self._values, self._clip = None, model.call_state[0], INPUT_LIMIT
        self._decode = self._decode  # bound once, so that passing it allocates nothing
        self._labels, self._is_rejected = model.config.labels, False

    def monitor_features(self, feature_config: FeatureConfig, features: Buffer):
        """Measure distances on `features`, the unclipped output of `feature_config`'s extractor."""
        self._feature_config, self._values, self._clip = feature_config, features, NO_CLIPPING

    def predict(self, readings: Readings) -> Label:
        """Return the label for `readings`, or "unknown"."""
        return run_example(self.model, readings, 0, False, self._decode)

    def confidence(self) -> int:
        """Return the last prediction's confidence, from 0 to 32,768. It is 0 for "unknown"."""
        return 0 if self._is_rejected else self.model.confidence()

    def find_outlying_input(self) -> "int | None":
        """Return the index of the input or window feature that made the last example novel.

        Return None if it was not novel, or was a sound.
        """
        config, detector = self._feature_config, self.novelty_detector
        if not 0 <= self.limit < self.distance or (config and config.fit_cluster):
            return None
        scores = array("i", bytes(4 * detector.width))
        arguments = self._nearest_cluster, self._clip, self.limit
        return find_outlying_value(self._values, self._table, self._relations, scores, *arguments)

    def learn(self, readings: Readings, target: Label) -> bool:
        """Update the network, and extend the class `target` to include `readings`.

        Return whether the prediction was wrong.
        """
        index = self.base_model.encode_target(target)

        def include(prediction: int) -> bool:
            is_wrong = self._decode(prediction) != target
            if target != UNKNOWN and self._is_novel(index, self._values):
                self.novelty_detector.include_example(index, self._values, self._feature_config)
            return is_wrong

        return run_example(self.model, readings, index, True, include)

    def iter_fit_steps(
        self, rows: Rows, targets: Targets, epochs: "int | None", order: "Integers | None"
    ) -> Steps:
        """Fit the network, and then the clusters of each class. Fine-tuning only adds clusters.

        `rows`, `targets`, `epochs` and `order` are as for `Model.iter_fit_steps`.
        """
        from .novelty.clusters import iter_cluster_extension_steps, iter_cluster_fit_steps

        if len(rows) and isinstance(rows[0], (int, float)):
            raise ValueError("expected a list of rows")
        self._cache_clusters()  # extending the inputs' ranges may have removed relations
        yield from self.model.iter_fit_steps(rows, targets, epochs, order)
        for index, label in enumerate(self._labels):
            examples = [self._scale(row) for row, target in zip(rows, targets) if target == label]
            is_refit = self.base_model.replay_records is None
            if not is_refit:
                # A clipped input could have had any value, so no cluster can be centred on it.
                examples = [
                    row
                    for row in examples
                    if max(map(abs, row)) < self._clip and self._is_novel(index, row)
                ]
            config = self._feature_config
            if examples and label == UNKNOWN and getattr(config, "has_ignored_class", False):
                from .novelty.ignored import add_ignored_sounds

                add_ignored_sounds(self.novelty_detector, index, examples, config, is_refit)
            else:
                iter_steps = iter_cluster_fit_steps if is_refit else iter_cluster_extension_steps
                yield from iter_steps(self.novelty_detector, index, examples, config)
            self._cache_clusters()
            yield

    def _cache_clusters(self):
        """Cache what a prediction needs, so that it allocates nothing."""
        detector = self.novelty_detector
        self._table, self._width = detector.table, detector.width
        self._relations = detector.relations
        self._clusters = list(map(detector.find_clusters, range(len(detector.thresholds))))
        self._ignored_clusters = []
        if IGNORED_THRESHOLD in detector.thresholds:
            index = detector.thresholds.index(IGNORED_THRESHOLD)
            self._ignored_clusters = [index] + self._clusters[index]

    def _decode(self, index: int) -> Label:
        """Return the label of the predicted class `index`, or "unknown" if that is rejected."""
        minimum = self.novelty_detector.confidence
        is_improbable = minimum and self.model.confidence() < minimum
        self._is_rejected = self._is_novel(index, self._values) or is_improbable
        for cluster in self._ignored_clusters:
            if self._measure(self._values, cluster) < self.distance:
                self._is_rejected = True
        return UNKNOWN if self._is_rejected else self._labels[index]

    def _is_novel(self, index: int, values: Integers) -> bool:
        self.distance, self._nearest_cluster = self._measure(values, index), index
        for cluster in self._clusters[index]:
            if (distance := self._measure(values, cluster)) < self.distance:
                self.distance, self._nearest_cluster = distance, cluster
        self.limit = self.novelty_detector.thresholds[index]
        return self.distance > self.limit

    @micropython.viper  # in bytecode, each call would allocate its frame on the heap
    def _measure(self, values, cluster) -> int:
        relations = self._relations
        distance = int(compute_distance(values, self._table, self._width, cluster, self._clip))
        violation = int(compute_relation_distance(values, relations, cluster, 0, len(relations)))
        return distance if distance > violation else violation

    def _scale(self, row: Any) -> Integers:
        """Return the values that the detector measures for `row`: features, or scaled inputs."""
        return row if self._feature_config else run_example(self.model, row, 0, False, self._copy)

    def _copy(self, _: int) -> array:
        return array("h", self._values[: self.novelty_detector.width])


def Detector(inputs: int, label: Label = "normal", tolerance: float = 1) -> Cautious:
    """Return an anomaly detector for `inputs` readings, which predicts `label` or "unknown".

    It is trained on that class alone. `tolerance` scales the class's radius.
    """
    # This perceptron always predicts `label`, so the novelty detector alone decides.
    model = Perceptron(inputs, classes=(label, UNKNOWN), weights=[-1] + [0] * inputs)
    model.is_scaled = False
    return Cautious(model, tolerance)


def load_stage(model: Model, section: bytearray) -> Cautious:
    """Return `model` wrapped in the stage that the model file's `section` describes."""
    return Cautious(model, detector=unpack_detector(section, model.config, is_owned=True))
