"""Runs the kernels' ESP32 machine code under qemu-user, and compares it with the reference."""

import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinceptron.boards.repl import RawRepl
from pinceptron.errors import CrossCheckError, RemoteError
from pinceptron.export.backends.viper import ViperBackend
from pinceptron.export.board_check import check_imported_module, import_on_board
from pinceptron.export.frozen_model import FrozenModel
from pinceptron.model import Model
from pinceptron.reference import features, novelty
from pinceptron.toolchain.compiler import DevicePackage, compile_module
from pinceptron_device.core.config import Config
from pinceptron_device.core.formats import INPUT_LIMIT, WEIGHT_LIMIT
from pinceptron_device.novelty.detector import NoveltyDetector
from pinceptron_device.novelty.relations import PRODUCT_FLAG, Relation
from pinceptron_device.window import FEATURES, Window
from support import qemu
from support.cross_arch_board import (
    CrossArchHarness,
    compile_without_inlining,
    pop_executed_kernels,
)
from support.network_cases import assert_matches_reference, configs, generate_case
from support.on_board import PRELUDE, fit_on_host, generate_readings, run_program
from support.scaling import check_scaler_kernels, generate_integer_table
from support.segment_checks import check_segments, make_edge_case_stream, make_noisy_stream
from support.spectrum_checks import check_levels, check_power

NETWORK_MODULES = {
    "activations",
    "backprop",
    "dense",
    "layers",
    "server",
    "training_loop",
    "update_options",
}
OTHER_MODULES = (
    {"window_features", "correlation", "spectrum", "fft", "mel", "endpoints", "sound_features"}
    | {"spikes", "foreground", "steady_features"}
    | {"logarithm", "column_reader", "key_sort", "sample_kernels", "scaler_kernels"}
    | {"standard_scale", "scale_fitting", "distance", "epochs", "adc_blocks", "i2s_blocks"}
    | {"regressor", "range_check", "accelerometer", "model_lock"}
)


@pytest.fixture(scope="module", params=qemu.PROGRAMS)
def arch(request, unix_storage):
    if not shutil.which(qemu.PROGRAMS[request.param]):
        pytest.skip(f"{qemu.PROGRAMS[request.param]} is not installed; it is part of qemu-user")
    return request.param


@pytest.fixture(scope="module")
def compiled(arch):
    return compile_without_inlining(arch)


@pytest.fixture(scope="module")
def harness(arch, tmp_path_factory):
    with CrossArchHarness(arch, tmp_path_factory.mktemp(arch)) as harness:
        yield harness


@pytest.fixture(scope="module")
def esp32(harness, compiled):
    return harness.connect(compiled)


@pytest.fixture
def assert_covered(harness, esp32):
    """A function that asserts that this test has run every kernel of its `modules`."""
    pop_executed_kernels(esp32.repl)

    def check(*modules):
        expected = {name for name in harness.kernel_names if name.split(".")[0] in modules}
        assert {name.split(".")[0] for name in expected} == set(modules)
        assert expected <= pop_executed_kernels(esp32.repl)

    return check


def test_every_module_with_kernels_is_covered(harness, esp32):
    assert {name.split(".")[0] for name in harness.kernel_names} == NETWORK_MODULES | OTHER_MODULES


def test_training_matches_reference(esp32, assert_covered):
    @settings(max_examples=80)
    @given(configs(), st.integers(0, 999), st.integers(1, 8))
    def check_case(config, seed, count):
        assert_matches_reference(esp32, *generate_case(config, seed, count))

    check_case()
    assert_covered(*NETWORK_MODULES)


@pytest.mark.parametrize(
    "config",
    [
        Config("adaline", 4096, 1.0, regress=True, decay=0.1),
        Config("adaline", 4096, 1.0, batch=True, class_weights=[64.0, 64.0]),
        Config("logistic", 4096, 1.0, classes=3),
        Config("mlp", 3, 1.0, hidden=(256, 8), classes=64),
        Config("mlp", 9, 1.0, hidden=256, activation="sigmoid"),
    ],
    ids=lambda config: "-".join(map(str, [config.kind, *config.layer_sizes])),
)
def test_largest_sums_do_not_overflow(esp32, config):
    records = np.array([[1], [-1], [1]]) * np.full(config.inputs + 1, INPUT_LIMIT)
    records[:, -1] = 0, 1, 1
    weights = np.full(config.weight_count, WEIGHT_LIMIT)
    weights[-config.layer_sizes[-2] :] *= -1
    assert assert_matches_reference(esp32, config, weights, records, 1) > 0


