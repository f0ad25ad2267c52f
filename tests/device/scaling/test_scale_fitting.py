"""Fitted scales separate what the rows separate, and are bit-identical on every target."""

import numpy as np
import pytest

from pinceptron import Table, train
from pinceptron.boards.connection import Connection
from pinceptron.errors import RemoteError
from pinceptron_device.core.rng import Rng
from pinceptron_device.scaling import scale_fitting
from pinceptron_device.scaling.column_sample import sample_class_indices, sample_row_indices
from pinceptron_device.scaling.scale_format import UNSCALED
from pinceptron_device.window import Window
from support.on_board import PRELUDE, fit_on_host, run_program
from support.scaling import generate_decades, generate_integer_table, generate_ratios

rng = np.random.default_rng
READ_RESULT = "result = list(model.scaler.packed), list(model.network.weights)"


def generate_clusters(centres, half_widths, fractions, row_count=900):
    labels = np.repeat(range(len(centres)), np.multiply(fractions, row_count).astype(int))
    noise = rng(0).uniform(-1, 1, len(labels)) * np.take(half_widths, labels)
    return (np.take(centres, labels) + noise)[:, None], labels


def generate_idle_load(row_count=600, period=25):
    is_on = np.arange(row_count) % period == 3
    amps = np.where(is_on, rng(0).uniform(5, 13, row_count), rng(1).uniform(0.01, 0.05, row_count))
    return amps[:, None], 230 * amps


def add_outlier(rows, targets, value=65535):
    rows = rows.copy()
    rows[7, 0] = value
    return rows, targets


def get_expected_result(model):
    return [list(model.scaling.pack()), model.weights.tolist()]


LOGARITHMIC_TABLES = {
    "six decades": generate_decades(),
    "high threshold": generate_decades(threshold=2000),
    "negative": (-generate_decades()[0], generate_decades()[1]),
    "with an outlier": add_outlier(*generate_decades(), 1e30),
    "scenes": generate_clusters([2.5, 55, 6e4], [2.5, 25, 4e4], [1 / 3] * 3),
    "far from 0": generate_clusters([8e6, 8e6 + 60, 8e6 + 900, 85e5], [9, 9, 90, 9e3], [0.25] * 4),
    "beyond 32 bits": generate_clusters(np.add(1e12, [0, 60, 5e5]), [9, 9, 9e3], [1 / 3] * 3),
    "ratio": generate_ratios(),
}


@pytest.mark.parametrize("name", LOGARITHMIC_TABLES)
def test_classes_decades_apart_get_a_logarithm_and_are_learned(name):
    rows, labels = LOGARITHMIC_TABLES[name]
    model, _ = fit_on_host("logistic", rows, labels, None, classes=int(labels.max()) + 1)
    assert model.logarithms and (model.predict(rows) == labels).mean() >= 0.98


@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        generate_clusters([1, 11, 21], [0.1] * 3, [0.996, 0.002, 0.002], 20000),
        generate_clusters([2.5, 55, 6e4], [2.5, 25, 4e4], [0.01, 0.01, 0.98], 5000),
        add_outlier(*generate_clusters([1, 11, 21], [0.1] * 3, [0.996, 0.002, 0.002], 20000)),
    ],
)
def test_rare_classes_stay_separated(rows, labels):
    model, _ = fit_on_host("perceptron", rows, labels, 1, classes=3)
    medians = [np.median(model.scale_inputs(rows[labels == label])) for label in range(3)]
    assert np.diff(medians).min() > 100


@pytest.mark.parametrize("seed", range(5))
def test_well_behaved_columns_stay_linear(seed):
    random, labels = rng(seed), np.arange(300) % 6
    noise = random.normal(size=(300, 4))
    columns = [
        noise[:, 0] + labels,
        np.exp(noise[:, 1]),
        noise[:, 2] + 6e4 * (labels == 5),
        labels * 8000 + 300 * noise[:, 3],
        random.integers(0, 65536, 300),
    ]
    assert not fit_on_host("adaline", np.column_stack(columns), labels, 1, classes=6)[0].logarithms


