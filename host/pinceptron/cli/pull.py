"""The `pinceptron pull` command."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ..errors import CrossCheckError
from ..files import check_model_output_path
from . import options
from .terminal import open_progress, print_json, print_stderr

if TYPE_CHECKING:
    from ..deployment.pull import PullResult


def pull(
    output: Annotated[
        Path,
        Option("--output", "-o", metavar="MODEL", help="Its examples go to a CSV beside it."),
    ],
    board: options.Board = None,
    source: Annotated[
        str | None,
        Option("--from", metavar="PATH", help="A file on the board. [default: as deployed]"),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Fetch the model that a board has learned, its examples, and its low-confidence examples."""
    from .. import pins

    check_model_output_path(output)
    with open_progress() as show_progress:
        result = pins.pull(board, source, report=show_progress)
    paths_by_role = result.save(output)
    if result.save_error:
        print_stderr(
            f"FAULT: the board could not save its latest examples ({result.save_error}). They were "
            "fetched from its RAM, and are no longer on the board. To put them back, free some of "
            f"its flash and deploy {output} with --teach."
        )
    if result.cross_check_error:
        raise CrossCheckError(
            f"{result.cross_check_error} Its examples are in {paths_by_role['examples']}."
        )
    counts = Counter(example.label for example in result.examples[:: result.window_length])
    if not as_json:
        return _print_text(result, output, paths_by_role, counts)
    print_json(
        {
            "source": result.source,
            "counts": counts,
            "others": result.other_paths,
            "save_error": result.save_error,
            "bit_exact": result.is_cross_checked or None,
            **{role: str(path) for role, path in paths_by_role.items()},
        }
    )


def _print_text(
    result: PullResult, output: Path, paths_by_role: dict[str, Path], counts: Counter[str]
) -> None:
    from ..model import Model
    from ..pipeline.companion import describe_stored_rows

    if "displaced_companion" in paths_by_role:
        print(f"Moved another model's rows to {paths_by_role['displaced_companion']}.")
    if "earlier" in paths_by_role:
        print(f"Moved the earlier {output} to {paths_by_role['earlier']}.")
    if result.model:
        print(f"Wrote {output}, from the board's {result.source}.")
        for message in describe_stored_rows(Model.load(output), output):
            print(message)
    else:
        print("There is no model yet: too few classes have been taught.")
    if counts:
        summary = ", ".join(f"{count} of {label!r}" for label, count in counts.items())
        print(f"Wrote {paths_by_role['examples']}, with its examples: {summary}.")
    if result.least_sure:
        count, csv_path = (
            len(result.least_sure) // result.window_length,
            paths_by_role["least_sure"],
        )
        print(f"Wrote {csv_path}, with its low-confidence examples: {count}.")
        # A model is deployed without its replay sample, which prevents forgetting in a correction.
        model_name = output if counts else "YOURS.model"
        command = f"pinceptron train {csv_path} --resume {model_name} -o NEW.model"
        print(f"  Fill in their labels, and run `{command}`.")
        if not counts:
            print("  YOURS.model is the file that you deployed, which knows more than this copy.")
    if result.is_cross_checked:
        print("Cross-check passed: from these examples, the reference learns the very same bits.")
    if result.other_paths:
        print(f"--from fetches what it was taught earlier: {', '.join(result.other_paths)}.")
