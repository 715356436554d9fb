"""Encodes events and blocks, for producers."""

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


def _encode_with(message: Event | Block, fields: Mapping[str, object] | None) -> bytes:
    if not fields:
        return _encode(message)
    own = {name: each for name, each in msgspec.structs.asdict(message).items() if each is not None}
    return _encode({**fields, **own})


def encode_event(
    features: Mapping[str, float | str | None] | Sequence[float | None] | ArrayLike,
    *,
    id: Identifier | None = None,
    entity: Identifier | None = None,
    ts: int | None = None,
    fields: Mapping[str, object] | None = None,
) -> bytes:
    """Encode one event as MessagePack, for the value of a record on the input topic.

    Args:
        features: A mapping from name to number or text, or a vector in the model's order. None
            and NaN are missing values.
        id: The event's id. By default, the record's topic, partition and offset.
        entity: The account that the event is about. By default, the record's key.
        ts: The event's time in epoch milliseconds. By default, the record's timestamp.
        fields: Other fields, to carry into results or to name the event's segment.

    Example:
        >>> value = encode_event({"hours": 3.5, "gold": None}, entity="player-7")
        >>> msgspec.msgpack.decode(value)
        {'features': {'hours': 3.5, 'gold': None}, 'entity': 'player-7'}
    """
    if isinstance(features, Mapping):
        return _encode_with(Event(dict(features), id, entity, ts), fields)
    vector = as_float32(features)
    if vector.ndim != 1:
        raise ValueError(f"an event's features are a vector, not of shape {vector.shape}")
    # Bin with no other field could be taken for a block, if it is too wide for the model.
    bare = (id, entity, ts) == (None, None, None)
    return _encode_with(
        Event(vector.tolist() if bare else vector.tobytes(), id, entity, ts), fields
    )


def encode_block(
    features: ArrayLike,
    *,
    ids: Sequence[Identifier] | None = None,
    entities: Sequence[Identifier] | None = None,
    ts: Sequence[int] | None = None,
    names: Sequence[str] | None = None,
    fields: Mapping[str, object] | None = None,
) -> bytes:
    """Encode many events as one MessagePack record, which a worker reads much faster.

    Args:
        features: A matrix with a row for each event. NaN is a missing value.
        ids: An id for each row. By default, the record's position and the row's number.
        entities: An entity for each row. By default, the record's key.
        ts: A time for each row, in epoch milliseconds. By default, the record's timestamp.
        names: A name for each column. Without names, columns must be in the model's order.
        fields: Categories and other fields, each with one value for all rows or a list of them.

    Example:
        >>> value = encode_block([[3.5, 400], [1, 90]], entities=["player-7", "player-8"])
        >>> msgspec.msgpack.decode(value)["entities"]
        ['player-7', 'player-8']
    """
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
    return _encode_with(block, fields)
