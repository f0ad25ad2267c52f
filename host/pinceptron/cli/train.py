"""The `pinceptron train` command."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from pinceptron_device.window import DEFAULT_FEATURES, FEATURES, Window

from ..errors import InputError, convert_to_input_error
from ..files import check_model_output_path
from . import options
from .terminal import open_progress, print_json, print_stderr

if TYPE_CHECKING:
    from ..training.train import Outcome

ModelType = StrEnum("ModelType", "perceptron adaline logistic mlp auto")
Activation = StrEnum("Activation", "relu sigmoid")
WeightInit = StrEnum("WeightInit", "zero random")

_SIGINT_EXIT_STATUS = 130


def train(
    data: options.Data,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="MODEL", help="Save the model here.")
    ] = None,
    board: options.Board = None,
    model: Annotated[
        ModelType | None,
        Option(help="The learner. [default: perceptron, unless another does clearly better]"),
    ] = None,
    target: Annotated[
        list[str] | None,
        Option(
            metavar="COL", help="The column to predict. Repeatable with --regress. [default: last]"
        ),
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COL", help="Exclude a column. Repeatable.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        Option(metavar="COL,...", help="The inputs to keep. [default: all other columns]"),
    ] = None,
    label_from_name: options.LabelFromName = False,
    missing: options.Missing = None,
    keep_marks: options.KeepMarks = False,
    encoding: options.Encoding = None,
    regress: Annotated[bool, Option("--regress", help="Predict a number, not a class.")] = False,
    classify: Annotated[
        bool, Option("--classify", help="Make each number a class, however many there are.")
    ] = False,
    window: options.Window = None,
    rows: Annotated[
        bool, Option("--rows", help="An example is one row, even if the data is recordings.")
    ] = False,
    channels: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Each line is a window of N interleaved channels."),
    ] = None,
    stride: options.Stride = None,
    features: Annotated[
        str | None,
        Option(
            metavar="NAME,...",
            help=f"Of {', '.join(FEATURES)}. [default: {', '.join(DEFAULT_FEATURES)}]",
        ),
    ] = None,
    rate_hz: Annotated[
        float | None,
        Option(metavar="HZ", help="A window's samples per second. [default: what the files show]"),
    ] = None,
    trigger: Annotated[
        float | None,
        Option(metavar="LEVEL", help="The motion that starts a window, or 0. [default: estimated]"),
    ] = None,
    steady: options.Steady = None,
    unknown: options.Unknown = False,
    tolerance: options.Tolerance = None,
    confidence: options.Confidence = None,
    test: Annotated[
        list[Path] | None,
        Option(metavar="DATA", help="Test on this file or directory. Repeatable."),
    ] = None,
    holdout: Annotated[
        float | None, Option(help="The fraction of rows held out for testing. [default: 0.25]")
    ] = None,
    epochs: Annotated[
        int | None, Option(help="Run exactly this many. [default: until no improvement]")
    ] = None,
    rate: Annotated[
        float | None, Option(help="A constant learning rate. [default: one that suits the data]")
    ] = None,
    seed: Annotated[
        int | None, Option(help="Seeds the split, the shuffle and random weights. [default: 0]")
    ] = None,
    hidden: Annotated[
        str | None, Option(metavar="16[,8]", help="An MLP's hidden layers. [default: 16]")
    ] = None,
    activation: Annotated[
        Activation | None, Option(help="Of the hidden units. [default: relu]")
    ] = None,
    start: Annotated[WeightInit | None, Option(help="The initial weights. [default: zero]")] = None,
    shuffle: Annotated[
        bool | None, Option(help="Take the rows in a new order each epoch. [default: shuffle]")
    ] = None,
    keep_best: Annotated[
        bool | None,
        Option("--keep-best/--keep-last", help="Which epoch's weights to keep. [default: best]"),
    ] = None,
    batch: Annotated[
        bool, Option("--batch", help="Adaline sums its deltas over each epoch.")
    ] = False,
    decay: Annotated[float | None, Option(help="Weight decay, such as 0.001.")] = None,
    class_weights: Annotated[
        str | None, Option(metavar="balanced|W,W", help="Weight the classes in the loss.")
    ] = None,
    threshold: Annotated[
        float | None, Option(help="The probability that decides for the second of two classes.")
    ] = None,
    resume: Annotated[
        Path | None, Option(metavar="MODEL", help="Add to what a stored model knows.")
    ] = None,
    sample: Annotated[
        bool, Option(help="Keep a few rows in MODEL.private, to replay in a correction.")
    ] = True,
    trace: Annotated[bool, Option("--trace", help="Show the weights after each step.")] = False,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Train a model on a board, and cross-check it."""
    from ..model import Model
    from ..pipeline.companion import describe_missing_rows
    from ..pipeline.extractors.window_length import apply_default_window
    from ..session import ensure_connection
    from ..tables import read_like, read_table
    from ..training import train as training
    from ..training.targets import read_target_tables

    _check_output_paths(output, report)
    model_options: dict[str, Any] = {
        "rate": rate,
        "seed": seed,
        "hidden": None if hidden is None else options.parse_number_list(hidden, int, "--hidden"),
        "activation": activation and activation.value,
        "start": start and start.value,
        "shuffle": shuffle,
        "keep_best": keep_best,
        "batch": batch or None,
        "decay": decay,
        "class_weights": _parse_class_weights(class_weights),
        "threshold": threshold,
    }
    novelty_options = options.create_novelty_options(unknown, tolerance, confidence)
    read_options = options.collect_read_options(label_from_name, missing, keep_marks, encoding)
    stored_model = Model.load(resume) if resume else None
    if resume and stored_model:
        for message in describe_missing_rows(stored_model, resume):
            print_stderr(message)
        contradicts_task = regress if stored_model.classes else classify
        has_column_options = target or ignore or columns or channels
        if has_column_options or contradicts_task or model not in (None, stored_model.config.kind):
            raise InputError(
                "A stored model knows its kind and columns. Give only its data, "
                "or train a new model without --resume."
            )
        tables = [each.read(data, **read_options) for each in stored_model.outputs]
    else:
        table_options: dict[str, Any] = {
            "regress": regress,
            "classify": classify,
            "new_classes": bool(novelty_options) and holdout is None and not test,
            "ignore": ignore or (),
            "columns": [name for names in columns or () for name in names.split(",")],
            "channels": channels or (0 if rows else None),
            **read_options,
        }
        if target and len(target) > 1:
            tables = read_target_tables(data, target, **table_options)
        else:
            tables = [read_table(data, target=target[0] if target else None, **table_options)]
    has_several_outputs = len(tables) > 1
    can_reject = bool(novelty_options or (stored_model and stored_model.can_reject))
    test_tables = [
        read_like(table, test, new_classes=can_reject, **read_options) if test else None
        for table in tables
    ]
    if rows and window is not None:
        raise InputError("--rows and --window contradict each other. Use one of them.")
    if has_several_outputs and window is not None:
        raise InputError("A window predicts one column. Omit --window, or give --target once.")
    if window is None and not (rows or stored_model or has_several_outputs):
        tables[0], window = apply_default_window(tables[0])
    window_config = _create_window(
        len(tables[0].features), window, stride, features, rate_hz, trigger
    )
    model_type = model.value if model else "mlp" if hidden else None
    learners = stored_model.outputs if stored_model else [model_type] * len(tables)

    with ExitStack() as stack:
        if not has_several_outputs:  # one output alone could not be resumed into the whole model
            stack.enter_context(_save_model_on_interruption(output))
        show_progress, connection = stack.enter_context(open_progress()), None
        if has_several_outputs:
            opening = ensure_connection(board, report=show_progress, on_demand=True)
            connection = stack.enter_context(opening)
        outcomes = [
            training.train(
                tables.pop(0),  # the only reference, so that it is freed once it has been split
                connection or board,
                model=learner,
                test=test_table,
                holdout=holdout,
                epochs=epochs,
                window=window_config,
                unknown=novelty_options or False,
                steady=steady,
                sample=sample,
                trace=trace,
                report=show_progress,
                **{name: value for name, value in model_options.items() if value is not None},
            )
            for learner, test_table in zip(learners, test_tables, strict=True)
        ]
    _save_and_print(outcomes, output, report, as_json)


