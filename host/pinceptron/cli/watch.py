"""The `pinceptron watch` command."""

import json
from typing import TYPE_CHECKING, Annotated

from typer import Option

from . import options
from .terminal import print_stderr

if TYPE_CHECKING:
    from ..pins import Status


def watch(
    board: options.Board = None,
    every: Annotated[float, Option(metavar="S", help="Seconds between two lines.")] = 0.2,
    seconds: Annotated[
        float | None, Option(help="Stop after this long. [default: at Ctrl-C]")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print a JSON object a line.")] = False,
) -> None:
    """Show what a deployed board reads and decides, without stopping it."""
    from .. import pins

    statuses = pins.watch(
        board,
        every_s=every,
        seconds=seconds,
        on_output=lambda line: print_stderr(_strip_control_characters(line)),
    )
    for status in statuses:
        print(
            json.dumps(vars(status))
            if as_json
            else _strip_control_characters(_format_status(status)),
            flush=True,
        )


def _format_status(status: Status) -> str:
    minutes, seconds = divmod(status.uptime_s, 60)
    parts = [f"up {minutes // 60}:{minutes % 60:02}:{seconds:02}"]
    parts += [f"{name}={reading:.7g}" for name, reading in (status.readings or {}).items()]
    if status.answer is None:
        parts.append("no answer")
    elif status.outlying_input:
        parts.append(f"-> {status.answer}, most out of line: {status.outlying_input}")
    elif status.confidence is None:
        values = status.answer if isinstance(status.answer, list) else [status.answer]
        parts.append("-> " + ", ".join(f"{value:.7g}" for value in values))
    else:
        parts.append(f"-> {status.answer} ({status.confidence:.0%} sure)")
    if status.faults:
        parts.append("FAULT: " + "; ".join(status.faults))
    elif status.fault_count:
        parts.append(f"past faults: {status.fault_count}, last {status.last_fault}")
    return "  ".join(parts)


def _strip_control_characters(text: str) -> str:
    """Replace non-printing characters, so that a board cannot send terminal escape sequences."""
    return "".join(character if character.isprintable() else " " for character in text)
