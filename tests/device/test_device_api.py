"""The public API of the device package, called by programs on a board."""

import numpy as np
import pytest

from pinceptron.errors import RemoteError
from pinceptron.model import Model
from support.on_board import CLASS_NAMES, fit_on_host, generate_readings, run_program

GATE_ROWS = "rows = [(0, 0), (0, 1), (1, 0), (1, 1)]\n"


@pytest.mark.parametrize(
    ("constructor", "targets", "epochs"),
    [
        ("Perceptron(2, rate=0.1)", [0, 0, 0, 1], 50),
        ("Perceptron(2, rate=0.025, shuffle=False)", [0, 0, 0, 1], 50),
        ("Perceptron(2, rate=0.1, start='random', seed=3)", [0, 1, 1, 1], 20),
    ],
)
def test_perceptron_learns_logic_gate(connection, constructor, targets, epochs):
    errors, predictions = run_program(
        connection,
        f"{GATE_ROWS}gate = {constructor}\n"
        f"result = gate.fit(rows, {targets}, epochs={epochs}), [gate.predict(r) for r in rows]",
    )
    assert predictions == targets
    assert errors[-1] == 0 and 0 not in errors[:-1]


def test_and_gate_weights_follow_textbook_trace(connection):
    weights = run_program(
        connection,
        f"""{GATE_ROWS}gate = Perceptron(2, rate=0.1)
result = []
for row, target in zip(rows * 2, [0, 0, 0, 1] * 2):
    gate.learn(row, target)
    result.append(gate.weights())""",
    )
    tenths = [(-1, 0, 0)] * 3 + [(0, 1, 1), (-1, 1, 1), (-2, 1, 0), (-2, 1, 0), (-1, 2, 1)]
    assert np.allclose(weights, np.array(tenths) / 10, atol=0.001)


def test_preset_weights_implement_logic_gates(connection):
    predictions = run_program(
        connection,
        f"""{GATE_ROWS}and_gate, or_gate = McCullochPitts((1, 1), 2), McCullochPitts((1, 1), 1)
not_gate, preset = McCullochPitts((-1,), 0), Perceptron(2, weights=(-0.2, 0.3, 0.3))
result = [[m.predict(r) for r in rows] for m in (and_gate, or_gate, preset)]
result.append([not_gate.predict((0,)), not_gate.predict((1,))])""",
    )
    assert predictions == [[0, 0, 0, 1], [0, 1, 1, 1], [0, 1, 1, 1], [1, 0]]


@pytest.mark.parametrize(
    ("kind", "epochs", "options"),
    [
        ("perceptron", 4, {}),
        ("perceptron", 3, {"classes": 3, "keep_best": False, "start": "random", "seed": 5}),
        ("adaline", 3, {"rate": 0.01}),
        ("adaline", 3, {"batch": True, "decay": 0.01}),
        ("adaline", 3, {"regress": True}),
        ("logistic", 3, {"class_weights": "balanced", "threshold": 0.3}),
        ("logistic", 2, {"classes": 3, "shuffle": False}),
        ("mlp", 2, {"classes": 3, "hidden": (4, 3), "activation": "sigmoid"}),
        ("mlp", 2, {"hidden": 5}),
    ],
)
def test_board_fit_is_bit_exact_with_host(connection, kind, epochs, options):
    rows, targets = generate_readings(13, 3, options.get("classes", 2))
    model, history = fit_on_host(kind, rows, targets, epochs, **options)
    weights, errors, predictions = run_program(
        connection,
        f"""rows = {rows}
model = {CLASS_NAMES[kind]}(3, **{options})
errors = model.fit(rows, {targets}, {epochs})
result = list(model.network.weights), errors, [model.predict(row) for row in rows]""",
    )
    assert weights == model.weights.tolist()
    assert errors == history.errors
    assert predictions == pytest.approx(model.predict(rows).tolist(), abs=1e-5)


@pytest.mark.parametrize("kind", CLASS_NAMES)
@pytest.mark.parametrize("count", [40, 2100])
def test_early_stopping_matches_host(unix_connection, kind, count):
    rows, targets = generate_readings(count, 2, 2, seed=count)
    model, history = fit_on_host(kind, rows, targets, None)
    weights, errors, ending, losses = run_program(
        unix_connection,
        f"""model = {CLASS_NAMES[kind]}(2)
errors = model.fit(array('h', {np.ravel(rows).tolist()}), {targets})
result = list(model.network.weights), errors, model.history.ending, model.history.losses()""",
    )
    assert (weights, errors, ending) == (model.weights.tolist(), history.errors, history.ending)
    assert losses == pytest.approx(history.losses)


