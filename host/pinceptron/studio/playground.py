"""The playground's commands. All training runs on the board."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..boards.connection import Connection
from ..errors import InputError
from ..model import Model
from ..reference import Integers
from ..reference.order import compute_epoch_key, shuffle_rows
from ..stepping import learn, step
from .datasets import DATASETS
from .playground_state import EARLIER_DATASET, OWN_DATASET, PlaygroundState
from .undo_stack import UndoStack

MAX_RUN_EPOCHS = 500
_MAX_POINTS = 1000
_CLASS_NAMES = "ABCDEF"
_CONVERGENCE_EPOCHS = 25  # consecutive epochs without an error that end a run
_MAX_POLL_DURATION_S = 0.08  # bounds the time between two frames of a run


class Playground:
    """The playground's commands and background task, on the board at `connection`.

    It starts from `state`, or by default from a data set, and passes each change to `persist`.
    """

    def __init__(
        self,
        connection: Connection,
        state: PlaygroundState | None = None,
        persist: Callable[[PlaygroundState], None] = lambda _: None,
    ) -> None:
        self._connection, name = connection, "Two clouds"
        state = state or PlaygroundState.create_untrained(name, DATASETS[name](), "perceptron", 0.1)
        self._undo_stack = UndoStack(state, persist)

    @property
    def state(self) -> PlaygroundState:
        """The current state."""
        return self._undo_stack.current

    def load_dataset(self, name: str) -> None:
        """Load `DATASETS[name]` or a set of the user's own points, with an untrained model."""
        if name in DATASETS:
            self.reset_model(dataset_name=name, points=DATASETS[name]())
            return
        if not (sets := self.state.own_sets):
            raise InputError("You have placed no points yet. Click in the plot to place some.")
        if name == EARLIER_DATASET:
            if len(sets) == 1:
                raise InputError("You have edited only one set of points. Choose My points.")
            sets = (*sets[1:], sets[0])
        self.reset_model(dataset_name=OWN_DATASET, points=sets[0], own_sets=sets)

    def reset_model(self, **changes: Any) -> None:
        """Apply `changes` to the state's fields, and start again with an untrained model."""
        state = replace(self.state, **changes)
        self._undo_stack.push(
            PlaygroundState.create_untrained(
                state.dataset_name,
                state.points,
                state.model_type,
                state.learning_rate,
                state.own_sets,
            )
        )

    def set_learning_rate(self, learning_rate: float) -> None:
        """Continue with `learning_rate`, keeping the weights."""
        model = self.state.model.with_options(rate=learning_rate)
        self._undo_stack.push(replace(self.state, learning_rate=learning_rate, model=model))

    def add_class(self) -> None:
        """Add a class, and reset the model."""
        points = self.state.points
        if len(points.classes) >= len(_CLASS_NAMES):
            raise InputError(f"The playground holds {len(_CLASS_NAMES)} classes.")
        points = replace(points, classes=(*points.classes, _CLASS_NAMES[len(points.classes)]))
        own_sets = self.state.with_own_points(points).own_sets
        self.reset_model(dataset_name=OWN_DATASET, points=points, own_sets=own_sets)

    def add_point(self, x: float, y: float, target: int) -> None:
        """Add the point (`x`, `y`) with the class index `target`, and train on it once."""
        state, points = self.state, self.state.points
        if not points.contains_position(x, y):
            (x_min, x_max), (y_min, y_max) = points.plot_bounds
            raise InputError(f"Give a point from ({x_min}, {y_min}) to ({x_max}, {y_max}).")
        if len(points.rows) >= _MAX_POINTS:
            raise InputError(f"The playground holds {_MAX_POINTS:,} points. Use train for more.")
        rows = np.vstack([points.rows, np.round([x, y], 2)])
        points = replace(points, rows=rows, targets=np.append(points.targets, target))
        model, update = step(state.model, rows[-1], target, self._connection)
        state = replace(state.with_own_points(points), model=model)
        self._undo_stack.push(replace(state, last_step=(len(rows) - 1, update), has_failed=False))

    def train_step(self) -> None:
        """Train on the current epoch's next point, and stop any run."""
        state, points, index = self.state, self.state.points, int(self._get_pending_indices()[0])
        model, update = step(
            state.model, points.rows[index], points.targets[index], self._connection
        )
        state = _advance_state(state, model, 1)
        self._undo_stack.push(replace(state, last_step=(index, update), epoch_limit=0))

    def start_run(self) -> None:
        """Have `poll` train until it converges, for at most `MAX_RUN_EPOCHS` more epochs."""
        self._get_pending_indices()  # raises if there are no points
        epoch_limit = len(self.state.error_rates) + MAX_RUN_EPOCHS
        self._undo_stack.push(replace(self.state, epoch_limit=epoch_limit, has_failed=False))

    def undo(self) -> None:
        """Restore the previous state, paused."""
        self._undo_stack.undo()
        self.stop()

    def redo(self) -> None:
        """Restore the last undone state, paused."""
        self._undo_stack.redo()
        self.stop()

    def poll(self) -> bool:
        """Continue a run, if there is one. It starts slowly enough to follow, then accelerates."""
        if not self.state.epoch_limit:
            return False
        deadline_s = time.monotonic() + _MAX_POLL_DURATION_S
        for _ in range(1 + len(self.state.error_rates) // 10):
            self._finish_epoch()
            if not self.state.epoch_limit or time.monotonic() > deadline_s:
                break
        return True

    def stop(self) -> None:
        """Pause the run."""
        self._undo_stack.current = replace(self.state, epoch_limit=0)  # even if saving fails
        self._undo_stack.amend(self.state)

    def _finish_epoch(self) -> None:
        state, points, indices = self.state, self.state.points, self._get_pending_indices()
        model, _ = learn(
            state.model, points.rows[indices], points.targets[indices], self._connection
        )
        state = _advance_state(state, model, len(indices))
        # A perceptron without errors stops changing. The other models still widen their margin.
        required_epochs = 1 if state.model_type == "perceptron" else _CONVERGENCE_EPOCHS
        has_converged = state.error_rates[-required_epochs:] == (0,) * required_epochs
        if has_converged or len(state.error_rates) >= state.epoch_limit:
            state = replace(state, epoch_limit=0, has_failed=bool(state.error_mask.any()))
        self._undo_stack.current = state
        if not state.epoch_limit:  # saving after each epoch would slow the run
            self.stop()

    def _get_pending_indices(self) -> Integers:
        """Return the rows left in this epoch. A truth table is not shuffled, as in textbooks."""
        state, row_count = self.state, len(self.state.points.rows)
        if not row_count:
            raise InputError("There are no points yet. Click in the plot to place some.")
        key = compute_epoch_key(0, len(state.error_rates)) if row_count > 4 else 0
        return shuffle_rows(row_count, key)[0][state.step_count :]


def _advance_state(state: PlaygroundState, model: Model, sample_count: int) -> PlaygroundState:
    """Return `state` after `sample_count` more samples, closing the epoch if they complete it."""
    step_count = state.step_count + sample_count
    state = replace(state, model=model, step_count=step_count, last_step=None, has_failed=False)
    if step_count < len(state.points.rows):
        return state
    error_rates = (*state.error_rates, float(state.error_mask.mean()))
    return replace(
        state, model=replace(model, epochs=len(error_rates)), step_count=0, error_rates=error_rates
    )
