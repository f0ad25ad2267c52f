"""Other tools' exports, archives, and data that brings its own split."""

import csv
import json
import re
import shutil
import zipfile

import cbor2
import numpy as np
import pytest
import soundfile
import xlsxwriter

from pinceptron.errors import InputError
from pinceptron.studio.project import Project
from pinceptron.studio.project_file import load_project
from pinceptron.tables import read_like, read_matching, read_table
from pinceptron.training.holdout import hold_out
from pinceptron.training.targets import read_target_tables

RAMP = np.arange(60.0).reshape(20, 3)


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def format_rows(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def list_recordings(table):
    """Return each recording's label and length."""
    starts, lengths = table.find_recordings()
    return [(table.classes[table.targets[i]], n) for i, n in zip(starts, lengths, strict=True)]


def read_both_ways(path, **options):
    """Read `path` for training, and assert that it reads the same as test data."""
    table = read_table(path, **options)
    matched = read_like(table, path, new_classes=False)
    assert np.array_equal(matched.rows, table.rows)
    assert np.array_equal(matched.targets, table.targets)
    return table


def create_message(values, interval_ms=16, sensors=("accX", "accY", "accZ"), units="m/s2"):
    sensors = [{"name": name, "units": units} for name in sensors]
    return {"payload": {"interval_ms": interval_ms, "sensors": sensors, "values": values}}


def write_edge_impulse(directory, suffix, has_manifest):
    message = create_message(RAMP.tolist())
    content = {
        "json": json.dumps(message),
        "cbor": cbor2.dumps(message),
        "csv": "timestamp,accX,accY,accZ\n" + format_rows(np.c_[16 * np.arange(20), RAMP]),
    }[suffix]
    samples = [("training", "up"), ("training", "wave"), ("testing", "up"), ("testing", "testing")]
    entries = []
    for index, (category, label) in enumerate(samples):
        path = f"{category}/{'renamed' if has_manifest else label}.{index}.{suffix}"
        write_file(directory / path, content)
        entries.append({"path": path, "category": category, "label": {"label": label}})
    if has_manifest:
        write_file(directory / "info.labels", json.dumps({"files": entries}))
    return directory


@pytest.mark.parametrize("suffix", ["json", "cbor", "csv"])
@pytest.mark.parametrize(("has_manifest", "is_zipped"), [(True, True), (False, False)])
def test_edge_impulse_gives_labels_split_and_rate(tmp_path, suffix, has_manifest, is_zipped):
    path = write_edge_impulse(tmp_path / "export", suffix, has_manifest)
    path = shutil.make_archive(path, "zip", tmp_path, "export") if is_zipped else path
    table = read_both_ways(path)
    assert list_recordings(table) == [("up", 20), ("up", 20), ("wave", 20)]
    assert (table.features, table.rate_hz) == (("accX", "accY", "accZ"), 62.5)
    assert table.rows[:20].tolist() == RAMP.tolist()
    assert table.notes == ("Left out 1 unlabelled recording.",)
    [test_path] = hold_out(table, None, 0, "row").holdout.files
    assert test_path.startswith(str(path)) and test_path.endswith(f".2.{suffix}")
    unlabelled = read_matching(path, features=["accZ"], target=None, classes=(), labelled=False)
    assert len(unlabelled.rows) == 80


def test_edge_impulse_spans_are_labelled_and_resampled(tmp_path):
    for name, interval_ms in (("a", 10), ("b", 10), ("c", 20)):
        write_file(
            tmp_path / f"{name}.json", json.dumps(create_message(RAMP.tolist(), interval_ms))
        )
    spans = [
        {"startIndex": 0, "endIndex": 4, "label": "on"},
        {"startIndex": 5, "endIndex": 19, "label": "off"},
    ]
    labels = {"a": {"labels": spans}, "b": {"type": "unlabeled"}, "c": {"label": "on"}}
    entries = [{"path": f"{name}.json", "label": label} for name, label in labels.items()]
    write_file(tmp_path / "info.labels", json.dumps({"files": entries}))
    table = read_matching(
        tmp_path, features=["accX"], target=None, classes=("off", "on"), rate_hz=100
    )
    assert list_recordings(table) == [("on", 5), ("off", 15), ("on", 39)]
    assert table.rows[20:23, 0] == pytest.approx([0, 1.5, 3])


def test_edge_impulse_audio_is_the_same_in_json_and_wav(tmp_path):
    samples = (9000 * np.sin(np.arange(4000) / 9)).astype(np.int16)
    message = create_message(samples.tolist(), 0.0625, ["audio"], "wav")
    write_file(tmp_path / "training/yes.1.ingestion-a.json", json.dumps(message))
    (tmp_path / "testing").mkdir()
    soundfile.write(tmp_path / "testing/yes.2.ingestion-a.wav", samples, 16000)
    table = read_table(tmp_path)
    assert (table.classes, table.test_files) == (("yes",), (0,))
    assert abs(table.clips[0] - table.clips[1]).max() <= 1


def create_action(name, *lengths):
    axes = (dict.fromkeys("xyz", RAMP.ravel()[:length].tolist()) for length in lengths)
    return {"ID": 1, "name": name, "recordings": [{"ID": 2, "data": data} for data in axes]}


def test_createai_has_a_recording_for_each_gesture(tmp_path):
    actions = [create_action("clap", 47, 50), create_action("new"), create_action("null", 49)]
    table = read_both_ways(write_file(tmp_path / "data-samples.json", json.dumps(actions)))
    assert list_recordings(table) == [("clap", 47), ("clap", 50), ("null", 49)]
    assert (table.features, table.rate_hz) == (("x", "y", "z"), 50)
    assert "no recordings of 'new'" in table.notes[0]
    project = load_project(table.paths[0], Project())
    assert (project.segment_length, project.example_counts) == (50, [2, 1])


def write_sensor_logger(directory, rate_hz=50, platform="android", annotations=""):
    """Write two seconds in which x is the time, with a different delay for each sensor."""
    for index, sensor in enumerate(["Accelerometer", "Gyroscope", "GyroscopeUncalibrated"]):
        times_s = np.arange(2 * rate_hz) / rate_hz + 0.107 * index
        sign = -1 if (platform, index) == ("ios", 0) else 1
        rows = [
            (int(time_s * 1e9), time_s, 3 * sign, 2 * sign, time_s * sign) for time_s in times_s
        ]
        write_file(directory / f"{sensor}.csv", "time,seconds_elapsed,z,y,x\n" + format_rows(rows))
    write_file(directory / "Metadata.csv", f"version,platform\n3,{platform}\n")
    write_file(directory / "Annotation.csv", annotations)
    return directory


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize(
    "names",
    [
        ["run_1-2026-01-01_10-00-00", "run_2-2026-01-01_10-01-00", "walk-2026-01-01_10-02-00"],
        ["run/ann-2026-01-01_10-00-00", "run/bo", "walk/2026-01-01_10-02-00"],
    ],
)
def test_sensor_logger_joins_sensors_by_time(tmp_path, names, is_zipped):
    for name, phone in zip(names, [(50,), (100, "ios"), (50,)], strict=True):
        directory = write_sensor_logger(tmp_path / name, *phone)
        if is_zipped:
            shutil.make_archive(directory, "zip", directory)
            shutil.rmtree(directory)
    table = read_both_ways(tmp_path)
    assert list_recordings(table) == [("run", 94), ("run", 95), ("walk", 94)]
    assert table.features[::3] == ("accelerometer_x", "gyroscope_x") and table.rate_hz == 50
    assert table.rows[:, :3] == pytest.approx(table.rows[:, 3:])
    selected = read_both_ways(tmp_path, columns=["gyroscope_uncalibrated_z"])
    assert np.unique(selected.rows).tolist() == [3]


@pytest.mark.parametrize("is_zipped", [False, True])
def test_sensor_logger_json_is_read_as_its_csv_files(tmp_path, is_zipped):
    for name, platform in ("run-2026-01-01_10-00-00", "ios"), ("walk_1", "android"):
        records = [
            {"sensor": path.stem} | record
            for path in sorted(write_sensor_logger(tmp_path / "csv" / name, 50, platform).iterdir())
            for record in csv.DictReader(path.read_text().splitlines())
        ]
        json_path = write_file(tmp_path / "json" / f"{name}.json", json.dumps(records))
    path = tmp_path / "json"
    table = read_both_ways(shutil.make_archive(path, "zip", path) if is_zipped else path)
    expected = read_table(tmp_path / "csv")
    assert list_recordings(table) == list_recordings(expected)
    assert table.features == expected.features and np.array_equal(table.rows, expected.rows)
    assert read_table(json_path).classes == ("walk",)
    write_file(json_path, json.dumps([records[0] | {"sensor": "../Light"}]))
    with pytest.raises(InputError, match="valid sensor name"):
        read_table(json_path)


def test_several_targets_of_an_export_share_their_rows(tmp_path):
    changes = [
        (f"sensor.{name}", minute * minute + index, f"2026-01-01T00:{minute:02}:{index:02}.000Z")
        for index, name in enumerate("abc")
        for minute in range(20)
    ]
    path = write_file(tmp_path / "h.csv", "entity_id,state,last_changed\n" + format_rows(changes))
    first, second = read_target_tables(path, ["sensor.b", "sensor.c"], regress=True)
    assert first.features == ("sensor.a",) and np.array_equal(first.rows, second.rows)
    directory = write_sensor_logger(tmp_path / "walk")
    targets = ["gyroscope_uncalibrated_x", "gyroscope_uncalibrated_y"]
    tables = read_target_tables(directory, targets, regress=True)
    assert [(table.target, len(table.features)) for table in tables] == [(t, 6) for t in targets]


@pytest.mark.parametrize("trained", [["low"], ["low", "high"]])
def test_label_that_only_testing_has_is_unknown(cli, tmp_path, trained):
    rng, amplitudes = np.random.default_rng(0), {"low": 1, "high": 3, "fault": 30}
    for category, labels in ("training", trained * 12), ("testing", [*trained, "fault", "fault"]):
        for index, label in enumerate(labels):
            message = create_message(rng.normal(0, amplitudes[label], (200, 3)).tolist())
            write_file(
                tmp_path / "export" / category / f"{label}.{index}.json", json.dumps(message)
            )
    for arguments in ("train", "--unknown", "-o", "m.model"), ("check", "m.model"):
        output = cli(*arguments, "export", "--board", "unix").stdout
        assert re.search(r"\n  unknown( +0)+ +2 +100.0%", output), output


def test_sensor_logger_annotations_label_a_recording_with_no_name(tmp_path):
    annotations = "time,seconds_elapsed,text\n1,0.5,sit\n2,1.01,walk\n"
    write_sensor_logger(tmp_path / "2026-01-01_10-00-00", annotations=annotations)
    assert list_recordings(read_both_ways(tmp_path)) == [("sit", 26), ("walk", 49)]


HISTORY = """entity_id,state,last_changed,current_temperature
climate.hall,heat,2026-01-01T00:00:00.000Z,19.5
climate.hall,off,2026-01-01T00:03:00.000Z,21
sensor.co2,400,2026-01-01T00:01:00.000Z
sensor.co2,unavailable,2026-01-01T00:04:00.000Z
sensor.co2,600,2026-01-01T00:05:00.000Z
binary_sensor.door,off,2026-01-01T00:00:00.000Z
binary_sensor.door,on,2026-01-01T00:02:00.000Z
"""


def test_home_assistant_holds_each_state_until_the_next(tmp_path):
    path = write_file(tmp_path / "history.csv", HISTORY)
    with pytest.raises(InputError, match=r"--target .*'sensor\.co2', 'binary_sensor\.door'"):
        read_table(path)
    table = read_both_ways(path, target="climate.hall")
    assert table.rows.tolist() == [[19.5, 400, 0], [19.5, 400, 1], [21, 400, 1], [21, 600, 1]]
    assert list_recordings(table) == [("heat", 2), ("off", 1), ("off", 1)]
    assert "2 of 6 rows" in table.notes[0]
    table = read_both_ways(path, ignore=["climate.hall", "sensor.co2"])
    assert (table.target, table.rows.tolist()) == ("binary_sensor.door", [[19.5], [19.5], [21]])


def write_wide_files(directory, offsets, width=96, delimiter=" ", amplitude=1):
    rng = np.random.default_rng(0)
    for label in ("fault", "normal"):
        phases = np.arange(width) / 4 + rng.uniform(0, 7, (30, 1))
        lines = amplitude * np.sin(phases) + rng.normal(np.resize(offsets, width), 0.1, (30, width))
        write_file(directory / f"{label}.csv", format_rows(lines.round(3), delimiter))
    return directory


@pytest.mark.parametrize(
    ("offsets", "width", "delimiter"), [([0, 0, 2], 96, " "), ([0], 64, ";"), ([0, 2], 64, "\t")]
)
def test_nanoedge_lines_are_windows(tmp_path, offsets, width, delimiter):
    table = read_both_ways(write_wide_files(tmp_path, offsets, width, delimiter))
    assert table.rows.mean(axis=0) == pytest.approx(offsets, abs=0.1)
    length = width // len(offsets)
    assert list_recordings(table) == [("fault", length)] * 30 + [("normal", length)] * 30
    assert read_both_ways(tmp_path, channels=0).rows.shape == (60, width)


def test_nanoedge_asks_for_a_channel_count_that_cannot_be_inferred(tmp_path):
    with pytest.raises(InputError, match="--channels: 3 or 6"):
        read_table(write_wide_files(tmp_path, [0]))
    assert read_both_ways(tmp_path, channels=6).rows.shape == (60 * 16, 6)
    with pytest.raises(InputError, match="no multiple of 5"):
        read_table(tmp_path, channels=5)


@pytest.mark.parametrize("offsets", [[0], np.arange(64) % 23])
def test_wide_table_of_unrelated_inputs_is_not_windows(tmp_path, offsets):
    assert read_table(write_wide_files(tmp_path, offsets, 64, amplitude=0)).rows.shape == (60, 64)


def test_magic_wand_has_a_gesture_between_separators(tmp_path):
    gestures = (f"\n\n -,-,-{end}\n{format_rows(RAMP[:n])}" for n, end in ((12, ""), (20, ",2")))
    write_file(tmp_path / "ring/output_ring_ann.txt", "Script started\n" + "".join(gestures))
    write_file(tmp_path / "negative/output_negative_1.txt", format_rows(RAMP))
    table = read_both_ways(tmp_path)
    assert list_recordings(table) == [("negative", 20), ("ring", 12), ("ring", 20)]
    assert table.lines[20] == 5
    assert read_table(tmp_path / "ring/output_ring_ann.txt").classes == ("ring",)


def write_workbook(path, last_cell=None):
    with xlsxwriter.Workbook(path) as workbook:
        sheet, date_format = workbook.add_worksheet(), workbook.add_format({"num_format": 22})
        workbook.add_worksheet("Other")
        sheet.write("B1", "Greenhouse log")
        sheet.write_row("B3", ["when", "air\ntemp", "double", "state"])
        for row, (value, label) in {3: (1.5, "dry"), 4: (2, "wet, cold"), 6: (4, "dry")}.items():
            sheet.write_row(row, 2, [value, None, label])
            sheet.write_number(row, 1, 46000 + row / 24, date_format)
            sheet.write_formula(row, 3, f"=2*C{row + 1}", None, 2 * value)
        if last_cell:
            sheet.write(*last_cell)
    return path


def test_workbook_is_read_as_its_first_sheet(tmp_path):
    table = read_both_ways(write_workbook(tmp_path / "log.xlsx"))
    assert (table.features, table.left_out) == (("air temp", "double"), {"when": "date"})
    assert (table.rows.tolist(), table.lines.tolist()) == ([[1.5, 3], [2, 4], [4, 8]], [4, 5, 7])
    assert table.classes == ("dry", "wet, cold")


@pytest.mark.parametrize(
    ("last_cell", "message"),
    [(("XFD1048576", 1), "the limit is"), (("D5", "=1/0", None, "#DIV/0!"), r"line 5.*#DIV/0!")],
)
def test_invalid_workbook_is_rejected(tmp_path, last_cell, message):
    with pytest.raises(InputError, match=message):
        read_table(write_workbook(tmp_path / "log.xlsx", last_cell))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", json.dumps(create_message([[1, 2, 3]]))[:-9], "not a valid Edge Impulse"),
        ("a.json", json.dumps(create_message([[1, 2, "x"]])), r"values\[0\]\[2\]"),
        ("a.json", json.dumps(create_message([[1, 2, 3], [1]])), "each of its 3 sensors"),
        ("a.json", json.dumps(create_message([[1, 2, np.nan]])), "not a finite number"),
        ("a.json", '[{"recordings": ' + "[" * 500_000, "not a valid CreateAI"),
        ("a.json", json.dumps([create_action("a", 0)]), "equally many"),
        ("a.cbor", cbor2.dumps(create_message([[1, 2, 3]]))[:-2], "not a valid Edge Impulse"),
        ("a.csv", HISTORY + "sensor.co2,5", "line 9: expected an entity"),
        ("a.zip", "PK\x03\x04", "Cannot unpack"),
        ("a.xlsx", "a,b\n1,2\n", "Cannot unpack"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_damaged_export_is_rejected(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_table(write_file(tmp_path / name, content))


def test_archive_is_bounded_and_errors_name_its_member(tmp_path, monkeypatch):
    with zipfile.ZipFile(path := tmp_path / "data.zip", "w") as archive:
        archive.writestr("on.csv", "a\n1.5\n2.5\n-\n")
    with pytest.raises(InputError, match=r"data\.zip.on\.csv, line 4"):
        read_table(path)
    monkeypatch.setattr("pinceptron.tables.archives.MAX_ARCHIVE_BYTES", 10)
    with pytest.raises(InputError, match="the limits are"):
        read_table(path)


@pytest.mark.parametrize(
    ("names", "classes", "test_files"),
    [
        (["test/a.1.csv", "train/a.1.csv", "train/b.1.csv"], ("a", "b"), (0,)),
        (["Testing/a/1.csv", "Training/a/1.csv", "val/b/1.csv"], ("a", "b"), (0,)),
        (["a/test/1.csv", "a/train/1.csv", "b/train/1.csv", "b/val/1.csv"], ("a", "b"), (0, 3)),
        (["bus/1.csv", "train/1.csv"], ("bus", "train"), ()),
    ],
)
def test_train_and_test_directories_are_a_split(tmp_path, names, classes, test_files):
    for name in names:
        write_file(tmp_path / name, "v\n1.5\n2.5\n")
    table = read_both_ways(tmp_path)
    assert (table.classes, table.test_files) == (classes, test_files)


def test_class_that_only_the_test_directory_has_is_an_error(tmp_path):
    for name in ("train/a.csv", "train/b.csv", "test/c.csv"):
        write_file(tmp_path / name, "v\n1.5\n2.5\n")
    with pytest.raises(InputError, match="Only the test directory has examples of 'c'"):
        hold_out(read_table(tmp_path), None, 0, "row")
