"""Writes arrays of numbers as MessagePack, with no Python object for each value.

MessagePack's encoder copies the results into a message as they are. No other encoder takes them.
"""

from functools import lru_cache
from typing import Any

import msgpack
import numpy as np
from msgspec import Raw
from numpy.typing import NDArray

from ringfence_schemas.batch import Batch
from ringfence_schemas.layout import Layout
from ringfence_schemas.rows import features_of

# Rows are written in tables of about this size. Larger ones overflow the CPU's cache.
TABLE_BYTES = 2**18


def packed_numbers(numbers: NDArray[np.float64]) -> Any:
    """A quick `numbers.tolist()`."""
    return _packed(numbers[None], None)[0]


def packed_features(batch: Batch, layout: Layout) -> list[Any]:
    """A quick `features_of`."""
    if layout.categories:
        return features_of(batch, layout)
    rows = batch.features
    packed = _packed(rows + layout.offsets if layout.origins else rows, layout.names)
    not_finite = np.flatnonzero(~np.isfinite(rows).all(axis=1)).tolist()
    for event, features in zip(
        not_finite, features_of(batch.take(not_finite), layout), strict=True
    ):
        packed[event] = features
    return packed


def _packed(rows: NDArray[Any], names: tuple[str, ...] | None) -> list[Any]:
    """Each row as an array, or as a map if there are names."""
    size, packed = rows.itemsize, list[Any]()
    template, slots = _template(names, rows.shape[1], size)
    step = 1 + TABLE_BYTES // len(template)
    for part in (rows[start : start + step] for start in range(0, len(rows), step)):
        table = np.broadcast_to(template, (len(part), len(template))).copy()
        # This view has a number at every byte, so one assignment reaches all the slots.
        shape = len(part), len(template) - size + 1
        numbers: Any = np.ndarray(shape, f"u{size}", table, strides=table.strides)
        numbers[:, slots] = part.astype(f">f{size}").view(numbers.dtype)
        packed += map(Raw, table)
    return packed


@lru_cache(maxsize=8)
def _template(names: tuple[str, ...] | None, width: int, size: int) -> tuple[NDArray[Any], Any]:
    """The bytes of a row of zeros, and an index of the places where its numbers start."""
    packer = msgpack.Packer(use_single_float=size == 4)
    zero = packer.pack(0.0)
    if not names:
        header = packer.pack_array_header(width)
        return np.frombuffer(header + zero * width, np.uint8), np.s_[len(header) + 1 :: len(zero)]
    pieces = [packer.pack_map_header(width), *(packer.pack(name) + zero for name in names)]
    return np.frombuffer(b"".join(pieces), np.uint8), np.cumsum(list(map(len, pieces)))[1:] - size
