"""Decides which of a board's readings feed which columns of a model that has sensors."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ..acquisition.sensor_spec import format_sensor, is_file_spec
from ..acquisition.user_modules import UserModule
from ..acquisition.wiring import Wiring, find_pin_columns
from ..errors import InputError
from ..formatting import format_quoted_names, quote_text
from ..model import Model
from ..pipeline.recorded_sensors import get_model_sensors
from ..tables.cells import fold_case


def recall_sensors(model: Model) -> tuple[str, ...]:
    """Return the sensors that `model` remembers. A file must be in the working directory."""
    specs = get_model_sensors(model)
    for spec in filter(is_file_spec, specs):
        if Path(spec).name != spec or not Path(spec).is_file():
            raise InputError(
                f"The model was recorded with the file {quote_text(spec)}, which is not in this "
                "directory. Give its path with --sensor."
            )
    return specs


def omit_unused_sensors(model: Model, wiring: Wiring, sensor_names: Sequence[str]) -> Wiring:
    """Return `wiring` with pins alone, if `model` was trained on none of `sensor_names`."""
    pins = find_pin_columns(model.columns)
    is_unused = set(map(fold_case, sensor_names)).isdisjoint(map(fold_case, model.columns))
    if is_unused and len(pins) == len(model.columns):
        return replace(wiring, inputs=wiring.inputs or pins, sensors=())
    return wiring


def match_columns(
    model: Model, wiring: Wiring, sensor_names: Sequence[str]
) -> tuple[tuple[str, ...], list[int] | None]:
    """Return the input pins for `model`, and the index of each column's reading.

    The readings are the pins', and then `sensor_names`. They are matched by name if every column
    can be. Otherwise the indices are None, and the sensors give the last columns. Unless `wiring`
    has inputs, the remaining columns name their own pins.
    """
    columns, names = list(map(fold_case, model.columns)), list(map(fold_case, sensor_names))
    other_columns = [column for column in columns if column not in names]
    inputs = wiring.inputs or find_pin_columns(other_columns)
    if len(inputs) == len(other_columns) < len(columns):
        if set(inputs) == set(other_columns):
            other_columns = list(inputs)
        return inputs, [[*other_columns, *names].index(column) for column in columns]
    has_files = any(isinstance(sensor, UserModule) for sensor in wiring.sensors)
    recorded_parts = _get_part_names(get_model_sensors(model))
    is_other_part = recorded_parts != _get_part_names(map(format_sensor, wiring.sensors))
    if not has_files and is_other_part and (recorded_parts or len(other_columns) < len(columns)):
        raise InputError(
            f"The model takes {format_quoted_names(model.columns)}, but the sensors read "
            f"{format_quoted_names(sensor_names)}. Give the --sensor that it was recorded with."
        )
    return wiring.inputs or find_pin_columns(columns[: max(0, len(columns) - len(names))]), None


def _get_part_names(specs: Iterable[str]) -> list[str]:
    return [spec.partition(":")[0] for spec in specs]
