"""The C header and the plain module match the exact reference, for every type of model."""

import inspect
import re
import runpy
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from pinceptron import Model, Table, samples, train
from pinceptron.errors import InputError
from pinceptron.export import export
from pinceptron.export.fixed_point import choose_fraction_bits
from pinceptron.export.frozen_model import FrozenModel
from pinceptron.pipeline.scaling import Scaling
from pinceptron.unknown import Caution
from pinceptron_device.core.formats import INPUT_LIMIT, WEIGHT_LIMIT
from pinceptron_device.scaling.scale_format import scale_exactly
from pinceptron_device.window import FEATURES, Window
from support.export_ram import check_header_ram, check_module_ram

WARNING_FLAGS = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
SANITIZER_FLAGS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
C_MAIN = r"""#include <stdio.h>
#include "frozen.h"
int main(void) {
    static float floats[SIZE];
    static int32_t integers[SIZE];
    while (fread(floats, sizeof floats, 1, stdin) && fread(integers, sizeof integers, 1, stdin)) {
        printf("%.9g ", (double)frozen_predict(floats));
        printf("%.9g\n", (double)frozen_predict_int(integers) * UNIT);
    }
    return 0;
}
"""


def generate_mixed_scale_rows(count, class_count):
    """Return rows and labels, with columns that are offset, tiny, huge, binary or log-normal."""
    random, labels = np.random.default_rng(0), np.arange(count) % class_count
    normal = random.normal(size=(class_count, 11))[labels] + random.normal(size=(count, 11))
    rows = normal * [3, 100, 1e-6, 3e8, 40, 1, 1, 9, 9, 9, 9] + [-50, 2e4, *[0] * 9]
    rows[:, 5], rows[:, 6] = normal[:, 5] > 0, 10 ** (2 + normal[:, 6] * 1.5)
    return rows, labels


def create_class_table(count):
    return Table.from_arrays(*generate_mixed_scale_rows(120, count))


def create_regression_table():
    rows, _ = generate_mixed_scale_rows(120, 3)
    return Table.from_arrays(rows, 700 + rows[:, 0] * 0.03, regress=True)


GESTURES = samples.make_gestures(["circle", "push", "shake"], count=6, length=32)
TRAINING_CASES = {
    "perceptron": (create_class_table(2), {"model": "perceptron"}),
    "adaline": (create_class_table(5), {"model": "adaline"}),
    "logistic": (
        create_class_table(2),
        {"model": "logistic", "threshold": 0.3, "unknown": Caution(1, 0.6)},
    ),
    "softmax": (create_class_table(4), {"model": "logistic", "unknown": Caution(0.8, 0.7)}),
    "relu": (create_class_table(3), {"model": "mlp", "hidden": [9, 5]}),
    "sigmoid": (create_class_table(3), {"model": "mlp", "hidden": [7], "activation": "sigmoid"}),
    "regression": (create_regression_table(), {"model": "mlp", "hidden": [3]}),
    "formula": (create_regression_table(), {"model": "adaline"}),
    "window": (GESTURES, {"model": "logistic", "window": Window(3, 32, features=FEATURES)}),
    "detector": (
        samples.make_gestures(["shake"], count=9, length=32),
        {"window": Window(3, 32), "unknown": True},
    ),
}


@pytest.fixture(scope="module", params=TRAINING_CASES)
def case(request, unix_connection):
    """A model, and examples from typical to extreme that fit 32-bit floats."""
    table, options = TRAINING_CASES[request.param]
    model = train(table, unix_connection, epochs=4, holdout=0, **options).model
    rows = (GESTURES if model.feature_extractor.config else table).rows
    rows = rows.reshape(-1, model.feature_extractor.length, rows.shape[1])
    extreme = [rows[:4] * factor for factor in (0, -1, 1e-40, 30, -1e25)]
    rows = np.concatenate([rows, *extreme]).astype(np.float32).astype(float)
    return model, rows if model.feature_extractor.config else rows[:, 0]


def to_int32(rows):
    return rows.round().clip(-(2**31), 2**31 - 1).astype(np.int32)


