"""Every back end exports a formula, a range check and several outputs."""

import runpy
import subprocess

import numpy as np
import pytest

from pinceptron import Model, Table
from pinceptron.export import export
from support.calibrations import extrapolate, generate_calibration
from support.on_board import fit_on_host

C_MAIN = r"""#include <stdio.h>
#include "frozen.h"
int main(void) {
    float readings[2], values[3];
    int32_t fixed[2], integers[3];
    while (fread(readings, sizeof readings, 1, stdin)) {
        int index;
        for (index = 0; index < 2; index++) {
            fixed[index] = (int32_t)lround(ldexp(readings[index], frozen_fraction_bits(index)));
        }
        printf("%d %d ", frozen_predict(readings, values), frozen_predict_fixed(fixed, integers));
        printf("%.9g %.9g %.9g ", values[0], values[1], values[2]);
        printf("%.9g\n", integers[0] * frozen_output0_UNIT);
    }
    return 0;
}
"""


@pytest.fixture(scope="module")
def case():
    """A model with a linear, a logarithmic and an MLP output, and rows in and out of its range."""
    rows, targets, *_ = generate_calibration("logarithm")
    outputs = [
        fit_on_host(kind, rows, values, 20 if options else None, regress=True, **options)[0]
        for kind, values, options in [
            ("adaline", rows[:, 0] / 420 - 900 * rows[:, 1], {}),
            ("adaline", targets, {}),
            ("mlp", targets**2, {"hidden": 3}),
        ]
    ]
    assert [bool(output.logarithms) for output in outputs[:2]] == [False, True]
    rows = np.vstack([rows[:12], extrapolate(rows, 3)])
    model = Model.join_outputs(outputs)
    assert 12 <= np.isfinite(model.predict(rows)[:, 0]).sum() < len(rows)
    return model, rows


def test_the_header_matches_the_reference(case, tmp_path):
    model, rows = case
    export(model, tmp_path / "frozen.h")
    (tmp_path / "main.c").write_text(C_MAIN)
    flags = "-std=c99 -Wall -Wextra -Werror -pedantic -fsanitize=undefined main.c -o main -lm"
    subprocess.run(["gcc", *flags.split()], cwd=tmp_path, check=True)
    stdin = rows.astype("<f4").tobytes()
    process = subprocess.run([tmp_path / "main"], input=stdin, capture_output=True, check=True)
    actual, expected = np.array(process.stdout.split(), float).reshape(-1, 6), model.predict(rows)
    has_answer = np.isfinite(expected[:, 0])
    assert not process.stderr
    assert actual[:, 0].tolist() == actual[:, 1].tolist() == has_answer.tolist()
    assert actual[:, 2:5] == pytest.approx(expected, abs=3e-4, nan_ok=True)
    assert actual[has_answer, 5] == pytest.approx(expected[has_answer, 0], abs=0.02)


def test_the_plain_module_matches_the_reference(case, tmp_path):
    model, rows = case
    export(model, tmp_path / "frozen.py", arch="any")
    predict = runpy.run_path(tmp_path / "frozen.py")["predict"]
    actual = np.array([predict(row) or [np.nan] * 3 for row in rows.tolist()])
    assert actual == pytest.approx(model.predict(rows), rel=1e-12, nan_ok=True)


def test_a_board_runs_each_output_exactly(case, connection, tmp_path):
    model, rows = case
    table = Table.from_arrays(rows, np.zeros(len(rows)), regress=True)
    arch = connection.identity.arch
    path = tmp_path / ("frozen.mpy" if arch == "armv6m" else "frozen.py")
    result = export(model, path, arch=arch, table=table, board=connection)
    assert result.checked_row_count > len(rows)
