"""What a running worker publishes."""

import json

import msgpack
import numpy as np
import pytest

from ringfence.demo import game
from ringfence_schemas import encode_block, encode_event
from tests.harness import RESULT_FIELDS, events


@pytest.mark.parametrize(("form", "parse"), [("msgpack", msgpack.unpackb), ("json", json.loads)])
def test_results_and_alerts_follow_the_contract(one_stream, detector, players, bots, form, parse):
    stream, settings = one_stream, one_stream.settings
    version = detector.save(settings.store)
    bot = dict(zip(game.FEATURES, bots[0].tolist(), strict=True))
    bot |= {"trades": np.inf, "duel_win_rate": None}
    stream.publish([encode_event(players[0], id=1, entity=7, ts=5), encode_event(bot)], [b"k"] * 2)
    stream.work(2, output_format=form)

    results = {record.key: parse(record.value) for record in stream.read(settings.scores_topic)}
    assert set(results[b"7"]) == {*RESULT_FIELDS}
    assert results[b"7"].items() >= {"id": 1, "entity": 7, "ts": 5, "model": version}.items()
    assert results[b"7"]["score"] == pytest.approx(-np.log10(results[b"7"]["p_value"]))
    (record,) = stream.read(settings.anomalies_topic)
    alert, (source, _) = parse(record.value), stream.read(settings.input_topic)
    assert record.key == b"k"
    assert dict(record.headers) == {
        "content-type": f"application/{form}".encode(),
        "schema-version": b"1",
    }
    assert alert.items() >= results[b"k"].items()
    position = {"topic": settings.input_topic, "partition": source.partition, "offset": 1}
    assert alert["source"] == position | {"row": None}
    assert alert["features"] == bot | {"trades": float(np.finfo(np.float32).max)}
    assert (alert["missing"], alert["alert_rate"], alert["drift"]) == (
        ["duel_win_rate"],
        0.001,
        False,
    )
    assert set(alert["reasons"][0]) == {"feature", "observed", "expected", "share"}
    assert alert["reasons"][0]["feature"] == "trades"


def test_bad_records_become_dead_letters_and_the_rest_are_scored(stream, detector, players):
    detector.save(stream.settings.store)
    bad = {b"\xc1": b"undecodable", None: b"empty", b'{"features": [1]}': b"wrong_width"}
    bad[b'{"features": ["a"]}'] = b"not_numbers"
    stream.publish([*events(players[:5]), *bad, *events(players[:5], "f")], [b"k"] * 14)
    stream.work(14)
    assert len(stream.results()) == 10
    letters = [(r.key, r.value, dict(r.headers)) for r in stream.dead_letters()]
    found = [(k, v, h["ringfence-cause"], int(h["ringfence-offset"])) for k, v, h in letters]
    assert found == [(b"k", *pair, offset) for offset, pair in enumerate(bad.items(), 5)]


def test_blocks_give_the_same_results_in_records_of_their_own_size(stream, detector, players):
    detector.save(stream.settings.store)
    ids = [f"{n:0900}" for n in range(1000)]
    stream.publish([encode_block(players, ids=ids)])
    stream.work(1000, result_blocks=True, result_codes=True)
    records = stream.read(stream.settings.scores_topic)
    assert 1 < len(records) < 10
    assert {record.key for record in records} == {None}
    results = sorted(stream.results(), key=lambda result: result.id)
    assert [result.id for result in results] == ids
    np.testing.assert_allclose([r.score for r in results], detector.score(players).score, 1e-4)
    np.testing.assert_allclose([r.codes for r in results], detector.embed(players), atol=1e-4)


def test_an_alert_keeps_its_id_when_redelivered_to_another_model(one_stream, detector, bots):
    one_stream.publish(events(bots[:1]))
    for group in ("first", "second"):
        detector.save(one_stream.settings.store)
        one_stream.work(1, group_id=f"{one_stream.settings.group_id}-{group}")
    first, second = one_stream.alerts()
    assert first.model != second.model
    assert first.alert_id == second.alert_id
