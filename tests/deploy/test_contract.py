"""The files that other languages are written against, held to what the product really does."""

import json
import math

import msgpack
import pytest
from jsonschema import Draft7Validator

from ringfence_schemas import encode_block
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.errors import BadRecordError
from ringfence_schemas.layout import Layout
from ringfence_schemas.records import REPLAY_HEADER
from ringfence_schemas.wire import decode_verdict
from scripts import generate_schemas as contract
from scripts import generate_settings_page as settings_page
from tests.harness import events, records_of

ASYNCAPI = json.loads((contract.FOLDER / "asyncapi.json").read_text())


def schema(name):
    return json.loads((contract.FOLDER / f"{name}.schema.json").read_text())


def check(records, topic, name, decode):
    """Stricter than the schema, which lets later versions add fields."""
    assert records and name in ASYNCAPI["channels"][topic]["messages"]
    headers = ASYNCAPI["components"]["messages"][name].get("headers", {})
    for record in records:
        parts = [({key: value.decode() for key, value in record.headers or ()}, headers)]
        if decode:
            parts.append((decode(record.value), schema(name)))
        for instance, rules in parts:
            Draft7Validator(rules | {"additionalProperties": False}).validate(instance)


@pytest.mark.parametrize("generator", [contract, settings_page])
def test_generated_files_are_current(generator):
    stale = [path.name for path, text in generator.files().items() if path.read_text() != text]
    assert not stale, "run `make generate`"


@pytest.mark.parametrize(
    ("output_format", "decode", "result"),
    [("json", json.loads, "result"), ("msgpack", msgpack.unpackb, "result-block")],
)
def test_real_output_and_verdicts_validate(
    one_stream, detector, players, bots, output_format, decode, result
):
    stream, settings = one_stream, one_stream.settings
    detector.save(settings.store)
    bots[0, :2] = math.inf, math.nan
    players[0] = math.nan
    stream.publish(
        [*events(bots[:5]), json.dumps({"id": 7, "features": bots[0].tolist()}).encode()]
    )
    stream.publish([encode_block(players[:20]), b"junk"], headers=[[(REPLAY_HEADER, b"true")]] * 2)
    blocks = result == "result-block"
    stream.work(27, output_format=output_format, result_blocks=blocks, result_codes=True)
    for verdict in (["anomalous", "e1"], ["incident", "--since=1h"]):
        outcome = stream.run("label", *verdict, output_format=output_format)
        assert outcome.code == 0, outcome.err

    check(stream.read(settings.scores_topic), "scores", result, decode)
    check(stream.read(settings.anomalies_topic), "anomalies", "alert", decode)
    check(stream.read(settings.feedback_topic), "feedback", "verdict", decode)
    check(stream.dead_letters(), "dead-letters", "dead-letter", None)


@pytest.mark.parametrize(
    ("name", "message", "valid"),
    [
        ("event", {"features": [1, 2.5, None], "id": 7, "ts": 1.5, "other": 1}, True),
        ("event", {"features": {"a": 1, "b": True, "c": "tcp"}, "ts": "2027-01-31"}, True),
        ("event", {"features": "AAAAAA=="}, False),
        ("event", {"features": [1, 2, 3], "ts": -1}, False),
        ("event", {"id": "e"}, False),
        ("verdict", {"label": "anomalous", "entity": 7}, True),
        ("verdict", {"label": "incident", "period": [1, 2]}, True),
        ("verdict", {"label": "incident", "period": [1, "soon"]}, False),
        ("verdict", {"label": "incident", "entity": 7}, False),
        ("verdict", {"label": "anomalous", "period": [1, 2]}, False),
        ("verdict", {"label": "bot", "entity": 7}, False),
    ],
)
def test_the_schemas_and_the_readers_agree_on_input(name, message, valid):
    records, layout = records_of(json.dumps(message).encode()), Layout.named("abz")
    try:
        accepted = bool(
            Decoder().decode(records, layout) if name == "event" else decode_verdict(records[0])
        )
    except (BadRecordError, ValueError):
        accepted = False
    assert accepted == Draft7Validator(schema(name)).is_valid(message) == valid
