"""What a viper module does first."""

import sys

from .macros import IS_SOURCE

if IS_SOURCE:
    if (1, 26) <= sys.implementation.version[:2] < (1, 28):
        raise ImportError("MicroPython 1.26 and 1.27 miscompile this module: export it as .mpy")
