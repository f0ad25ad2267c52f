"""Directories of data files, and the origin and timing of a table's rows."""

import pytest

from pinceptron.errors import InputError
from pinceptron.tables import read_matching, read_table

CSV_TEXT = "a,b\n1.5,20\n2.5,30\n"
MODEL_COLUMNS = {"features": ("a", "b"), "target": None, "classes": ("coffee", "tea")}


@pytest.fixture
def write_files(tmp_path):
    def write_files(files):
        files = files if isinstance(files, dict) else dict.fromkeys(files, CSV_TEXT)
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path

    return write_files


def get_file_labels(table):
    return [table.classes[index] for index in table.targets[::2]]


@pytest.mark.parametrize(
    "names",
    [
        ["coffee/1.csv", "coffee/2.csv", "tea/green.1.csv"],
        ["kitchen/coffee/1.csv", "office/coffee/1.csv", "office/tea/1.CSV"],
        ["coffee.3f2a.csv", "coffee.77.tsv", "tea.csv"],
    ],
)
def test_directory_and_file_names_give_the_labels(write_files, names):
    path = write_files(names)
    for table in (read_table(path), read_matching(path, **MODEL_COLUMNS)):
        assert (table.features, table.target) == (("a", "b"), None)
        assert get_file_labels(table) == ["coffee", "coffee", "tea"]
        assert table.paths == tuple(path / name for name in names)


def test_non_data_files_are_skipped(write_files):
    non_data_names = [".DS_Store", "tea/._1.csv", ".git/x.csv", "__MACOSX/tea/1.csv", "tea/~$1.csv"]
    non_data_names += ["README.txt", "LICENSE", "tea/notes.txt", "tea/photo.jpg", "tea/sheet.xlsx"]
    non_data_names += ["about.txt", "metadata.csv"]
    path = write_files(
        dict.fromkeys(non_data_names, "words") | {"tea/1.csv": CSV_TEXT, "tea/2.csv": ""}
    )
    table = read_table(path)
    assert table.paths == (path / "tea/1.csv",)
    assert "2.csv" in table.notes[0]
    assert "sheet.xlsx" in table.notes[0]
    assert "README" not in table.notes[0]


def test_text_files_are_read_if_there_is_no_csv(write_files):
    path = write_files({"tea/LOG1.TXT": CSV_TEXT, "README.txt": "Logs of 2 teas"})
    assert get_file_labels(read_table(path)) == ["tea"]


def test_subdirectories_label_short_files_of_binary_inputs(write_files):
    text = "time,pin2,pin3\n0,0,1\n5,1,1\n9,1,0\n14,0,0\n"
    table = read_table(write_files(dict.fromkeys(["up/1.csv", "down/1.csv"], text)))
    assert (table.features, table.classes) == (("pin2", "pin3"), ("down", "up"))


def test_directory_without_data_lists_its_files(write_files):
    with pytest.raises(InputError, match=r"no data files, only 'a\.docx'"):
        read_table(write_files(["a.docx"]))


def test_symlink_cycle_is_followed_once(write_files):
    path = write_files(["tea/1.csv"])
    (path / "tea/loop").symlink_to(path)
    assert len(read_table(path).paths) == 1


@pytest.mark.parametrize("text", ["a,b,kind\n1,2,on\n3,4,off\n", "a,b,label\n1,2,7\n3,4,8\n"])
def test_label_column_takes_precedence_over_file_names(write_files, text):
    path = write_files({"person10.csv": text, "person2.csv": text})
    table = read_table(path)
    assert (table.features, len(table.classes)) == (("a", "b"), 2)
    assert [file_path.stem for file_path in table.paths] == ["person2", "person10"]
    matched = read_matching(path, features=("a", "b"), target=table.target, classes=table.classes)
    assert matched.targets.tolist() == table.targets.tolist()


def test_last_column_of_class_codes_is_ambiguous(write_files):
    path = write_files(dict.fromkeys(["monday.csv", "tuesday.csv"], "a,busy\n1.5,0\n2.5,1\n"))
    with pytest.raises(InputError, match="--label-from-name or --target 2"):
        read_table(path)
    assert read_table(path, target="busy").classes == ("0", "1")
    assert read_table(path, label_from_name=True).classes == ("monday", "tuesday")


def test_numeric_file_names_are_regression_targets(write_files):
    path = write_files(["by_name/2.5.csv", "by_name/100.csv", "by_column/monday.csv"])
    assert read_table(path / "by_name", regress=True).targets.tolist() == [2.5, 2.5, 100, 100]
    assert read_table(path / "by_column", regress=True).targets.tolist() == [20, 30]