def test_scaler_matches_reference(esp32, assert_covered):
    check_scaler_kernels(esp32, "fbBhHiI")
    assert_covered("scaler_kernels")


def test_scale_fitting_on_floats_that_span_decades(esp32, assert_covered):
    rows, labels = generate_integer_table()
    rows[:, 4] = np.geomspace(1, 1e6, len(rows))
    rows = rows.astype(np.float32)
    model, _ = fit_on_host("adaline", rows, labels, 1)
    program = f"""model = Adaline(5)
model.fit(array('f', {rows.tobytes()!r}), {labels.tolist()}, 1)
result = list(model.scaler.packed), list(model.network.weights)"""
    assert run_program(esp32, program) == [list(model.scaling.pack()), model.weights.tolist()]
    assert_covered(
        "logarithm",
        "column_reader",
        "key_sort",
        "sample_kernels",
        "standard_scale",
        "scale_fitting",
    )


def test_regression_ranges_are_extended_and_checked(esp32, assert_covered):
    program = f"""from pinceptron_device.regressor import extend_ranges
ranges = array("h", [0, 0, 5, 6])
extend_ranges(ranges, array("h", [-40, 9, {INPUT_LIMIT}, -7, 3, -{INPUT_LIMIT}]), 3, 2)
model = MLP(1, hidden=1, regress=True, weights=[0, 4, 0, 0.5])
result = list(ranges), [model.predict([reading]) for reading in (1, -1, 3)]"""
    assert run_program(esp32, program) == [[-40, 3, -7, 9], [2, 0, None]]
    assert_covered("regressor", "range_check")


def test_fit_with_best_weight_restore_matches_host(esp32, assert_covered):
    rows, labels = generate_readings(12, 1, 2)
    model, history = fit_on_host("perceptron", rows, labels, 9)
    program = f"""from pinceptron_device import record_buffer
# This makes each epoch pause after 5 rows.
record_buffer.RecordBuffer.rows_per_call = property(lambda _: 5, lambda *_: None)
model = Perceptron(1)
result = model.fit({rows}, {labels}, 9), list(model.network.weights)"""
    assert run_program(esp32, program) == [history.errors, model.weights.tolist()]
    assert history.errors[-1] > 0
    assert_covered("epochs")


@pytest.mark.parametrize(
    ("channels", "length", "choices"),
    [
        (2, 5, range(-9, 9)),
        (3, 37, range(-500, 500)),
        (2, 119, [-INPUT_LIMIT]),
        (2, 4096, [-INPUT_LIMIT, INPUT_LIMIT]),
    ],
)
def test_window_features_match_reference(esp32, assert_covered, channels, length, choices):
    window = Window(channels, length, features=FEATURES)
    scaled = np.random.default_rng(0).choice(choices, (length, channels))
    program = f"""from pinceptron_device.window_features import push_reading, create_ring_buffer
from pinceptron_device.window import Window
ring = create_ring_buffer(Window({channels}, {length}, None, {window.features}))
readings, tail_count = array('h', data), 3 * {channels}
ring.readings[tail_count:] = readings[:-tail_count]
for i in range(len(readings) - tail_count, len(readings), {channels}):  # wraps mid-window
    push_reading(ring.readings, readings[i : i + {channels}], ring.state)
result = list(ring.extract_features())"""
    actual = esp32.repl.run(PRELUDE + program, scaled.astype("<i2").tobytes())
    assert actual == features.extract_exact_features(window, scaled[None])[0].tolist()
    assert_covered("window_features", "spectrum", "correlation")


def test_spectra_match_reference(esp32, assert_covered):
    check_power(esp32, 4096)
    check_levels(esp32, 8000, 256, 20)
    assert_covered("fft", "mel")


def test_sound_features_match_reference(esp32, assert_covered):
    stream = np.concatenate([make_edge_case_stream(), make_noisy_stream()])
    assert check_segments(esp32, stream, False, lock_heap=False)  # the kernel proxies allocate
    assert check_segments(esp32, make_edge_case_stream()[:7000], True, lock_heap=False)
    assert_covered("sound_features", "endpoints", "spikes", "foreground", "steady_features")


