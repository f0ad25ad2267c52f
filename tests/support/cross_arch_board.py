"""A unix board whose viper kernels run as an ESP32's machine code, under qemu.

All other code runs on the unix port, so any test of a board can exercise that machine code.
"""

import ast
import symtable
from contextlib import ExitStack

from pinceptron.boards.connection import Connection
from pinceptron.boards.unix.board import UnixBoard
from pinceptron.toolchain.codegen.mpy_file import MpyFile
from pinceptron.toolchain.compiler import DevicePackage
from support import qemu

_POINTER_TYPES = {"ptr8", "ptr16", "ptr32"}
_VIPER_TYPES = _POINTER_TYPES | {"int", "uint", "bool"}
_ADDRESS_PASSING_MODULES = (
    "column_reader",
    "epochs",
    "fit",
    "perceptron",
    "record_buffer",
    "training_loop",
)

# Proxies a kernel on the board. Buffers are copied to the arena and back, between guard bytes.
_PROXY_MODULE = """import struct, uctypes
GUARD = b"\\xa5" * 32
arena = open("{directory}/arena", "r+b")
requests, responses = open("{directory}/ask", "wb"), open("{directory}/hear", "rb")
executed = set()

def create_proxy(name, entry, pointers, returns):
    def call(*arguments):
        image, words, regions = bytearray({arguments} + 8 * len(pointers)), [], {{}}
        for pointer, argument in zip(pointers, arguments):
            if pointer:
                address, data = uctypes.addressof(argument), bytes(argument)
                if address not in regions:
                    image += GUARD + bytes((address - len(image)) % 4)
                    regions[address] = len(image), len(data)
                    image += data + GUARD
                argument = {arena} + regions[address][0]
            words.append(int(argument))
        boxes = {arena} + {arguments} + 4 * len(words)
        objects = [2 * w + 1 if abs(w) < 999 else boxes + 4 * i for i, w in enumerate(words)]
        words = [{function}, len(words), entry, 0, 0, 0] + objects + words
        struct.pack_into("<%di" % len(words), image, 0, *words)
        arena.seek(0)
        arena.write(image)
        requests.write(b"?")
        assert responses.read(1), name + " crashed"
        arena.seek(0)
        arena.readinto(image)
        for address, (offset, size) in regions.items():
            before, after = image[offset - 32 : offset], image[offset + size : offset + size + 32]
            assert before.count(GUARD[:1]) >= 29, name + " wrote before a buffer"
            assert after == GUARD, name + " wrote beyond a buffer"
            uctypes.bytearray_at(address, size)[:] = image[offset : offset + size]
        executed.add(name)
        result, _, boxed_result = struct.unpack_from("<3i", image, {result})
        return returns and returns(result >> 1 if result & 1 else boxed_result)
    return lambda _: call
"""


def iter_viper_functions(source):
    """Yield each viper function in `source`, in order, and whether it is a kernel."""
    tree = ast.parse(source)
    constants = {
        statement.targets[0].id
        for statement in tree.body
        if isinstance(statement, ast.Assign) and ast.unparse(statement.value).startswith("const(")
    }
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    for function in sorted(functions, key=lambda node: node.lineno):
        if "micropython.viper" in map(ast.unparse, function.decorator_list):
            yield function, _is_kernel(function, constants)


def _is_kernel(function, constants):
    """A kernel takes integers and pointers, and has no calls, globals or division."""
    if any(
        getattr(argument.annotation, "id", "") not in _VIPER_TYPES
        for argument in function.args.args
    ):
        return False
    _annotations, scope = symtable.symtable(ast.unparse(function), "", "exec").get_children()
    has_division = any(isinstance(node, ast.FloorDiv | ast.Mod) for node in ast.walk(function))
    return not has_division and set(scope.get_globals()) <= _VIPER_TYPES | constants | {"range"}


def compile_without_inlining(arch):
    """Return the device package's files for `arch`, with machine code for every viper function."""
    package = DevicePackage(arch, bundled=False)
    for module, source in package.sources.items():
        names = [function.name for function, _ in iter_viper_functions(source)]
        package.sources[module] += f"\n({', '.join(names)})"  # a use that is not a call
    return package.compile()


class CrossArchHarness(ExitStack):
    """Call `replace_kernels` for each module and then `start_board`, or just `connect`."""

    def __init__(self, arch, directory):
        super().__init__()
        self.processor = qemu.Processor(arch, directory)
        self.kernel_names = set()

    def replace_kernels(self, module, source, compiled):
        """Return the unix port's `source` of `module`, with the kernels of the .mpy `compiled`."""
        lines = source.splitlines()
        pairs = zip(iter_viper_functions(source), MpyFile(compiled).machine_code, strict=True)
        for (function, is_kernel), code in pairs:
            if is_kernel:
                self.kernel_names.add(name := f"{module}.{function.name}")
                pointers = [
                    argument.annotation.id in _POINTER_TYPES for argument in function.args.args
                ]
                returns = function.returns and function.returns.id
                decorator = (
                    f"create_proxy({name!r}, {self.processor.load(code)}, {pointers}, {returns})"
                )
                line = function.decorator_list[0].lineno - 1
                lines[line] = lines[line].replace("micropython.viper", f"kernel_proxy.{decorator}")
        return "\n".join(["import kernel_proxy", *lines])

    def start_board(self):
        processor = self.processor
        self.callback(processor.stop)
        processor.start()
        board = self.enter_context(UnixBoard())
        (board.storage / "lib").mkdir(exist_ok=True)
        (board.storage / "lib/kernel_proxy.py").write_text(
            _PROXY_MODULE.format(
                directory=processor.directory,
                function=processor.function_object,
                arena=qemu.ARENA,
                arguments=qemu.ARGUMENTS,
                result=qemu.RESULT,
            )
        )
        return board

    def connect(self, compiled):
        """Connect to a board whose device package has the kernels of the `compiled` files."""
        package = DevicePackage("x64", bundled=False)
        package.driver_names = set()  # so that the drivers are installed, from these sources
        # A proxy needs each buffer's size, so it must get the buffer and not its address.
        for module in _ADDRESS_PASSING_MODULES:
            package.sources[module] = package.sources[module].replace("addressof(", "(")
        source = package.sources["standard_scale"].replace("(value, ", "(values, ")
        package.sources["standard_scale"] = source.replace(", summary)", ", scratch)")
        for module, source in package.sources.items():
            package.sources[module] = self.replace_kernels(
                module, source, compiled[f"{module}.mpy"]
            )
        return Connection(self.start_board(), package=lambda _: package)


def pop_executed_kernels(repl):
    """Return the names of the kernels that have run on `repl` since the last call."""
    return set(
        repl.run(
            "import kernel_proxy\nresult=list(kernel_proxy.executed);kernel_proxy.executed.clear()"
        )
    )