def test_only_a_column_of_0_and_1_in_every_row_stays_unscaled():
    rows = np.zeros((20000, 3))
    rows[::2, 2] = 1
    rows[7] = 1, 1e-9, 900
    model, _ = fit_on_host("adaline", rows, np.arange(20000) % 2, 1)
    assert [column == UNSCALED for column in model.scaling.columns] == [True, False, False]
    assert np.ptp(model.scale_inputs(rows[5:8:2])[:, 1]) > 256


@pytest.mark.parametrize(
    "table",
    [generate_idle_load(), generate_idle_load(20000, 500), add_outlier(*generate_idle_load(2000))],
)
def test_a_regression_covers_rare_large_readings(table):
    model, _ = fit_on_host("adaline", *table, None, regress=True)
    assert model.predict([[10], [6]]) == pytest.approx([2300, 1380], rel=0.03)


@pytest.mark.parametrize("column", [0, 1])
def test_a_regression_ignores_a_single_outlier(column):
    volts = rng(0).uniform(1, 3, 2000)
    table = np.column_stack([volts, 20 * volts])
    table[7, column] = 65535
    model, _ = fit_on_host("adaline", table[:, :1], table[:, 1], None, regress=True)
    assert model.predict([[1.2], [2.8]]) == pytest.approx([24, 56], rel=0.05)


def test_a_regression_takes_a_logarithm_only_if_the_target_follows_it():
    lux = generate_decades()[0]
    for targets, is_logarithmic in (np.log10(lux[:, 0]), True), (3 * lux[:, 0], False):
        model, _ = fit_on_host("adaline", lux, targets, None, regress=True)
        assert bool(model.logarithms) == is_logarithmic
        assert np.var(model.predict(lux) - targets) < 0.02 * targets.var()


