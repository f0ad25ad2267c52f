"""Home Assistant's history download: a CSV row for each change of an entity's state."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...formatting import format_quoted_names, quote_text
from ..cells import fold_case, is_missing, is_number, parse_number
from ..limits import MAX_CELLS, MAX_LINES, check_limit
from ..recording import FormatOptions, Recording, RecordingSet
from ..sources import DataSource
from ..text import TextFile, read_head

_REQUIRED_COLUMNS = ("entity_id", "state", "last_changed")  # any others are attributes
_DELIMITER = re.compile(r"[,;\t|]")
_MAX_HEADER_LINE = 10
_UNAVAILABLE_STATES = ("unavailable", "unknown")
_BINARY_STATES = {"off": "0", "on": "1"}


class _Change(NamedTuple):
    time_s: float
    line_number: int
    state: str  # empty while the entity is unavailable


type _History = dict[str, list[_Change]]  # by entity, or by ENTITY.ATTRIBUTE


def select_sources(sources: Sequence[DataSource]) -> list[DataSource]:
    """See `Format`."""
    return [source for source in sources if _find_header(source.path)]


def read_sources(
    sources: Sequence[DataSource], options: FormatOptions, notes: list[str]
) -> Iterator[DataSource]:
    """See `Format`. A row holds every entity's state, at each time when one of them changes."""
    for source in sources:
        history = _read_history(source.path, options.encoding)
        states = {name: {change.state for change in history[name]} - {""} for name in history}
        ignored = [name for name in history if fold_case(name) in map(fold_case, options.ignore)]
        candidates = {name: states[name] for name in history if name not in ignored}
        targets = _find_targets(source.path, candidates, options)
        inputs = [name for name in candidates if name not in targets]
        if options.inputs:
            inputs = list(filter(options.is_requested, inputs))
        elif unusable := [name for name in inputs if not _is_input(states[name])]:
            inputs = [name for name in inputs if name not in unusable]
            notes.append(
                f"Left out what has neither numbers nor on and off as its states: "
                f"{format_quoted_names(unusable)}."
            )
        if not inputs:
            raise InputError(
                f"{source.path} has no entity to use as an input, out of "
                f"{format_quoted_names(list(history))}. Download a history with more sensors."
            )
        for name in inputs:
            history[name] = [
                change._replace(state=_BINARY_STATES.get(change.state.lower(), change.state))
                for change in history[name]
            ]
        used = {name: history[name] for name in (*inputs, *targets)}
        recordings = _hold_states(source.path, used, len(ignored), notes)
        yield replace(source, content=RecordingSet((*ignored, *used), recordings))


def _find_header(path: Path) -> str:
    """Return the header line of the history at `path`, or "" if it is none."""
    lines = read_head(path).splitlines()[:_MAX_HEADER_LINE]
    return next(filter(_is_header, lines), "")


def _is_header(line: str) -> bool:
    return all(name in line.casefold() for name in _REQUIRED_COLUMNS)


def _is_numeric(states: set[str]) -> bool:
    """A non-numeric value among numbers is reported later, with its line."""
    return 2 * sum(map(is_number, states)) > len(states)


def _is_input(states: set[str]) -> bool:
    return _is_numeric(states) or (
        bool(states) and all(s.lower() in _BINARY_STATES for s in states)
    )


def _read_history(path: Path, encoding: str | None) -> _History:
    file = TextFile(path, encoding)
    check_limit(path, file.max_line_count, MAX_LINES, "lines")
    [delimiter, *_] = *_DELIMITER.findall(_find_header(path)), " "
    reader = csv.reader(file.iter_lines(), delimiter=delimiter, skipinitialspace=True)
    history: _History = defaultdict(list)
    names: list[str] = []
    try:
        for cells in reader:
            if _is_header("".join(cells)):  # downloads may be concatenated
                names = list(map(fold_case, cells))
                continue
            if not (names and any(map(str.strip, cells))):
                continue
            # An entity without attributes has a shorter row.
            record = dict(zip(names, map(str.strip, cells), strict=False))
            entity, state, timestamp = (record.pop(name, "") for name in _REQUIRED_COLUMNS)
            time = datetime.fromisoformat(timestamp)
            time_s = time.replace(tzinfo=time.tzinfo or UTC).timestamp()
            attributes = {f"{entity}.{name}": value for name, value in record.items() if name}
            for name, value in ({entity: state} | attributes).items():
                if name == entity or value or name in history:
                    history[name].append(_Change(time_s, reader.line_num, _parse_state(value)))
    except (csv.Error, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"{path}, line {reader.line_num}: expected an entity, a state and a time such as "
            f"2026-01-31T12:00:00Z ({str(error)[:80]}). Download the history again."
        ) from None
    if not history:
        raise InputError(f"{path} has no states. Download the history of a longer period.")
    return {name: sorted(changes) for name, changes in history.items()}


def _parse_state(cell: str) -> str:
    if cell.lower() in _UNAVAILABLE_STATES or is_missing(cell):
        return ""
    # A spreadsheet may have saved the file with decimal commas.
    value = parse_number(cell, ",") if "," in cell else None
    return cell if value is None else repr(value)


def _find_targets(path: Path, states: dict[str, set[str]], options: FormatOptions) -> list[str]:
    """Return the requested entities or, by default, the only one whose states are words."""
    names = {fold_case(name): name for name in states}
    requested = [names.get(fold_case(target), "") for target in options.targets]
    if options.is_matching:
        return list(filter(None, requested)) if options.labelled is not False else []
    inputs = set(map(fold_case, options.inputs))
    targets = requested or [
        name
        for name in states
        if states[name]
        and not (_is_numeric(states[name]) or fold_case(name) in inputs)
        and name.rpartition(".")[0] not in states  # an attribute
    ]
    if not all(targets) or not (requested or (len(targets) == 1 and not options.regress)):
        cause = (
            f"has no entity {quote_text(options.targets[requested.index('')])}"
            if requested
            else "does not show which entity to predict"
        )
        raise InputError(
            f"{path} {cause}. Give --target with one of: {', '.join(map(quote_text, states))}."
        )
    return targets


def _hold_states(
    path: Path, history: _History, ignored_count: int, notes: list[str]
) -> list[Recording]:
    """Return the runs of rows in which every entity is available, after `ignored_count` zeros."""
    changes = [change for entity_changes in history.values() for change in entity_changes]
    times_s, first_indices = np.unique([change.time_s for change in changes], return_index=True)
    check_limit(path, len(times_s) * (ignored_count + len(history)), MAX_CELLS, "cells")
    lines = np.array([change.line_number for change in changes])[first_indices]
    rows = np.full((len(times_s), ignored_count + len(history)), "0", object)
    for column, entity_changes in enumerate(history.values(), ignored_count):
        states = np.array(["", *(change.state for change in entity_changes)], object)
        change_times_s = [change.time_s for change in entity_changes]
        rows[:, column] = states[np.searchsorted(change_times_s, times_s, "right")]
    is_available = rows != ""
    indices = np.flatnonzero(is_available.all(axis=1))
    counts = dict(zip(history, is_available[:, ignored_count:].sum(axis=0).tolist(), strict=True))
    incomplete = sorted((n for n in counts if counts[n] < len(rows)), key=counts.__getitem__)
    cause = f"{format_quoted_names(incomplete)} had no state"
    if not len(indices):
        raise InputError(f"{path}: at all times, one of {cause}. Exclude some with --ignore.")
    if incomplete:
        notes.append(f"Left out {len(rows) - len(indices):,} of {len(rows):,} rows, when {cause}.")
    runs = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
    return [Recording(rows[run], lines[run]) for run in runs]