def test_numbered_files_are_labelled_by_their_directory(write_files):
    path = write_files(["coffee/0001.csv", "coffee/0002.csv", "tea/0001.csv"])
    assert get_file_labels(read_table([path / "coffee", path / "tea"])) == [
        "coffee",
        "coffee",
        "tea",
    ]


@pytest.mark.parametrize("relative_path", ["tea", "tea/green.1.csv"])
def test_subset_of_a_training_directory_keeps_its_labels(write_files, relative_path):
    path = write_files({"tea/green.1.csv": "a,b,ignored\n1,2,3\n4,5,6\n"})
    assert get_file_labels(read_matching(path / relative_path, **MODEL_COLUMNS)) == ["tea"]


def test_unknown_class_directory_can_be_predicted_but_not_checked(write_files):
    path = write_files(["cocoa/1.csv"])
    assert len(read_matching(path, **MODEL_COLUMNS, labelled=False).rows) == 2
    assert read_matching(path, **MODEL_COLUMNS, new_classes=True).classes == ("cocoa",)
    with pytest.raises(InputError, match="'cocoa' was not seen in training"):
        read_matching(path, **MODEL_COLUMNS)


def test_rows_keep_their_line_numbers(write_files):
    table = read_table(write_files({"tea.csv": "Title here\na,b\n1.5,20\n\n2.5,30\n3.5,40\n"}))
    assert table.lines.tolist() == [3, 5, 6]
    assert table.take([2, 0]).lines.tolist() == [6, 3]


def make_log(name, get_time):
    return f"{name},a,label\n" + "".join(f"{get_time(i)},{i % 7},on\n" for i in range(150))


@pytest.mark.parametrize(
    ("text", "timed", "rate_hz"),
    [
        (make_log("millis", lambda i: 20 * i), True, 50),
        (make_log("millis", lambda i: int(2.5 * i)), True, 400),
        (make_log("ticks_us", lambda i: 500 * i + 10**7 * (i > 70)), True, 2000),
        (make_log("Time (s)", lambda i: i / 8), True, 8),
        (make_log("timestamp", lambda i: 250 * i), True, None),
        (make_log("timestamp", lambda i: 1_700_000_000_000 + 250 * i), True, 4),
        (make_log("timestamp", lambda i: i * 37 % 150), False, None),
        (make_log("at", lambda i: f"2026-05-01T10:00:{i // 10:02}Z"), True, 10),
        (make_log("at", lambda i: f"8:{59 - i // 30}:{58 - i % 30 * 2}"), True, 0.5),
        (make_log("at", lambda i: f"{i % 28 + 1}/{i // 28 + 1}/2026"), True, 1 / 86400),
        (make_log("b", lambda i: i % 3), False, None),
        ("# rate: 62.5 Hz\n" + make_log("b", lambda i: i % 3), True, 62.5),
        ("# rate: 50 Hz\nadc26\n512\n498\n# rate: 50 Hz\n500\n", True, 50),
        ("# rate: 50 Hz\nadc26\n512\n498\n# rate: 100 Hz\n500\n", True, None),
    ],
    ids=lambda value: str(value)[:24],
)
def test_chronological_order_and_rate_are_detected(write_files, text, timed, rate_hz):
    table = read_table(write_files({"on.csv": text}))
    assert (table.timed, table.rate_hz) == (timed, rate_hz and pytest.approx(rate_hz, rel=0.005))
    assert not any("skipped" in note for note in table.notes)


def test_files_with_different_rates_have_no_common_rate(write_files):
    path = write_files(
        {"a.csv": "# rate: 50 Hz\n" + CSV_TEXT, "b.csv": "# rate: 60 Hz\n" + CSV_TEXT}
    )
    assert read_table(path).rate_hz is None


def test_duplicate_training_file_is_read_once(write_files):
    directory = write_files(["coffee/1.csv", "tea/1.csv"])
    table = read_table([directory, directory / "tea/../tea"])
    assert get_file_labels(table) == ["coffee", "tea"]
    assert "more than once" in table.notes[0]


def test_audio_files_are_rejected_for_tabular_inputs(write_files):
    with pytest.raises(InputError, match="is a sound, but the inputs are 'a', 'b'"):
        read_matching(write_files(["tea/1.wav"]), **MODEL_COLUMNS)
