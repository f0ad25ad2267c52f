"""The assembler kernels are called without the firmware, which only their speed would show."""

from pinceptron.toolchain.codegen.mpy_file import MpyFile
from pinceptron.toolchain.compiler import DevicePackage


def test_each_thumb_kernel_gets_a_viper_entry():
    package = DevicePackage("armv6m")
    package.sources = {name: package.sources[name] for name in ("layers", "perceptron")}
    fallback_files = package.create_fallback().compile()
    for name, data in package.compile().items():
        bodies = tuple(MpyFile(fallback_files[name]).machine_code)
        assert sum(code[2:].startswith(bodies) for code in MpyFile(data).machine_code) == 1, name
