"""Terminal output and prompts. Results go to standard output, and all else to standard error."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from getpass import getpass
from statistics import fmean

import typer

from ..errors import InputError

_LOG_INTERVAL_S = 1.0  # between progress lines on one topic, if stderr is not a terminal
_MAX_CURVE_WIDTH = 40  # characters


def print_stderr(text: str) -> None:
    """Print `text` to standard error at once."""
    with suppress(BrokenPipeError):  # a closed pipe must not abort the command
        print(text, file=sys.stderr, flush=True)


def print_json(result: dict[str, object]) -> None:
    """Print `result` as one JSON object."""
    print(json.dumps(result, indent=1))


def print_notes(notes: Iterable[str]) -> None:
    """Print each of `notes` on one line."""
    for note in notes:
        print(f"Note: {note}")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `header` and `rows`, with the first column left-aligned and the rest right-aligned."""
    from rich.cells import cell_len

    lines = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        paddings = [
            " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)
        ]
        other_cells = (padding + cell for padding, cell in zip(paddings[1:], line[1:], strict=True))
        print("  ".join(["", line[0] + paddings[0], *other_cells]).rstrip())


@contextmanager
def open_progress() -> Iterator[Callable[[str], None]]:
    """Yield a progress callback: a status line on a terminal, and otherwise a throttled log."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status("") as status:
            yield lambda text: status.update(Text(text))
        return

    last_topic, last_time_s = "", 0.0

    def log_progress(text: str) -> None:
        nonlocal last_topic, last_time_s
        topic = text.partition(" ")[0]
        if topic != last_topic or time.monotonic() - last_time_s > _LOG_INTERVAL_S:
            last_topic, last_time_s = topic, time.monotonic()
            print_stderr(text)

    yield log_progress


@contextmanager
def open_progress_with_confirmation(
    yes: bool,
) -> Iterator[tuple[Callable[[str], None], Callable[[str], bool]]]:
    """Yield a progress callback and a confirmation callback, which prompts unless `yes`."""
    with ExitStack() as stack:
        show_progress = stack.enter_context(open_progress())

        def confirm(warning: str) -> bool:
            nonlocal show_progress
            stack.close()  # the spinner would overwrite the question
            is_confirmed = yes or _prompt_confirmation(warning)
            show_progress = stack.enter_context(open_progress())
            return is_confirmed

        yield lambda text: show_progress(text), confirm


def read_password(variable: str, prompt: str) -> str:
    """Return the environment's `variable`, or else ask with `prompt`, without an echo."""
    if variable in os.environ:
        return os.environ[variable]
    if not sys.stdin.isatty():
        raise InputError(f"There is no terminal to ask for a password on. Set {variable}.")
    return getpass(f"{prompt}: ")


def _prompt_confirmation(warning: str) -> bool:
    if not sys.stdin.isatty():
        raise InputError(f"{warning} There is no terminal to ask on; to go ahead, add --yes.")
    return typer.confirm(f"{warning}\nGo ahead?", err=True)


def print_curve(name: str, values: Sequence[float]) -> None:
    """Print `values`, one per epoch, as a sparkline labelled `name`. Long series are averaged."""
    stride = -(-len(values) // _MAX_CURVE_WIDTH)
    heights = [fmean(values[start : start + stride]) for start in range(0, len(values), stride)]
    bars = "▁▂▃▄▅▆▇█" if sys.stdout.encoding.lower() == "utf-8" else "_.-=+*%#"
    low, high = min(heights), max(heights)
    curve = "".join(bars[round(7 * (height - low) / (high - low or 1))] for height in heights)
    print(f"{name}, by epoch: {values[0]:.3g} {curve} {values[-1]:.3g}")
