"""Resuming a trained model.

A table that the model was trained on continues its training. Any other table fine-tunes it: the
model's input ranges are extended to the new rows, and its sample of earlier rows is replayed.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pinceptron_device.core.formats import INPUT_BITS
from pinceptron_device.fine_tuning.replay_sample import get_fine_tuning_config, plan_fine_tuning
from pinceptron_device.scaling.scale_format import UNSCALED

from ..formatting import format_count
from ..model import Model
from ..pipeline.calibration_fit import rescale_calibration
from ..pipeline.fine_tuning import (
    ReplaySample,
    extend_input_ranges,
    find_unsuperseded_records,
    get_replay_sample,
)
from ..pipeline.fit import Fit
from ..reference import Floats, Integers
from ..tables import Table
from .holdout import TrainTestSplit

_MAX_SMALL_EXAMPLES = 200  # fine-tuning on no more holds none out, and has a fixed epoch count
# A table is taken for the one that the scaling was fitted to if it has enough rows, and its scaled
# inputs have a mean near 0 and a standard deviation near 1.
_MIN_MATCHING_ROWS, _MAX_MEAN_ERROR, _MAX_STD_ERROR = 30, 0.2, 0.25


@dataclass
class FineTuning:
    """The state of one fine-tuning run."""

    sample: ReplaySample  # the records to replay, in the extended scaling
    is_small: bool  # whether the new examples are too few for a default holdout
    is_all_pseudo: bool  # whether the stored model had none of its rows
    has_new_model_type: bool
    stored: Model  # as it was before this run

    def create_fit(
        self,
        model: Model,
        rows: Floats,
        targets: NDArray[Any],
        epochs: int | None,
        has_new_detector: bool,
        **options: Any,
    ) -> Fit:
        """Return `Fit(model, rows, targets, epochs, **options)`, with the sample replayed.

        If `has_new_detector`, the novelty detector is first fitted to the sample's real rows.
        """
        if has_new_detector and not self.is_all_pseudo:
            model.fit_novelty_detector(*model.unscale_records(self.sample.records))
        kept = find_unsuperseded_records(self.sample.records, model.scale_inputs(rows))
        self.sample = self.sample.select(kept)
        default_epochs, order = plan_fine_tuning(model.config, len(rows), list(range(len(kept))))
        if epochs is None and len(rows) <= _MAX_SMALL_EXAMPLES:
            epochs, options["has_default_epochs"] = default_epochs, True
        records, options["sample_source"] = self.sample.records, self.stored
        return Fit(model, rows, targets, epochs, replay_order=order, sample=records, **options)

    def describe(self, model: Model) -> list[str]:
        """Return notes on how `model` was fine-tuned."""
        notes, records = [], self.sample.records
        if self.has_new_model_type:
            notes.append(
                "The perceptron goes on as a logistic model, which places its boundary between the "
                "classes rather than at the first line that separates them."
            )
        if len(records) and self.is_all_pseudo:
            notes.append(
                "The stored model came with none of its rows, so it replayed synthetic ones with "
                "its own answers. It may have forgotten more: put its .private file beside it, "
                "or give its earlier data too, if you can."
            )
        elif len(records):
            pseudo_count = int(self.sample.is_pseudo.sum())
            note = f"It replayed {format_count(len(records) - pseudo_count, 'kept row')}"
            note += f" and {format_count(pseudo_count, 'synthetic row')}" if pseudo_count else ""
            network = model.create_network()
            predictions = network.decode_outputs(network.compute_outputs(records[:, :-1]))
            result = f", and answers {np.mean(predictions == records[:, -1]):.1%} of them correctly"
            notes.append(f"{note} beside the new ones{result if model.classes else ''}.")
        return notes


def prepare_fine_tuning(model: Model, stored: Model, table: Table) -> FineTuning | None:
    """Adapt `model`, a copy of `stored` without its examples, to be fine-tuned on `table`.

    Returns None, and changes nothing, if `table` includes the earlier data, as a log that has
    grown does.
    """
    examples, sample = model.examples(table), get_replay_sample(stored)
    inputs, is_all_pseudo = model.scale_inputs(examples.rows), bool(sample.is_pseudo.all())
    includes_earlier_data = not find_unsuperseded_records(sample.records, inputs) or (
        is_all_pseudo and _matches_scaling(model, examples, inputs)
    )
    if includes_earlier_data and not model.is_detector:
        return None
    sample = replace(sample, records=extend_input_ranges(model, sample.records, table))
    if model.calibration and stored.calibration:
        model.calibration = rescale_calibration(stored, model)
    model.config = get_fine_tuning_config(model.config)
    has_new_model_type = model.config.kind != stored.config.kind
    is_small = len(inputs) <= _MAX_SMALL_EXAMPLES
    return FineTuning(sample, is_small, is_all_pseudo, has_new_model_type, stored)


def has_test_leakage(stored: Model, data: TrainTestSplit) -> bool:
    """Return whether `stored` has learned test examples of `data` that are not training ones."""
    if not (stored.epochs and data.test):
        return False
    sample = get_replay_sample(stored)

    def find_absent_records(examples: Table) -> set[int]:
        inputs = stored.scale_inputs(stored.feature_extractor.compute_features(examples).rows)
        return set(find_unsuperseded_records(sample.records[~sample.is_pseudo], inputs))

    return bool(find_absent_records(data.train) - find_absent_records(data.test))


def _matches_scaling(model: Model, examples: Table, inputs: Integers) -> bool:
    """Return whether `examples` have every class, and the distribution that was standardized."""
    assert examples.targets is not None
    columns = model.scaling.columns if model.scaling else ()
    scaled_indices = [index for index, column in enumerate(columns) if column != UNSCALED]
    values = inputs[:, scaled_indices] / (1 << INPUT_BITS)
    return bool(
        len(values) >= _MIN_MATCHING_ROWS
        and values.size
        and len(np.unique(examples.targets)) >= len(model.classes)
        and abs(values.mean(axis=0)).max() < _MAX_MEAN_ERROR
        and abs(np.median(values.std(axis=0)) - 1) < _MAX_STD_ERROR
    )
