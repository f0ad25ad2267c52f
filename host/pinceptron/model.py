"""A model on the host. It has the same parameters as on a board, and the same predictions."""

import math
import re
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinceptron_device.core.config import Config
from pinceptron_device.core.formats import COARSE_SHIFT, PROBABILITY_ONE, REGRESSION, WEIGHT_BITS
from pinceptron_device.core.initializer import randomize_weights
from pinceptron_device.core.options import check_new_options
from pinceptron_device.core.quantization import quantize_weights
from pinceptron_device.novelty.detector import UNKNOWN
from pinceptron_device.regression.calibration import Calibration
from pinceptron_device.regression.output_section import check_outputs
from pinceptron_device.scaling.ranges import pack_ranges

from .errors import InputError, convert_to_input_error
from .formatting import format_quoted_names
from .pipeline import model_file
from .pipeline.calibration_fit import extend_ranges
from .pipeline.companion import SavedFiles, load_with_companion, save_with_companion
from .pipeline.extractors import FeatureExtractor
from .pipeline.fit import Fit
from .pipeline.regression import get_formula, get_input_bounds, join_predictions
from .pipeline.scaling import unscale_inputs
from .pipeline.stages import Pipeline
from .reference import Floats
from .reference.network import split_layers
from .tables import Paths, Table
from .tables.table import resolve_input_names, to_finite_array
from .unknown import Caution, align_labels


