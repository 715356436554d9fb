"""The fast path, for the ordinary event: one row of numbers that fits the model.

It only ever accepts. Whatever it does not take goes the general way, which finds the cause.
"""

import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import astuple

from ringfence_schemas.batch import as_float32
from ringfence_schemas.envelope import Int64
from ringfence_schemas.layout import Layout
from ringfence_schemas.limits import MAX_JSON_BYTES
from ringfence_schemas.messages import Identifier, Text, Timestamp

MISFITS = (
    msgspec.DecodeError,
    ValueError,
    TypeError,
    IndexError,
    OverflowError,
    RecursionError,
    struct.error,
)
"""How the fast path declines."""
WIDE = 128
FEATURES_START_WITHIN = 256
ARRAY_16, FLOAT_64 = 0xDC, 0xCB


class PlainEvent(Struct, gc=False):
    features: Any
    id: Identifier | None = None
    entity: Identifier | None = None
    ts: Timestamp | None = None
    # A block has these, and is declined.
    ids: None = None
    entities: None = None
    names: None = None


Reader = Callable[[Any], PlainEvent]


@lru_cache(maxsize=8)
def plain_reader(layout: Layout) -> Reader:
    """A function from a record's value to its event, with the features as float32 bytes."""
    width = layout.width
    pack = struct.Struct(f"<{width}f").pack
    numbers: Any = Annotated[tuple[float | None, ...], Meta(max_length=width)]
    if named := _named_features(layout):
        numbers |= named
    binary = Annotated[bytes, Meta(min_length=4 * width, max_length=4 * width)]
    json_ids = [(name, Text | Int64 | None, None) for name in ("id", "entity")]
    from_msgpack = msgspec.msgpack.Decoder(_event_type([("features", numbers | binary)])).decode
    from_json = msgspec.json.Decoder(_event_type([("features", numbers), *json_ids])).decode
    brace, nan = ord("{"), float("nan")

    def read(value: bytes) -> PlainEvent:
        if len(value) > MAX_JSON_BYTES:
            raise ValueError
        event: PlainEvent = from_json(value) if value[0] == brace else from_msgpack(value)
        features = event.features
        if type(features) is not bytes:
            if type(features) is not tuple:
                features = astuple(features)
            try:
                event.features = pack(*features)
            except struct.error:
                if 2 * features.count(None) > width:
                    raise
                event.features = pack(*[nan if each is None else each for each in features])
        return event

    return _with_doubles_in_place(read, width) if width >= WIDE else read


def _with_doubles_in_place(read: Reader, width: int) -> Reader:
    """A MessagePack array of doubles is a marker and eight bytes, over and over.

    numpy can stride through those where they lie, and make no Python float at all.
    """
    with_raw_features = msgspec.msgpack.Decoder(_event_type([("features", msgspec.Raw)])).decode
    header, markers = struct.pack(">BH", ARRAY_16, width), bytes([FLOAT_64]) * width
    opening = header + markers[:1]

    def read_wide(value: bytes) -> PlainEvent:
        if len(value) <= MAX_JSON_BYTES and value.find(opening, 0, FEATURES_START_WITHIN) > 0:
            event: PlainEvent = with_raw_features(value)
            raw = bytes(event.features)
            if raw[:3] == header and raw[3::9] == markers:
                event.features = as_float32(np.ndarray(width, ">f8", raw, 4, 9)).tobytes()
                return event
        return read(value)

    return read_wide


def _event_type(fields: list[Any]) -> Any:
    return msgspec.defstruct("PlainEvent", fields, bases=(PlainEvent,), gc=False)


def _named_features(layout: Layout) -> Any:
    """A struct with a field for each name, so that a map is read in order and no dict is built."""
    if not layout.names:
        return None
    fields = {f"f{place}": name for place, name in enumerate(layout.names)}
    try:
        return msgspec.defstruct(
            "Features", [(field, float | None, None) for field in fields], rename=fields, gc=False
        )
    except ValueError:
        # msgspec takes no quotes, backslashes or control characters in a field's name.
        return None
