"""The selection of the holdout, and its description."""

import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn import datasets

from pinceptron import Table, read_table, samples, train
from pinceptron.pipeline.extractors.window_table import segment_windows
from pinceptron.report import Report
from pinceptron.training.dependence import (
    find_single_recording_classes,
    get_conditions,
    is_time_series,
)
from pinceptron.training.holdout import hold_out
from pinceptron.training.split import iter_folds, select_validation_rows, split_rows
from pinceptron_device.window import Window
from support.on_board import run_program

ROOM = samples.room(200)
SEEDS = range(6)


def make_random_walk(labels, seed=0, **options):
    """Return a random walk that is independent of `labels`."""
    walk = np.random.default_rng(seed).normal(size=(len(labels), 6)).cumsum(axis=0)
    return Table.from_arrays(walk, labels, **options)


def assign_files(table, sizes):
    return replace(table, files=np.repeat(np.arange(len(sizes)), sizes))


def count_segments(indices):
    return 1 + np.count_nonzero(np.diff(indices) > 1)


def test_independent_rows_are_stratified_and_follow_the_seed():
    split = split_rows(ROOM, 0.25, seed=0)
    assert split.strategies == ("rows",) and sorted([*split.train, *split.test]) == list(range(200))
    assert abs(np.bincount(ROOM.targets[split.test]) - np.bincount(ROOM.targets) / 4).max() <= 0.5
    assert (
        list(split.test)
        == list(split_rows(ROOM, 0.25, 0).test)
        != list(split_rows(ROOM, 0.25, 1).test)
    )


def test_sorted_tables_are_not_time_series():
    iris = Table.from_arrays(*datasets.load_iris(return_X_y=True))
    sweep = Table.from_arrays(ROOM.rows, ROOM.rows @ [1, 1, 0], regress=True)
    grid = np.indices((20, 20)).reshape(2, -1).T
    assert not is_time_series(iris)
    assert not is_time_series(iris.take(iris.rows[:, 2].argsort()))
    assert not is_time_series(sweep.take(sweep.targets.argsort()))
    assert not is_time_series(Table.from_arrays(grid, grid.sum(axis=1) > 15))


def test_drifting_column_or_timestamps_make_a_time_series():
    walk = make_random_walk(ROOM.targets).rows[:, :1]
    walk[50] = 65535
    for others in (ROOM.rows, np.arange(200)[:, None]):
        assert is_time_series(Table.from_arrays(np.hstack([others, walk]), ROOM.targets))
    assert is_time_series(replace(ROOM, timed=True))


@pytest.mark.parametrize("seed", SEEDS)
def test_time_series_is_held_out_in_segments(seed):
    assert (
        count_segments(split_rows(make_random_walk(np.repeat([0, 1], 200)), 0.25, seed).test) <= 2
    )
    test_indices = split_rows(
        make_random_walk(np.sin(np.arange(400)), regress=True), 0.25, seed
    ).test
    assert (count_segments(test_indices), len(test_indices)) == (1, 100)


@pytest.mark.parametrize("seed", SEEDS)
def test_episodes_are_not_split_and_a_long_one_stays_in_training(seed):
    episodes = np.repeat(np.arange(8), [50, 30, 400, 30, 60, 30, 70, 30])
    split = split_rows(make_random_walk(episodes % 2), 0.25, seed)
    assert not {*episodes[split.test]} & {*episodes[split.train]}
    assert {*episodes[split.test] % 2} == {0, 1} and 2 not in episodes[split.test]


