"""The forms in which producers send events. The envelopes are typed from their tools' manuals."""

import json
import math
from base64 import b64encode
from unittest.mock import patch

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringfence_schemas import encode_block
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.decoding.reader import Reader
from ringfence_schemas.layout import Category, Layout
from ringfence_schemas.names import Roles
from ringfence_schemas.records import Record
from ringfence_schemas.wire import decode_verdict
from tests.harness import records_of
from tests.schemas.support import assert_fast_reading_changes_nothing

LAYOUT = Layout.named(["hours", "gold_sent", "vip"])
FEATURES = {"hours": 2.5, "gold_sent": 400, "vip": 1}
NOW = 1_798_761_600_000
FLAT = {"user_id": "p7", "timestamp": NOW, **FEATURES}
EVENT = {"entity": "p7", "ts": NOW, "features": FEATURES}
DECIMAL = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}


def as_json(message):
    return json.dumps(message).encode()


def upper(message):
    return {k.upper(): upper(v) if isinstance(v, dict) else v for k, v in message.items()}


def change(row):
    return {"before": None, "after": row, "source": {"ts_ms": 5}, "op": "c", "ts_ms": 6}


FORMS = {
    "named": EVENT,
    "array": EVENT | {"features": [2.5, 400, True], "client": {"os": ["x"]}},
    "flat": FLAT,
    "camel case": {"userId": "p7", "eventTime": NOW, "hours": 2.5, "goldSent": 400, "vip": True},
    "quoted": FLAT | {"hours": "2.5", "gold_sent": "400.00"},
    "nested": {"user": {"id": "p7"}, "ts": NOW, "stats": FEATURES},
    "usual names beside features": {"player_id": "p7", "timestamp": NOW, "features": FEATURES},
    "a nested user beside features": {"user": {"id": "p7"}, "ts": NOW, "features": FEATURES},
    "ksqlDB": upper(FLAT),
    "ksqlDB with features": upper(EVENT),
    "Connect": {"schema": {"type": "struct"}, "payload": EVENT},
    "Debezium": change(FLAT),
    "Debezium with its schema": {"schema": {}, "payload": change(FLAT)},
    "seconds": FLAT | {"timestamp": NOW // 1000},
    "fractional seconds": FLAT | {"timestamp": NOW / 1000 + 0.0004},
    "microseconds": FLAT | {"timestamp": NOW * 1000},
    "nanoseconds": FLAT | {"timestamp": NOW * 10**6 + 999_999},
    "quoted time": FLAT | {"timestamp": str(NOW)},
    "ISO": FLAT | {"timestamp": "2027-01-01T09:00:00+09:00"},
    "date and time": {"player": "p7", "date": "2026-12-31", "time": "23:00:00-01:00", **FEATURES},
}
REWRITTEN = {
    "dense vector": EVENT | {"features": {"type": 1, "values": [2.5, 400, 1]}},
    "sparse vector": EVENT
    | {"features": {"type": 0, "size": 3, "indices": [2, 1, 0], "values": [1, 400, 2.5]}},
    "Debezium's MongoDB": change(
        json.dumps(FLAT | {"timestamp": {"$date": {"$numberLong": str(NOW)}}})
    ),
    "Debezium's decimal": change(FLAT | {"gold_sent": {"scale": 1, "value": "D6A="}}),
    "Avro's JSON": FLAT | {"user_id": {"string": "p7"}, "hours": {"double": 2.5}},
    "Connect's decimal": {
        "schema": {"fields": [{"field": "gold_sent", **DECIMAL}]},
        "payload": FLAT | {"gold_sent": b64encode((40_000).to_bytes(3)).decode()},
    },
}


@pytest.mark.parametrize("encode", [as_json, msgpack.packb])
@pytest.mark.parametrize("event", (FORMS | REWRITTEN).values(), ids=FORMS | REWRITTEN)
def test_each_form_gives_the_same_event(encode, event):
    batch = assert_fast_reading_changes_nothing([encode(event)] * 2, LAYOUT)
    assert batch.features.tolist() == [[2.5, 400, 1]] * 2
    assert (batch.entities, batch.ts) == (["p7"] * 2, [NOW] * 2)


@pytest.mark.parametrize("encode", [as_json, msgpack.packb])
@pytest.mark.parametrize("event", FORMS.values(), ids=FORMS)
def test_only_the_first_of_a_form_needs_the_general_reader(encode, event):
    with patch.object(Reader, "_read_one", autospec=True, side_effect=Reader._read_one) as general:
        assert len(Decoder().decode(records_of(*[encode(event)] * 600), LAYOUT)) == 600
    assert general.call_count == 1


KEYS = ["hours", "HOURS", "gold_sent", "goldSent", "vip", "proto", "user_id", "player", "entity"]
KEYS += ["ts", "time", "date", "id", "server", "other"]
VALUES = st.sampled_from(
    [
        0,
        1,
        2.5,
        1e39,
        None,
        True,
        "3",
        "1e2",
        "NA",
        "null",
        "tcp",
        "",
        NOW,
        "08:30",
        "2027-01-01",
        [],
    ]
)
FIELDS = st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=6)
PLAIN = st.builds(lambda more: FEATURES | more, FIELDS) | FIELDS
EVENTS = PLAIN | st.builds(
    lambda a, b, key: a | {key: b}, FIELDS, PLAIN, st.sampled_from(["features", "stats"])
)


