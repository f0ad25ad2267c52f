"""Reads one table for each of several target columns, for a model with several outputs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..errors import InputError
from ..formatting import format_quoted_names
from ..tables import Paths, Table, read_table


def read_target_tables(paths: Paths, targets: Sequence[str], **options: Any) -> list[Table]:
    """Return a table from `paths` for each of the columns `targets`, all with the same inputs.

    No target is an input to another. `options` are as for `read_table`.
    """
    if not options.get("regress"):
        raise InputError(
            "Only a regression predicts several columns. Add --regress, or give --target once."
        )
    if len(set(targets)) < len(targets):
        raise InputError("--target names a column twice. Name each once.")
    tables = [
        read_table(paths, target=target, other_targets=sorted({*targets} - {target}), **options)
        for target in targets
    ]
    if differing := set.union(*(set(table.features) ^ set(tables[0].features) for table in tables)):
        raise InputError(
            f"{format_quoted_names(sorted(differing))} would be an input for only some of the "
            "targets. Leave it out with --ignore."
        )
    names = {table.target for table in tables}
    return [
        replace(
            table, left_out={key: why for key, why in table.left_out.items() if key not in names}
        )
        for table in tables
    ]
