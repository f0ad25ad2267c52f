"""The generated Cortex-M layers, run on the emulator's processor without firmware, for speed."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from rp2040py import RP2040

from pinceptron import Model
from pinceptron.boards.repl import RawRepl
from pinceptron.errors import RemoteError
from pinceptron.export import export
from pinceptron.export.backends.thumb_layer import READING_TAGS, generate_dense_layer
from pinceptron.export.integer_scales import compute_integer_scale
from pinceptron.reference import ExactNetwork
from pinceptron.toolchain.codegen.mpy_file import MpyFile
from pinceptron.toolchain.compiler import compile_module
from pinceptron_device.core.config import Config
from pinceptron_device.core.formats import INPUT_LIMIT, SLOPE_BITS, WEIGHT_LIMIT
from pinceptron_device.scaling.scale_format import scale_exactly

RAM, INPUTS, MEMORY, STACK = 0x2000_0000, 0x3_8000, 0x3_B000, 0x4_0000
RETURN_ADDRESS = 0x100
CALLEE_SAVED = {register: 0x1234_5670 + register for register in range(4, 12)}


@pytest.fixture(scope="module")
def chip():
    return RP2040()


def assemble_layer(weights, **options):
    source = generate_dense_layer("layer", weights, **options)
    [code] = MpyFile(compile_module(source, "layer", "armv6m")).machine_code
    return code


def run_layer(chip, code, inputs, typecode=None):
    """Return the result of `code` on `inputs`, and the words of `memory`, which start as -1.

    With a `typecode`, the inputs are readings of that type.
    """
    regions = {
        0: code,
        INPUTS: inputs.astype(typecode or "h").tobytes() + b"\x7f" * 8,
        MEMORY: b"\xff" * 1200,
    }
    for offset, data in regions.items():
        np.frombuffer(chip.sram, np.uint8)[offset : offset + len(data)] = list(data)
    core = chip.core
    address = RAM + INPUTS + READING_TAGS.get(typecode, 0)
    for register, value in {0: address, 1: RAM + MEMORY, **CALLEE_SAVED}.items():
        core.registers[register] = value
    core.sp, core.lr, core.pc = RAM + STACK, RETURN_ADDRESS | 1, RAM
    for _ in range(10 * len(code)):
        if core.pc == RETURN_ADDRESS:
            break
        core.execute_instruction()
    assert (core.pc, core.sp) == (RETURN_ADDRESS, RAM + STACK)
    assert {register: core.registers[register] for register in CALLEE_SAVED} == CALLEE_SAVED
    return core.registers[0], np.frombuffer(chip.sram, "<i4", 300, MEMORY).tolist()


def compute_reference_sums(weights, inputs):
    config = Config("perceptron", len(inputs))
    config.layer_sizes = (len(inputs), len(weights))
    return ExactNetwork(config, weights.ravel()).compute_outputs(inputs[None])[0].tolist()


@settings(max_examples=60)
@given(st.integers(1, 140), st.integers(1, 12), st.sampled_from([0, 1, 2, 4, 9]), st.booleans())
@example(4096, 2, 0, True)
@example(3, 256, 0, False)
def test_sums_and_argmax_match_the_reference_for_any_shape_and_weights(
    chip, width, unit_count, shift, extreme
):
    random = np.random.default_rng(width)
    weights = random.integers(-WEIGHT_LIMIT, WEIGHT_LIMIT, (unit_count, width + 1))
    weights = (np.sign(weights) * WEIGHT_LIMIT if extreme else weights) >> shift
    storing_code = assemble_layer(weights, input_index=None, output_index=3)
    argmax_code = assemble_layer(weights[:64], input_index=2, output_index=None, threshold=-5)
    worst_case = np.where(weights[random.integers(unit_count), 1:] < 0, -INPUT_LIMIT, INPUT_LIMIT)
    for inputs in (random.integers(-INPUT_LIMIT, INPUT_LIMIT, width), worst_case, -worst_case):
        expected = compute_reference_sums(weights, inputs)
        result, memory = run_layer(chip, storing_code, inputs)
        assert (result, memory[2 : unit_count + 4]) == (1, [-1, *expected, -1])
        class_index = np.argmax(expected[:64]) if unit_count > 1 else expected[0] >= -5
        assert run_layer(chip, argmax_code, np.append([7, 7], inputs))[0] == 1 + class_index


def test_ties_go_to_the_first_unit_and_to_the_second_of_two_classes(chip):
    weights = np.array([[0, 0]] * 3 + [[1 << 24, 0]] * 9)
    assert (
        run_layer(
            chip, assemble_layer(weights, input_index=None, output_index=None), np.array([5])
        )[0]
        == 4
    )
    for threshold, class_number in ((1024, 2), (1025, 1)):
        code = assemble_layer(
            weights[-1:], input_index=None, output_index=None, threshold=threshold
        )
        assert run_layer(chip, code, np.array([5]))[0] == class_number


@pytest.mark.parametrize("width", [1, 2, 9, 131])
def test_an_input_out_of_range_is_rejected_at_every_index(chip, width):
    code = assemble_layer(np.ones((1, width + 1), int), input_index=None, output_index=None)
    for index in range(width):
        for valid in (-INPUT_LIMIT, INPUT_LIMIT):
            for invalid in (-32768, -2049, 2049, 32767):
                inputs = np.where(np.arange(width) == index, invalid, valid)
                assert run_layer(chip, code, inputs)[0] == 0


@pytest.mark.parametrize("typecode", READING_TAGS)
@pytest.mark.parametrize("width", [1, 2, 3, 4, 5, 6, 7, 131, 256])
def test_readings_are_scaled_exactly_and_saturate(chip, width, typecode):
    random, limits = np.random.default_rng(width), np.iinfo(typecode)
    columns = []
    for centre in random.integers(limits.min, limits.max, width).tolist():
        gain, shift = int(random.integers(1, 257)), int(random.integers(-30, SLOPE_BITS + 1))
        columns.append((gain, shift, scale_exactly((gain, shift, 0), centre)))
    scales = list(map(compute_integer_scale, columns))
    # A weight of 1 or more carries every step of an input into the sum.
    weights = random.integers(1, 32, (2, width + 1)) << 24
    code = assemble_layer(weights, input_index=None, output_index=0, scales=scales)
    lowest, count = np.array(scales).T[:2]
    offsets = [-(2**32), -1, 0, count - 1, count, 2**32, *random.integers(0, count, (3, width))]
    for offset in offsets:
        readings = (lowest + offset).clip(limits.min, limits.max)
        inputs = np.array(
            [
                max(-INPUT_LIMIT, min(scale_exactly(column, reading), INPUT_LIMIT))
                for column, reading in zip(columns, readings.tolist(), strict=True)
            ]
        )
        expected = compute_reference_sums(weights, inputs)
        assert run_layer(chip, code, readings, typecode)[1][:2] == expected
    assert run_layer(chip, code, inputs)[1][:2] == expected  # an untagged address


@pytest.mark.parametrize(
    "options",
    [{"classes": 4}, {"kind": "mlp", "classes": 3}, {"kind": "adaline", "regress": True}],
)
def test_a_module_predicts_from_every_type_of_array(pico, tmp_path, options):
    model = Model.create(**{"kind": "logistic", "inputs": 5, "ranges": (-90, 110), **options})
    random = np.random.default_rng(0)
    model.weights = random.integers(-(1 << 25), 1 << 25, len(model.weights))
    module = export(model, tmp_path / "m.mpy", arch="armv6m").path.read_bytes()
    repl = RawRepl(pico)
    repl.soft_reset()
    assert pico.preload({"/m.mpy": module})
    repl.soft_reset()
    repl.run("import m\nfrom array import array")
    for typecode in "bBhHiI":
        limits = np.iinfo(typecode)
        rows = random.integers(-600, 600, (6, 5)).clip(limits.min, limits.max)
        rows[0, :2] = limits.min, limits.max
        actual = repl.run(f"result = [m.predict(array({typecode!r}, r)) for r in {rows.tolist()}]")
        actual = [np.nan if value is None else value for value in actual]  # a regression may refuse
        assert actual == pytest.approx(model.predict(rows).tolist(), nan_ok=True)
    with pytest.raises(RemoteError, match="expected 5 readings, got 4"):
        repl.run("m.predict(array('h', range(4)))")
