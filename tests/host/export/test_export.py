"""An exported module predicts exactly as its model does, and no other file is changed."""

import json
from functools import partial
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinceptron import Model, Table, samples
from pinceptron.boards.repl import RawRepl
from pinceptron.boards.unix.board import UnixBoard
from pinceptron.errors import BoardError, CrossCheckError, InputError, RemoteError
from pinceptron.export import export, macros
from pinceptron.export.backends import BACKENDS, SIGNATURE, Artifact, Backend
from pinceptron.toolchain.codegen.kernels import TARGETS
from pinceptron.training.train import train
from pinceptron.unknown import Caution
from pinceptron_device.core.formats import WEIGHT_LIMIT
from pinceptron_device.window import Window
from support.network_cases import configs, generate_values


@pytest.fixture
def bare_board(unix_storage):
    """A board without the device package."""
    with UnixBoard() as board:
        yield board


@pytest.fixture
def load_export(bare_board):
    """A function that exports a model to `bare_board`, imports it as `m`, and returns `run`."""

    def load(model, file_name="m.mpy"):
        export(model, bare_board.storage / file_name, arch="x64")
        repl = RawRepl(bare_board)
        repl.soft_reset()
        repl.run("import m\nfrom array import array")
        return repl.run

    return load


def create_random_model(kind="logistic", inputs=3, **options):
    model = Model.create(kind, inputs, ranges=(0, 4000), **options)
    model.weights = np.random.default_rng(0).integers(-(1 << 25), 1 << 25, len(model.weights))
    return model


def generate_integer_rows(row_count, column_count):
    return np.random.default_rng(1).integers(0, 4000, (row_count, column_count)).tolist()


@settings(max_examples=25)
@given(configs(), st.integers(0, 999), st.sampled_from([".mpy", ".py"]))
def test_every_learner_passes_its_cross_check(unix_connection, tmp_path, config, seed, suffix):
    model = Model.create(config.kind, config.inputs, ranges=(-3.5, 900), **config.options)
    model.weights = generate_values(np.random.default_rng(seed), WEIGHT_LIMIT, config.weight_count)
    assert export(model, tmp_path / f"m{suffix}", board=unix_connection).checked_row_count > 0


@pytest.mark.parametrize(
    "options",
    [{"threshold": 0.9}, {"classes": ["a", 7, "c"]}, {"kind": "adaline", "regress": True}],
)
def test_predict_accepts_arrays_lists_and_floats(load_export, options):
    model, rows = create_random_model(**options), generate_integer_rows(60, 3)
    run, expected = load_export(model), model.predict(rows).tolist()
    assert len(set(expected)) > 1
    for argument in ("r", "array('H', r)", "array('i', r)"):
        assert run(f"result = [m.predict({argument}) for r in {rows}]") == pytest.approx(expected)
    floats = (np.array(rows) + 0.37).tolist()
    expected_for_floats = model.predict(floats).tolist()
    assert run(f"result = list(map(m.predict, {floats}))") == pytest.approx(expected_for_floats)
    two_steps = f"scaled = [m.scale(r) for r in {rows}]\nresult = list(map(m.classify, scaled))"
    assert run(two_steps) == pytest.approx(expected)


def test_weights_that_nearly_cancel_keep_their_precision(load_export):
    """Quantized to 8 bits, the last two weights would vanish beside the first two."""
    model = Model.create("perceptron", 4, weights=[0, 31.9, -31.9, 0.001, -0.001])
    rows = [[same, same, a, b] for same in (-7, 7) for a in range(-3, 3) for b in range(-3, 3)]
    expected = model.predict(rows).tolist()
    assert expected == [int(a >= b) for _, _, a, b in rows]
    assert load_export(model)(f"result = [m.predict(r) for r in {rows}]") == expected


def test_a_softmax_tie_among_64_classes_goes_to_the_first(load_export):
    model = Model.create("logistic", 1, classes=64, weights=[-1 / 1024, 0] + [0, 0] * 63)
    assert load_export(model)("result = m.predict([0])") == model.predict([[0]])[0] == 0


def test_predict_and_classify_allocate_nothing(load_export):
    program = """import micropython
def compare_with_heap_locked(readings):
    inputs = m.scale(readings)
    micropython.heap_lock()
    is_equal = m.predict(readings) == m.classify(inputs)
    micropython.heap_unlock()
    return is_equal
result = compare_with_heap_locked(array('H', [1, 2, 3]))"""
    assert load_export(create_random_model("mlp", classes=3, activation="sigmoid"))(program)