@pytest.mark.parametrize(("width", "clip"), [(5, INPUT_LIMIT), (5, 32768), (4096, 32768)])
def test_novelty_distances_match_reference(esp32, width, clip):
    random = np.random.default_rng(0)
    detector = NoveltyDetector(Config("perceptron", width))
    entries = np.frombuffer(detector.table, "<u2,3<i2")
    entries["f0"] = random.choice([8, 700, 1 << 15], len(entries))
    entries["f1"] = random.choice([1 - clip, -70, 0, 90, clip - 1], (len(entries), 3))
    values = random.choice([-clip, 1 - clip, -50, 60, clip - 1], (max(2, 100 // width), width))
    classes = np.arange(len(values)) % 2
    program = f"""from pinceptron_device.distance import compute_distance
table, values = data[:{len(detector.table)}], array('h', data[{len(detector.table)}:])
rows = enumerate(range(0, len(values), {width}))
result = [compute_distance(values[i:], table, {width}, row % 2, {clip}) for row, i in rows]"""
    actual = esp32.repl.run(
        PRELUDE + program, bytes(detector.table) + values.astype("<i2").tobytes()
    )
    assert actual == novelty.compute_distances(detector, values, classes, clip).tolist()


def test_relation_kernels_match_reference(esp32, assert_covered):
    random, width = np.random.default_rng(0), 6
    detector = NoveltyDetector(Config("perceptron", width))
    detector.thresholds = [3000, 40000]
    entries = np.frombuffer(detector.table, "<u2,3<i2")
    entries["f0"], entries["f1"] = 700, random.integers(-90, 90, (len(entries), 3))
    packed = b""
    del entries
    for cluster, size, magnitude in [(0, 3, 600), (1, 9, 600), (0, 1, 600), (1, 127, 32767)]:
        fields = random.integers([0, -magnitude, 0, -magnitude], magnitude + 1, (size, 4))
        fields[:, 0] = fields[:, 0] % width | random.choice([0, PRODUCT_FLAG], size)
        fields[:, 3] = magnitude if size == 127 else fields[:, 3]
        gain = 65535 if size == 9 else 300
        packed += Relation(cluster, fields.tolist(), -20, gain).pack()
    detector.set_relations(packed)
    values = random.choice([-32767, -900, -50, 0, 60, 400, 32767], (40, width))
    values[:20] //= 100
    classes = np.arange(len(values)) % 2
    program = f"""from pinceptron_device.distance import *
table, relations = {bytes(detector.table)}, {bytes(detector.relations)}
result = []
for row in range({len(values)}):
    values, cluster = array('h', data[{2 * width} * row :][:{2 * width}]), row % 2
    distance = max(
        compute_distance(values, table, {width}, cluster, 32767),
        compute_relation_distance(values, relations, cluster, 0, len(relations)),
    )
    scores, threshold = array('i', [0] * {width}), {detector.thresholds}[cluster]
    index = find_outlying_value(values, table, relations, scores, cluster, 32767, threshold)
    product = compute_dot_product(values, array('h', range(-3, 3)))
    result.append([distance, index if distance > threshold else -1, product])"""
    expected = np.c_[
        novelty.compute_distances(detector, values, classes, 32767),
        novelty.find_outlying_values(detector, values, classes, 32767),
        values @ np.arange(-3, 3),
    ]
    assert esp32.repl.run(PRELUDE + program, values.astype("<i2").tobytes()) == expected.tolist()
    assert_covered("distance")


@pytest.mark.parametrize(("activation", "suffix"), [("relu", ".mpy"), ("sigmoid", ".py")])
def test_exported_module_matches_reference(arch, tmp_path, activation, suffix):
    model = Model.create("mlp", 11, ranges=(-99, 99), hidden=9, classes=5, activation=activation)
    model.weights = np.random.default_rng(0).integers(
        -WEIGHT_LIMIT, WEIGHT_LIMIT, len(model.weights)
    )
    frozen = FrozenModel(model)
    target_source = ViperBackend(tmp_path / f"wand{suffix}", arch).generate_source(frozen)
    unix_source = ViperBackend(tmp_path / "wand.mpy", "x64").generate_source(frozen)
    compiled = compile_module(target_source, "wand", arch)
    with CrossArchHarness(arch, tmp_path) as harness:
        source = harness.replace_kernels("wand", unix_source, compiled)
        repl = RawRepl(harness.start_board())
        with import_on_board(repl, source.encode(), ".py"):
            check_imported_module(repl, frozen, frozen.generate_test_rows(), lambda _: None)
            floats = repl.run("result = m.predict(array('f', [30.5] * 11))")
            assert floats == model.predict([[30.5] * 11])[0]
            with pytest.raises(RemoteError, match="classify takes"):
                repl.run("m.classify(array('h', [0] * 10 + [-2048]))")
        assert (
            pop_executed_kernels(repl)
            == harness.kernel_names
            > {"wand.forward", "wand._find_argmax"}
        )


def test_harness_detects_faulty_machine_code(arch, tmp_path, compiled):
    source = DevicePackage(arch, bundled=False).sources["dense"]
    unsigned = compile_module(source.replace("<< 16 >> 16", "+ 0"), "dense", arch)
    with CrossArchHarness(arch, tmp_path) as harness:
        faulty = harness.connect(compiled | {"dense.mpy": unsigned})
        config, weights = Config("adaline", 1, 0.1), np.array([0, 1 << 24])
        assert_matches_reference(faulty, config, weights, np.array([[300, 1]]))
        with pytest.raises(CrossCheckError):
            assert_matches_reference(faulty, config, weights, np.array([[-300, 1]]))
        program = "from pinceptron_device.epochs import _copy_words\n"
        with pytest.raises(RemoteError, match="wrote beyond a buffer"):
            run_program(faulty, program + "_copy_words(b'ab' * 4, b'abcd', 2)")


def test_sample_conversion_kernels_produce_int16(esp32, assert_covered):
    words = [-(2**31), -(2**29) - 1, -(2**29), -1, 0, 5 << 14, 2**29 - 1, 2**29, 2**31 - 1]
    program = f"""from pinceptron_device import adc_blocks, i2s_blocks
pending, digital, analog = array('H', [32768] * 10), array('h', range(8)), array('h', range(4))
i2s_blocks.narrow_words(array('i', [7] + {words}), 1, 9, pending, 1)
i2s_blocks._pop_block(pending, 10, digital, 8)
taps, filtered = array('H', [0] * 38 + [65535] * 48), array('H', range(24))
i2s_blocks._decimate(taps, 0, 24, filtered)
adc_blocks._copy_input(array('H', [0, 4095, 0, 2048]), 3, 3, analog, 1, 4, 2)
result = list(digital), [sample - 32768 for sample in pending[:2]], list(analog), list(filtered)"""
    digital, remainder, analog, filtered = run_program(esp32, program)
    # A full-scale step: its midpoint, its saturated overshoot, and unity gain
    assert (filtered[9:11], filtered[-1]) == ([16384, 65535], 65535)
    assert digital + remainder == [0, -32768, -32768, -32768, -1, 0, 5, 32767, 32767, 32767]
    assert analog == [0, 8, 2, 32767]
    assert_covered("adc_blocks", "i2s_blocks")


def test_accelerometer_kernels_decode_and_interpolate(esp32, assert_covered):
    program = """from pinceptron_device import accelerometer
axes, values = array('i', [0, 8192, 0, 0, 3, 4096, 0, 0]), array('i', [0, 0])
for frame in b'\\x80\\x00\\xff\\x7f', b'\\x00\\x64\\x9c\\xff':
    accelerometer._decode_frame(frame, 0, axes, 8)
accelerometer._interpolate_values(axes, -16384, values, 2)
result = list(axes), list(values)"""
    axes, values = run_program(esp32, program)
    assert (axes[2:4], axes[6:]) == ([-65536, 200], [32767, -100])
    assert values == [200 - 65736 // 4, -100 + 32867 // 4]
    assert_covered("accelerometer")


def test_releasing_a_lock_clears_only_the_flag_that_holds_it(esp32, assert_covered):
    program = """from pinceptron_device.model_lock import _release_flag
result = [bytearray((2, 1)), bytearray((1, 2))]
result = [_release_flag(flags) or list(flags) for flags in result]"""
    assert run_program(esp32, program) == [[0, 1], [1, 0]]
    assert_covered("model_lock")
