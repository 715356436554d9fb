"""Parsers that turn many encoded arrays of numbers into one matrix, with no loop in Python."""

from collections.abc import Sequence
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

FLOAT_MARKERS = {">f4": 0xCA, ">f8": 0xCB}
"""The byte that MessagePack writes before a number of each dtype."""


class MessagePackArrays:
    """Reads arrays of one float type. Each is a header, then a marker and a number per cell."""

    def __init__(self, width: int, dtype: str) -> None:
        self._header = msgpack.Packer().pack_array_header(width)
        self._marker = FLOAT_MARKERS[dtype]
        self._cell = np.dtype([("marker", np.uint8), ("number", dtype)])
        self.array_bytes = len(self._header) + width * self._cell.itemsize

    def matrix(self, arrays: Sequence[Any]) -> NDArray[Any]:
        table = np.frombuffer(b"".join(arrays), np.uint8).reshape(len(arrays), self.array_bytes)
        headers, body = np.hsplit(table, [len(self._header)])
        cells = body.view(self._cell)
        # The header and the markers fix an array's size, so these checks also prove that the rows
        # are aligned.
        if headers.tobytes() != self._header * len(table):
            raise ValueError
        if (cells["marker"] != self._marker).any():
            raise ValueError
        return cells["number"]


class JsonArrays:
    """Reads JSON arrays as one document. It needs pysimdjson."""

    def __init__(self, width: int) -> None:
        import simdjson

        self._width = width
        self._parser = simdjson.Parser()

    def matrix(self, arrays: Sequence[bytes]) -> NDArray[Any]:
        """Each of `arrays` is the text between an array's brackets."""
        document = b"[[%b]]" % b"],[".join(arrays)
        # simdjson cannot put a null into a buffer of doubles.
        if b"n" in document:
            raise ValueError
        rows: Any = self._parser.parse(document)
        if set(map(len, rows)) != {self._width}:
            raise ValueError
        numbers = np.frombuffer(rows.as_buffer(of_type="d"))
        return numbers.reshape(len(arrays), self._width)
