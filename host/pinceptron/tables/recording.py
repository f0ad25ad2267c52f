"""The result of a format reader: recordings, and the options that they are read with."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from .cells import fold_case


@dataclass(frozen=True, eq=False)
class Recording:
    """An unbroken sequence of readings."""

    values: NDArray[Any]  # shape (reading count, channel count); objects if a channel holds text
    lines: NDArray[Any]  # each reading's line or, in a file without lines, its number from 1
    label: str | None = None  # None: that of its source


@dataclass(frozen=True, eq=False)
class RecordingSet:
    """The recordings of one source."""

    channels: tuple[str, ...]
    recordings: Sequence[Recording]
    rate_hz: float | None = None
    has_channel_names: bool = True  # otherwise `channels` are placeholders, matched by position


@dataclass(frozen=True, kw_only=True)
class FormatOptions:
    """What a format reader may need to know of the request."""

    regress: bool = False
    encoding: str | None = None
    targets: Sequence[str] = ()  # the first is the table's, and no other is an input
    new_classes: bool = False  # whether test data may have labels that training lacks
    ignore: Sequence[str] = ()
    inputs: Sequence[str] = ()  # from --columns or a model; empty for the default
    channel_count: int | None = None  # of the windows, if each line holds one; 0 if none does
    # The rest applies to files that must match a model or a training table.
    is_matching: bool = False
    classes: Sequence[str] = ()
    rate_hz: float | None = None
    labelled: bool | None = True  # as for `read_matching`

    def is_requested(self, name: str) -> bool:
        """Return whether the column `name` is one of `inputs` or `targets`."""
        return fold_case(name) in map(fold_case, (*self.inputs, *self.targets))
