"""Evaluation of a trained model on a board: `check` and `predict`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinceptron_device.core.formats import REGRESSION, TERM_BITS
from pinceptron_device.novelty.detector import UNKNOWN

from .boards import Board
from .boards.connection import Connection
from .crosscheck.formula import check_formula
from .crosscheck.in_step import InStepResult, check_in_step
from .crosscheck.margin import Margin
from .crosscheck.predictions import check_predictions
from .crosscheck.remote import RemoteNetwork
from .crosscheck.stages import check_stages
from .errors import InputError
from .metrics import Score, compute_score
from .model import Model
from .pipeline.outlying_inputs import find_outlying_inputs
from .pipeline.regression import NO_ANSWER, join_predictions
from .reference import FloatNetwork, Floats, Integers
from .reference.network import iter_blocks
from .session import ensure_connection
from .tables import Table


@dataclass(frozen=True, eq=False)
class Verdict:
    """A board's predictions. One exists only if they equal the exact reference's."""

    answers: NDArray[Any]  # labels, or numbers in the target's units
    score: Score | None  # None for unlabeled rows
    float_score: Score | None
    agreement: float  # the fraction of predictions that float shares; in regression, R² to float's
    in_step: InStepResult
    clipped_count: int  # readings outside the scaling's range
    stage_margins: dict[str, Margin]  # rounding errors of features and distances, by quantity


def check(
    model: Model,
    table: Table,
    board: Connection | Board | str | None = None,
    *,
    report: Callable[[str], None] = lambda _: None,
) -> Verdict:
    """Run `model` over `table` on a board. Raise CrossCheckError unless the references agree.

    `board` is a name, a board or a connection; by default, the attached board. `report` receives
    progress messages.
    """
    model.require_one_output()
    examples = model.examples(table)
    if not len(examples.rows):
        raise InputError(" ".join([*examples.notes[-1:], "There is nothing to check."]))
    with ensure_connection(board, report=report, on_demand=True) as connection:
        remote = RemoteNetwork(connection, model.config, model.create_network().state)
        return evaluate_on_board(model, examples, remote, model.create_float_network())


def predict(
    model: Model, rows: Table | ArrayLike, board: Connection | Board | str | None = None
) -> NDArray[Any]:
    """Return `model.predict(rows)` as computed on `board`, and cross-checked as by `check`."""
    if model.further_outputs:
        with ensure_connection(board, on_demand=True) as connection:
            return join_predictions([predict(each, rows, connection) for each in model.outputs])
    examples = replace(model.feature_extractor.extract_examples(rows), targets=None)
    return check(model, examples, board).answers if len(examples.rows) else np.array([])


def evaluate_on_board(
    model: Model, examples: Table, remote: RemoteNetwork, float_network: FloatNetwork
) -> Verdict:
    """Evaluate `examples` on `remote`, which has the weights of `model`, and on `float_network`."""
    rows, is_labeled, class_count = examples.rows, examples.targets is not None, len(model.labels)
    targets = np.zeros(len(rows), np.int64) if examples.targets is None else examples.targets
    remote.connection.report(f"Testing {len(rows):,} rows on the board")
    # The network has no output for the target "unknown".
    records, clipped_count = model.build_records(rows, 0 * targets if model.can_reject else targets)
    raw_predictions = check_predictions(remote, model.create_network(), records)
    in_step, stage_margins = check_in_step(remote, records, model.features), {}
    if model.can_reject or model.feature_extractor.traits.computes_features:
        stage_margins = check_stages(model, examples, remote.connection)
        raw_predictions = model.predict_raw(rows)
    elif model.calibration:
        raw_predictions = model.predict_raw(rows)
        if model.is_precise:
            check_formula(model, rows, remote.connection)
        clipped_count = 0  # a reading out of range gets no answer instead
    predictions = convert_to_targets(model, raw_predictions)
    float_predictions = predict_in_float(model, float_network, rows)
    agreement = compute_score(predictions, float_predictions, class_count).accuracy
    if model.can_reject and (labels := model.feature_extractor.get_unanswered_labels(examples)):
        # A file that yields no example counts as one that is predicted "unknown".
        names, unknown = model.answer_names, model.labels.index(UNKNOWN)
        targets = np.append(targets, [names.index(n) if n in names else unknown for n in labels])
        predictions = np.append(predictions, [unknown] * len(labels))
        float_predictions = np.append(float_predictions, [unknown] * len(labels))
    return Verdict(
        answers=model.decode_predictions(raw_predictions),
        score=compute_score(targets, predictions, class_count) if is_labeled else None,
        float_score=compute_score(targets, float_predictions, class_count) if is_labeled else None,
        agreement=agreement,
        in_step=in_step,
        clipped_count=clipped_count + examples.clipped_count,
        stage_margins=stage_margins,
    )


def convert_to_targets(model: Model, predictions: Integers) -> NDArray[Any]:
    """Convert the raw `predictions` of `model` to the representation of a table's targets."""
    return predictions if model.classes else model.decode_predictions(predictions)


def predict_in_float(
    model: Model, network: FloatNetwork, rows: Floats, inputs: Floats | None = None
) -> NDArray[Any]:
    """Return the predictions for `rows`, as targets, of `network` between the stages of `model`.

    `inputs` replaces the network's inputs, which by default are `rows` scaled without rounding.
    """
    parts = []
    for block in iter_blocks(len(rows), max(model.config.layer_sizes)):
        block_inputs = model.scale_float_inputs(rows[block]) if inputs is None else inputs[block]
        if model.is_precise and model.scaling and inputs is None:
            block_inputs = model.scaling.scale_precisely(rows[block]) / (1 << TERM_BITS)
        outputs = network.compute_outputs(block_inputs)
        parts.append(model.apply_rejection(rows[block], network.decode_outputs(outputs), outputs))
    predictions: NDArray[Any] = np.concatenate(parts)
    if model.classes:
        return predictions
    is_answered = model.predict_raw(rows) != NO_ANSWER
    return np.where(is_answered, model.unscale_targets(predictions), np.nan)


def count_clipped(model: Model, examples: Table) -> int:
    """Return how many values in `examples` are outside the range that `model` is scaled for."""
    scaling = None if model.calibration else model.scaling  # such a regression never clips a row
    return examples.clipped_count + (scaling.scale_exactly(examples.rows)[1] if scaling else 0)


def build_detail_columns(
    model: Model, examples: Table, predictions: list[Any]
) -> dict[str, list[Any]]:
    """Return the source location, true label and confidence of `predictions` for `examples`.

    If `model` can tell, a last column names the input that made an example unknown.
    """
    labels: list[Any] = [None] * len(predictions)
    if examples.targets is not None:
        known = model.labels
        labels = [known[target] if known else target for target in examples.targets.tolist()]
    confidences: list[float | None] = [None] * len(predictions)
    if model.config.output > REGRESSION and not model.is_detector:
        distributions = (
            dict(zip(model.config.labels, row, strict=True))
            for row in model.probabilities(examples).tolist()
        )
        confidences = list(map(dict.get, distributions, predictions, strict=True))
    columns = {
        "file": [str(examples.paths[file]) for file in examples.files],
        **examples.get_locations(),
        "label": labels,
        "answer": predictions,
        "confidence": confidences,
    }
    if (names := find_outlying_inputs(model, examples.rows)) is not None:
        pairs = zip(names, predictions, strict=True)  # smoothing may have replaced an "unknown"
        columns["outlying_input"] = [name if answer == UNKNOWN else None for name, answer in pairs]
    return columns
