"""The `pinceptron record` command."""

import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ..errors import InputError
from ..formatting import format_count
from . import options
from .terminal import open_progress, print_json, print_stderr

if TYPE_CHECKING:
    from ..pins import Recorder

_CLASS_KEYS = "1234567890"


def record(
    output: Annotated[
        Path,
        Option(
            "--output", "-o", metavar="F.csv", help="The file to append to; for sound, a directory."
        ),
    ],
    board: options.Board = None,
    inputs: options.Inputs = "",
    sensor: options.Sensor = None,
    classes: options.Classes = "",
    buttons: Annotated[
        str,
        Option(
            "--buttons", "--teach", metavar="PINS", help="Record a class while its button is held."
        ),
    ] = "",
    label: Annotated[str | None, Option(help="Record every sample as this class, at once.")] = None,
    rate: Annotated[
        float | None,
        Option(
            help="Samples per second. [default: 50, or a slower sensor's; a microphone's, 8000]"
        ),
    ] = None,
    window: options.Window = None,
    trigger: options.Trigger = None,
    windows: Annotated[int | None, Option(min=1, help="Stop after this many windows.")] = None,
    rows: Annotated[int | None, Option(min=1, help="Stop after this many rows.")] = None,
    seconds: Annotated[float | None, Option(min=0, help="Stop after this long.")] = None,
    as_json: options.Json = False,
) -> None:
    """Record labelled readings or sound. Labels come from number keys, buttons or --label."""
    from ..pins import Recorder, Sampler
    from ..session import connect
    from .keyboard import open_keyboard

    uses_keyboard = label is None and not buttons
    fixed_label = _resolve_fixed_label(label, classes, buttons)
    if window is None and (windows or trigger is not None):
        raise InputError("--windows and --trigger need a window's length. Add --window N.")
    if windows and rows:
        raise InputError("--windows and --rows both say when to stop. Use one of them.")
    rows = windows * window if windows and window else rows
    with ExitStack() as stack:
        show_progress = stack.enter_context(open_progress())
        connection = stack.enter_context(connect(board, report=show_progress))
        sampler = Sampler(connection, inputs, sensor=sensor, buttons=buttons, rate=rate)
        stack.enter_context(sampler)
        recorder = Recorder(sampler, output, classes, window=window, trigger=trigger)
        recorder.label = fixed_label
        read_key = stack.enter_context(open_keyboard()) if uses_keyboard else lambda: ""
        print_stderr(_format_instructions(recorder, uses_keyboard))
        try:
            with suppress(KeyboardInterrupt):
                _record_until_finished(recorder, read_key, show_progress, rows, seconds)
        finally:
            stack.close()
            _print_result(recorder, as_json)


def _resolve_fixed_label(label: str | None, classes: str, buttons: str) -> str | None:
    """Return the label of every sample, or None if keys or buttons give the labels."""
    from ..acquisition.examples import parse_class_names

    if label is None:
        if not buttons and not sys.stdin.isatty():
            raise InputError("There is no keyboard to take labels from. Give --label or --buttons.")
        if not buttons and classes.count(",") >= len(_CLASS_KEYS):
            raise InputError("The number keys serve ten classes. Record the others with --label.")
        return None
    if buttons:
        raise InputError("--label and --buttons both give the labels. Use one of them.")
    [name] = parse_class_names([label])
    if classes and name not in parse_class_names(classes):
        raise InputError(f"--label {label} is not one of --classes {classes}. Check the spelling.")
    return name


def _get_labels_by_key(recorder: Recorder) -> dict[str, str]:
    """Without class names, each digit is its own label."""
    return dict(zip(_CLASS_KEYS, recorder.classes or _CLASS_KEYS, strict=False))


def _format_instructions(recorder: Recorder, uses_keyboard: bool) -> str:
    if uses_keyboard:
        bindings = ", ".join(
            f"{key} for {label!r}" for key, label in _get_labels_by_key(recorder).items()
        )
        action = bindings if recorder.classes else "a digit to record with that label"
        return f"Press {action}; space pauses, and q ends."
    button_labels = zip(recorder.sampler.wiring.teach, recorder.classes, strict=False)
    return (
        "".join(f"Hold {button} for {label!r}. " for button, label in button_labels)
        + "Ctrl-C ends."
    )


def _record_until_finished(
    recorder: Recorder,
    read_key: Callable[[], str],
    show_progress: Callable[[str], None],
    max_rows: int | None,
    duration_s: float | None,
) -> None:
    while not recorder.is_finished:
        key = read_key()
        if key == "q":
            return
        if key:
            recorder.label = _get_labels_by_key(recorder).get(key)
        recorder.poll(max_rows, duration_s)
        if recorder.latest_sample:
            sampler, label = recorder.sampler, recorder.active_label
            pairs = zip(sampler.features, recorder.latest_sample.readings, strict=True)
            values = "  ".join(f"{name} {reading:g}" for name, reading in pairs)
            state = "Paused" if label is None else f"Recording {label!r}"
            show_progress(
                f"{state} | {values} | {_format_counts(recorder)} | {sampler.dropped} dropped"
            )


def _format_counts(recorder: Recorder) -> str:
    return recorder.writer.format_counts(recorder.row_counts, recorder.window_length)


def _print_result(recorder: Recorder, as_json: bool) -> None:
    sampler, counts, writer = recorder.sampler, recorder.row_counts, recorder.writer
    if writer.warning:
        print_stderr(f"Warning: {writer.warning}")
    if as_json:
        return print_json(
            {"rows": counts.total(), "counts": counts, "overruns": recorder.overrun_count}
            | {"features": sampler.features, "rate": sampler.rate, "dropped": sampler.dropped}
            | writer.to_json()
        )
    print(f"Added to {writer.path}: {_format_counts(recorder)}.")
    if not counts.total() and recorder.label is None:
        print("Nothing is recorded until a class's button is held or its key is pressed.")
    error = sampler.sensor_error
    hint = f"The sensor failed with {error}" if error else writer.drop_hint
    print(
        f"Dropped {format_count(sampler.dropped, 'sample')} at {sampler.rate:g} a second."
        + (f" {hint}." if sampler.dropped else "")
    )
    if recorder.overrun_count:
        print(f"Left out {format_count(recorder.overrun_count, 'window')} that lacked a sample.")
