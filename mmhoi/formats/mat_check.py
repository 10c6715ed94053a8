"""Checking the structure of a MATLAB file, since SciPy's reader trusts it and can crash Python.

A file of level 5 is a header and a row of elements, each with a tag that gives its type and size.
The check takes the same steps through them as SciPy will.
"""

import math
import struct
import zlib

from mmhoi.limits import MAX_FILE_BYTES, MAX_NESTING

HEADER_BYTES = 128
BYTE_ORDERS = {b"\0\1IM": "<", b"\1\0MI": ">"}  # By the end of the header.

# The types of elements.
NUMBERS_OR_TEXT = frozenset((1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18))
MATRIX = 14
COMPRESSED = 15

# The classes of matrices.
CELL, STRUCT, OBJECT, CHAR, SPARSE = range(1, 6)
FUNCTION, OPAQUE = range(16, 18)
IS_COMPLEX = 0x800

SMALL_BYTES = 64  # An empty matrix, or one number. Files repeat these millions of times.


def check_mat(content: bytes) -> None:
    """Raise a `ValueError`, `struct.error` or `zlib.error` if a file of level 5 is damaged."""
    if 0 in content[:4] or content[124:HEADER_BYTES] in (b"\0\2IM", b"\2\0MI"):
        return  # Level 4 and version 7.3, which SciPy's compiled reader never sees.
    order = BYTE_ORDERS.get(content[124:HEADER_BYTES])
    if order is None:
        raise ValueError("it has no MATLAB header")
    position = HEADER_BYTES
    while position < len(content):
        kind, size = struct.unpack_from(order + "II", content, position)
        end = position + 8 + size
        if kind == COMPRESSED:
            _Walk(_unpacked(content[position + 8 : end]), order, 0).matrix(0)
        else:
            _Walk(content, order, position).matrix(0)
        position = end


def _unpacked(data: bytes) -> bytes:
    stream = zlib.decompressobj()
    unpacked = stream.decompress(data, MAX_FILE_BYTES)
    if stream.unconsumed_tail:
        raise ValueError(f"a variable is larger than the limit of {MAX_FILE_BYTES:,} bytes")
    return unpacked


class _Walk:
    """Steps through one variable."""

    def __init__(self, data: bytes, order: str, position: int) -> None:
        self.data = data
        self.order = order
        self.position = position
        self.read_tag = struct.Struct(order + "II").unpack_from
        self.known: set[bytes] = set()  # Small matrices that have passed.

    def matrices(self, count: int, depth: int) -> None:
        """Step over the items of a cell array, or the fields of a struct array."""
        if depth > MAX_NESTING:
            raise ValueError(f"it is nested deeper than the limit of {MAX_NESTING} levels")
        for _ in range(count):
            start = self.position
            size = self.read_tag(self.data, start)[1]
            end = start + 8 + size
            small = self.data[start:end] if size <= SMALL_BYTES else b""
            if small in self.known:
                self.position = end
                continue
            self.matrix(depth)
            if small and self.position == end:
                self.known.add(small)

    def matrix(self, depth: int) -> None:
        """Step over one matrix."""
        kind, size = self.read_tag(self.data, self.position)
        if kind != MATRIX:
            raise ValueError(f"an element of type {kind} stands for an array")
        self.position += 8
        if not size:
            return
        flags = self.read_tag(self.data, self.position + 8)[0]
        self.position += 16
        matrix_class = flags & 0xFF
        if matrix_class == OPAQUE:
            self.skip(3)
            self.matrices(1, depth + 1)
            return
        shape = self.integers()
        count = math.prod(shape)
        if len(shape) < 2 or min(shape) < 0 or (count > len(self.data) and matrix_class != SPARSE):
            raise ValueError(f"an array has the shape {shape[:4]}")
        self.skip(1)  # Its name.
        if matrix_class in (STRUCT, OBJECT):
            self.skip(int(matrix_class == OBJECT))
            (name_length,) = self.integers()
            self.matrices(count * (len(self.element()) // max(name_length, 1)), depth + 1)
        elif matrix_class in (CELL, FUNCTION):
            self.matrices(count if matrix_class == CELL else 1, depth + 1)
        elif matrix_class == CHAR:
            self.skip(1)
        else:
            self.skip((3 if matrix_class == SPARSE else 1) + bool(flags & IS_COMPLEX))

    def element(self) -> bytes:
        """Return the content of one element of numbers or text."""
        kind, size = self.read_tag(self.data, self.position)
        start = self.position + 8
        if kind >> 16:  # Up to four bytes are packed into the tag.
            size, kind = divmod(kind, 2**16)
            self.position = start
            start -= 4
        else:
            self.position = start + size + -size % 8
        if kind not in NUMBERS_OR_TEXT:
            raise ValueError(f"an element of type {kind} stands for numbers or text")
        if start + size > len(self.data):
            raise ValueError("an array ends past the end of the file")
        return self.data[start : start + size]

    def integers(self) -> tuple[int, ...]:
        """Return the content of one element of 32-bit integers."""
        content = self.element()
        return struct.unpack_from(f"{self.order}{len(content) // 4}i", content)

    def skip(self, count: int) -> None:
        """Step over elements of numbers or text."""
        for _ in range(count):
            self.element()
