"""The fastest path, for a run of plain events of one form. It makes no Python float at all.

It takes the whole run, or declines it by raising one of `plain.MISFITS`.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any

import msgpack
import msgspec
import numpy as np
import simdjson

from ringfence_schemas.batch import Matrix, as_float32
from ringfence_schemas.decoding.simple_events import (
    BRACE,
    PlainEvent,
    binary_row,
    json_reader,
    msgpack_reader,
)
from ringfence_schemas.limits import MAX_JSON_BYTES

# Enough to share the cost of each call, and few enough that an odd event spoils little.
RUN_EVENTS, RUN_VALUES = 256, 2**14
# Under this width, a view of bin costs more to make than a copy.
VIEWED_FROM = 128
FLOAT_MARKERS = {">f4": 0xCA, ">f8": 0xCB}

_with_raw_features = msgpack_reader(msgspec.Raw)
_with_no_features = json_reader(tuple[()])

Run = tuple[list[PlainEvent], list[Any]]
"""Events, and buffers that hold their rows as float32."""


class AlikeReader:
    def __init__(self, width: int) -> None:
        self.run_length = min(max(RUN_VALUES // width, 1), RUN_EVENTS)
        self._width = width
        self._with_bin = msgpack_reader(
            binary_row(bytes if width < VIEWED_FROM else memoryview, width)
        )
        arrays = [_FloatArray(width, kind) for kind in FLOAT_MARKERS]
        self._arrays = {array.size: array for array in arrays}
        # While another thread uses it, it raises, and the run is declined.
        self._json = simdjson.Parser()

    def read(self, values: Sequence[Any]) -> Run:
        if max(map(len, values)) > MAX_JSON_BYTES:
            raise ValueError
        if values[0][0] == BRACE:
            return self._from_json(values)
        if array := self._arrays.get(len(_with_raw_features(values[0]).features)):
            events = list(map(_with_raw_features, values))
            return events, [array.rows([event.features for event in events])]
        events = list(map(self._with_bin, values))
        return events, [event.features for event in events]

    def _from_json(self, values: Sequence[bytes]) -> Run:
        """Each record's array is cut out, and all of them are parsed as one document."""
        heads, _, rests = zip(*map(bytes.partition, values, repeat(b"[")), strict=True)
        arrays, _, tails = zip(*map(bytes.partition, rests, repeat(b"]")), strict=True)
        events = list(map(_with_no_features, map(b"[]".join, zip(heads, tails, strict=True))))
        document = b"[[%b]]" % b"],[".join(arrays)
        # With a second array, the first may not be the features. And a null is no double.
        if b"[" in b"".join(tails) or b"n" in document:
            raise ValueError
        rows: Any = self._json.parse(document)
        if set(map(len, rows)) != {self._width}:
            raise ValueError
        numbers = np.frombuffer(rows.as_buffer(of_type="d"))
        return events, [as_float32(numbers).reshape(len(events), self._width)]


alike_reader = lru_cache(maxsize=8)(AlikeReader)


class _FloatArray:
    """A MessagePack array of floats is a header, and then a marker and a number, over and over."""

    def __init__(self, width: int, kind: str) -> None:
        self._header = msgpack.Packer().pack_array_header(width)
        self._marker = FLOAT_MARKERS[kind]
        self._cell = np.dtype([("marker", np.uint8), ("number", kind)])
        self.size = len(self._header) + width * self._cell.itemsize

    def rows(self, arrays: Sequence[Any]) -> Matrix:
        """A header and its markers fix an array's length, so the next one starts in step too."""
        table = np.frombuffer(b"".join(arrays), np.uint8).reshape(len(arrays), self.size)
        headers, cells = (
            table[:, : len(self._header)],
            table[:, len(self._header) :].view(self._cell),
        )
        if (
            headers.tobytes() != self._header * len(table)
            or (cells["marker"] != self._marker).any()
        ):
            raise ValueError
        return as_float32(cells["number"])
