"""MessagePack: events whose features are an array, a map or bin, and blocks."""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from ringfence_schemas.decoding.envelope import CheckedEnvelope, Envelope, FlatEnvelope
from ringfence_schemas.decoding.faults import find_fault
from ringfence_schemas.decoding.simple_events import (
    EventReader,
    Run,
    RunReader,
    event_type,
    numbers_type,
    with_packed_features,
)
from ringfence_schemas.decoding.vectorised import FLOAT_MARKERS, MessagePackArrays
from ringfence_schemas.decoding.wire_format import WireFormat
from ringfence_schemas.errors import BadRecordError, Cause
from ringfence_schemas.layout import Layout
from ringfence_schemas.limits import MAX_JSON_BYTES, MAX_RECORD_BYTES

# From this width on, a memoryview of a bin row is cheaper than a copy of it.
MIN_VIEWED_WIDTH = 128

_parse_checked = msgspec.msgpack.Decoder(CheckedEnvelope).decode


class MessagePack(WireFormat):
    def run_reader(self, width: int) -> RunReader:
        parse_raw = _parser(msgspec.Raw)
        parse_bin = _parser(_bin_row(bytes if width < MIN_VIEWED_WIDTH else memoryview, width))
        readers = [MessagePackArrays(width, dtype) for dtype in FLOAT_MARKERS]
        reader_by_size = {reader.array_bytes: reader for reader in readers}

        def read(values: Sequence[bytes]) -> Run:
            if reader := reader_by_size.get(len(parse_raw(values[0]).features)):
                events = list(map(parse_raw, values))
                return events, [reader.matrix([event.features for event in events])]
            events = list(map(parse_bin, values))
            return events, [event.features for event in events]

        return read

    def event_reader(self, layout: Layout) -> EventReader:
        parse = _parser(numbers_type(layout) | _bin_row(bytes, layout.width))
        return with_packed_features(parse, layout.width)

    def envelope(self, value: bytes) -> Envelope:
        if len(value) > MAX_RECORD_BYTES:
            raise BadRecordError(Cause.OVER_LIMIT, f"the record is over {MAX_RECORD_BYTES:,} bytes")
        try:
            return _parse_checked(value)
        except msgspec.ValidationError:
            return parse_envelope(value, FlatEnvelope if len(value) > MAX_JSON_BYTES else Envelope)

    def fields(self, value: bytes) -> Any:
        return msgspec.msgpack.decode(value)


def parse_envelope(value: bytes, kind: type[Envelope]) -> Envelope:
    try:
        return msgspec.msgpack.decode(value, type=kind)
    except msgspec.ValidationError as error:
        raise find_fault(value, kind, str(error)) from None


def _parser(features: Any) -> EventReader:
    return msgspec.msgpack.Decoder(event_type(features)).decode


def _bin_row(kind: type, width: int) -> Any:
    return Annotated[kind, Meta(min_length=4 * width, max_length=4 * width)]