def require_compiler(compiler):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    return compiler


def compile_program(model, directory, compiler, *options, main=C_MAIN):
    export(model, directory / "frozen.h")
    (directory / "main.c").write_text(main)
    sizes = [f"-DSIZE={model.feature_extractor.length * len(model.columns)}"]
    sizes.append(f"-DUNIT={1 if model.labels else 'frozen_UNIT'}")
    command = [require_compiler(compiler), *WARNING_FLAGS, *sizes, *options, "main.c", "-o", "main"]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert not process.returncode, process.stderr
    return directory / "main"


def run_program(program, rows):
    """Return the outputs of C_MAIN with their readings: for `rows` as floats, and as integers."""
    stdin = b"".join(row.astype("<f4").tobytes() + to_int32(row).tobytes() for row in rows)
    stdout = subprocess.run([program], input=stdin, capture_output=True, check=True).stdout
    outputs = np.array(stdout.split(), float).reshape(-1, 2).T
    return list(zip(outputs, (rows, to_int32(rows)), strict=True))


def test_the_header_matches_the_reference(case, tmp_path):
    model, rows = case
    program = compile_program(model, tmp_path, "gcc", "-std=c99", *SANITIZER_FLAGS)
    results = run_program(program, rows)
    for actual, inputs in results:
        expected = model.predict_raw(model.examples(inputs).rows)
        if model.labels:
            assert actual.tolist() == expected.tolist()
        else:
            actual[actual < -2e3] = np.nan  # NO_INT_ANSWER
            values = model.decode_predictions(expected)
            assert actual == pytest.approx(values, rel=3e-7, nan_ok=True)
    assert len(set(results[0][0])) > 1


def test_fixed_point_readings_and_the_confidence_match_a_board(case, tmp_path, unix_connection):
    model, rows = case[0], case[1][:6]
    if not model.labels:
        pytest.skip("test_export_regression.py covers these")
    bits = np.array(choose_fraction_bits(model))
    main = C_MAIN.replace("frozen_predict(floats)", "frozen_predict_fixed(integers)")
    main = main.replace("frozen_predict_int(integers)", "frozen_confidence()")
    program = compile_program(model, tmp_path, "gcc", "-std=c99", main=main)
    (answers, _), (confidences, fixed) = run_program(program, rows * 2.0**bits)
    assert answers.tolist() == model.predict_raw(model.examples(rows).rows).tolist()
    source = f"""from io import BytesIO
from pinceptron_device.loader import read_model
model, result = read_model(BytesIO(data)), []
for example in {(fixed / 2.0**bits).tolist()}:
    model.predict(example)
    result.append(model.confidence())
"""
    assert confidences.tolist() == unix_connection.repl.run(source, model.to_bytes())


@pytest.mark.parametrize("width", [1, 8, 14, 47])
def test_the_header_computes_exact_sums_up_to_saturation(tmp_path, width):
    random = np.random.default_rng(width)
    centres = random.integers(-(2**31), 2**31, width) >> random.integers(0, 32, width)
    gains, shifts = random.integers(1, 257, width), random.integers(-9, 24, width)
    columns = [
        (gain, shift, scale_exactly((gain, shift, 0), centre))
        for gain, shift, centre in np.column_stack([gains, shifts, centres]).tolist()
    ]
    model = replace(Model.create("perceptron", width), scaling=Scaling(columns))
    model.weights = random.choice([-WEIGHT_LIMIT, WEIGHT_LIMIT], width + 1)
    extreme = np.sign(model.weights[1:]) * [[-1e12], [1e12]]
    inputs = [*extreme, *random.integers(-2 * INPUT_LIMIT, 2 * INPUT_LIMIT, (300, width)) / 2]
    inputs += [np.full(width, sign * (INPUT_LIMIT + 0.5)) for sign in (-1, 1)]
    rows = centres + np.array(inputs) * 2.0**shifts / gains
    frozen = FrozenModel(model)
    main = re.sub(r"(frozen_predict\w*\(\w+\))", r"(\1, frozen_memory[OUTPUT])", C_MAIN)
    options = "-std=c99", f"-DOUTPUT={frozen.output_index}", *SANITIZER_FLAGS
    program = compile_program(model, tmp_path, "gcc", *options, main=main)
    for actual, readings in run_program(program, rows.astype(np.float32).astype(float)):
        factors = frozen.network.layers[0][0] >> 12
        expected = (model.scale_inputs(readings) @ factors[1:] + (factors[0] << 8)) >> 10
        assert actual.tolist() == expected.tolist()


