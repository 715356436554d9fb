"""Whatever its bytes, a record becomes events or rejections, and costs its neighbours nothing."""

import io
import json
from base64 import b64encode
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from types import SimpleNamespace
from uuid import UUID

import fastavro
import msgpack
import msgspec
import numpy as np
import pytest
from google.protobuf import descriptor_pb2, text_format

from ringfence_core.survey import LayoutSurvey
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.decoding.confluent_format import Schema
from ringfence_schemas.decoding.message import CONNECT_DECIMAL
from ringfence_schemas.errors import BadRecordError
from ringfence_schemas.layout import Category, Layout
from ringfence_schemas.messages import Verdict
from ringfence_schemas.names import Roles
from ringfence_schemas.records import Record, Records
from ringfence_schemas.wire import decode_verdict
from tests.registry import protobuf_class, record_schema
from tests.schemas.mutations import VALUES, altered, damaged, rounds, showing

NOW = 1_798_761_600_000
NUMBERS = {"a": 1.5, "b": 2, "c": 3}
FLAT = {"user_id": "p7", "date": "2027-01-31", "time": "12:30", "mode": "duel", **NUMBERS}
MONEY = {"field": "a", "name": CONNECT_DECIMAL, "parameters": {"scale": "2"}}
EVENTS = [
    FLAT,
    {"id": "e1", "entity": 7, "ts": NOW, "features": [1.5, 2.5, 3.5]},
    {"user": {"id": 7}, "timestamp": "2027-01-31T12:30Z", "features": NUMBERS},
    {"features": {"type": 0, "size": 3, "indices": [1], "values": [2.5]}},
    {"schema": {"fields": [MONEY]}, "payload": FLAT | {"a": "AQ=="}},
    {"op": "c", "after": {"id": {"long": 1}, "stats": NUMBERS}},
    {"op": "c", "after": json.dumps(FLAT)},
]
ROWS = np.ones((2, 3), "<f4").tobytes()
BINARY_EVENTS = [
    {"id": 1, "features": ROWS[:12]},
    {"ids": [1, 2], "entities": ["x", "y"], "ts": [NOW, NOW], "features": ROWS},
    {"names": ["c", "b", "a"], "entity": "x", "mode": ["duel", "raid"], "features": ROWS},
]
BINARY_VALUES = [*VALUES, b"", b"\xff", ROWS, msgpack.ExtType(1, b""), msgpack.Timestamp(2**40)]
BINARY_VALUES += [msgpack.Timestamp(1), {1: 2}, {b"a": 1}]
KEYS = [b"p7", b'{"id": 7}', b'"p7"', bytes(7) + b"\7", b"p7" + NOW.to_bytes(8), b"Struct{id=7}"]

