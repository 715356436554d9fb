"""Parts of the fast readers. A simple event is one row of numbers that fits the model."""

import struct
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import astuple

from ringfence_schemas.layout import Layout
from ringfence_schemas.limits import MAX_JSON_BYTES
from ringfence_schemas.messages import Identifier, Timestamp


class SimpleEvent(Struct, gc=False):
    features: Any
    id: Identifier | None = None
    entity: Identifier | None = None
    ts: Timestamp | None = None
    # Only a block sets these fields, so a block fails to decode as a simple event.
    ids: None = None
    entities: None = None
    names: None = None


EventReader = Callable[[Any], SimpleEvent]
Run = tuple[list[SimpleEvent], list[Any]]
"""Consecutive events, and buffers that hold their rows as float32."""
RunReader = Callable[[Sequence[Any]], Run]


def event_type(features: Any, *other_fields: Any) -> Any:
    """`SimpleEvent`, with narrower types for its features and any other fields given."""
    fields = [("features", features), *other_fields]
    return msgspec.defstruct("SimpleEvent", fields, bases=(SimpleEvent,), gc=False)


def numbers_type(layout: Layout) -> Any:
    """The type of features that come as an array, or as a map with the layout's names."""
    array: Any = Annotated[tuple[float | None, ...], Meta(max_length=layout.width)]
    if not layout.names:
        return array
    # With a struct field for each name, msgspec orders the values and builds no dict.
    names = {f"f{place}": name for place, name in enumerate(layout.names)}
    fields = [(field, float | None, None) for field in names]
    try:
        return array | msgspec.defstruct("Features", fields, rename=names, gc=False)
    except ValueError:
        # msgspec allows no quotes, backslashes or control characters in a field's name.
        return array


def with_packed_features(parse: EventReader, width: int) -> EventReader:
    """Wrap a parser so that its events hold their features as float32 bytes."""
    pack, nan = struct.Struct(f"<{width}f").pack, float("nan")

    def read(value: bytes) -> SimpleEvent:
        if len(value) > MAX_JSON_BYTES:
            raise ValueError
        event = parse(value)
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
