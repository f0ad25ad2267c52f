"""The options that several commands share, and their conversion to library arguments."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ..errors import InputError

if TYPE_CHECKING:
    from ..unknown import Caution

Board = Annotated[
    str | None,
    Option(
        "--board",
        metavar="BOARD",
        help="A port, a pyserial URL, or a name from `pinceptron boards`, such as unix, "
        "pico-emulator or esp32-emulator. [default: the attached board]",
    ),
]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Report = Annotated[
    Path | None, Option(metavar="F.html", help="Write a report with figures to this file.")
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A stored model.")]
Data = Annotated[
    list[Path], Argument(metavar="DATA", help="Tables of readings, or directories of them.")
]

# Data files.
LabelFromName = Annotated[
    bool, Option("--label-from-name", help="The rows of punch.csv have the label punch.")
]
Missing = Annotated[
    list[str] | None,
    Option(metavar="VALUE", help="Drop rows with this value, NaN or an empty cell. Repeatable."),
]
KeepMarks = Annotated[
    bool, Option("--keep-marks", help="Take a recurring -200 or 9999 as a real value.")
]
Encoding = Annotated[
    str | None,
    Option(metavar="NAME", help="Such as cp1250. [default: Unicode, or else cp1252]"),
]

# Pins.
Inputs = Annotated[str, Option(metavar="PINS", help="What to read, such as pin2,button3,adc26.")]
Sensor = Annotated[
    list[str] | None,
    Option(
        metavar="NAME|F.py",
        help="A part, such as mpu6050 or dht22:pin=15, or a module whose read() returns numbers. "
        "Repeatable.",
    ),
]
Classes = Annotated[str, Option(metavar="NAMES", help="The classes' names, such as day,night.")]

# Signals.
Window = Annotated[int | None, Option(metavar="N", help="An example is N consecutive readings.")]
Stride = Annotated[
    int | None,
    Option(metavar="N", help="Start a window every N readings. [default: where the last one ends]"),
]
Trigger = Annotated[
    float | None,
    Option(metavar="LEVEL", help="Start a window at this much motion; 0 for no trigger."),
]
Steady = Annotated[
    bool | None,
    Option("--steady/--short", help="Whether sounds are continuous, or start and end like words."),
]
Unknown = Annotated[
    bool,
    Option(
        "--unknown",
        help='Answer "unknown" for what is unlike the examples. One class is then enough.',
    ),
]
Tolerance = Annotated[float | None, Option(help="Widen each class by this factor. [default: 1]")]
Confidence = Annotated[
    float | None, Option(help="An answer less probable than this is unknown too.")
]
Hold = Annotated[
    int | None, Option(metavar="N", help="Change answer after N consecutive equal ones.")
]
Vote = Annotated[int | None, Option(metavar="N", help="Change answer on two thirds of the last N.")]


def collect_read_options(
    label_from_name: bool, missing: list[str] | None, keep_marks: bool, encoding: str | None
) -> dict[str, Any]:
    """Return `label_from_name`, `missing`, `keep_marks` and `encoding` as `read_table` keywords."""
    return {
        "label_from_name": label_from_name,
        "missing": missing or (),
        "keep_marks": keep_marks,
        "encoding": encoding,
    }


def parse_number_list(
    text: str, number_type: type[int] | type[float], option: str
) -> list[int | float]:
    """Parse `text`, such as "16,8", as a list of `number_type`. Errors name the flag `option`."""
    try:
        return [number_type(item) for item in text.split(",")]
    except ValueError:
        raise InputError(f"{option} takes numbers with commas between, not {text!r}.") from None


def create_novelty_options(
    unknown: bool, tolerance: float | None, confidence: float | None = None
) -> Caution | None:
    """Return the novelty options, or None unless `unknown`, `tolerance` or `confidence` is set."""
    from ..unknown import Caution

    if unknown or tolerance is not None or confidence is not None:
        return Caution(1 if tolerance is None else tolerance, confidence or 0)
    return None