@pytest.mark.parametrize(
    "call",
    [
        "m.predict([1, 2])",
        "m.predict([1, 2, float('nan')])",
        "m.classify([1, 2, 3])",
        "m.classify(12345678)",
        "m.classify(bytes(6))",
        "m.classify(array('h', [1, 2]))",
        "m.classify(array('b', [1, 2, 3]))",
        "m.classify(array('i', [1, 2, 3]))",
        "m.classify(array('H', [1, 2, 4000]))",
        "x = m.scale([1, 2, 3]); m.classify(x); x.append(0); m.classify(x)",
        "x = m.scale([1, 2, 3]); x[1:] = array('h'); m.classify(x)",
        "x = m.scale([1, 2, 3]); x[2] = -3000; m.classify(x)",
    ],
)
def test_invalid_arguments_raise_value_error(load_export, call):
    with pytest.raises(RemoteError, match="ValueError"):
        load_export(create_random_model())(call)


@pytest.mark.parametrize("call", ["m.predict(row)", "m.classify(m.scale(row))"])
def test_concurrent_calls_predict_correctly_or_raise(load_export, call):
    model = create_random_model("mlp", classes=3)
    rows = (np.array(generate_integer_rows(60, 3)) + 0.5).tolist()
    row_by_label = dict(zip(model.predict(rows).tolist(), rows, strict=True))
    program = f"""import _thread, time
outcomes, finished = {{True: 0, False: 0}}, []
def run_thread(label, row):
    for _ in range(3000):
        try:
            outcomes[{call} == label] = 1
        except RuntimeError:
            pass
    finished.append(label)
for arguments in {list(row_by_label.items())}:
    _thread.start_new_thread(run_thread, arguments)
while len(finished) < {len(row_by_label)}:
    time.sleep_ms(1)
result = outcomes[True], outcomes[False]"""
    assert len(row_by_label) > 1
    assert load_export(model)(program) == [1, 0]


@pytest.mark.parametrize("file_name", ["m.mpy", "m.py"])
def test_column_and_class_names_are_escaped(load_export, file_name):
    names = ['"""\nraise OSError\n"""', "int16(x) {answer} %s \\", "\n_memory = ...\n", "é\0😀'"]
    model = create_random_model(inputs=names, classes=list(np.array(names)))
    columns, labels = load_export(model, file_name)("result = m.COLUMNS, m.LABELS")
    assert (tuple(columns), labels) == (model.features, names)


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (["circle", "lift", "shake"], {}),
        (["circle", "lift", "shake"], {"model": "mlp", "unknown": Caution(3, 0.9)}),
        (["push", "pull"], {"model": "logistic", "unknown": Caution(3, 0.9)}),
        (["circle"], {"unknown": True}),
    ],
)
def test_complete_and_streamed_windows_match_the_model(
    unix_connection, load_export, names, options
):
    training = samples.make_gestures(names, 10, 20)
    test = samples.make_gestures(count=4, length=20, seed=1)
    model = train(training, unix_connection, window=Window(3, 20), epochs=5, **options).model
    windows = test.rows.astype(int).reshape(-1, 20, 3).tolist()
    run, expected = load_export(model), model.predict(windows).tolist()
    assert set(expected) >= {names[0], "unknown" if options else names[1]}
    with pytest.raises(RemoteError, match="needs 19 more readings"):
        run("m.add([1, 2, 3]); m.decide()")
    assert run(f"result = [m.classify(m.scale(w)) for w in {windows}]") == expected
    assert run(f"result = [list(map(m.add, w)) and m.decide() for w in {windows}]") == expected


def test_only_the_kernels_of_a_windows_features_are_linked(unix_connection, tmp_path):
    window = Window(3, 20, features=["minimum", "correlation"])
    model = train(samples.make_gestures(length=20), unix_connection, window=window, epochs=1).model
    source = export(model, tmp_path / "m.py", ram_kb=150).path.read_text()
    kernels = "def minimum(", "class Correlation", "def maximum(", "def shape(", "class Spectrum"
    assert [kernel for kernel in kernels if kernel in source] == list(kernels[:2])


@pytest.mark.parametrize("class_count", [2, 3])
def test_outliers_and_low_confidence_inputs_are_both_rejected(
    unix_connection, load_export, class_count
):
    random = np.random.default_rng(0)
    labels = np.arange(90) % class_count
    table = Table.from_arrays(random.normal(100 * labels[:, None], 30, (90, 1)).round(), labels)
    model = train(table, unix_connection, model="logistic", unknown=Caution(1, 0.7)).model
    rows = [[reading] for reading in range(-300, 500, 2)]
    expected = model.predict(rows).tolist()
    assert [label for label, _ in groupby(expected)][:4] == ["unknown", 0, "unknown", 1]
    assert load_export(model)(f"result = [m.predict(r) for r in {rows}]") == expected


@pytest.mark.parametrize("arch", TARGETS)
def test_a_window_with_sigmoid_and_novelty_runs_on_each_chip(
    unix_connection, tmp_path, arch, emulated_board
):
    table = samples.make_gestures(["circle", "lift", "shake"], 6, 8, axes=1)
    options = {"hidden": 3, "activation": "sigmoid", "unknown": Caution(9, 0.4), "epochs": 30}
    window = Window(1, 8, features=["mean", "spread", "change"])
    model = train(table, unix_connection, model="mlp", window=window, **options).model
    list_files = partial(RawRepl(emulated_board).run, "import os\nresult = os.listdir()")
    RawRepl(emulated_board).soft_reset()
    file_names = list_files()
    result = export(model, tmp_path / "wand.mpy", table=table, board=emulated_board)
    assert (result.arch, list_files()) == (arch, file_names)
    assert result.score_after.accuracy == result.score_before.accuracy > 0.4


