"""Avro, Protobuf and JSON Schema, written by confluent-kafka's own serializers."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext
from hypothesis import given
from hypothesis import strategies as st

import ringfence
from ringfence.demo import game
from ringfence_core.codecs import decoder_for
from ringfence_core.kafka.registry import RegistryError
from ringfence_core.settings import Settings
from ringfence_schemas.layout import Category, Layout
from tests.harness import records_of, until
from tests.registry import BY_TOPIC, PASSWORD, Registry, protobuf_class, record_schema

NOW = 1_798_761_600_000
LAYOUT = Layout.named(["hours", "gold", "wins"], [Category("mode", ("DUEL", "RAID"))])
STATS = """name: "stats.proto" package: "game" syntax: "proto3"
message_type { name: "Stats" oneof_decl { name: "_wins" }
  field { name: "hours" number: 1 type: TYPE_DOUBLE }
  field { name: "gold" number: 2 type: TYPE_INT64 }
  field { name: "wins" number: 3 type: TYPE_FLOAT oneof_index: 0 proto3_optional: true } }"""
SESSION = """name: "session.proto" package: "game" syntax: "proto3"
dependency: "stats.proto" dependency: "google/protobuf/timestamp.proto"
enum_type { name: "Mode" value { name: "DUEL" number: 0 } value { name: "RAID" number: 1 } }
message_type { name: "Unrelated" }
message_type { name: "Events" nested_type { name: "Session"
  field { name: "player_id" number: 1 type: TYPE_STRING }
  field { name: "time" number: 2 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
  field { name: "stats" number: 3 type: TYPE_MESSAGE type_name: ".game.Stats" }
  field { name: "mode" number: 4 type: TYPE_ENUM type_name: ".game.Mode" } } }"""
PLAIN = """name: "plain.proto" syntax: "proto3" message_type { name: "Plain"
  field { name: "player" number: 1 type: TYPE_STRING }
  field { name: "ts" number: 2 type: TYPE_INT64 }
  field { name: "hours" number: 3 type: TYPE_FLOAT }
  field { name: "gold" number: 4 type: TYPE_UINT32 }
  field { name: "wins" number: 5 type: TYPE_DOUBLE }
  field { name: "mode" number: 6 type: TYPE_STRING } }"""


@pytest.fixture(scope="module")
def registry():
    with Registry() as server:
        yield server


@pytest.fixture(scope="module")
def values(registry):
    """One event in each format, and in two versions of its Avro schema."""
    time = {"type": "long", "logicalType": "timestamp-micros"}
    money = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    mode = {"type": "enum", "name": "Mode", "symbols": ["DUEL", "RAID"]}
    first = record_schema("S", player_id="string", time=time, hours="double", gold=money, mode=mode)
    stats = record_schema("Stats", gold="long", wins=["null", "float"], hours="float", new="int")
    registry.client.register_schema("stats", Schema(json.dumps(stats), "AVRO"))
    second = record_schema("S", mode="string", stats="Stats", PLAYER_ID="string", TS="long")
    second = Schema(json.dumps(second), "AVRO", [SchemaReference("Stats", "stats", 1)])
    session = protobuf_class("game.Events.Session", STATS, SESSION)
    moment, numbers = datetime.fromtimestamp(NOW / 1000, UTC), {"hours": 2.5, "gold": 0}
    event = {"player_id": "p7", "time": moment, "mode": "DUEL", **numbers}
    evolved = {"mode": "duel", "PLAYER_ID": "p7", "TS": NOW}
    plain = protobuf_class("Plain", PLAIN)
    return [
        registry.protobuf(plain)(plain(player="p7", ts=NOW, mode="Duel", wins=np.nan, **numbers)),
        registry.avro(first)(event | {"gold": Decimal("0.00")}),
        registry.avro(second)(evolved | {"stats": numbers | {"wins": None, "new": 1}}),
        registry.protobuf(session)(session(player_id="p7", time=moment, stats=numbers)),
        registry.json({"title": "S", "type": "object"})(event | {"time": moment.isoformat()}),
    ]


def test_every_format_and_version_gives_the_same_event(registry, values):
    batch = decoder_for(Settings(**registry.settings)).decode(records_of(*values * 100), LAYOUT)
    assert not batch.rejections
    np.testing.assert_array_equal(batch.features, [[2.5, 0, np.nan, 1, 0]] * 500)
    assert (batch.entities, batch.ts) == (["p7"] * 500, [NOW] * 500)


def test_a_key_with_a_schema_gives_the_entity(registry):
    value = registry.avro(record_schema("S", hours="int", gold="int", wins="int"))
    value = value({"hours": 1, "gold": 2, "wins": 3})
    decoder = decoder_for(Settings(**registry.settings))
    for key, entity in [
        (registry.avro('"string"', MessageField.KEY)("p7"), "p7"),
        (registry.avro(record_schema("K", id="long"), MessageField.KEY)({"id": 4711}), "4711"),
        ((20_000_000).to_bytes(8), "20000000"),
    ]:
        assert decoder.decode(records_of(value, key=key), LAYOUT).entities == [entity]


@given(data=st.data())
def test_a_damaged_record_is_scored_or_refused_and_spares_its_neighbours(registry, values, data):
    value = bytearray(data.draw(st.sampled_from(values)))
    start = data.draw(st.integers(5, len(value) - 1))
    value[start : start + data.draw(st.integers(1, 9))] = data.draw(st.binary(max_size=9))
    records = records_of(values[0], bytes(value), values[2])
    batch = decoder_for(Settings(**registry.settings)).decode(records, LAYOUT)
    assert sorted([*batch.records, *(each.record for each in batch.rejections)]) == [0, 1, 2]
    assert {0, 2} <= set(batch.records)


def test_a_dead_letter_says_what_is_wrong_with_the_schema(registry, values):
    def detail(value, **settings):
        (rejection,) = (
            decoder_for(Settings(**settings)).decode(records_of(value), LAYOUT).rejections
        )
        assert rejection.cause == "unknown_schema"
        return rejection.detail

    assert "Confluent wire format" in detail(values[0])
    assert "SCHEMA_REGISTRY_URL" in detail(values[0])
    assert "no such schema" in detail(b"\0\0\0\7\7\2", **registry.settings)
    endless = record_schema("Endless", nothing={"type": "array", "items": "null"})
    header = registry.avro(endless)({"nothing": []})[:5]
    assert "take no bytes" in detail(header + b"\xfe" * 8 + b"\x7f", **registry.settings)


@pytest.mark.parametrize(
    "change",
    [{"schema_registry_password": "wrong"}, {"schema_registry_url": "{url}/another/path"}],
)
def test_a_registry_that_cannot_be_asked_makes_no_dead_letter(registry, values, change):
    settings = registry.settings | {k: v.format(url=registry.url) for k, v in change.items()}
    with pytest.raises(RegistryError) as raised:
        decoder_for(Settings(**settings)).decode(records_of(values[0]), LAYOUT)
    assert "wrong" not in str(raised.value) and PASSWORD not in str(raised.value)


def test_train_wait_out_an_outage_and_publish_avro(one_stream, players, bots):
    stream, names = one_stream, dict.fromkeys(game.FEATURES, "double")
    schema = record_schema("Session", account_no="long", server="string", **names)
    rows = np.vstack([players, bots[:1]]).tolist()
    events = [
        dict(zip(names, row, strict=True), account_no=7_000_000 + n, server="eu")
        for n, row in enumerate(rows)
    ]
    with Registry() as registry:
        stream.values |= registry.settings | {"carry_fields": "server"}
        encode = registry.avro(schema)
        stream.publish(list(map(encode, events[:-1])))
        assert stream.run("train").code == 0
        assert ringfence.load(stream.settings.store).feature_names == game.FEATURES

        evolved = schema | {"fields": [*schema["fields"], {"name": "build", "type": "int"}]}
        stream.publish([registry.avro(evolved)(events[-1] | {"build": 2})])
        registry.outage = 503
        with stream.worker(output_format="avro") as handled:
            until(lambda: handled(0).total("reconnects_total") >= 2)
            registry.outage = None
            assert handled(len(events)).total("events_total") == len(events)
        assert not stream.dead_letters()

        def read(topic):
            decode = AvroDeserializer(registry.client, conf=BY_TOPIC)
            context = SerializationContext(topic, MessageField.VALUE)
            return [decode(record.value, context) for record in stream.read(topic)]

        results, alerts = map(read, (stream.settings.scores_topic, stream.settings.anomalies_topic))
        assert {each["entity"] for each in results} == {each["account_no"] for each in events}
        (alert,) = [each for each in alerts if each["entity"] == events[-1]["account_no"]]
        assert alert["fields"] == {"server": "eu"}
        assert "Reproduced" in stream.run("appeal", alert["alert_id"]).out