def _save_and_print(
    outcomes: list[Outcome], output: Path | None, report: Path | None, as_json: bool
) -> None:
    from ..cache import get_cache_directory
    from ..model import Model
    from ..pipeline.companion import describe_saved_rows
    from .results import join_output_json, outcome_to_json, print_outcome

    # The model is saved even without -o, since training may have taken minutes.
    model_path = output or get_cache_directory() / "last.model"
    model = Model.join_outputs([outcome.model for outcome in outcomes])
    saved_files = model.save(model_path)
    if report:
        from ..report import write_report

        write_report(outcomes, report)
    if as_json:
        paths = {
            "saved": str(model_path),
            "companion": saved_files.companion and str(saved_files.companion),
            "displaced_companion": saved_files.displaced and str(saved_files.displaced),
            "report": report and str(report),
        }
        return print_json(join_output_json(list(map(outcome_to_json, outcomes))) | paths)
    for outcome in outcomes:
        print_outcome(outcome)
        print(end="\n" * (len(outcomes) > 1))
    for message in describe_saved_rows(model, saved_files):
        print(message)
    if report:
        print(f"Wrote the report to {report}.")
    if output:
        print(f"Saved {output}.")
    else:
        print(f"Kept the model as {model_path}, until the next run without -o. Copy it to keep it.")


def _check_output_paths(output: Path | None, report: Path | None) -> None:
    if output:
        check_model_output_path(output)
    if report:
        from ..report import check_report_path

        check_report_path(report)
    if output and report and output.resolve() == report.resolve():
        raise InputError(f"-o and --report both name {output}. Give each a file of its own.")


def _parse_class_weights(text: str | None) -> str | list[float] | None:
    if text is None or text == "balanced":
        return text
    return options.parse_number_list(text, float, "--class-weights")


def _create_window(
    channel_count: int,
    length: int | None,
    stride: int | None,
    features: str | None,
    rate_hz: float | None,
    trigger: float | None,
) -> Window | None:
    if length is None:
        if (stride, features, rate_hz, trigger) != (None, None, None, None):
            raise InputError(
                "--stride, --features, --trigger and --rate-hz describe a window. Add --window N."
            )
        return None
    names = None if features is None else [name.strip() for name in features.split(",")]
    with convert_to_input_error():
        return Window(channel_count, length, stride, names, rate_hz, trigger)


@contextmanager
def _save_model_on_interruption(output: Path | None) -> Iterator[None]:
    from ..pipeline.companion import describe_saved_rows, find_unused_model_path
    from ..training.train import TrainingAbortedError, TrainingInterrupted

    try:
        yield
    except (TrainingInterrupted, TrainingAbortedError) as interruption:
        # A finished model at `output` must not be overwritten.
        path = find_unused_model_path(output or Path("interrupted.model"))
        for message in describe_saved_rows(interruption.model, interruption.model.save(path)):
            print_stderr(message)
        print_stderr(f"Stopped after epoch {interruption.model.epochs}. Go on with --resume {path}")
        if isinstance(interruption, TrainingAbortedError):
            raise
        raise Exit(_SIGINT_EXIT_STATUS) from None
