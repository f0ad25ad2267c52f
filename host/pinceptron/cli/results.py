"""Text and JSON output for models, scores and cross-checks, shared by several commands."""

import math
from dataclasses import asdict

import numpy as np

from pinceptron_device.core.formats import REGRESSION
from pinceptron_device.training.schedule import STOP_NO_ERRORS, STOP_NO_IMPROVEMENT

from ..crosscheck.margin import Margin
from ..evaluation import Verdict
from ..formatting import describe_unanswered, format_count, format_names
from ..metrics import Score
from ..model import Model
from ..pipeline.fine_tuning import count_stored_examples
from ..tables import Table
from ..training.split import is_truth_table
from ..training.train import Outcome
from .terminal import print_curve, print_notes, print_table

_MAX_CONFUSION_COLUMNS = 12  # a wider matrix does not fit a terminal; --json still has it
_MAX_TRUTH_TABLE_ROWS = 32
_STOP_REASON_PHRASES = {
    STOP_NO_ERRORS: ", the last without an error",
    STOP_NO_IMPROVEMENT: ", until it stopped improving",
}


def format_model_title(model: Model) -> str:
    """Return the type and layer sizes of `model`, such as "mlp 4-16-3"."""
    if model.is_detector:
        return f"detector of {format_count(model.config.inputs, 'input')}"
    return f"{model.config.kind} {'-'.join(map(str, model.config.layer_sizes))}"


def print_target(name: str | None, classes: tuple[str, ...]) -> None:
    """Print the target column's `name` and its `classes`."""
    print(f"Target: {name or 'label'}" + (f" ({format_names(classes)})" if classes else ""))


def print_columns(table: Table, model: Model) -> None:
    """Print the inputs of `model`, and the target and excluded columns of `table`."""
    print("\n".join(model.feature_extractor.format_summary()))
    print_target(table.target, table.classes)
    if table.left_out:
        reasons = tuple(f"{name} ({reason})" for name, reason in table.left_out.items())
        print(f"Left out: {format_names(reasons)}")


def print_warnings(warnings: tuple[str, ...]) -> None:
    """Print each of `warnings` as a paragraph."""
    for warning in warnings:
        print(f"Warning: {warning}\n")


def _print_training(outcome: Outcome) -> None:
    model, history = outcome.model, outcome.history
    test_summary = f", {len(outcome.test.rows):,} to test" if outcome.has_holdout else ""
    noun = model.feature_extractor.example_noun.capitalize()
    print(f"{noun}s: {len(outcome.table.rows):,} to train{test_summary}")
    epochs = format_count(len(history.errors), "epoch")
    schedule = (
        "" if model.is_detector else f" for {epochs}{_STOP_REASON_PHRASES.get(history.ending, '')}"
    )
    print(f"Trained {format_model_title(model)} on {outcome.board}{schedule}.")
    if history.steps:
        _print_steps(outcome)
    if len(history.losses) > 1:
        print_curve(_get_loss_name(model), history.losses)


def print_outcome(outcome: Outcome) -> None:
    """Print the summary of the training run `outcome`."""
    model, holdout = outcome.model, outcome.holdout
    print_warnings(outcome.warnings)
    print_columns(outcome.table, model)
    _print_training(outcome)
    scores = {"training": (outcome.train_score, outcome.float_train_score)}
    if outcome.has_holdout:
        name = "same recording" if holdout.single_stretch else "test"
        scores["seen before" if holdout.seen else name] = (
            outcome.test_score,
            outcome.float_test_score,
        )
    print_scores(model, scores)
    if outcome.has_holdout:
        print(holdout.statement)
    if is_truth_table(outcome.table) and model.classes:
        _print_truth_table(outcome)
    else:
        print_confusion(model, outcome.test_score)
    print_verdict(model, outcome.verdict, "after every epoch")
    if outcome.saturations:
        print(f"  Saturated at a limit: {format_count(outcome.saturations, 'value')}.")
    print_notes(outcome.notes)


def print_scores(model: Model, scores: dict[str, tuple[Score, Score]]) -> None:
    """Print the `scores` of `model`: subset name -> (board's score, float reference's score)."""
    print()
    if model.classes:
        header = ("Accuracy", "board", "float", "commonest class")
        table_rows = [
            (
                subset,
                f"{board_score.accuracy:.2%}",
                f"{float_score.accuracy:.2%}",
                f"{board_score.baseline:.2%}",
            )
            for subset, (board_score, float_score) in scores.items()
        ]
    else:
        header = ("R²", "board", "float", "typical error")
        table_rows = [
            (
                subset,
                f"{board_score.accuracy:.4f}",
                f"{float_score.accuracy:.4f}",
                f"{board_score.rmse:.4g}",
            )
            for subset, (board_score, float_score) in scores.items()
        ]
    print_table(header, table_rows)
    for subset, (score, _) in scores.items():
        if score.unanswered_count:
            print(f"{subset.capitalize()}: {describe_unanswered(score.unanswered_count)}")


def print_confusion(model: Model, score: Score) -> None:
    """Print the confusion matrix and recalls of `score`, unless `model` is a regression."""
    if not model.classes:
        return
    recalls = ["-" if recall is None else f"{recall:.1%}" for recall in score.recall]
    names = model.answer_names
    column_count = len(names) if len(names) <= _MAX_CONFUSION_COLUMNS else 0
    rows = zip(names, score.confusion[:, :column_count].tolist(), recalls, strict=True)
    print()
    print_table(
        ("True \\ answered", *names[:column_count], "recall"),
        [(name, *counts, recall) for name, counts, recall in rows],
    )


