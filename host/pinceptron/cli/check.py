"""The `pinceptron check` command."""

from typing import TYPE_CHECKING

from . import options
from .terminal import open_progress, print_json, print_notes

if TYPE_CHECKING:
    from ..evaluation import Verdict
    from ..model import Model
    from ..tables import Table


def check(
    model: options.Model,
    data: options.Data,
    board: options.Board = None,
    label_from_name: options.LabelFromName = False,
    missing: options.Missing = None,
    keep_marks: options.KeepMarks = False,
    encoding: options.Encoding = None,
    as_json: options.Json = False,
) -> None:
    """Cross-check a stored model on a board."""
    from .. import evaluation
    from ..model import Model
    from ..session import ensure_connection
    from .results import join_output_json

    outputs = Model.load(model).outputs
    read_options = options.collect_read_options(label_from_name, missing, keep_marks, encoding)
    tables = [output.examples(output.read(data, **read_options)) for output in outputs]
    with (
        open_progress() as show_progress,
        ensure_connection(board, report=show_progress, on_demand=True) as connection,
    ):
        checks = [
            (output, table, evaluation.check(output, table, connection))
            for output, table in zip(outputs, tables, strict=True)
        ]
    if as_json:
        return print_json(join_output_json([_to_json(*each) for each in checks]))
    for index, each in enumerate(checks):
        print(end="\n" * bool(index))
        _print_check(*each)


def _to_json(model: Model, table: Table, verdict: Verdict) -> dict[str, object]:
    from ..training.diagnosis import diagnose
    from .results import verdict_to_json

    return {
        "warnings": diagnose(model, table, verdict),
        **verdict_to_json(model, verdict),
        "rows": len(verdict.answers),
        "saturations": verdict.clipped_count,
        "notes": table.notes,
    }


def _print_check(stored_model: Model, table: Table, verdict: Verdict) -> None:
    from ..training.diagnosis import diagnose
    from . import results

    row_count, warnings = len(verdict.answers), diagnose(stored_model, table, verdict)
    assert verdict.score and verdict.float_score
    results.print_warnings(warnings)
    results.print_columns(table, stored_model)
    noun = stored_model.feature_extractor.example_noun
    results.print_scores(
        stored_model, {f"{row_count:,} {noun}s": (verdict.score, verdict.float_score)}
    )
    results.print_confusion(stored_model, verdict.score)
    results.print_verdict(stored_model, verdict, f"on every {noun}")
    if verdict.clipped_count:
        print(f"  {results.format_clipping_note(verdict.clipped_count)}")
    print_notes(table.notes)
