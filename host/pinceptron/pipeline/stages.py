"""The inference pipeline on whole tables: features, scaling, network and novelty detection."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinceptron_device.core.config import Config
from pinceptron_device.core.formats import (
    INPUT_BITS,
    INPUT_LIMIT,
    PRECISE_SUM_BITS,
    PROBABILITY_ONE,
    SUM_BITS,
    TERM_BITS,
    WEIGHT_BITS,
)
from pinceptron_device.novelty.clusters import extend_clusters, fit_clusters
from pinceptron_device.novelty.detector import (
    NO_CLIPPING,
    UNKNOWN,
    NoveltyDetector,
    subsample_indices,
)
from pinceptron_device.novelty.ignored import add_ignored_sounds
from pinceptron_device.regression.calibration import Calibration
from pinceptron_device.scaling.scale_format import UNSCALED, split_target

from ..errors import InputError, convert_to_input_error
from ..reference import ExactNetwork, FloatNetwork, Floats, Integers, novelty
from ..reference.network import iter_blocks
from ..tables import Table
from ..unknown import Caution, align_labels
from .extractors import FeatureExtractor, RowExtractor
from .regression import NO_ANSWER, compute_sums
from .scaling import Scaling, unscale_inputs


@dataclass(eq=False)
class Pipeline:
    """A model's parameters, and the board's arithmetic on them. `Model` adds the public methods.

    `examples` converts readings to rows of features. A parameter named `rows` takes such rows, and
    `targets` takes indices into `classes` or, in regression, numbers in the target's units.
    """

    config: Config
    weights: Integers  # unit by unit, each with its bias first, with WEIGHT_BITS fraction bits
    features: tuple[str, ...]  # the names of the network's inputs
    target: str | None = None  # the name of the column that it was trained to predict
    scaling: Scaling | None = None  # without one, readings must already be between -8 and 8
    target_scaling: Scaling | None = None  # in regression
    scaled: bool = False  # if set, training does not refit the scaling
    epochs: int = 0
    sections: dict[bytes, bytes] = field(default_factory=dict)  # the file's other sections
    attached_extractor: FeatureExtractor | None = None  # None if the features are the readings
    novelty_detector: NoveltyDetector | None = None
    calibration: Calibration | None = None  # a regression without one clips its readings
    further_outputs: tuple[Any, ...] = ()  # a regression of the same type for each further target

    # Labels

    @property
    def classes(self) -> tuple[str, ...]:
        """The class labels as text. A regression has none."""
        return tuple(map(str, self.config.labels))

    @property
    def labels(self) -> tuple[int | str, ...]:
        """Every possible prediction: the classes and, with a novelty detector, "unknown"."""
        labels = self.config.labels
        return (*labels, UNKNOWN) if self.can_reject and UNKNOWN not in labels else labels

    @property
    def answer_names(self) -> tuple[str, ...]:
        """`labels` as text. A confusion matrix has a row and a column for each."""
        return tuple(map(str, self.labels))

    # Feature extraction

    @property
    def feature_extractor(self) -> FeatureExtractor:
        """The stage that converts readings to examples."""
        return self.attached_extractor or RowExtractor(self.features, self.scaling)

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the input columns."""
        return self.feature_extractor.channels

    def set_feature_extractor(self, extractor: FeatureExtractor) -> None:
        """Take the network's inputs from `extractor`."""
        self.attached_extractor = extractor if extractor.traits.computes_features else None
        self.features = extractor.features
        if extractor.fixed_scaling:
            self.set_scaling(extractor.fixed_scaling)

    def examples(self, readings: Table | ArrayLike) -> Table:
        """Return a row of features for each example in `readings`. Targets index `answer_names`."""
        examples = self.feature_extractor.extract_examples(readings)
        return align_labels(examples, self.answer_names, self.can_reject)

    # Scaling

    def set_scaling(self, packed: bytes) -> None:
        """Fix the scaling to `packed`, which is in the model file's format."""
        inputs, target = split_target(packed, self.config)
        self.scaling, self.scaled = Scaling.unpack(inputs, self.config.inputs), True
        self.target_scaling = Scaling.unpack(target, 1) if target else None

    def validate_rows(self, rows: ArrayLike) -> Floats:
        """Return `rows` as an array. Raises InputError for a wrong shape or a non-finite value."""
        return RowExtractor(self.features).to_table(rows).rows

    def scale_inputs(self, rows: ArrayLike) -> Integers:
        """Return `rows` as the fixed-point inputs of the board's kernels."""
        return _scale_exactly(self.scaling, self.validate_rows(rows))[0]

    def scale_float_inputs(self, rows: Floats) -> Floats:
        """Return `rows` as the unrounded inputs of the float reference."""
        return self.scaling.scale_unrounded(rows) if self.scaling else rows

    def build_records(self, rows: Floats, targets: NDArray[Any]) -> tuple[Integers, int]:
        """Return the scaled `rows`, each followed by its target, and the clipped value count."""
        inputs, clipped_inputs = _scale_exactly(self.scaling, rows)
        column, clipped_targets = targets[:, None], 0
        if not self.classes:
            column, clipped_targets = _scale_exactly(self.target_scaling, column)
        return np.hstack([inputs, column.astype(np.int16)]), clipped_inputs + clipped_targets

    def build_float_records(self, rows: Floats, targets: NDArray[Any]) -> Floats:
        """Return the unrounded records of `rows` and `targets`."""
        column = targets[:, None]
        if self.target_scaling:
            column = self.target_scaling.scale_unrounded(column)
        return np.hstack([self.scale_float_inputs(rows), column])

    def unscale_records(self, records: Integers) -> tuple[Floats, NDArray[Any]]:
        """Return the rows and targets of `records`: the approximate inverse of `build_records`."""
        rows, targets = unscale_inputs(self.scaling, records[:, :-1]), records[:, -1]
        return rows, targets if self.classes else self.unscale_targets(targets / (1 << INPUT_BITS))

    def unscale_targets(self, outputs: Floats) -> Floats:
        """Convert a regression's `outputs` to the target's units."""
        scaling = self.target_scaling
        return scaling.centres + outputs * scaling.scales if scaling else outputs

    # Regression

    @property
    def outputs(self) -> tuple[Self, ...]:
        """A model with one output for each target. All other members describe only the first."""
        if not self.further_outputs:
            return (self,)
        return replace(self, further_outputs=()), *self.further_outputs

    @property
    def is_precise(self) -> bool:
        """Whether it is a linear regression that predicts by a formula, not by its network."""
        return bool(self.calibration and self.calibration.is_precise)

    @property
    def sum_bits(self) -> int:
        """The fraction bits of a regression's raw prediction."""
        return PRECISE_SUM_BITS if self.is_precise else SUM_BITS

    @property
    def residual_std(self) -> float | None:
        """A regression's typical error on its training rows, in the target's units, if measured."""
        if not (self.calibration and self.calibration.is_fitted()):
            return None
        unit = self.target_scaling.scales[0] if self.target_scaling else 1
        return float(self.calibration.residual_std / (1 << TERM_BITS) * unit)

    # Network

    def create_network(self) -> ExactNetwork:
        """Return the exact reference, with a copy of the weights."""
        return ExactNetwork(self.config, self.weights)

    def create_float_network(self) -> FloatNetwork:
        """Return the float reference, with a copy of the weights."""
        return FloatNetwork(self.config, self.weights / (1 << WEIGHT_BITS))

    def predict_raw(self, rows: Floats) -> Integers:
        """Return the board's predictions for `rows`: indices into `labels`, or fixed-point sums.

        A sum has `sum_bits` fraction bits, or is NO_ANSWER.
        """
        network, rows = self.create_network(), self.validate_rows(rows)
        predictions = np.empty(len(rows), np.int64)
        for block in iter_blocks(len(rows), max(self.config.layer_sizes)):
            if not self.config.labels:
                predictions[block] = compute_sums(self, network, rows[block])
                continue
            outputs = network.compute_outputs(_scale_exactly(self.scaling, rows[block])[0])
            predictions[block] = self.apply_rejection(
                rows[block], network.decode_outputs(outputs), outputs / PROBABILITY_ONE
            )
        return predictions

    def decode_predictions(self, predictions: Integers) -> NDArray[Any]:
        """Convert raw `predictions` to labels or, in regression, to the target's units or NaN."""
        labels = self.labels
        if not labels:
            sums = np.where(predictions == NO_ANSWER, np.nan, predictions / (1 << self.sum_bits))
            return self.unscale_targets(sums)
        has_mixed_types = len(set(map(type, labels))) > 1
        return np.array(labels, object if has_mixed_types else None)[predictions]

    # Novelty detection

    @property
    def can_reject(self) -> bool:
        """Whether it may predict "unknown"."""
        return self.novelty_detector is not None

    @property
    def is_detector(self) -> bool:
        """Whether it was trained on one class, so that only the novelty detector decides."""
        if self.config.class_weights and self.config.kind != "perceptron":
            return False  # "unknown" is taught too, as sounds to ignore
        return self.can_reject and self.classes[1:] == (UNKNOWN,) and not self.weights[1:].any()

    @property
    def min_confidence(self) -> float:
        """The probability below which a prediction becomes "unknown"."""
        return self.novelty_detector.confidence / PROBABILITY_ONE if self.novelty_detector else 0

    @property
    def novelty_options(self) -> Caution | None:
        """The options of the novelty detector, if there is one."""
        if not self.novelty_detector:
            return None
        # The maximum valid confidence rounds up when it is stored.
        return Caution(self.novelty_detector.tolerance / 256, min(self.min_confidence, 0.999))

    @property
    def novelty_input_limit(self) -> int:
        """The magnitude at which `get_novelty_inputs` saturates."""
        return NO_CLIPPING if self.feature_extractor.traits.computes_features else INPUT_LIMIT

    def set_novelty_options(self, options: Caution | None) -> None:
        """Apply `options`, unless they are None. An unfitted detector is added if there is none."""
        if not options:
            return
        with (
            convert_to_input_error()
        ):  # the constructor validates the options against the model type
            detector = NoveltyDetector(self.config, options.tolerance, options.confidence)
        if self.novelty_detector:
            self.novelty_detector.set_sensitivity(options.tolerance, options.confidence)
        else:
            self.novelty_detector = detector

    def get_novelty_inputs(self, rows: Floats) -> Integers:
        """Return what the detector measures in `rows`: computed features, or scaled readings."""
        is_computed = self.feature_extractor.traits.computes_features
        return rows.astype(np.int64) if is_computed else self.scale_inputs(rows)

    def get_cluster_centers(self) -> Floats:
        """Return the row of features at the center of each of the detector's clusters."""
        table = np.frombuffer(self.novelty_detector.table if self.novelty_detector else b"", "<i2")
        centers = table.reshape(-1, self.config.inputs, 4)[..., 1]
        is_computed = self.feature_extractor.traits.computes_features
        return centers.astype(float) if is_computed else unscale_inputs(self.scaling, centers)

    def get_distance_thresholds(self) -> dict[str, float | None]:
        """Return each class's threshold as an RMS distance, or None if the class has no cluster."""
        if not (detector := self.novelty_detector):
            return {}
        return {
            name: (threshold / detector.width) ** 0.5 / 16 if threshold >= 0 else None
            for name, threshold in zip(self.classes, detector.thresholds, strict=True)
        }

    def compute_distances(
        self, rows: Floats, targets: Integers, *, rounded: bool = True
    ) -> NDArray[Any]:
        """Return the squared distances of `rows` from the classes `targets`; 0 with no detector.

        They are the board's integers if `rounded` (the default), and otherwise floats.
        """
        if not (detector := self.novelty_detector):
            return np.zeros(len(rows), np.int64)
        inputs = self.get_novelty_inputs(rows) * (1 if rounded else 1.0)
        return novelty.compute_distances(detector, inputs, targets, self.novelty_input_limit)

    def compute_relative_distances(self, rows: Floats, targets: Integers) -> Floats:
        """Return the distances of `rows` from the classes `targets`, where 1 is the threshold."""
        assert self.novelty_detector
        thresholds = np.take(self.novelty_detector.thresholds, targets).clip(1)
        return np.sqrt(self.compute_distances(rows, targets) / thresholds)

    def apply_rejection(
        self, rows: Floats, predictions: Integers, probabilities: Floats
    ) -> Integers:
        """Return the network's `predictions` for `rows`, with "unknown" for the rejected ones.

        `probabilities` are the network's outputs, from 0 to 1.
        """
        if not (detector := self.novelty_detector):
            return predictions
        distances = self.compute_distances(rows, predictions)
        is_rejected = novelty.is_rejected(detector, distances, predictions, probabilities)
        if novelty.find_ignored_clusters(detector):
            inputs = self.get_novelty_inputs(rows)
            is_rejected |= novelty.is_ignored(detector, inputs, distances, self.novelty_input_limit)
        return np.where(is_rejected, self.labels.index(UNKNOWN), predictions)

    def fit_novelty_detector(self, rows: Floats, targets: Integers) -> None:
        """Refit the clusters of each class in `targets` to its `rows`, if there is a detector."""
        if detector := self.novelty_detector:
            detector.drifts = self.feature_extractor.estimate_drifts(self.config, rows, targets)
            self._update_clusters(fit_clusters, self.get_novelty_inputs(rows), targets)
            detector.drifts = ()

    def extend_novelty_detector(self, rows: Floats, targets: Integers) -> None:
        """Add clusters for the `rows` that lie beyond the thresholds of their `targets`."""
        if detector := self.novelty_detector:
            inputs = self.get_novelty_inputs(rows)
            is_new = self.compute_distances(rows, targets) > np.take(detector.thresholds, targets)
            is_new &= (abs(inputs) < self.novelty_input_limit).all(axis=1)
            self._update_clusters(extend_clusters, inputs[is_new], targets[is_new])

    def include_example(self, row: Floats, target: int) -> None:
        """Make the detector, if there is one, accept the features `row` as the class `target`."""
        detector, rows = self.novelty_detector, row[None]
        if not detector or self.classes[target] == UNKNOWN:
            return
        if self.compute_distances(rows, np.array([target]))[0] > detector.thresholds[target]:
            inputs = self.get_novelty_inputs(rows)[0].tolist()
            detector.include_example(target, inputs, self.feature_extractor.config)

    def _update_clusters(
        self, update: Callable[..., None], inputs: Integers, targets: Integers
    ) -> None:
        can_ignore = getattr(self.feature_extractor.config, "has_ignored_class", False)
        for target in np.unique(targets).tolist():
            class_inputs = inputs[targets == target]
            sample = class_inputs[subsample_indices(len(class_inputs))].tolist()
            config, detector = self.feature_extractor.config, self.novelty_detector
            if detector and self.classes[target] == UNKNOWN and can_ignore:
                add_ignored_sounds(detector, target, sample, config, update is fit_clusters)
            else:
                update(detector, target, sample, config)


def _scale_exactly(scaling: Scaling | None, rows: Floats) -> tuple[Integers, int]:
    inputs, clipped_count = (scaling or Scaling([UNSCALED])).scale_exactly(rows)
    if clipped_count and not scaling:
        raise InputError(
            "A reading is not between -8 and 8, and this model has no scaling. "
            "Create it with ranges=, or train it first."
        )
    return inputs, clipped_count