def print_verdict(model: Model, verdict: Verdict, frequency: str) -> None:
    """Print the cross-check `verdict` on `model`. `frequency` says when bits were compared."""
    outputs, updates = (
        _format_margin(verdict.in_step.outputs),
        _format_margin(verdict.in_step.updates),
    )
    print(f"\nCross-check passed: bit-exact {frequency}, checksum {model.checksum}.")
    print(f"  Rounding moved an output by {outputs} from float, and an update by {updates}.")
    for quantity, margin in verdict.stage_margins.items():
        print(f"  It moved {quantity} by {_format_margin(margin)}.")
    for margin in verdict.stage_margins.values():
        if coverage := margin.describe_coverage():
            print(f"  {coverage}")
    if model.classes:
        noun = model.feature_extractor.example_noun
        print(f"  Float gives the same answer for {verdict.agreement:.2%} of the {noun}s tested.")


def _format_margin(margin: Margin) -> str:
    return f"{margin.gap:.2g} (allowed: {margin.bound:.2g})"


def format_clipping_note(count: int) -> str:
    """Return the note that `count` readings were clipped."""
    return f"Clipped to the range that the model was trained on: {format_count(count, 'reading')}."


def join_output_json(results: list[dict[str, object]]) -> dict[str, object]:
    """Return the --json keys of a model, from the `results` of each of its outputs."""
    return {"outputs": results} if len(results) > 1 else results[0]


def model_to_json(model: Model) -> dict[str, object]:
    """Return the --json keys that describe `model`."""
    unknown = {"distances": model.get_distance_thresholds(), "confidence": model.min_confidence}
    return {
        "model": model.config.kind,
        "layers": model.config.layer_sizes,
        "features": model.features,
        "target": model.target,
        "classes": model.classes,
        "window": model.feature_extractor.to_json(),
        "unknown": unknown if model.can_reject else None,
        "answer_names": model.answer_names,
        "residual_std": model.residual_std,
        "checksum": model.checksum,
    }


def verdict_to_json(model: Model, verdict: Verdict) -> dict[str, object]:
    """Return the --json keys of `model` and its cross-check `verdict`."""
    score, float_score = verdict.score, verdict.float_score
    return model_to_json(model) | {
        "test_accuracy": score and score.accuracy,
        "float_test_accuracy": float_score and _to_finite_or_none(float_score.accuracy),
        "baseline_accuracy": score and score.baseline,
        "test_error": score and score.rmse and _to_finite_or_none(score.rmse),
        "unanswered": score and score.unanswered_count,
        "confusion": score and score.confusion.tolist(),
        "recall": score and score.recall,
        "agreement": _to_finite_or_none(verdict.agreement),
        "in_step": asdict(verdict.in_step)
        | {
            quantity.removeprefix("a ") + "s": asdict(margin)
            for quantity, margin in verdict.stage_margins.items()
        },
        "bit_exact": True,  # a mismatch is a CrossCheckError
    }


def outcome_to_json(outcome: Outcome) -> dict[str, object]:
    """Return the --json keys of the training run `outcome`."""
    history, test_rows = outcome.history, len(outcome.test.rows) * outcome.has_holdout
    return {
        "warnings": outcome.warnings,
        "board": outcome.board,
        "rows": outcome.example_count,
        "train_rows": len(outcome.table.rows),
        "test_rows": test_rows,
        "holdout": asdict(outcome.holdout) | {"description": outcome.holdout.statement},
        "left_out": outcome.table.left_out,
        "train_accuracy": outcome.train_score.accuracy,
        "float_train_accuracy": _to_finite_or_none(outcome.float_train_score.accuracy),
        **verdict_to_json(outcome.model, outcome.verdict),
        "saturations": outcome.saturations,
        "learned": outcome.fits_training_set,
        "epochs": len(history.errors),
        "ending": history.ending,
        "errors": history.errors,
        "losses": history.losses,
        "steps": [step._asdict() | {"weights": step.weights.tolist()} for step in history.steps],
        "streamed": outcome.is_streamed,
        "kept_examples": count_stored_examples(outcome.model),
        "notes": outcome.notes,
    }


def _to_finite_or_none(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _get_loss_name(model: Model) -> str:
    if model.config.output > REGRESSION:
        return "Cross-entropy in bits"
    return "Errors a sample" if model.config.kind == "perceptron" else "Mean squared error"


def _print_truth_table(outcome: Outcome) -> None:
    table, model = outcome.table, outcome.model
    assert table.targets is not None
    columns = (
        *([f"{value:g}" for value in column] for column in table.rows.T),
        np.take(table.classes, table.targets),
        outcome.initial_model.plain().predict(table.rows),
        model.predict(table.rows),
    )
    print()
    if len(table.rows) <= _MAX_TRUTH_TABLE_ROWS:
        print_table((*table.features, "expected", "before", "after"), zip(*columns, strict=True))
    correct_count = round(outcome.train_score.accuracy * len(table.rows))
    result = "Learned" if outcome.fits_training_set else "Not learned"
    print(f"{result}: {correct_count} of {len(table.rows)} right.")


def _print_steps(outcome: Outcome) -> None:
    table, steps = outcome.table, outcome.history.steps
    names = ["bias", *table.features]
    if len(steps[0].weights) > len(names):
        names = [f"w{index}" for index in range(len(steps[0].weights))]
    print("\nThe weights after each step, on the scaled inputs:")
    print_table(
        ("Epoch", "readings", "answer", *names),
        (
            (
                step.epoch,
                " ".join(f"{value:g}" for value in table.rows[step.row]),
                ("wrong" if step.wrong else "right") if table.classes else "",
                *(f"{weight:.3f}" for weight in step.weights),
            )
            for step in steps
        ),
    )
