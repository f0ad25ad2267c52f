"""Readers of other tools' formats: one module for each.

To add a format, write a module with the two functions of `Format`, and list it in `_FORMATS`.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from ..recording import FormatOptions
from ..sources import DataSource
from . import (
    createai,
    edge_impulse,
    home_assistant,
    magic_wand,
    nanoedge,
    sensor_logger,
    spreadsheet,
)


class Format(Protocol):
    def select_sources(self, sources: Sequence[DataSource]) -> list[DataSource]:
        """Return those of `sources` that are in this format, judged by their names and heads."""

    def read_sources(
        self, sources: Sequence[DataSource], options: FormatOptions, notes: list[str]
    ) -> Iterator[DataSource]:
        """Yield sources with the content, labels and split of `sources`, as `options` request.

        Append to `notes` a sentence on all that is left out or converted.
        """


_FORMATS: tuple[Format, ...] = (
    edge_impulse,
    sensor_logger,
    createai,
    spreadsheet,
    home_assistant,
    magic_wand,
    nanoedge,
)


def is_export_member(path: Path) -> bool:
    """Return whether the file at `path` is part of a tool's exported directory."""
    return edge_impulse.is_sample(path) or sensor_logger.is_member(path)


def read_formats(
    sources: Sequence[DataSource], options: FormatOptions, notes: list[str]
) -> list[DataSource]:
    """Return `sources`, with those in another tool's format read as `Format` describes."""
    remaining, converted = list(sources), list[DataSource]()
    for reader in _FORMATS:
        if selected := reader.select_sources(remaining):
            converted += reader.read_sources(selected, options, notes)
            selected_set = set(selected)
            remaining = [source for source in remaining if source not in selected_set]
    return converted + remaining
