"""Wide arrays of numbers -> float32 rows, without making a Python float of each.

Each reader returns None for what it cannot be sure of.
"""

import struct

import numpy as np
import simdjson

from ringfence_schemas.batch import Matrix, as_float32

PAYS_FROM_WIDTH = 128
FEATURES_START_WITHIN = 256
ARRAY_16, FLOAT_64 = 0xDC, 0xCB


class WideArrays:
    def __init__(self, width: int) -> None:
        self._width = width
        self._header = struct.pack(">BH", ARRAY_16, width)
        self._markers = bytes([FLOAT_64]) * width
        self._opening = self._header + self._markers[:1]
        self._json = simdjson.Parser()

    def may_hold_doubles(self, record: bytes) -> bool:
        return record.find(self._opening, 0, FEATURES_START_WITHIN) > 0

    def from_doubles(self, array: bytes) -> Matrix | None:
        """A MessagePack array of doubles is a marker and eight bytes, over and over."""
        if array[:3] != self._header or array[3::9] != self._markers:
            return None
        return as_float32(np.ndarray(self._width, ">f8", array, 4, 9))

    def from_json(self, record: bytes) -> tuple[Matrix, bytes] | None:
        """The record's only array, and the record with that array emptied."""
        start, end = record.find(b"["), record.find(b"]")
        if not 0 < start == record.rfind(b"["):
            return None
        try:
            array = self._json.parse(record[start : end + 1])
            row = np.frombuffer(array.as_buffer(of_type="d"))  # type: ignore[union-attr]
        # Nulls, numbers that no double holds, or a parser that another thread is using.
        except (TypeError, ValueError, RuntimeError):
            return None
        if len(row) != self._width:
            return None
        return as_float32(row), record[: start + 1] + record[end:]
