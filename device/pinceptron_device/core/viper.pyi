"""The names that viper and the inline assembler provide, declared for the type checker.

The build removes every import from this module. protocols.pyi has the types for annotations.
"""

from typing import TYPE_CHECKING as TYPE_CHECKING
from typing import Any as Any

micropython: Any

def const(value: int) -> int: ...
def uint(value: object) -> int: ...

# Viper loads are unsigned. The build turns these two into the shifts that restore the sign.
def int16(loaded: int) -> int: ...
def int32(loaded: int) -> int: ...

# These read MicroPython's own objects, which object_layout.py describes.
def address_of(value: object) -> int:
    """Return the address / 4, which is a small integer, or 0 if `value` is not a heap object."""

def word_of(value: object) -> int:
    """Return the machine word that represents `value`: its address, or its bits and a tag."""

def word_at(address: int, index: int) -> int:
    """Return machine word `index`, of 32 or 64 bits, of the object at `address`."""

def object_at(address: int, index: int) -> Any:
    """Return that word as an object, which it must be."""

class ptr16:
    def __init__(self, buffer: object) -> None: ...
    def __int__(self) -> int: ...
    def __getitem__(self, index: int) -> int: ...
    def __setitem__(self, index: int, value: int) -> None: ...

class ptr32(ptr16): ...
class ptr8(ptr16): ...