@pytest.mark.parametrize(("count", "test_file_count"), [(2, 1), (3, 1), (4, 1), (8, 2), (20, 5)])
def test_whole_files_are_held_out(count, test_file_count):
    table = assign_files(make_random_walk(np.arange(40 * count) // 20 % 2), [40] * count)
    chosen = set()
    for seed in SEEDS:
        split = split_rows(table, 0.25, seed)
        assert split.strategies == ("files",) and len(split.test) == 40 * test_file_count
        assert not {*table.files[split.test]} & {*table.files[split.train]}
        chosen |= {*table.files[split.test]}
    assert len(chosen) > test_file_count


@pytest.mark.parametrize("seed", SEEDS)
def test_single_file_class_is_in_both_sets(seed):
    table = assign_files(make_random_walk(np.repeat([0, 1], [400, 100])), [100, 100, 100, 100, 100])
    split = split_rows(table, 0.25, seed)
    assert split.strategies == ("files", "stretches")
    assert np.bincount(table.targets[split.test]).tolist() == [100, 25]


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("has_files", [False, True])
def test_each_regression_set_point_is_in_both_sets(count, has_files):
    speeds = 600 + 300 * np.arange(count)
    table = make_random_walk(np.repeat(speeds, 100), regress=True)
    table = assign_files(table, [100] * count) if has_files else table
    split = split_rows(table, 0.25, 0)
    assert table.targets[split.test].tolist() == np.repeat(speeds, 25).tolist()
    assert count_segments(split.test) == count
    assert find_single_recording_classes(table) == tuple(map(str, speeds))


def test_drifting_target_has_no_set_points():
    table = make_random_walk(np.random.default_rng(0).normal(size=400).cumsum(), regress=True)
    assert not get_conditions(table).any() and find_single_recording_classes(table) == ()


def test_tiny_file_is_not_the_whole_test_set():
    assert len(split_rows(assign_files(ROOM, [196, 4]), 0.25, 0).test) >= 50


def test_folds_and_validation_rows_do_not_split_files():
    table = assign_files(make_random_walk(np.arange(240) // 20 % 2), [40] * 6)
    folds = list(iter_folds(table, 4, 0, is_sequential=True))
    validated = np.concatenate([fold.test for fold in folds])
    assert len(validated) == len({*validated}) >= 160
    assert all(not {*table.files[p.test]} & {*table.files[p.train]} for p in folds)
    assert np.bincount(table.files[select_validation_rows(table, 0)]).max() == 40


def test_board_fit_uses_the_same_validation_rows(unix_connection):
    table = make_random_walk(np.arange(90) // 15 % 2)
    rows, labels = table.rows.round().astype(int).tolist(), table.targets.tolist()
    outcome = train(Table.from_arrays(rows, labels), unix_connection, model="mlp", holdout=0)
    program = f"m = MLP(6)\nm.fit({rows}, {labels})\nresult = list(m.network.weights)"
    assert run_program(unix_connection, program) == outcome.model.weights.tolist()


def test_recording_split_into_files_counts_once():
    labels = np.repeat(["a", "b"], 400)
    assert find_single_recording_classes(assign_files(make_random_walk(labels), [10] * 80)) == (
        "a",
        "b",
    )
    recordings = np.vstack([make_random_walk(labels[:10], seed).rows for seed in range(80)])
    assert (
        find_single_recording_classes(
            assign_files(Table.from_arrays(recordings, labels), [10] * 80)
        )
        == ()
    )
    assert find_single_recording_classes(make_random_walk(np.repeat(["a", "b", "a"], 50))) == ("b",)


def test_one_of_two_split_recordings_is_held_out():
    split = split_rows(
        assign_files(make_random_walk(np.arange(1600) // 400 % 2), [10] * 160), 0.25, 0
    )
    assert split.test.tolist() in (list(range(800)), list(range(800, 1600)))


def test_drift_between_episodes_does_not_inflate_the_test_score(unix_connection):
    labels = np.arange(480) // 60 % 2
    offsets = np.random.default_rng(0).normal(0, 50, (8, 6)).repeat(60, axis=0)
    table = Table.from_arrays(make_random_walk(labels).rows + offsets, labels)
    runs = [train(table, unix_connection, model="logistic", epochs=3, seed=s) for s in SEEDS]
    assert np.mean([outcome.train_score.accuracy for outcome in runs]) > 0.9
    assert np.mean([outcome.test_score.accuracy for outcome in runs]) < 0.75


def test_single_recording_classes_get_a_caveat(cli, tmp_path, unix_connection):
    table = make_random_walk(np.repeat([0, 1], 100))
    np.savetxt(tmp_path / "drift.csv", np.c_[table.rows, table.targets], "%g", ",")
    command = "train", "drift.csv", "--board", "unix", "--epochs", 2
    output = cli(*command).stdout
    assert "same recording" in output and "learning from drift" in output
    holdout = json.loads(cli(*command, "--json").stdout)["holdout"]
    assert (holdout["kind"], holdout["single_stretch"]) == ("stretches", ["0", "1"])
    given_holdout = json.loads(cli(*command, "--json", "--test", "drift.csv").stdout)["holdout"]
    assert (given_holdout["kind"], given_holdout["files"], given_holdout["single_stretch"]) == (
        "given",
        ["drift.csv"],
        [],
    )
    page = Report(train(table, unix_connection, epochs=2)).render_html()
    assert "held out in unbroken stretches" in page and "learning from drift" in page


def save_csv(path, table):
    np.savetxt(path, np.c_[table.rows, table.targets], "%g", ",")
    return path


def test_test_file_is_excluded_from_training(tmp_path, unix_connection):
    first, second = (
        save_csv(tmp_path / "1.csv", ROOM),
        save_csv(tmp_path / "2.csv", samples.room(60, 1)),
    )
    test = read_table(second)
    both = train(read_table([first, second]), unix_connection, test=test, epochs=2)
    alone = train(read_table(first), unix_connection, test=test, epochs=2)
    assert both.model.checksum == alone.model.checksum and not both.holdout.seen
    assert any("Left out of training" in note for note in both.notes)
    assert "is optimistic" in train(test, unix_connection, test=test, epochs=2).holdout.statement


def test_other_rows_of_the_same_file_are_not_leakage(tmp_path, unix_connection):
    table = read_table(save_csv(tmp_path / "1.csv", ROOM))
    first, last = table.take(slice(150)), table.take(slice(150, None))
    outcome = train(first, unix_connection, test=last, epochs=2)
    assert len(outcome.table.rows) == 150 and not outcome.holdout.seen


@pytest.mark.parametrize(("holdout", "seen"), [(0, True), (None, False)])
def test_rows_learned_by_a_stored_model_are_leakage(unix_connection, holdout, seen):
    stored = train(ROOM, unix_connection, epochs=2, holdout=holdout).model
    assert train(ROOM, unix_connection, model=stored, epochs=1).holdout.seen == seen


@pytest.mark.parametrize(
    ("numbers", "mounting_offset", "expected"),
    [
        (range(12), 0, ("fast", "slow")),
        ([*range(8), *range(500, 508)], 0, ()),  # two recordings
        (range(12), 3, ()),  # the sensor was mounted anew for each file
        (range(4), 0, ()),
    ],
)
def test_numbered_pieces_of_a_signal_are_one_recording(
    tmp_path, numbers, mounting_offset, expected
):
    rng = np.random.default_rng(0)
    for label in ("fast", "slow"):
        (tmp_path / label).mkdir()
        for number in numbers:
            readings = rng.normal(rng.normal(0, mounting_offset, 2), 1, (64, 2))
            np.savetxt(tmp_path / label / f"fan-{number}.csv", readings, "%.3f", ",")
    windows = segment_windows(read_table(tmp_path), Window(2, 32, 16))
    assert hold_out(windows, None, 0, "window").holdout.single_stretch == expected
