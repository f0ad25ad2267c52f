"""The immutable state of the playground, and the JSON file that stores it."""

import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..figures.scores import find_misclassified
from ..model import Model, parse_labels
from ..stepping import WeightUpdate
from .datasets import PointSet

LEARNING_RATES = 0.001, 0.01, 0.1, 0.5
OWN_DATASET = "My points"  # the name of any set that the user has edited
EARLIER_DATASET = "Earlier points"  # selects the set that the user edited before that one
_HIDDEN_UNIT_COUNT = 6
_FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class PlaygroundState:
    """Immutable, so a page can draw one state while the worker computes the next."""

    dataset_name: str
    points: PointSet
    model_type: str
    learning_rate: float
    model: Model
    own_sets: tuple[PointSet, ...] = ()  # that the user edited, the most recently shown first
    error_rates: tuple[float, ...] = ()  # after each epoch
    step_count: int = 0  # samples trained on in the current epoch
    last_step: tuple[int, WeightUpdate] | None = None  # a row's index, and the update it caused
    epoch_limit: int = 0  # the epoch at which the current run stops; 0 when not running
    has_failed: bool = False  # whether the last run ended with errors

    @classmethod
    def create_untrained(
        cls,
        dataset_name: str,
        points: PointSet,
        model_type: str,
        learning_rate: float,
        own_sets: tuple[PointSet, ...] = (),
    ) -> Self:
        """Return the state with these fields, and a model that has its initial weights."""
        options: dict[str, Any] = {"hidden": _HIDDEN_UNIT_COUNT} if model_type == "mlp" else {}
        model = Model.create(
            model_type,
            points.features,
            ranges=points.input_ranges,
            classes=parse_labels(points.classes),
            rate=learning_rate,
            **options,
        )
        return cls(dataset_name, points, model_type, learning_rate, model, own_sets)

    def with_own_points(self, points: PointSet) -> Self:
        """Return a copy that shows `points`, the user's edit of the points that this shows."""
        other_sets = self.own_sets[self.dataset_name == OWN_DATASET :]
        own_sets = points, *other_sets
        return replace(self, dataset_name=OWN_DATASET, points=points, own_sets=own_sets)

    @property
    def has_trained(self) -> bool:
        """Whether the model has seen a sample."""
        return bool(self.error_rates or self.step_count or self.last_step)

    @property
    def decimal_places(self) -> int:
        """The precision at which a weight update is visible at this learning rate."""
        return 3 + (self.learning_rate < 0.1) + (self.learning_rate < 0.01)

    @cached_property
    def error_mask(self) -> NDArray[np.bool_]:
        """For each point, whether the model misclassifies it."""
        if not len(self.points.rows):
            return np.zeros(0, bool)
        return find_misclassified(self.model, self.points.rows, self.points.targets)


def serialize_playground(state: PlaygroundState) -> bytes:
    """Return the points, settings and training progress of `state` as JSON."""
    contents = {
        "format": _FORMAT_VERSION,
        "dataset": state.dataset_name,
        "points": asdict(state.points),
        "own_sets": list(map(asdict, state.own_sets)),
        "kind": state.model_type,
        "rate": state.learning_rate,
        "weights": state.model.weights,
        "error_rates": state.error_rates,
        "step_count": state.step_count,
    }
    return json.dumps(contents, default=np.ndarray.tolist).encode()


def parse_playground(data: bytes, file_name: str) -> PlaygroundState:
    """Return the state that `data` holds, or raise an InputError that names `file_name`."""
    try:
        contents = json.loads(data)
        if contents["format"] != _FORMAT_VERSION or contents["rate"] not in LEARNING_RATES:
            raise ValueError
        points = _parse_points(contents["points"])
        state = PlaygroundState.create_untrained(
            contents["dataset"],
            points,
            contents["kind"],
            contents["rate"],
            tuple(map(_parse_points, contents["own_sets"])),
        )
        error_rates = tuple(map(float, contents["error_rates"]))
        weights = np.array(contents["weights"], np.int64).reshape(state.model.weights.shape)
        model = replace(state.model, weights=weights, epochs=len(error_rates))
        step_count = range(max(1, len(points.rows))).index(contents["step_count"])
        return replace(state, model=model, error_rates=error_rates, step_count=step_count)
    except InputError, LookupError, OverflowError, TypeError, ValueError:
        raise InputError(
            f"Cannot read {file_name}: it is damaged, or from a later pinceptron. "
            "It is left as it is, and the playground starts again."
        ) from None


def _parse_points(fields: dict[str, Any]) -> PointSet:
    x_name, y_name = map(str, fields["features"])
    classes = tuple(map(str, fields["classes"]))
    targets = np.array([range(len(classes)).index(index) for index in fields["targets"]], int)
    rows = np.asarray_chkfinite(fields["rows"], float).reshape(len(targets), 2)
    plot_bounds, input_ranges = (
        tuple((float(low), float(high)) for low, high in np.reshape(fields[key], (2, 2)))
        for key in ("plot_bounds", "input_ranges")
    )
    return PointSet((x_name, y_name), classes, rows, targets, plot_bounds, input_ranges)