AVRO = record_schema(
    "Event",
    id={"type": "string", "logicalType": "uuid"},
    ts={"type": "long", "logicalType": "timestamp-millis"},
    a={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    b=["null", "double"],
    c="long",
    mode={"type": "enum", "name": "Mode", "symbols": ["duel", "raid"]},
    more={"type": "map", "values": {"type": "array", "items": "int"}},
    next=["null", "Event"],
)
PROTOBUF = """name: "event.proto" syntax: "proto3" dependency: "google/protobuf/timestamp.proto"
message_type { name: "Plain"
  field { name: "entity" number: 1 type: TYPE_STRING }
  field { name: "a" number: 2 type: TYPE_DOUBLE }
  field { name: "b" number: 3 type: TYPE_INT64 }
  field { name: "c" number: 4 type: TYPE_FLOAT } }
message_type { name: "Nested"
  field { name: "ts" number: 1 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
  field { name: "features" number: 2 type: TYPE_FLOAT label: LABEL_REPEATED }
  field { name: "user" number: 3 type: TYPE_MESSAGE type_name: ".Plain" } }"""
DESCRIPTOR = text_format.Parse(PROTOBUF, descriptor_pb2.FileDescriptorProto()).SerializeToString()
SCHEMAS = {
    1: Schema("AVRO", json.dumps(AVRO), {}),
    2: Schema("PROTOBUF", b64encode(DESCRIPTOR).decode(), {}),
    3: Schema("JSON", "{}", {}),
}
READERS = [
    (Layout.named("abc"), Roles()),
    (Layout(3), Roles()),
    (
        Layout.named("abc", [Category("mode", ("duel",))]),
        Roles(carry=("id",), segment_by=("mode",)),
    ),
    (Layout.named("abc"), Roles(entity="user_id", time="date,time", absent_is_zero=True)),
]


def as_json(message):
    return json.dumps(message).encode()


def with_schemas():
    event = {"id": UUID(int=1), "ts": datetime(2027, 1, 31, tzinfo=UTC), "a": Decimal("1.50")}
    event |= {"b": 2.0, "c": 3, "mode": "duel", "more": {"x": [1]}, "next": None}
    fastavro.schemaless_writer(avro := io.BytesIO(), AVRO, event)
    plain = protobuf_class("Plain", PROTOBUF)(entity="p7", **NUMBERS)
    nested = protobuf_class("Nested", PROTOBUF)(ts={"seconds": 9}, features=[1, 2, 3], user=NUMBERS)
    return [
        b"\0\0\0\0\1" + avro.getvalue(),
        b"\0\0\0\0\2\0" + plain.SerializeToString(),
        b"\0\0\0\0\2\2\2" + nested.SerializeToString(),
        b"\0\0\0\0\3" + as_json(FLAT),
    ]


WITH_SCHEMAS = with_schemas()


def pair(messages, encode, values, rng):
    """A valid record, and a mutant of it."""
    good = encode(message := rng.choice(messages))
    bad = encode(altered(message, rng, values)) if rng.random() < 0.7 else good
    return good, damaged(bad, rng) if bad == good or rng.random() < 0.2 else bad


PAIRS = {
    "JSON": lambda rng: pair(EVENTS, as_json, VALUES, rng),
    "MessagePack": lambda rng: pair(EVENTS, msgpack.packb, BINARY_VALUES, rng),
    "blocks": lambda rng: pair(BINARY_EVENTS, msgpack.packb, BINARY_VALUES, rng),
    "registry": lambda rng: (good := rng.choice(WITH_SCHEMAS), damaged(good, rng)),
}


@pytest.mark.parametrize("make", PAIRS.values(), ids=PAIRS)
@pytest.mark.filterwarnings("error")
def test_a_mutant_is_read_or_rejected(make):
    registry = SimpleNamespace(schema=SCHEMAS.get)
    readers = [(layout, Decoder(roles, registry)) for layout, roles in READERS]
    outcomes = set()
    for rng in rounds(250):
        (good, bad), (layout, decoder) = make(rng), rng.choice(readers)
        key = damaged(rng.choice(KEYS + WITH_SCHEMAS), rng)
        first = Record(0, 0, NOW, b"p7", good, None)
        records = Records.of("inputs", [first, Record(0, 1, NOW, key, bad, None)])
        with showing(bad, key):
            alone = decoder.decode(Records.of("inputs", [first]), layout)
            batch = decoder.decode(records, layout)
            assert {*batch.records, *(each.record for each in batch.rejections)} == {0, 1}
            assert batch.records.count(0) == len(alone)
            np.testing.assert_array_equal(batch.features[: len(alone)], alone.features)
            assert batch.features.shape == (len(batch.ids), layout.width)
            assert {type(each) for each in batch.ids + batch.entities} <= {str, int}
            assert {type(each) for each in batch.ts} <= {int}
            # All of this is written into results and dead letters.
            details = [(each.detail, each.entity) for each in batch.rejections]
            msgspec.msgpack.encode([batch.ids, batch.entities, batch.ts, batch.carried, details])
            LayoutSurvey(decoder).add(records)
        outcomes.add(1 in batch.records)
    assert outcomes == {True, False}


VERDICTS = [
    {"label": "anomalous", "entity": "p7", "ts": NOW, "examples": [[1, 2], NUMBERS], "chance": 0.5},
    {"label": "normal", "period": ["2027-01-30", NOW], "note": "a sale"},
    {"label": "normal"},
]


@pytest.mark.parametrize(("encode", "values"), [(as_json, VALUES), (msgpack.packb, BINARY_VALUES)])
def test_a_mutant_verdict_is_refused_or_can_be_stored(encode, values):
    count = 0
    for rng in rounds(1000):
        (_, bad), key = pair(VERDICTS, encode, values, rng), damaged(rng.choice(KEYS), rng)
        verdict = None
        with showing(bad, key):
            with suppress(msgspec.DecodeError, ValueError, BadRecordError):
                verdict = decode_verdict(Record(0, 0, NOW, key, bad, None))
            if verdict:
                msgspec.msgpack.decode(msgspec.msgpack.encode(verdict), type=Verdict)
                count += 1
    assert count