def test_all_sequence_types_scale_identically(connection):
    results = run_program(
        connection,
        """model = Adaline(3, regress=True, ranges=(0, 65535), weights=(0.1, 0.5, -0.25, 1))
row = [40000, 3, 65535]
large = [row, tuple(row), array('H', row), array('i', row), array('I', row), array('q', row),
    array('f', row), memoryview(array('H', [9] + row))[1:], [40000, 3.0, 65535]]
small = [[100, 0, 7], bytes([100, 0, 7]), array('b', [100, 0, 7]), [100, False, 7]]
negative = [[-5000, 3, -1], array('h', [-5000, 3, -1]), array('i', [-5000, 3, -1])]
clipped = [[1 << 40, 0, 0], array('I', [1 << 31, 0, 0]), [1e30, 0, 0]]
result = [[model.predict(row) for row in group * 2] for group in (large, small, negative, clipped)]
result.append([model.saturations()])""",
    )
    assert [len(set(outputs)) for outputs in results] == [1] * 5
    assert len({outputs[0] for outputs in results}) == 5
    assert results[-1] == [6]


@pytest.mark.parametrize(
    "constructor",
    [
        "Perceptron(9",
        "Adaline(9, batch=True",
        "Logistic(9, decay=0.01",
        "MLP(9, classes=3, hidden=3",
    ],
)
def test_learning_does_not_allocate(connection, constructor):
    epochs = run_program(
        connection,
        f"""import sys
from micropython import heap_lock, heap_unlock
from pinceptron_device.fit import prepare_fit
def train_with_locked_heap():
    model = {constructor}, ranges=(0, 65535))
    values = [7000 * index for index in range(9)]
    schedule, training = prepare_fit(model, [values, values, [5] * 9], [0, 1, 0], None)
    schedule.epochs = 2
    steps = schedule.iter_steps(training, True)
    next(steps)
    rows = [values, tuple(values), [1 << 28] * 9] + [array(code, values) for code in 'Hif']
    if sys.maxsize < 1 << 32:  # the unix port's floats have 64 bits, and use the fallback
        rows += [[0.5] * 9, (3, 1e6, -0.1) * 3]
    rows.append(bytes(9))
    model.predict(rows[-1])
    heap_lock()
    try:
        for row in rows:
            model.learn(row, 1)
            model.predict(row)
        for _ in steps:
            pass
    finally:
        heap_unlock()
    return model.epochs
result = train_with_locked_heap()""",
    )
    assert epochs == 2


def test_fit_does_not_mutate_rows_and_reset_restores_weights(connection):
    rows_after, first, is_reset, second = run_program(
        connection,
        """rows = array('h', [100, 900, 300, 200, 700, 800])
model = Logistic(2, start='random')
start = model.weights()
model.fit(rows, [0, 1, 0], 2)
first = model.weights()
model.reset()
is_reset = model.weights() == start
model.fit(rows, [0, 1, 0], 2)
result = list(rows), first, is_reset, model.weights()""",
    )
    assert rows_after == [100, 900, 300, 200, 700, 800]
    assert is_reset and first == second


def test_fit_keeps_best_weights_on_inseparable_data(unix_connection):
    rows, targets = generate_readings(200, 2, 2, seed=4)
    best_count, epoch_counts = run_program(
        unix_connection,
        f"""rows, targets = {rows}, {targets}
def count_mistakes(epochs, **options):
    model = Perceptron(2, **options)
    model.fit(rows, targets, epochs)
    return sum(model.predict(row) != target for row, target in zip(rows, targets))
result = count_mistakes(12), [count_mistakes(n, keep_best=False) for n in range(1, 13)]""",
    )
    assert best_count == min(epoch_counts) < epoch_counts[-1]