class Model(Pipeline):
    """A learner with its stages. `Model.create`, `Model.load` and `pinceptron.train` make one.

    >>> gate = Model.create("perceptron", 2, weights=[-0.2, 0.3, 0.3])
    >>> gate.predict([[0, 0], [0, 1]]).tolist()
    [0, 1]

    `learn`, `fit`, `predict` and `probabilities` take raw readings. An example is a row of
    readings, a window of rows or, for audio, a list of 16-bit samples at 8,000 Hz.
    """

    @classmethod
    def create(
        cls,
        kind: str,
        inputs: int | Sequence[str],
        *,
        weights: ArrayLike | None = None,
        ranges: Sequence[Any] | None = None,
        **options: Any,
    ) -> Model:
        """Return an untrained model.

        `kind` is "perceptron", "adaline", "logistic" or "mlp". `inputs` is the number or the names
        of the inputs. `weights` are the initial weights, each unit's bias first; by default zero or
        random, by `kind`. `ranges` fixes the scaling by each input's minimum and maximum; by
        default training fits it. `options` are those of a board's models.
        """
        input_count = inputs if isinstance(inputs, int) else len(inputs)
        with convert_to_input_error():
            check_new_options(options)
            config = Config(kind, input_count, **options)
            packed_scaling = None if ranges is None else pack_ranges(ranges, config)
            initial = [0] * config.weight_count
            if weights is not None:
                initial = quantize_weights(
                    config, to_finite_array(weights, "weights").ravel().tolist()
                )
            elif config.random_start:
                randomize_weights(config, initial)
        names = resolve_input_names(None if isinstance(inputs, int) else inputs, input_count)
        model = cls(config, np.array(initial), names, scaled=weights is not None)
        model.calibration = None if config.labels else Calibration(config)
        if packed_scaling:
            model.set_scaling(packed_scaling)
        return model

    @classmethod
    def create_with_stages(
        cls, kind: str, extractor: FeatureExtractor, novelty_options: Caution | None, **options: Any
    ) -> Model:
        """Return an untrained model with `extractor` and, given `novelty_options`, a detector.

        `kind` and `options` are as for `create`.
        """
        if novelty_options:
            options = extractor.get_default_options(kind, options.get("classes")) | options
        model = cls.create(kind, extractor.features, **options)
        model.set_feature_extractor(extractor)
        model.set_novelty_options(novelty_options)
        return model

    @classmethod
    def load(cls, path: Path | str) -> Model:
        """Read the model file at `path`, with its rows if its companion file is beside it."""
        try:
            return load_with_companion(cls, path)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        except ValueError as error:
            raise InputError(f"Cannot load {path}: {error}.") from None

    @classmethod
    def from_bytes(cls, data: bytes) -> Model:
        """Parse `data`, the contents of a model file. Raises ValueError if it is invalid."""
        return model_file.parse_model(cls, data)

    @classmethod
    def join_outputs(cls, outputs: Sequence[Model]) -> Model:
        """Return one model that predicts the target of each regression in `outputs`.

        They must take one row of the same columns. A single model is returned as it is.
        """
        first, *others = (output for model in outputs for output in model.outputs)
        if not others:
            return first
        with convert_to_input_error():
            check_outputs([first, *others])
        if any(each.attached_extractor or each.columns != first.columns for each in outputs):
            raise InputError(
                "Several targets must be predicted from one row of the same columns. "
                "Omit --window, or train a model for each target."
            )
        return replace(first, further_outputs=tuple(others))

    def save(self, path: Path | str) -> SavedFiles:
        """Write a model file with no rows to `path`, and any rows to `path` + ".private"."""
        return save_with_companion(self, path)

    def to_bytes(self) -> bytes:
        """Serialize the complete model, rows included, as a board and a companion file hold it."""
        return model_file.serialize_model(self)

    def with_options(self, **options: Any) -> Model:
        """Return a copy with `options`, such as `rate`, that leave its layers and classes alone."""
        old, copy = self.config, deepcopy(self)
        with convert_to_input_error():
            copy.config = new = Config(old.kind, old.inputs, **old.options | options)
        fixed_names = "layer_sizes", "labels", "activation"
        if any(getattr(new, name) != getattr(old, name) for name in fixed_names):
            raise InputError("A model's layers and classes cannot change. Train a new one.")
        if "class_weights" not in options:
            new.class_weights = old.class_weights
        new.mean_squared_norm = old.mean_squared_norm
        new.choose_rate(1)
        return copy

    def require_one_output(self) -> None:
        """Raise InputError if this model has several outputs."""
        if self.further_outputs:
            raise InputError(
                "This model has several outputs. Use each of its `outputs`, and join the results "
                "with `Model.join_outputs`."
            )

    def without_examples(self) -> Model:
        """Return a shallow copy without the user's rows or their statistics."""
        return model_file.strip_replay_data(self)

    def plain(self) -> Model:
        """Return the network alone, sharing its weights. It takes features, and never rejects."""
        return replace(self, attached_extractor=None, novelty_detector=None)

    def read(self, paths: Paths, **options: Any) -> Table:
        """Read the files or directories `paths` with this model's columns and classes.

        `options` are those of `read_matching`.
        """
        table = self.feature_extractor.read(
            paths,
            target=self.target,
            classes=self.classes,
            regress=not self.classes,
            new_classes=self.can_reject,
            **options,
        )
        return align_labels(table, self.answer_names, self.can_reject)

    def learn(self, readings: ArrayLike, target: int | float | str) -> bool:
        """Take one training step, and return whether the model had mispredicted the example.

        `readings` is one row or one window, and `target` its label or, in regression, its value.
        """
        self.require_one_output()
        rows = self._extract_rows(to_finite_array(readings, "readings")[None])
        targets = self._encode_targets([target], len(rows))
        was_wrong = bool(self.decode_predictions(self.predict_raw(rows))[0] != target)
        network, records = self.create_network(), self.build_records(rows, targets)[0]
        network.run_rows(records, self.config.rate)
        if self.calibration and self.calibration.is_fitted():
            extend_ranges(self.calibration, records)
        network.commit_weights()
        self.weights = network.weights.copy()
        self.include_example(rows[0], int(targets[0]))
        return was_wrong

    def fit(
        self, rows: Table | ArrayLike, targets: ArrayLike | None = None, epochs: int | None = None
    ) -> list[int]:
        """Train as a board's own `fit` does, with none attached. Return each epoch's error count.

        `rows` holds the readings, and `targets` a label or value for each example. `targets` may be
        omitted for a labeled table or a detector. With no `epochs`, training stops early.
        """
        self.require_one_output()
        examples = self.feature_extractor.extract_examples(rows)
        if targets is None and (targets := self.examples(examples).targets) is not None:
            targets = np.array(self.labels, object)[targets] if self.classes else targets
        elif targets is None and self.is_detector:
            targets = self.config.labels[:1] * len(examples.rows)
        encoded_targets = self._encode_targets(targets, len(examples.rows))
        return Fit(self, examples.rows, encoded_targets, epochs).run().errors

    def predict(self, rows: Table | ArrayLike) -> NDArray[Any]:
        """Return the label of each example in `rows` or, in regression, its value.

        That is NaN for readings outside the range that the model can answer for. With
        several outputs there is a column for each, and a row is NaN in all or in none.
        """
        if self.further_outputs:
            return join_predictions([output.predict(rows) for output in self.outputs])
        return self.decode_predictions(self.predict_raw(self._extract_rows(rows)))

    def probabilities(self, rows: Table | ArrayLike) -> Floats:
        """Return the probability of each class, for each example in `rows`."""
        if self.config.output <= REGRESSION:
            raise InputError("Only logistic and mlp classifiers give probabilities. Train one.")
        inputs = self.scale_inputs(self._extract_rows(rows))
        outputs = self.create_network().compute_outputs(inputs) / PROBABILITY_ONE
        return outputs if outputs.shape[1] > 1 else np.hstack([1 - outputs, outputs])

    @property
    def checksum(self) -> str:
        """The CRC-32 of the weights, in hexadecimal."""
        return f"{self.create_network().compute_checksum():08x}"

    @property
    def threshold(self) -> float | None:
        """With two classes: the decision threshold on the last layer's sum, without its bias."""
        if len(self.classes) != 2:
            return None
        layers = self.term_layers() if self.switch is None else self.layers()
        return self.threshold_logit - float(layers[-1][0, 0])

    @property
    def terms(self) -> tuple[str, ...]:
        """The inputs of `term_layers`: the features, with "log(name)" on a logarithmic scale."""
        extractor: Any = self.feature_extractor  # every subclass is a dataclass
        logarithms = self.logarithms
        names = tuple(f"log({name})" if name in logarithms else name for name in self.columns)
        return replace(extractor, channels=names).features if logarithms else self.features

    @property
    def logarithms(self) -> dict[str, tuple[float, float]]:
        """The origin and the knee of each column on a logarithmic scale, by column name."""
        scaling = self.feature_extractor.scaling
        logarithms = scaling.logarithms if scaling else {}
        return {self.columns[index]: parameters for index, parameters in logarithms.items()}

    @property
    def input_limits(self) -> dict[str, tuple[float, float]]:
        """By name, the lowest and highest value of each input that a regression answers for."""
        if not self.calibration:
            return {}
        bounds = get_input_bounds(self).T
        if self.is_precise:
            bounds = np.array([entry[2:] for entry in get_formula(self)]).T >> COARSE_SHIFT
        offsets, scales = self.feature_extractor.units
        lows, highs = (unscale_inputs(self.scaling, bounds) * scales + offsets).tolist()
        return dict(zip(self.features, zip(lows, highs, strict=True), strict=True))

    @property
    def switch(self) -> float | None:
        """With one raw input, one layer and two classes: the reading on the decision boundary."""
        is_single_weight = self.config.layer_sizes == (1, 1) and self.weights[1]
        if self.feature_extractor.traits.computes_features or not (
            self.classes and is_single_weight
        ):
            return None
        bias, weight = self.weights / (1 << WEIGHT_BITS)
        scaled_input = np.array([(self.threshold_logit - bias) / weight])
        if abs(scaled_input) >= 8:  # inputs saturate before they reach the boundary
            return None
        return float((self.scaling.unscale(scaled_input) if self.scaling else scaled_input)[0])

    def layers(self) -> list[Floats]:
        """Return each layer's weights on raw readings: a row for each unit, with its bias first.

        A window's features are in their channels' units. In regression, the last layer outputs the
        target's units. A logarithmic input has no such weight, unless the model has a `switch`:
        then the weights are the tangent at that reading, which gives the same predictions.
        """
        layers, switch = self.term_layers(), self.switch
        if not self.logarithms:
            return layers
        if switch is None:
            raise InputError(
                f"The model takes the logarithm of {format_quoted_names(list(self.logarithms))}, "
                "so no weights on raw readings give its answers. Use `term_layers()`, or train "
                "with ranges=."
            )
        [(origin, knee)] = self.logarithms.values()
        slope = layers[0][0, 1] / math.log(2) / (knee + abs(switch - origin))
        layers[0][0] = self.threshold_logit - slope * switch, slope
        return layers

    def term_layers(self) -> list[Floats]:
        """Return the weights as `layers` does, but with `terms` as the first layer's inputs."""
        layers = split_layers(self.weights / (1 << WEIGHT_BITS), self.config.layer_sizes)
        scalings = [(self.scaling.centres, self.scaling.scales)] if self.scaling else []
        for offsets, scales in (*scalings, self.feature_extractor.units):
            layers[0][:, 1:] /= scales
            layers[0][:, 0] -= layers[0][:, 1:] @ offsets
        if self.target_scaling:
            layers[-1] *= self.target_scaling.scales[0]
            layers[-1][:, 0] += self.target_scaling.centres[0]
        return layers

    @property
    def threshold_logit(self) -> float:
        """The weighted sum from which the second of two classes is predicted."""
        threshold = self.config.decision_threshold
        return math.log(threshold / (PROBABILITY_ONE - threshold)) if threshold else 0

    def _extract_rows(self, readings: Table | ArrayLike) -> Floats:
        return self.feature_extractor.extract_examples(readings).rows

    def _encode_targets(self, targets: ArrayLike | None, example_count: int) -> NDArray[Any]:
        """Validate `targets`, and return them as class indices or, in regression, as numbers."""
        values, labels = np.asarray(targets, object), self.config.labels
        if values.shape != (example_count,):
            raise InputError(f"Give one target for each of {example_count:,} examples.")
        if not labels:
            return to_finite_array(values, "targets")
        if invalid := [value for value in values if value not in labels]:
            raise InputError(f"{invalid[0]!r} is not one of the classes {labels}. Correct it.")
        return np.array([labels.index(value) for value in values])


def parse_labels(classes: Sequence[str]) -> list[int | str]:
    """Return the names `classes` as integers if all are, so that a prediction can drive a pin.

    A detector's second class, "unknown", stays text.
    """
    taught = tuple(classes[:1] if tuple(classes[1:]) == (UNKNOWN,) else classes)
    numbers = [int(name) for name in taught if re.fullmatch("-?[0-9]{1,18}", name)]
    return [*(numbers if tuple(map(str, numbers)) == taught else taught), *classes[len(taught) :]]