@pytest.mark.parametrize(
    "compiler", [("g++", "-std=c++11", "-xc++"), ("avr-gcc", "-std=c99", "-mmcu=atmega2560")]
)
def test_the_header_compiles_as_cpp_and_with_a_16_bit_int(case, tmp_path, compiler):
    assert compile_program(case[0], tmp_path, *compiler, "-c").stat().st_size


def test_the_reported_ram_is_what_the_compilers_allocate(case, tmp_path):
    calls = "frozen_predict(input) + frozen_predict_int(input)"
    calls += " + frozen_confidence()" * bool(case[0].labels)
    check_header_ram(case[0], tmp_path, calls)


@pytest.mark.parametrize(("file_name", "arch"), [("frozen.mpy", "armv6m"), ("frozen.py", "any")])
def test_a_module_runs_in_the_reported_ram(case, pico, tmp_path, file_name, arch):
    call = f"frozen.predict({case[1][0].tolist()})"
    check_module_ram(case[0], pico, tmp_path / file_name, arch, call)


def test_the_plain_module_matches_the_reference(case, tmp_path, unix_connection):
    model, rows = case
    result = export(model, tmp_path / "frozen.py", arch="any", board=unix_connection)
    assert result.checked_row_count and "viper" not in result.path.read_text()
    predict = runpy.run_path(str(result.path))["predict"]
    for inputs in rows, to_int32(rows):
        actual = [np.nan if each is None else each for each in map(predict, inputs.tolist())]
        assert actual == pytest.approx(model.predict(inputs).tolist(), nan_ok=True)
    with pytest.raises(ValueError, match="finite"):
        predict((rows[0] * np.nan).tolist())


def test_the_plain_module_defines_every_name_in_its_annotations(case, tmp_path):
    """CPython 3.13 and earlier, as on a Raspberry Pi, evaluate annotations on import."""
    namespace = {}
    exec(export(case[0], tmp_path / "frozen.py", arch="any").path.read_text(), namespace)
    functions = filter(inspect.isfunction, namespace.values())
    annotations = [inspect.get_annotations(function) for function in functions]  # or NameError
    assert any(annotations)


def test_names_are_escaped_and_a_nan_reading_gets_no_prediction(tmp_path):
    labels = ['a"b\\', "*/ ??/\nMODEL_ é 🙂"]
    model = Model.create("perceptron", 1, weights=[-1, 1], classes=labels)
    model = replace(model, features=("_memory = ...",))
    main = """#include <math.h>
#include <stdio.h>
#include "frozen.h"
int main(void) {
    float reading = NAN;
    printf("%s|%s|%s|", *frozen_columns, frozen_labels[0], frozen_labels[1]);
    printf("%d", frozen_predict(&reading));
    return 0;
}"""
    program = compile_program(model, tmp_path, "gcc", "-std=c99", main=main)
    assert subprocess.check_output([program]).decode().split("|") == [*model.columns, *labels, "-1"]
    module = runpy.run_path(str(export(model, tmp_path / "plain.py", arch="any").path))
    assert (module["COLUMNS"], module["predict"]([2])) == (model.columns, labels[1])


@pytest.mark.parametrize(
    ("name", "arch", "message"),
    [("9lives.h", None, "name in C"), ("a.h", "x64", "Omit --arch"), ("a.mpy", "any", "one arch")],
)
def test_an_invalid_request_is_rejected(tmp_path, name, arch, message):
    with pytest.raises(InputError, match=message):
        export(Model.create("perceptron", 1), tmp_path / name, arch=arch)
