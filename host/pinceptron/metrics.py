"""Classification and regression metrics."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .reference import Integers


@dataclass(frozen=True, eq=False)
class Score:
    """`accuracy` and `baseline` are fractions of correct predictions or, in regression, R²."""

    row_count: int
    accuracy: float
    baseline: float  # of always predicting the majority class, or the mean
    confusion: Integers  # a row for each true class and a column for each prediction; else empty
    rmse: float | None = None  # in regression: the root mean square error, in the target's units
    unanswered_count: int = 0  # in regression: the rows out of range, which the scores leave out

    @property
    def recall(self) -> list[float | None]:
        """The fraction of each class that was predicted correctly. None for an absent class."""
        counts = zip(self.confusion.diagonal(), self.confusion.sum(axis=1), strict=True)
        return [float(correct / total) if total else None for correct, total in counts]

    @property
    def unpredicted_classes(self) -> list[int]:
        """The indices of the classes that have rows but were never predicted."""
        is_present, is_predicted = self.confusion.any(axis=1), self.confusion.any(axis=0)
        return np.flatnonzero(is_present & ~is_predicted).tolist()


@np.errstate(all="ignore")  # a float network that has diverged predicts infinities
def compute_score(targets: NDArray[Any], predictions: NDArray[Any], class_count: int) -> Score:
    """Score `predictions` against `targets`: class indices, or numbers if `class_count` is 0."""
    row_count = len(targets)
    if not class_count:
        is_answered, no_confusion = ~np.isnan(predictions), np.empty((0, 0), np.int64)
        if not is_answered.any():
            return Score(row_count, 0.0, 0.0, no_confusion, np.nan, row_count)
        targets, predictions = targets[is_answered], predictions[is_answered]
        mse, variance = float(((targets - predictions) ** 2).mean()), float(targets.var())
        r_squared = 1 - mse / variance if variance else float(mse == 0)
        return Score(row_count, r_squared, 0.0, no_confusion, mse**0.5, row_count - len(targets))
    cells = targets * class_count + predictions
    confusion = np.bincount(cells, minlength=class_count**2).reshape(class_count, class_count)
    correct_count, majority_count = int(confusion.trace()), int(confusion.sum(axis=1).max())
    return Score(row_count, correct_count / row_count, majority_count / row_count, confusion)
