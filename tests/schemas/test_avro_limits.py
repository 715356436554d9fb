"""Limits that need the extra `registry`."""

import io
import json
from types import SimpleNamespace

import fastavro

from ringfence_schemas.decoding import Decoder
from ringfence_schemas.decoding.confluent_format import Schema
from ringfence_schemas.layout import Layout
from tests.harness import records_of
from tests.registry import record_schema


def test_an_avro_decimal_that_would_be_slow_to_read_is_refused():
    def event(size):
        fastavro.schemaless_writer(body := io.BytesIO(), "bytes", (7).to_bytes(size))
        return b"\0\0\0\0\1" + body.getvalue()

    money = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 0}
    schema = Schema("AVRO", json.dumps(record_schema("Event", gold=money)), {})
    decoder = Decoder(registry=SimpleNamespace(schema=lambda _: schema))
    batch = decoder.decode(records_of(event(1024), event(1025)), Layout.named(["gold"]))
    assert batch.features.tolist() == [[7]]
    assert "decimal is over 1,024 bytes" in batch.rejections[0].detail
