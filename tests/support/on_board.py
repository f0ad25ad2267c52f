"""Helpers that run programs on a board, and fit the same model on the host."""

from functools import cache

import numpy as np

from pinceptron.model import Model
from pinceptron.pipeline.fit import Fit
from pinceptron.toolchain.compiler import DevicePackage
from pinceptron.toolchain.private_names import replace_private_names

CLASS_NAMES = {
    "perceptron": "Perceptron",
    "adaline": "Adaline",
    "logistic": "Logistic",
    "mlp": "MLP",
}
PRELUDE = """from array import array
from pinceptron_device import Adaline, Logistic, MLP, McCullochPitts, Perceptron, load
"""


def run_program(connection, program):
    """Run `program` after PRELUDE on `connection`, and return its variable `result`."""
    return connection.repl.run(PRELUDE + program)


@cache
def get_short_names(arch):
    return DevicePackage(arch).short_names


def run_with_private_names(connection, program):
    """Run `program`, which uses the package's private attributes, and return its `result`."""
    short_names = get_short_names(connection.identity.arch)
    return connection.repl.run(replace_private_names(program, short_names))


def fit_on_host(kind, rows, targets, epochs, **options):
    """Return a new model of `kind` trained on the exact reference, and its history."""
    model = Model.create(kind, len(rows[0]), **options)
    history = Fit(model, np.array(rows, float), np.array(targets), epochs).run()
    return model, history


def generate_readings(count, inputs, classes, seed=0):
    """Return `count` rows of `inputs` integers of very different scales, and noisy labels."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    standard = random.normal(size=(classes, inputs))[labels] + random.normal(size=(count, inputs))
    rows = standard * random.choice([3, 100, 2000], inputs) + random.integers(-9000, 9000, inputs)
    return rows.astype(int).tolist(), labels.tolist()
