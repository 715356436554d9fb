"""What a producer needs to encode events and blocks."""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from ringfence_schemas.batch import as_float32
from ringfence_schemas.messages import Block, Event, Identifier


def _as_builtin(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be part of an event")


_encode = msgspec.msgpack.Encoder(enc_hook=_as_builtin).encode


def encode_event(
    features: Mapping[str, float | None] | Sequence[float | None] | ArrayLike,
    *,
    id: Identifier | None = None,
    entity: Identifier | None = None,
    ts: int | None = None,
) -> bytes:
    """One event as MessagePack. A mapping keeps its names; a vector is sent as bin."""
    if isinstance(features, Mapping):
        return _encode(Event(dict(features), id, entity, ts))
    vector = as_float32(features)
    if vector.ndim != 1:
        raise ValueError(f"an event's features are a vector, not of shape {vector.shape}")
    # Bin with no other field could be taken for a block, if it is too wide for the model.
    bare = (id, entity, ts) == (None, None, None)
    return _encode(Event(vector.tolist() if bare else vector.tobytes(), id, entity, ts))


def encode_block(
    features: ArrayLike,
    *,
    ids: Sequence[Identifier] | None = None,
    entities: Sequence[Identifier] | None = None,
    ts: Sequence[int] | None = None,
    names: Sequence[str] | None = None,
) -> bytes:
    """Many events as one MessagePack record. `features` has a row for each."""
    matrix = as_float32(features)
    if matrix.ndim != 2:
        raise ValueError(f"a block's features are a matrix, not of shape {matrix.shape}")
    rows, width = matrix.shape
    block = Block(matrix.tobytes())
    # Null ids keep their defaults, and tell the worker how many rows to expect.
    columns = {"ids": [None] * rows if ids is None else ids, "entities": entities, "ts": ts}
    for field, column in {**columns, "names": names}.items():
        if column is not None:
            needed = rows if field in columns else width
            if len(column) != needed:
                raise ValueError(f"`{field}` has {len(column)} entries and needs {needed}")
            setattr(block, field, column.tolist() if isinstance(column, np.ndarray) else [*column])
    return _encode(block)