@given(st.lists(EVENTS, min_size=1, max_size=6), st.booleans(), st.booleans(), st.booleans())
def test_learned_shapes_read_any_mix_of_events_as_the_general_reader_does(
    events, is_json, has_more, is_sparse
):
    layout = Layout.named(LAYOUT.names, [Category("proto", ("tcp", "udp"))] * has_more)
    roles = Roles(segment_by=("server",) * has_more, carry=("other",) * has_more)
    roles = Roles(absent_is_zero=True) if is_sparse else roles
    values = list(map(as_json if is_json else msgpack.packb, events))
    assert_fast_reading_changes_nothing(values, layout, roles)


@pytest.mark.parametrize(
    ("key", "entity"),
    [
        (b"p7" + NOW.to_bytes(8), "p7"),
        (b"p7" + (NOW + 9).to_bytes(8) + NOW.to_bytes(8), "p7"),
        ((4711).to_bytes(8), "4711"),
        ((76_561_198_000_000_001).to_bytes(8), "76561198000000001"),
        ((-5).to_bytes(4, signed=True), "-5"),
        ((4711).to_bytes(8) + NOW.to_bytes(8), "4711"),
        (b"player-7", "player-7"),
        (b'"p7"', "p7"),
        (b'{"schema": {}, "payload": {"id": 1038}}', "1038"),
        (b"Struct{id=1038}", "1038"),
        ("a\xa0b".encode(), "a\xa0b"),
        ("검사77".encode(), "검사77"),
        ("Zoe\u0308".encode(), "Zo\xeb"),
    ],
)
def test_a_key_gives_the_entity(key, entity):
    assert Decoder().decode(records_of(as_json(FEATURES), key=key), LAYOUT).entities == [entity]


def test_every_spelling_of_an_id_is_one_entity():
    spellings = [1038, "1038", 1038.0, "1038.0", " 1038", "Zo\xeb", "Zoe\u0308"]
    expected = ["1038"] * 5 + ["Zo\xeb"] * 2
    events = [as_json(FLAT | {"user_id": each}) for each in spellings]
    block = encode_block(np.ones((7, 3)), entities=spellings)
    assert (
        list(map(str, Decoder().decode(records_of(*events, block), LAYOUT).entities))
        == expected * 2
    )
    verdicts = (
        as_json({"label": "normal", "entity": each, "ts": NOW // 1000}) for each in spellings
    )
    read = [decode_verdict(Record(0, 0, NOW, None, value, None)) for value in verdicts]
    assert [(str(each.entity), each.ts) for each in read] == [(each, NOW) for each in expected]


def test_named_roles_categories_segments_and_carried_fields_in_events_and_blocks():
    layout = Layout.named(["hours"], [Category("proto", ("tcp", "udp"))])
    roles = Roles(entity="who", time="day,clock", carry=("build",), segment_by=("server", "class"))
    fields = {"who": 7, "day": "2027-01-01", "clock": "00:00", "server": "eu", "class": 3.0}
    batch = Decoder(roles).decode(
        records_of(
            as_json({"hours": 1, "proto": "UDP", "build": 9, "user_id": "no", **fields}),
            encode_block([[2], [3]], fields=fields | {"proto": ["quic", None], "build": "b"}),
        ),
        layout,
    )
    np.testing.assert_array_equal(batch.features, [[1, 0, 1], [2, 0, 0], [3, math.nan, math.nan]])
    assert (batch.entities, batch.ts, batch.segments) == ([7] * 3, [NOW] * 3, ["eu, 3"] * 3)
    assert (batch.texts, batch.carried) == (
        {"proto": ["UDP", "quic", None]},
        {"build": [9, "b", "b"]},
    )


def test_an_absent_feature_can_be_zero_while_null_stays_missing():
    events = [{"features": {"hours": 2}}, {"entity": "p7"}, {"features": FEATURES | {"vip": None}}]
    batch = Decoder(Roles(absent_is_zero=True)).decode(records_of(*map(as_json, events)), LAYOUT)
    np.testing.assert_array_equal(batch.features, [[2, 0, 0], [0, 0, 0], [2.5, 400, math.nan]])