@pytest.mark.parametrize("is_integer", [False, True], ids=["floats", "integers"])
@pytest.mark.parametrize("name", ["six decades", "scenes", "load"])
def test_a_board_matches_the_host_on_skewed_columns(connection, name, is_integer):
    is_regression = name == "load"
    rows, targets = generate_idle_load(100) if is_regression else LOGARITHMIC_TABLES[name]
    table = np.column_stack([rows, targets])[:: len(rows) // 50]
    table[:, :-1] = (100 * table[:, :-1]).round() if is_integer else table[:, :-1]
    table = table.astype(np.float32)
    options = {"regress": True} if is_regression else {"classes": int(targets.max()) + 1}
    targets = table[:, 1].astype(float if is_regression else int)
    model, _ = fit_on_host("adaline", table[:, :1], targets, 2, **options)
    program = f"""numbers = list(array('f', {table.tobytes()!r}))
rows = [[{"int" if is_integer else ""}(number)] for number in numbers[::2]]
targets = [{"" if is_regression else "int"}(number) for number in numbers[1::2]]
model = Adaline(1, **{options})
model.fit(rows, targets, 2)
model.save('m')
result = list(load('m').scaler.packed), list(model.network.weights)"""
    assert run_program(connection, program) == get_expected_result(model)


# Each is a factor and an offset for the readings, and the expression that makes the rows.
ROW_FORMATS = {
    "H": (500, 0, "array('H', map(int, numbers))"),
    "h": (200, -20000, "array('h', map(int, numbers))"),
    "i": (60000, -4e6, "array('i', map(int, numbers))"),
    "f": (-1e-5, 0, "numbers"),
    "bytes": (1, 0, "bytes(map(int, numbers))"),
    "integers": (1, 0, "[list(map(int, numbers[i : i + 5])) for i in starts]"),
    "floats": (0.37, -99, "[tuple(numbers[i : i + 5]) for i in starts]"),
    "mixed": (0.5, 0, "[[n if n % 1 else int(n) for n in numbers[i : i + 5]] for i in starts]"),
}


@pytest.mark.parametrize("row_format", ROW_FORMATS)
def test_a_board_standardizes_each_row_format_as_the_host_does(connection, row_format):
    factor, offset, expression = ROW_FORMATS[row_format]
    rows, labels = generate_integer_table()
    rows[:, [0, 3, 4]] = rows[:, [0, 3, 4]] * factor + offset
    rows = rows.astype(np.float32)
    model, _ = fit_on_host("adaline", rows, labels, 1)
    program = f"""numbers, starts = array('f', {rows.tobytes()!r}), range(0, {rows.size}, 5)
model = Adaline(5)
model.fit({expression}, {labels.tolist()}, 1)
{READ_RESULT}"""
    assert run_program(connection, program) == get_expected_result(model)
    inputs = model.scale_inputs(rows)[:, [0, 3, 4]] / 256
    assert abs(inputs.mean(axis=0)).max() < 0.04 and abs(inputs.std(axis=0) - 1).max() < 0.04


def test_integers_wider_than_a_float_keep_their_differences(connection):
    rows, labels = generate_integer_table()
    rows = np.add(rows.astype(int), [1 << 40, 1_700_000_000, -(1 << 33) - 1, 1 << 24, -(1 << 29)])
    model, _ = fit_on_host("adaline", rows, labels, 1)
    program = f"model = Adaline(5)\nmodel.fit({rows.tolist()}, {labels.tolist()}, 1)\n"
    assert run_program(connection, program + READ_RESULT) == get_expected_result(model)
    deviations = model.scale_inputs(rows.astype(float)).std(axis=0) / 256
    assert deviations == pytest.approx([1, 1, 0, 1, 1], abs=0.04)


@pytest.mark.parametrize("seed", range(12))
def test_a_board_matches_the_host_on_random_columns(unix_connection, seed):
    random = rng(seed)
    row_count, max_label = random.choice([3, 11, 60, 520]), seed % 4
    labels = np.arange(row_count) % (max_label + 1)
    columns = [
        random.normal(labels, 1),
        random.normal(labels, 0.01),
        random.lognormal(0, 2, row_count),
        random.poisson(0.2, row_count),
        random.uniform(-1, 0, row_count),
        np.ones(row_count),
    ]
    rows = np.column_stack(columns * 2) * 2 ** random.uniform(-9, 24, 12).round(seed % 2)
    rows += random.choice([0, 0, 1, -300], 12) * abs(rows).max(axis=0)
    rows = (rows.round() if seed % 3 else rows).astype(np.float32)
    options = {"classes": max_label + 1} if max_label else {"regress": True}
    targets = labels if max_label else random.integers(-50, 900, row_count)
    model, _ = fit_on_host("adaline", rows, targets, 1, **options)
    program = f"""model = Adaline(12, **{options})
model.fit(list(map({"int" if seed % 3 else "float"}, array('f', data))), {targets.tolist()}, 1)
{READ_RESULT}"""
    actual = unix_connection.repl.run(PRELUDE + program, rows.tobytes())
    assert actual == get_expected_result(model)


_SHORTCUT_PROGRAM = """from pinceptron_device.scale_fitting import *
from pinceptron_device.presets import unpack_column
rows, targets = {rows}, {targets}
reader = ColumnReader(rows, {width})
classes = sample_class_indices(targets) if {is_classifier} else []
sample = ColumnSample(len(targets), [sample_row_indices(len(targets))] + classes, len(classes))
packed = bytearray(12 * 24)
columns = [column for column in range(24) if reader.try_standard_scale(sample, column, packed)]
result = [[column, list(unpack_column(packed, column))] for column in columns]
del rows, reader"""


@pytest.mark.parametrize(
    ("connection", "seed"),
    [("unix_connection", seed) for seed in range(12)] + [("pico_connection", s) for s in range(6)],
    indirect=["connection"],
)
def test_a_scale_fitted_without_sorting_equals_that_of_the_sorted_column(
    connection, seed, monkeypatch
):
    """The columns range from well-behaved to beyond each limit of that."""
    monkeypatch.setattr(scale_fitting, "_has_steady_input", lambda *_: False)  # a later step
    random, is_integer, class_count = rng(seed), seed % 2, seed % 3 + 1
    row_count = (9, 40, 100, 530 if class_count > 1 else 200)[seed // 3]
    labels, size = np.arange(row_count) % class_count, (row_count, 4)
    families = [
        random.normal(0, 1, size),
        np.add(random.uniform(0, 1, size), [0, -0.01, 300, 6000]),
        random.normal(labels[:, None] * [1, 4, 9, 30], 1),
        random.lognormal(0, [0.3, 0.6, 1, 3], size),
        random.standard_t([1, 3, 5, 9], size),
        random.uniform(1, 2, size) * (random.random(size) > [0.1, 0.2, 0.25, 0.3]),
    ]
    rows = np.hstack(families) * random.choice([-1, 1], 24)
    rows *= 2 ** random.uniform(0 if is_integer else -40, 26, 24) / abs(rows).max(axis=0)
    rows = rows.round().astype("<i4") if is_integer else rows.astype("<f4")
    options = {"classes": class_count} if class_count > 1 else {"regress": True}
    model, _ = fit_on_host("adaline", rows, labels, 1, **options)
    flat, is_nested = f"array('{'fi'[is_integer]}', data)", seed // 3 % 2 == 0
    nested = f"[tuple({flat}[at:at + 24]) for at in range(0, {rows.size}, 24)]"
    program = _SHORTCUT_PROGRAM.format(
        rows=nested if is_nested else flat,
        targets=labels.tolist(),
        width=0 if is_nested else 24,
        is_classifier=class_count > 1,
    )
    actual = dict(connection.repl.run(PRELUDE + program, rows.tobytes()))
    assert actual == {column: list(model.scaling.columns[column]) for column in actual}
    assert 4 <= len(actual) < 24 and not actual.keys() & set(model.scaling.logarithms)


@pytest.mark.parametrize("reading", ["float('nan')", "float('-inf')", "'7'", "None"])
@pytest.mark.parametrize("count", [1, 20])
def test_a_reading_that_is_not_finite_is_rejected(connection, reading, count):
    program = f"Adaline(1).fit([[{reading}]] * {count} + [[3], [4]] * 5, [0] * {count + 10})"
    with pytest.raises(RemoteError, match="not a finite number"):
        run_program(connection, program)


def test_low_amplitude_window_classes_stay_separated_beside_a_loud_one(unix_connection):
    labels = np.repeat(np.arange(60) % 3, 16)
    rows = (np.take([3, 50, 60000], labels) * rng(0).uniform(0.7, 1.3, len(labels))).round(1)
    outcome = train(Table.from_arrays(rows[:, None], labels), unix_connection, window=Window(1, 16))
    assert outcome.model.logarithms and outcome.test_score.accuracy == 1


def test_a_wide_fit_does_not_fragment_the_heap(pico_connection):
    program = """rows = array('H', (index * 7919 % 65521 for index in range(32 * 203)))
result = len(Adaline(203).fit(rows, [index % 2 for index in range(32)], 1))
del rows"""
    assert run_program(pico_connection, program) == 1


@pytest.mark.parametrize("esp32", ["esp32-emulator", "esp32c3-emulator"], indirect=True)
def test_an_esp32_matches_the_host(esp32):
    rows, labels = generate_integer_table()
    rows[:, 3] = np.geomspace(1, 30000, len(rows)).round()
    rows[7, 4] = -32768
    floats = (rows * 0.37).astype(np.float32)
    wide = rows.astype(int) + 1_700_000_000
    with Connection(esp32) as connection:
        for table, expression in (
            (rows, f"array('h', {rows.astype('<i2').tobytes()!r})"),
            (floats, f"array('f', {floats.tobytes()!r})"),
            (wide, wide.tolist()),
        ):
            model, _ = fit_on_host("adaline", table, labels, 1)
            program = f"model = Adaline(5)\nmodel.fit({expression}, {labels.tolist()}, 1)\n"
            assert model.logarithms or table is wide
            assert run_program(connection, program + READ_RESULT) == get_expected_result(model)


@pytest.mark.parametrize("row_count", [0, 5, 32, 33, 1000, 65535, 3_000_000])
def test_each_sampled_row_is_drawn_from_its_interval_by_the_shared_generator(connection, row_count):
    randrange, expected = Rng(0).randrange, list(range(min(row_count, 32)))
    if row_count > 32:
        expected = [(i * row_count + (randrange(32768) * row_count >> 15)) // 32 for i in expected]
    program = "from pinceptron_device.scale_fitting import sample_row_indices\n"
    program += f"result = list(sample_row_indices({row_count}, 32))"
    assert connection.repl.run(program) == list(sample_row_indices(row_count, 32)) == expected


def test_each_class_is_sampled_from_its_own_rows():
    labels = ["single", *rng(0).choice(["a", "b", "rare"], 300, p=[0.6, 0.35, 0.05]).tolist()]
    groups = [np.flatnonzero(np.array(labels) == label) for label in dict.fromkeys(labels)]
    expected = [group[sample_row_indices(len(group), 32)].tolist() for group in groups]
    assert list(map(list, sample_class_indices(labels))) == expected
