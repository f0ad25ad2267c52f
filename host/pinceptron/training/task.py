"""The steps of `train` that need no board: validation, examples, split, model and fit."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from pinceptron_device.core.formats import WEIGHT_BITS
from pinceptron_device.novelty.detector import UNKNOWN
from pinceptron_device.training.replay_buffer import ORIGIN_SECTION
from pinceptron_device.window import Window

from ..errors import InputError
from ..formatting import format_quoted_names
from ..model import Model, parse_labels
from ..pipeline.extractors import InputOptions, create_extractor
from ..pipeline.fit import Fit
from ..tables import Table
from ..unknown import Caution
from .holdout import TrainTestSplit, hold_out, use_test_set
from .replay_selection import attach_replay_sample, compute_table_checksum
from .resume import FineTuning, has_test_leakage, prepare_fine_tuning
from .split import is_truth_table, select_validation_rows


class TrainingTask:
    """A validated request to train on `table`. The arguments are those of `train`.

    `model_type` is a model type or "auto", and `supports_selection` is whether to compare types.
    `fine_tuning` is set if a trained `model` is resumed with data that is new to it.
    """

    def __init__(
        self,
        table: Table,
        model: str | Model | None,
        window: Window | None,
        novelty_options: Caution | None,
        steady: bool | None,
    ) -> None:
        if table.targets is None or not len(table.rows):
            raise InputError("Training needs rows with labels. Give a table that has some.")
        self._checksum, self._novelty_options = compute_table_checksum(table), novelty_options
        # New models are copied from the base model: the stored one, once prepared for resuming.
        self._stored_model = self._base_model = model if isinstance(model, Model) else None
        self._is_new_detector = False
        self.fine_tuning: FineTuning | None = None
        options = InputOptions(config=window, steady=steady, table=table)
        if isinstance(model, Model):
            self._init_from_model(_match_stored_model(table, model, options), model)
        else:
            self._init_from_scratch(table, model, options)
        self.example_count = len(self._examples.rows)
        self._classes, self._target = self._examples.classes, self._examples.target
        # A truth table is an exercise for the default model type.
        is_exempt = self._is_new_detector or is_truth_table(self._examples)
        self.supports_selection = self.extractor.traits.supports_model_selection and not is_exempt

    def _init_from_model(self, table: Table, stored: Model) -> None:
        stored.require_one_output()
        model = stored
        if stored.epochs:
            self._base_model = model = deepcopy(stored.without_examples())
            if model.can_reject:
                model.set_novelty_options(self._novelty_options)
                self._novelty_options = None  # it stays set only for a detector yet to be fitted
            if stored.sections.get(ORIGIN_SECTION) != self._checksum:
                self.fine_tuning = prepare_fine_tuning(model, stored, table)
        self.extractor, self.model_type = model.feature_extractor, model.config.kind
        self._examples = self.extractor.segment_training_table(table, has_fixed_classes=True)

    def _init_from_scratch(
        self, table: Table, model_type: str | None, options: InputOptions
    ) -> None:
        self.extractor = create_extractor(table.features, options)
        self._examples = self.extractor.segment_training_table(table, has_fixed_classes=False)
        if self.extractor.traits.is_open_set:
            self._novelty_options = self._novelty_options or Caution()
        classes, novelty_options = self._examples.classes, self._novelty_options
        if len(classes) == 1:
            _check_detector_options(classes[0], model_type, novelty_options)
            self._examples = replace(self._examples, classes=(*classes, UNKNOWN))
            self._is_new_detector, model_type = True, "perceptron"
        elif not model_type and novelty_options and novelty_options.confidence and classes:
            model_type = "logistic"  # a confidence needs probabilities
        default_type = self.extractor.traits.default_model_type if classes else "adaline"
        self.model_type = model_type or default_type

    def split(self, test: Table | None, fraction: float | None, seed: int) -> TrainTestSplit:
        """Return the training and test examples, with their features.

        Without `test`, about `fraction` of the examples are held out, as `seed` selects. A new
        extractor's scaling is fitted to the training examples. A task can be split only once.
        """
        noun = self.extractor.example_noun
        if test is None:
            if fraction is None and self.fine_tuning and self.fine_tuning.is_small:
                fraction = 0
            data = hold_out(self._examples, fraction, seed, noun)
        elif fraction:
            raise InputError("--test and --holdout both choose the test rows. Use one of them.")
        else:
            data = use_test_set(self._examples, self._extract_test_examples(test), noun)
        del self._examples  # a holdout has copied them
        if self._novelty_options:
            _check_every_class_present(data.train)
        if self._stored_model and has_test_leakage(self._stored_model, data):
            data = replace(data, holdout=replace(data.holdout, seen=True))
        if not self._base_model:
            self.extractor = self.extractor.fit_scaling(data.train)
        return replace(
            data,
            train=self.extractor.compute_features(data.train, jitter=True),
            test=data.test and self.extractor.compute_features(data.test),
        )

    def create_model(self, options: dict[str, Any], model_type: str | None = None) -> Model:
        """Return a copy of the resumed model, or a new one of `model_type`, with `options`."""
        if self._base_model:
            model = self._base_model.with_options(**options)
            model.set_novelty_options(self._novelty_options)
            return model
        model_type = model_type or ("mlp" if self.model_type == "auto" else self.model_type)
        classes = self._classes
        options = ({"classes": parse_labels(classes)} if classes else {"regress": True}) | options
        model = Model.create_with_stages(
            model_type, self.extractor, self._novelty_options, **options
        )
        model.target = self._target
        if self._is_new_detector:  # the network always predicts the one class
            model.weights[:] = 0
            model.weights[0] = -1 << WEIGHT_BITS
        return model

    def create_fit(
        self, model: Model, data: TrainTestSplit, epochs: int | None, **options: Any
    ) -> Fit:
        """Return the fit of `model` to `data` for `epochs`. `options` are those of `Fit`."""
        rows, targets = data.train.rows, data.train.targets
        assert targets is not None
        if data.test:
            test = model.examples(data.test)
            assert test.targets is not None
            # The network alone cannot predict an untaught class.
            is_taught = np.isin(test.targets, targets) if model.can_reject else slice(None)
            options["monitored"] = test.rows[is_taught], test.targets[is_taught]
        if self.fine_tuning:
            has_new_detector = self._novelty_options is not None
            return self.fine_tuning.create_fit(
                model, rows, targets, epochs, has_new_detector, **options
            )
        validation_indices = select_validation_rows(data.train, model.config.seed)
        return Fit(model, rows, targets, epochs, validation_indices=validation_indices, **options)

    def attach_replay_sample(self, model: Model, table: Table, *, keep_rows: bool) -> Model:
        """Return `model`, trained on `table`, with a sample if `keep_rows`, else statistics."""
        earlier = self.fine_tuning.sample if self.fine_tuning else None
        return attach_replay_sample(model, table, earlier, self._checksum, keep_rows)

    def _extract_test_examples(self, test: Table) -> Table:
        can_reject = self._novelty_options or (self._base_model and self._base_model.can_reject)
        classes = test.classes if can_reject else self._classes
        _check_schema(test, self.extractor.channels, classes)
        examples = self.extractor.extract_examples(test)
        if not len(examples.rows):
            raise InputError(" ".join([*examples.notes[-1:], "Give other data to --test."]))
        return examples


def _match_stored_model(table: Table, model: Model, options: InputOptions) -> Table:
    """Check `table` and `options` against `model`, and return the table with its classes."""
    assert table.targets is not None
    if model.can_reject and table.classes == model.answer_names:
        # Such a model reads any label as "unknown", but can learn only its classes.
        taught = model.classes[: len(model.classes) - model.is_detector]
        if (table.targets >= len(taught)).any():
            raise InputError(
                f"The table has a label other than {format_quoted_names(taught)}. "
                "Train a new model."
            )
        table = replace(table, classes=model.classes)
    _check_schema(table, model.columns, model.classes)
    if options.config:
        raise InputError("A stored model knows its window. Leave that option out.")
    if options.steady is not None:
        requested = create_extractor(table.features, options)
        if requested.pack_sections() != model.feature_extractor.pack_sections():
            raise InputError("The stored model is not for this kind of sound. Train a new one.")
    return table


def _check_every_class_present(table: Table) -> None:
    """A new novelty detector fits its clusters to each class's examples."""
    assert table.targets is not None
    missing = [
        name
        for index, name in enumerate(table.classes)
        if name != UNKNOWN and index not in table.targets
    ]
    if missing:
        raise InputError(
            f"There is no example of {format_quoted_names(missing)}, which would always be "
            "unknown. Give examples of every class."
        )


def _check_detector_options(label: str, model_type: str | None, options: Caution | None) -> None:
    if not options or label == UNKNOWN:
        raise InputError(
            f"Every row has the label {label!r}. Add examples of another class, "
            "name the right column with --target, or add --unknown to detect anomalies."
        )
    if model_type not in (None, "perceptron", "auto") or options.confidence:
        raise InputError(
            "With one class there is nothing to choose between. "
            "Leave out --model, --hidden and --confidence."
        )


def _check_schema(table: Table, features: tuple[str, ...], classes: tuple[str, ...]) -> None:
    if (table.features, table.classes) != (features, classes):
        raise InputError(
            f"Expected the inputs {features} and the classes {classes}, but the table has "
            f"{table.features} and {table.classes}. Read it with `read_matching` or `Model.read`."
        )
