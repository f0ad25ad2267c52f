"""No input or class is dropped, or split in two, because of its name alone."""

import numpy as np
import pytest

from pinceptron.tables import read_table


def read_text(tmp_path, text, **options):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    return read_table(tmp_path / "a.csv", **options)


@pytest.mark.parametrize("missing", [(), ["NaN"]])
def test_sodium_is_a_label(tmp_path, missing):
    assert read_text(tmp_path, "mv,label\n1,K\n2,Na\n", missing=missing).classes == ("K", "Na")


def test_directory_named_null_is_a_class(tmp_path):
    for label in ("null", "wave"):
        (tmp_path / f"{label}.csv").write_text("a\n1.5\n2.5\n")
    assert read_table(tmp_path).classes == ("null", "wave")


@pytest.mark.parametrize(
    ("scale", "offset", "is_sorted", "is_input"),
    [
        (5, -100, False, True),
        (9, 0, False, True),
        (1, 1, False, False),
        (9, 0, True, False),
        (977, 800_000, False, False),
    ],
)
def test_id_column_is_dropped_only_if_its_values_agree(
    tmp_path, scale, offset, is_sorted, is_input
):
    indices = np.arange(40) if is_sorted else np.random.default_rng(0).permutation(40)
    rows = "".join(f"{i * scale + offset},{i % 7},{'ab'[i % 2]}\n" for i in indices)
    table = read_text(tmp_path, "id,iq,label\n" + rows)
    assert table.features == (("id", "iq") if is_input else ("iq",))
    assert any("identifier" in note for note in table.notes) == is_input


def test_width_and_final_punctuation_do_not_split_a_class(tmp_path):
    full_width = "".join(chr(ord(letter) + 0xFEE0) for letter in "empty")
    labels = ["empty", "empty", "empty.", full_width, "A+", "A-", ".", ".."]
    table = read_text(tmp_path, "a,label\n" + "".join(f"1,{label}\n" for label in labels))
    assert table.classes == (".", "..", "A+", "A-", "empty")
    assert "'empty.'" in table.notes[0]


def test_file_named_as_a_document_is_data_if_it_starts_like_the_others(tmp_path):
    for name in ("copying.1.csv", "idle.1.csv", "readme.csv"):
        (tmp_path / name).write_text("amps\n1.5\n2.5\n")
    (tmp_path / "labels.csv").write_text("file,label\nidle.1.csv,1\n")
    table = read_table(tmp_path)
    assert table.classes == ("copying", "idle", "readme")
    assert "'labels.csv'" in table.notes[0]


def test_columns_selects_and_orders_the_inputs(tmp_path):
    text = "index,a,who,b,label\n1,5,ann,7,on\n2,6,bo,8,off\n"
    table = read_text(tmp_path, text, columns=["B", "1"])
    assert (table.features, table.rows.tolist()) == (("b", "index"), [[7, 1], [8, 2]])
    assert table.left_out == dict.fromkeys(["a", "who"], "not in --columns")
