"""Prints the accuracy table of docs/accuracy.md: default options against scikit-learn's.

The exit status is 1 if a learner is over 1 point behind on average, or over 3 on any one set.
"""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from sklearn import datasets, linear_model, neural_network
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pinceptron import PinceptronError, estimators, read_table
from pinceptron.reference import Floats

type Examples = tuple[Any, Any]  # rows and labels

ESTIMATOR_PAIRS: dict[str, tuple[Any, Any]] = {
    "Perceptron": (estimators.PerceptronClassifier(), linear_model.Perceptron()),
    "Logistic": (estimators.LogisticClassifier(), linear_model.LogisticRegression()),
    "MLP(16)": (estimators.MLPClassifier(), neural_network.MLPClassifier(hidden_layer_sizes=[16])),
}
MAX_MEAN_DEFICIT_POINTS, MAX_DEFICIT_POINTS = 1, 3

_TABLES = {
    "occupancy": "occupancy/datatraining.txt",
    "banknote": "banknote_authentication.csv",
    "sonar": "sonar.csv",
    "pendigits": "pendigits.csv",
}
_GESTURES = ("gestures", "boxing")
_ROWS_PER_GESTURE = 119


def compare_accuracy(pair: tuple[Any, Any], examples: Examples, seed_count: int) -> Floats:
    """Return the mean test accuracy (%) of each estimator in `pair`.

    `examples` is split 70/30, stratified, once for each of `seed_count` seeds.
    """
    scores = []
    for seed in range(seed_count):
        rows, test_rows, labels, test_labels = train_test_split(
            *examples, test_size=0.3, stratify=examples[1], random_state=seed
        )
        candidate, baseline = (estimator.set_params(random_state=seed) for estimator in pair)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            models = (candidate, make_pipeline(StandardScaler(), baseline))
            scores.append(
                [model.fit(rows, labels).score(test_rows, test_labels) for model in models]
            )
    return 100 * np.mean(scores, axis=0)


def _iter_datasets(data_directory: Path | None) -> Iterator[tuple[str, Examples]]:
    yield "Iris", datasets.load_iris(return_X_y=True)
    if data_directory is None:
        yield "wine", datasets.load_wine(return_X_y=True)
        yield "breast cancer", datasets.load_breast_cancer(return_X_y=True)
        yield "digits", datasets.load_digits(return_X_y=True)
        return
    for name, path in _TABLES.items():
        table = read_table(data_directory / path)
        yield name, (table.rows, table.targets)
    for name in _GESTURES:
        yield name, _load_gestures(sorted((data_directory / name).glob("*.csv")))


def _load_gestures(paths: list[Path]) -> Examples:
    """Return a row for each gesture: the mean, std, minimum and maximum of each axis."""
    table = read_table(paths, label_from_name=True)
    rows, labels = [], []
    for label in range(len(table.classes)):
        readings = table.rows[table.targets == label]
        for start in range(0, len(readings) - _ROWS_PER_GESTURE + 1, _ROWS_PER_GESTURE):
            gesture = readings[start : start + _ROWS_PER_GESTURE]
            rows.append(np.hstack([f(gesture, axis=0) for f in (np.mean, np.std, np.min, np.max)]))
            labels.append(label)
    return np.array(rows), np.array(labels)


def _print_row(name: str, scores: Floats) -> None:
    cells = [f"{candidate:.1f} / {baseline:.1f}" for candidate, baseline in scores]
    print("|", " | ".join([name, *cells]), "|", flush=True)


def main(
    data_directory: Annotated[
        Path | None,
        typer.Argument(
            exists=True,
            file_okay=False,
            help="The public data of docs/accuracy.md. Without it, scikit-learn's bundled sets.",
        ),
    ] = None,
    seed_count: Annotated[int, typer.Option("--seeds", min=1)] = 5,
) -> None:
    """Each cell is our test accuracy and then scikit-learn's, in percent."""
    datasets_by_name = dict(_iter_datasets(data_directory))
    print("| Set |", " | ".join(ESTIMATOR_PAIRS), "|")
    print("|---" * (len(ESTIMATOR_PAIRS) + 1) + "|")
    scores = np.empty((len(datasets_by_name), len(ESTIMATOR_PAIRS), 2))
    for index, (name, examples) in enumerate(datasets_by_name.items()):
        scores[index] = [
            compare_accuracy(pair, examples, seed_count) for pair in ESTIMATOR_PAIRS.values()
        ]
        _print_row(name, scores[index])
    _print_row("mean", scores.mean(axis=0))
    deficits = scores[..., 1] - scores[..., 0]
    if deficits.max() > MAX_DEFICIT_POINTS or deficits.mean(axis=0).max() > MAX_MEAN_DEFICIT_POINTS:
        sys.exit(
            f"A learner is up to {deficits.max():.1f} points less accurate than scikit-learn's."
        )


if __name__ == "__main__":
    try:
        typer.run(main)
    except PinceptronError as error:
        sys.exit(str(error))
