"""The fast path, for the ordinary event: one row of numbers that fits the model.

It only ever accepts. Whatever it does not take goes the general way, which finds the cause.
"""

import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import astuple

from ringfence_schemas.decoding.envelope import JsonIdentifier
from ringfence_schemas.layout import Layout
from ringfence_schemas.limits import MAX_JSON_BYTES
from ringfence_schemas.messages import Identifier, Timestamp

MISFITS = (
    msgspec.DecodeError,
    ValueError,
    TypeError,
    LookupError,
    OverflowError,
    RuntimeError,
    struct.error,
)
"""How a fast path declines."""
BRACE = ord("{")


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
    from_msgpack, from_json = (
        msgpack_reader(numbers | binary_row(bytes, width)),
        json_reader(numbers),
    )
    nan = float("nan")

    def read(value: bytes) -> PlainEvent:
        if len(value) > MAX_JSON_BYTES:
            raise ValueError
        event = from_json(value) if value[0] == BRACE else from_msgpack(value)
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

    return read


def binary_row(kind: type, width: int) -> Any:
    return Annotated[kind, Meta(min_length=4 * width, max_length=4 * width)]


def msgpack_reader(features: Any) -> Reader:
    """Of events whose features are of that type."""
    return msgspec.msgpack.Decoder(_event_type([("features", features)])).decode


def json_reader(features: Any) -> Reader:
    ids = [(name, JsonIdentifier | None, None) for name in ("id", "entity")]
    return msgspec.json.Decoder(_event_type([("features", features), *ids])).decode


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
