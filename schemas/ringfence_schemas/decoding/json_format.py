"""JSON: events whose features are an array or an object."""

import json
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import repeat
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from ringfence_schemas.decoding.envelope import Envelope, UncheckedMap
from ringfence_schemas.decoding.msgpack_format import parse_envelope
from ringfence_schemas.decoding.simple_events import (
    EventReader,
    Run,
    RunReader,
    event_type,
    numbers_type,
    with_packed_features,
)
from ringfence_schemas.decoding.vectorised import JsonArrays
from ringfence_schemas.decoding.wire_format import WireFormat
from ringfence_schemas.errors import BadRecordError, Cause
from ringfence_schemas.layout import Layout
from ringfence_schemas.limits import MAX_JSON_BYTES
from ringfence_schemas.messages import FeatureArray, Text

HAS_SIMDJSON = find_spec("simdjson") is not None

JsonIdentifier = Text | Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
"""JSON's integers have no bound, but an id must fit in the MessagePack of its result."""


class _JsonEnvelope(Envelope):
    """An envelope without bin features, which msgspec would read from any base64 string."""

    features: FeatureArray | UncheckedMap
    id: JsonIdentifier | None = None
    entity: JsonIdentifier | None = None


_parse_envelope = msgspec.json.Decoder(_JsonEnvelope).decode


class Json(WireFormat):
    # A brace, white space or a byte-order mark. No MessagePack map starts with one of these.
    FIRST_BYTES = b"{ \t\r\n\xef"

    def run_reader(self, width: int) -> RunReader:
        if not HAS_SIMDJSON:
            return _decline
        parse_other_fields, reader = _parser(tuple[()]), JsonArrays(width)

        def read(values: Sequence[bytes]) -> Run:
            """Cut each record's array out, and parse all the arrays together."""
            heads, _, rests = zip(*map(bytes.partition, values, repeat(b"[")), strict=True)
            arrays, _, tails = zip(*map(bytes.partition, rests, repeat(b"]")), strict=True)
            emptied = map(b"[]".join, zip(heads, tails, strict=True))
            events = list(map(parse_other_fields, emptied))
            # If a record has a second array, its first one may not be the features.
            if b"[" in b"".join(tails):
                raise ValueError
            return events, [reader.matrix(arrays)]

        return read

    def event_reader(self, layout: Layout) -> EventReader:
        return with_packed_features(_parser(numbers_type(layout)), layout.width)

    def envelope(self, value: bytes) -> Envelope:
        if len(value) > MAX_JSON_BYTES:
            raise BadRecordError(Cause.OVER_LIMIT, f"the JSON is over {MAX_JSON_BYTES:,} bytes")
        try:
            return _parse_envelope(value)
        except msgspec.DecodeError:
            return parse_envelope(_as_msgpack(value), Envelope)

    def fields(self, value: bytes) -> Any:
        try:
            return msgspec.json.decode(value)
        except msgspec.DecodeError:
            return msgspec.msgpack.decode(_as_msgpack(value))


def _parser(features: Any) -> EventReader:
    ids = [(name, JsonIdentifier | None, None) for name in ("id", "entity")]
    return msgspec.json.Decoder(event_type(features, *ids)).decode


def _decline(values: Sequence[bytes]) -> Run:
    raise ValueError


def _as_msgpack(value: bytes) -> bytes:
    """The slow path, for JSON that msgspec does not accept: NaN, Infinity and huge numbers."""
    return msgspec.msgpack.encode(json.loads(value, parse_int=_integer_or_float))


def _integer_or_float(digits: str) -> int | float:
    rough = float(digits)
    return int(digits) if abs(rough) <= 2**64 and -(2**63) <= int(digits) < 2**64 else rough
