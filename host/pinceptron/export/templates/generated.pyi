"""The globals of an exported module that the host generates, declared for the type checker."""

from array import array
from typing import Any

from pinceptron_device.scaling.scaler import Scaler

COLUMNS: tuple[str, ...]
LABELS: tuple[int | str, ...]
LENGTH: int  # of a window, in readings
TRIGGER: float  # the motion that starts a window
_MOTION_LAG: int
_HAS_REST_CLASS: bool
HOP: int  # samples of sound that `add` takes
_memory: array  # as memory_map.py lays it out

# In the module of a formula
_FORMULA: list[Any]
_WEIGHTS: list[int]

# In a viper module
_PREDICTIONS: tuple[int | str | None, ...]  # by class number
_CLUSTERS: bytes
_RELATIONS: bytes
_THRESHOLDS: tuple[int, ...]
_scaler: Scaler
_channel_scaler: Scaler

# In a plain Python module: the fields and entry points of LoweredModel
_IS_SCALED: bool
_CHANNEL_SCALES: list[Any]
_LOG_SCALES: dict[int, Any]
_FEATURE_SCALES: list[Any]
_READING_ADDRESS: int
_VALUES_ADDRESS: int

def _push() -> int: ...
def _evaluate() -> int: ...
def _classify() -> int: ...
def _log(steps: int) -> int: ...