def test_probabilities_match_host(connection):
    weights = [0.5, 1, -2, 0, 0.25, 1, -1, 3, 0]
    probabilities = run_program(
        connection, f"result = Logistic(2, classes=3, weights={weights}).probabilities((1, -2))"
    )
    model = Model.create("logistic", 2, classes=3, weights=weights)
    assert probabilities == pytest.approx(model.probabilities([[1, -2]])[0].tolist(), abs=1e-6)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("Perceptron(2).predict((1,))", "expected 2 readings, got 1"),
        ("Perceptron(2).learn(array('h', [1, 2, 3]), 1)", "expected 2 readings, got 3"),
        (
            "m, a = Perceptron(2), array('h', [1, 1]); m.predict(a); a.append(1); m.predict(a)",
            "got 3",
        ),
        ("Perceptron(2).predict((1, 500))", "give ranges="),
        ("Perceptron(2).predict((1, float('nan')))", "not a finite number"),
        ("Perceptron(2).predict((1.0, 'a'))", "not a finite number"),
        ("Perceptron(2).learn((1, 0), 2)", "classes="),
        ("Perceptron(2).fit([(1, 0), (1,)], [0, 1])", "row 1 does not have 2"),
        ("Perceptron(2).fit(array('h', [1, 2, 3]), [0, 1])", "one row of 2 readings"),
        ("Perceptron(2).fit([], [])", "one row of 2 readings"),
        ("Perceptron(4097)", "from 1 to 4096"),
        ("Perceptron(2, rate=0)", "rate must be"),
        ("MLP(2, hidden=(2, 2, 2, 2))", "hidden layers"),
        ("Perceptron(2, weights=(1, 2))", "expected 3 weights"),
        ("Adaline(1, rate=1).fit([[1], [5], [90]] * 5, [0, 1, 0] * 5, 9)", "diverged"),
    ],
)
def test_invalid_input_raises_descriptive_error(unix_connection, statement, message):
    with pytest.raises(RemoteError, match=f"ValueError: .*{message}"):
        run_program(unix_connection, statement)


def test_record_buffer_is_zeroed_on_reused_memory(connection):
    largest, length = run_program(
        connection,
        """import gc
from pinceptron_device.record_buffer import RecordBuffer
garbage = b'\\xff' * 3000
garbage = None
gc.collect()
rows = RecordBuffer(Perceptron(2).network, 400).records
result = max(map(abs, rows)), len(rows)""",
    )
    assert (largest, length) == (0, 1200)


@pytest.mark.parametrize(
    "constructor", ["Perceptron(2", "Adaline(2, batch=True", "MLP(2, hidden=3"]
)
def test_prediction_between_fit_slices_does_not_affect_training(unix_connection, constructor):
    rows, targets = generate_readings(60, 2, 2)
    expected, actual = run_program(
        unix_connection,
        f"""from pinceptron_device import record_buffer, fit as epochs
def fit(callback):
    model = {constructor})
    def add_callback(function):
        return lambda *args: (function(*args), callback(model))[0]
    originals = epochs._run_epoch_slice, epochs._evaluate_slice, record_buffer.RecordBuffer.__init__
    def init_with_small_slices(self, *args):
        originals[2](self, *args)
        self.rows_per_call = 7
    epochs._run_epoch_slice, epochs._evaluate_slice = map(add_callback, originals[:2])
    record_buffer.RecordBuffer.__init__ = init_with_small_slices
    errors = model.fit({rows}, {targets})
    epochs._run_epoch_slice, epochs._evaluate_slice, record_buffer.RecordBuffer.__init__ = originals
    return errors, model.weights()
result = fit(lambda model: None), fit(lambda model: model.predict((1, 2)))""",
    )
    assert expected == actual


def test_failed_fit_leaves_model_unchanged(unix_connection):
    predictions = run_program(
        unix_connection,
        """model = Perceptron(1)
model.learn((-1,), 0)
before = [model.predict((value,)) for value in (-3, 3)]
import gc
gc.collect()
filler = bytearray(gc.mem_free() // 2)
try:
    model.fit([(500,), (900,)], [0, 1], 1000000)
except MemoryError:
    del filler
    result = before, [model.predict((value,)) for value in (-3, 3)]""",
    )
    assert predictions == [[0, 1], [0, 1]]


def test_a_subclass_can_override_learn_and_predict(connection):
    program = """class Counting(Perceptron):
    count = 0
    def learn(self, readings, target):
        self.count += 1
        return super().learn(readings, target)
    def predict(self, readings):
        return [super().predict(readings)]
models = [cls(2, classes=('a', 'b'), ranges=(0, 9)) for cls in (Counting, Perceptron)]
errors = [[model.learn((n, 3), 'ab'[n > 4]) for n in (1, 8) * 3] for model in models]
result = repr(errors), models[0].count, [model.predict((8, 3)) for model in models]"""
    errors, count, predictions = run_program(connection, program)
    assert errors == repr([[True, False, False, False, False, False]] * 2)
    assert (count, predictions) == (6, [["b"], "b"])
