"""Reads and rewrites a .mpy file, as MicroPython's docs/reference/mpyfiles.rst describes it."""

from io import BytesIO

_BYTECODE, _NATIVE, _VIPER, _ASSEMBLER = range(4)
_TRAILER_FIELD_COUNTS = {_BYTECODE: 0, _NATIVE: 1, _VIPER: 1, _ASSEMBLER: 3}
_HAS_CHILDREN = 4
_FUNCTION_TABLE, _STRING, _BYTES, _TUPLE = 0, 5, 6, 10  # kinds of constant
_HEADER_BYTES = 4


class MpyFile:
    """The file `data`, with the `machine_code` of its viper and assembler functions.

    That list is in source order, and its items may be replaced before `to_bytes`.
    """

    def __init__(self, data: bytes) -> None:
        self._data, self._stream = data, BytesIO(data)
        self._stream.seek(_HEADER_BYTES)
        name_count, self._constant_count = self._read_varint(), self._read_varint()
        self._names = [self._read_name() for _ in range(name_count)]
        self._constants_offset = self._stream.tell()
        kinds = [self._read_constant_kind() for _ in range(self._constant_count)]
        self.function_table_index = kinds.index(_FUNCTION_TABLE) if _FUNCTION_TABLE in kinds else -1
        self.machine_code: list[bytes] = []
        self._extents: list[tuple[int, int, int]] = []  # the start, end and flags of each
        self._trailers: list[bytes] = []
        self._read_function()

    def intern_name(self, name: str) -> int:
        """Return the index of `name` in the table of interned strings, adding it if necessary."""
        entry = _encode_varint(len(name.encode()) << 1) + name.encode() + b"\0"
        if entry not in self._names:
            self._names.append(entry)
        return self._names.index(entry)

    def replace_with_viper(self, index: int, code: bytes) -> None:
        """Make the assembler function at `index` a viper function with the machine code `code`."""
        start, end, _ = self._extents[index]
        self._extents[index], self.machine_code[index] = (start, end, _VIPER), code
        self._trailers[index] = _encode_varint(0)  # no scope flags

    def to_bytes(self) -> bytes:
        counts = map(_encode_varint, (len(self._names), self._constant_count))
        chunks, offset = [self._data[:_HEADER_BYTES], *counts, *self._names], self._constants_offset
        functions = zip(self._extents, self.machine_code, self._trailers, strict=True)
        for (start, end, flags), code, trailer in functions:
            header = _encode_varint(len(code) << 3 | flags)
            chunks += self._data[offset:start], header, code, trailer
            offset = end
        return b"".join([*chunks, self._data[offset:]])

    def _read_varint(self) -> int:
        value, byte = 0, 128
        while byte >= 128:
            [byte] = self._stream.read(1)
            value = value << 7 | byte & 127
        return value

    def _read_name(self) -> bytes:
        start, size = self._stream.tell(), self._read_varint()
        if size % 2 == 0:  # otherwise it is the number of one of the firmware's own strings
            self._stream.read(size // 2 + 1)
        return self._data[start : self._stream.tell()]

    def _read_constant_kind(self) -> int:
        [kind] = self._stream.read(1)
        if kind == _TUPLE:
            for _ in range(self._read_varint()):
                self._read_constant_kind()
        elif kind >= _STRING:  # text and bytes, which end in a zero, or a number's digits
            self._stream.read(self._read_varint() + (kind <= _BYTES))
        return kind

    def _read_function(self) -> None:
        start, header = self._stream.tell(), self._read_varint()
        kind, code = header & 3, self._stream.read(header >> 3)
        trailer_start = self._stream.tell()
        for _ in range(_TRAILER_FIELD_COUNTS[kind]):
            self._read_varint()
        if kind in (_VIPER, _ASSEMBLER):
            self.machine_code.append(code)
            self._extents.append((start, self._stream.tell(), header & 7))
            self._trailers.append(self._data[trailer_start : self._stream.tell()])
        for _ in range(self._read_varint() if header & _HAS_CHILDREN else 0):
            self._read_function()


def _encode_varint(value: int) -> bytes:
    groups = [value & 127]
    while value := value >> 7:
        groups.append(value & 127 | 128)
    return bytes(reversed(groups))