@pytest.mark.parametrize(
    ("template", "correct", "faulty"),
    [
        ("network.py", "> int32", "< int32"),
        ("classify.py", "predictions[result]", "LABELS[0]"),
        ("rows/viper.py", "scale(table, readings, address_of(readings), inputs) or", "0 and"),
        ("network.py", "else _memory", "else _undefined"),
    ],
)
def test_a_module_that_fails_its_cross_check_is_not_written(
    bare_board, tmp_path, monkeypatch, template, correct, faulty
):
    read_template = macros.read_template

    def read_faulty_template(name):
        text = read_template(name)
        return text.replace(correct, faulty) if name == template else text

    monkeypatch.setattr(macros, "read_template", read_faulty_template)
    model = Model.create("mlp", 2, ranges=[(0, 50), (-9000, 0)], classes=9)
    (bare_board.storage / "main.py").write_text("user_code = 1")
    with pytest.raises(CrossCheckError):
        export(model, tmp_path / "m.mpy", board=bare_board)
    assert not (tmp_path / "m.mpy").exists()
    assert [path.name for path in bare_board.storage.iterdir()] == ["main.py"]


def test_a_module_too_large_to_import_is_rejected(unix_storage, tmp_path):
    model, path = create_random_model(inputs=800, classes=40), tmp_path / "m.mpy"
    with pytest.raises(InputError, match=r"RAM.*--ram"):
        export(model, path, arch="xtensawin")
    with UnixBoard(heap="200K") as board, pytest.raises(BoardError, match="MemoryError"):
        export(model, path, board=board, ram_kb=999)
    assert not path.exists()
    assert export(model, path, arch="xtensawin", ram_kb=999).size_bytes == path.stat().st_size


@pytest.mark.parametrize(
    ("file_name", "arch", "message"),
    [
        ("m.bin", "x64", "End its name"),
        ("my-model.mpy", "x64", "could not import"),
        ("array.py", None, "could not import"),
        ("esp32.py", None, "could not import"),
        ("m.mpy", None, "--arch"),
        ("m.py", "z80", "Unknown architecture"),
        ("user.py", None, "not an exported model"),
    ],
)
def test_an_invalid_request_is_rejected_and_writes_nothing(tmp_path, file_name, arch, message):
    (tmp_path / "user.py").write_text("# made for pinceptron export")
    with pytest.raises(InputError, match=message):
        export(create_random_model(), tmp_path / file_name, arch=arch)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["# made for pinceptron export"]


def test_a_section_from_a_later_version_is_rejected(tmp_path):
    model = create_random_model()
    model.sections[b"NEXT"] = b"?"
    with pytest.raises(InputError, match="NEXT"):
        export(Model.from_bytes(model.to_bytes()), tmp_path / "m.py")


def test_a_row_in_the_table_adds_a_back_end(tmp_path, monkeypatch):
    class TitleBackend(Backend):
        def check_request(self, *, has_board):
            pass

        def generate(self, frozen):
            return Artifact(f"{SIGNATURE} {frozen.title}".encode(), ram_bytes=0)

    monkeypatch.setitem(BACKENDS, (".txt", None), TitleBackend)
    for kind in "logistic", "adaline":  # the second export overwrites the first
        path = export(create_random_model(kind), tmp_path / "m.txt").path
        assert path.read_text() == f"{SIGNATURE} {kind} 3-1"


def test_the_command_reports_size_accuracy_and_cross_check(cli, tmp_path):
    model = create_random_model(inputs=["a", "b"], classes=["low", "high"])
    model.target = "level"
    model.save(tmp_path / "m.model")
    rows = generate_integer_rows(50, 2)
    (tmp_path / "d.csv").write_text("\n".join(["a,b,level", *(f"{a},{b},low" for a, b in rows)]))
    accuracy = (model.predict(rows) == "low").mean()

    (tmp_path / "my files").mkdir()
    command = "export", "m.model", "d.csv", "-o", "my files/m.mpy"
    text = cli(*command, "--arch", "rv32imc").stdout
    assert f"{(tmp_path / 'my files/m.mpy').stat().st_size:,} bytes" in text
    assert "mpremote cp 'my files/m.mpy' :" in text
    assert text.count(f"{accuracy:.2%}") == 2 and "Cross-check" not in text
    result = json.loads(cli(*command, "--board", "unix", "--json").stdout)
    assert [result[key] for key in ("arch", "bit_exact", "accuracy_after")] == [
        "x64",
        True,
        accuracy,
    ]
    assert "unix is x64" in cli(*command, "--board", "unix", "--arch", "armv6m", status=2).stderr
