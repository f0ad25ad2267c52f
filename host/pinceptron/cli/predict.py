"""The `pinceptron predict` command."""

import csv
import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any

from typer import Option

from ..errors import InputError
from ..formatting import describe_unanswered
from . import options
from .terminal import print_json, print_stderr


def predict(
    model: options.Model,
    data: options.Data,
    board: Annotated[
        str | None,
        Option(metavar="BOARD", help="Ask this board. [default: the host gives the same answers]"),
    ] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Follow each answer with each class's probability.")
    ] = False,
    details: Annotated[
        bool, Option("--details", help="Show each answer's file, line, true label and confidence.")
    ] = False,
    mistakes: Annotated[
        bool, Option("--mistakes", help="Show the details of only the wrong answers.")
    ] = False,
    hold: options.Hold = None,
    vote: options.Vote = None,
    label_from_name: options.LabelFromName = False,
    missing: options.Missing = None,
    keep_marks: options.KeepMarks = False,
    encoding: options.Encoding = None,
    as_json: options.Json = False,
) -> None:
    """Print one answer for each row, window or sound."""
    import numpy as np

    from pinceptron_device.novelty.detector import UNKNOWN

    from .. import evaluation
    from ..model import Model
    from ..pipeline.smoothing import create_smoother
    from .results import format_clipping_note

    stored_model = Model.load(model)
    if mistakes and not stored_model.classes:
        raise InputError(
            "--mistakes needs a classifier: a regression is never exactly right. "
            "Use --details to see its errors."
        )
    smoother = create_smoother(hold, vote, stored_model.classes)
    read_options = options.collect_read_options(label_from_name, missing, keep_marks, encoding)
    labelled = mistakes or (None if details else False)  # None: read labels if there are any
    table = stored_model.examples(stored_model.read(data, labelled=labelled, **read_options))
    class_probabilities = stored_model.probabilities(table).tolist() if probabilities else None
    answers = (
        evaluation.predict(stored_model, table, board) if board else stored_model.predict(table)
    ).tolist()
    if not stored_model.classes:
        answers = [None if np.isnan(answer).any() else answer for answer in answers]
        if unanswered_count := answers.count(None):
            print_stderr(f"Note: There is {describe_unanswered(unanswered_count)}")
    answers = list(map(smoother, answers)) if smoother else answers
    clipped_count = evaluation.count_clipped(stored_model, table)
    for note in (
        (*table.notes, format_clipping_note(clipped_count)) if clipped_count else table.notes
    ):
        print_stderr(f"Note: {note}")

    details |= mistakes
    columns = (
        evaluation.build_detail_columns(stored_model, table, answers)
        if details
        else {"answer": answers}
    )
    if details and stored_model.further_outputs:
        reads = (
            each.read(data, labelled=labelled, **read_options) for each in stored_model.outputs
        )
        labels = [each.targets for each in reads if each.targets is not None]
        if len(labels) == len(stored_model.outputs) and len(set(map(len, labels))) == 1:
            columns["label"] = np.column_stack(labels).tolist()
        else:
            columns["label"] = [None] * len(answers)
    row_indices: Sequence[int] = range(len(answers))
    if mistakes:
        row_indices = [row for row in row_indices if answers[row] != columns["label"][row]]
        print_stderr(f"{len(row_indices):,} of {len(answers):,} answers are wrong.")
    if as_json:
        result: dict[str, object] = {
            "answers": answers,
            "classes": stored_model.config.labels,
            "probabilities": class_probabilities,
            "saturations": clipped_count,
        }
        if details:
            result["details"] = [
                {key: values[row] for key, values in columns.items()} for row in row_indices
            ]
        return print_json(result)
    columns["answer"] = [UNKNOWN if answer is None else answer for answer in answers]
    if stored_model.further_outputs:
        columns = _split_outputs(columns, [output.target for output in stored_model.outputs])
    if class_probabilities:
        columns |= {
            f"p({name})": [row[index] for row in class_probabilities]
            for index, name in enumerate(stored_model.classes)
        }
    _print_csv(
        columns,
        row_indices,
        has_header=details,
        format_spec=".4f" if stored_model.classes else ".7g",
    )


def _split_outputs(
    columns: dict[str, list[Any]], targets: list[str | None]
) -> dict[str, list[Any]]:
    """Replace the label and the answer in `columns` with a column for each of `targets`."""
    split: dict[str, list[Any]] = {}
    for name, cells in columns.items():
        if name not in ("label", "answer"):
            split[name] = cells
            continue
        for index, target in enumerate(targets):
            values = [cell[index] if isinstance(cell, list) else cell for cell in cells]
            split[f"{name}({target or index + 1})"] = values
    return split


def _print_csv(
    columns: dict[str, list[Any]], rows: Sequence[int], *, has_header: bool, format_spec: str
) -> None:
    from ..tables import escape_formula

    @lru_cache(typed=True)  # many rows share a few labels
    def format_cell(value: object) -> str:
        if isinstance(value, float):
            return format(value, format_spec)
        return "" if value is None else escape_formula(str(value))

    cells = [map(format_cell, map(column.__getitem__, rows)) for column in columns.values()]
    if len(cells) == 1:  # a single column needs no quotation marks
        sys.stdout.write("\n".join([*cells[0], ""]))
        return
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerows([list(columns)] * has_header)
    writer.writerows(zip(*cells, strict=True))
