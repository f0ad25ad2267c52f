"""Runs generated code on each instruction set's firmware, and checks its results."""

import random
from binascii import crc32

import pytest

from pinceptron import session
from pinceptron.boards.repl import RawRepl
from pinceptron.toolchain import compiler
from pinceptron.toolchain.codegen.kernels import TARGETS
from pinceptron.toolchain.codegen.mpy_file import MpyFile
from pinceptron.toolchain.compiler import (
    DevicePackage,
    compile_module,
    compile_with_generated_kernels,
)
from support.random_kernels import BUFFER_WORDS, KernelGenerator, Pointer, interpret_kernels

SEED = 0
ARGUMENT_PAIRS = (0, -1), (-5, 1 << 30), (2**31 - 1, 77)
RANDOM_KERNELS_PROGRAM = f"""from array import array
from binascii import crc32
result = []
for kernel in m.KERNELS:
    for first, second in {ARGUMENT_PAIRS}:
        buffer = array('i', data)
        result.append((kernel(buffer, first, second, buffer, second + 1), crc32(buffer)))"""

OBJECT_KERNELS = """
_STEP = const(3)
_NAMES = const(("a", "b"))
offsets = 10, 20

class Counter:
    total = 0

    def get_double(self, value):
        return 2 * value

    @micropython.viper
    def add_items(self, items, scale: int, is_doubled: bool):
        low, high = offsets
        for item in items:
            value = int(self.get_double(item) if is_doubled else item)
            self.total = int(self.total) + value * scale + _STEP
        items[0] = high if items[1] else low
        return self.total

@micropython.viper
def apply(function, value: uint):
    return function(value, True, 7) or offsets

@micropython.viper
def is_odd(value: int) -> bool:
    return bool(value & 5)

def create_closures(unused, offset, scale):
    local = 5

    @micropython.viper
    def over_parameters(value: int) -> int:
        return int(scale) * value + int(offset)

    @micropython.viper
    def over_local() -> int:
        return int(local)

    return over_parameters, over_local

@micropython.viper
def _add_one(value: int) -> int:
    return value + 1

@micropython.viper
def add_one_to_largest(items) -> int:
    return int(_add_one(max(items)))

@micropython.viper
def scale_by_length(items, first, second):
    return (first + second) * len(items) - second

@micropython.viper
def get_name(index: int):
    return _NAMES[index]
"""
OBJECT_KERNELS_PROGRAM = """
def attempt(function, *arguments, **keywords):
    try:
        return function(*arguments, **keywords)
    except Exception as error:
        return repr(error)
items, len = [5, 0, 1 << 28], 'shadows the builtin'
result = [
    m.Counter().add_items(items, 3, [0]), items, m.Counter().add_items([1, 2], -1, 0),
    m.apply(lambda *values: values, -1), m.apply(lambda *_: 0, 1), m.is_odd(4), m.is_odd(2),
    m.create_closures(1, 2, 3)[0](10), m.create_closures(1, 2, 3)[1](),
    m.add_one_to_largest([4, 9]), m.scale_by_length('abc', 0.5, 2), len, m.get_name(1),
    attempt(m.is_odd), attempt(m.is_odd, 1, 2), attempt(m.is_odd, 1, a=2),
    attempt(m.is_odd, 'text'), attempt(m.apply, None, 1), attempt(m.apply, 4, 1),
    attempt(m.apply, m.is_odd, 1), attempt(m.Counter().add_items, 3, 1, 1),
]
del len"""


@pytest.fixture(params=TARGETS)
def arch(request):
    return request.param


@pytest.fixture
def run_with_module(emulated_board):
    """A function that runs `program` on a board for `arch`, with the .mpy `module` as `m`."""

    def run(module, program, data=b""):
        repl = RawRepl(emulated_board)
        repl.soft_reset()
        assert emulated_board.preload({"lib/m.mpy": module})
        repl.soft_reset()
        return repl.run(f"import m\n{program}", data)

    return run


def compile_both(source, arch):
    """Return the .mpy files of `source` with generated code and with viper's."""
    return compile_with_generated_kernels(source, "m", arch), compile_module(source, "m", arch)


def test_random_kernels_match_interpreter(run_with_module, arch):
    source = KernelGenerator(SEED).generate_module(20)
    data, expected = random.Random(SEED).randbytes(4 * BUFFER_WORDS), []
    for kernel in interpret_kernels(source):
        for first, second in ARGUMENT_PAIRS:
            buffer = bytearray(data)
            result = kernel(Pointer(buffer), first, second, buffer, second != -1)
            expected.append([result, crc32(buffer)])
    module, _ = compile_both(source, arch)
    assert run_with_module(module, RANDOM_KERNELS_PROGRAM, data) == expected


def test_random_kernels_are_all_generated_and_their_helpers_inlined(arch):
    source = KernelGenerator(0).generate_module(6)
    generated, viper = (MpyFile(data).machine_code for data in compile_both(source, arch))
    assert (len(generated), len(viper)) == (7, 13)
    assert not {*generated} & {*viper}


def test_object_operations_and_errors_match_viper(run_with_module, arch):
    modules = compile_both(OBJECT_KERNELS, arch)
    actual, expected = (run_with_module(module, OBJECT_KERNELS_PROGRAM) for module in modules)
    assert actual == expected
    assert actual[:2] == [39 + (3 << 29), [10, 0, 1 << 28]]


def test_only_unsupported_kernels_keep_viper_code(arch):
    generated, viper = (MpyFile(data).machine_code for data in compile_both(OBJECT_KERNELS, arch))
    assert [index for index, code in enumerate(generated) if code in viper] == [4, 6, 8]


def test_generated_package_is_smaller_and_has_another_build_id(arch):
    generated, viper = DevicePackage(arch), DevicePackage(arch).create_fallback()
    sizes = [
        sum(len(b"".join(MpyFile(files[name]).machine_code)) for name in files if ".mpy" in name)
        for files in (generated.compile(), viper.compile())
    ]
    assert sizes[0] < 0.7 * sizes[1]
    assert generated.build_id != viper.build_id


def test_board_that_fails_self_test_gets_viper_kernels(unix_board, monkeypatch):
    def miscompile(source, _, run_mpy_cross):
        return run_mpy_cross(source.replace("exponent += 1", "exponent += 2"))

    monkeypatch.setitem(TARGETS, "x64", None)
    monkeypatch.setattr(compiler, "compile_with_kernels", miscompile)
    messages = []
    connection = session.connect(unix_board, report=messages.append, verify=True)
    assert not connection.is_optimized and "failed their self-test" in messages[-1]
    connection = session.connect(unix_board)
    assert not connection.is_optimized and not connection.installed_files

    monkeypatch.setattr(compiler, "compile_with_kernels", lambda source, _, run: run(source))
    assert session.connect(unix_board, verify=True).is_optimized
