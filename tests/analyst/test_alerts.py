"""Who should I look at, and why were they flagged?"""

import json
from pathlib import Path

import pytest

import ringfence
from ringfence_schemas import encode_event
from tests.harness import run

NOON = 1_798_804_800_000
HOUR = 3_600_000


@pytest.fixture
def flagged(one_stream, detector, bots):
    """Three alerts on one entity and one on another, each delivered twice."""
    detector.save(one_stream.settings.store)
    bots[3, [0, 1]] = float("nan"), float("inf")
    entities = ["farmer", "farmer", "farmer", "=cmd()"]
    one_stream.publish(
        [encode_event(bots[n], entity=e, ts=NOON + n * HOUR) for n, e in enumerate(entities)]
    )
    for group in "ab":
        one_stream.work(4, group_id=one_stream.settings.group_id + group)
    return one_stream


def test_alerts_are_filtered_and_exported_once_each(flagged):
    def entities(*options):
        return sorted(row["entity"] for row in flagged.run("alerts", "--format=csv", *options).rows)

    assert entities() == ["'=cmd()", "farmer", "farmer", "farmer"]
    assert entities("--entity", "=cmd()") == ["'=cmd()"]
    assert entities("--since", "2027-01-01T13:00", "--until", "2027-01-01T15:00") == ["farmer"] * 2


def test_a_backdated_event_is_shown_when_its_alert_was_raised(one_stream, detector, bots):
    detector.save(one_stream.settings.store)
    one_stream.publish([encode_event(bots[0], entity="liar", ts=1)])
    one_stream.work(1)
    assert [
        row["entity"] for row in one_stream.run("alerts", "--format=csv", "--since=1h").rows
    ] == ["liar"]
    assert not one_stream.run("alerts", "--format=csv", "--since=2h", "--until=1h").rows


def test_cases_are_ranked_by_entity(flagged):
    rows = flagged.run("alerts", "--cases", "--format=csv").rows
    assert {row["entity"]: row["flagged"] for row in rows} == {"farmer": "3", "'=cmd()": "1"}
    totals = {}
    for alert in flagged.alerts():
        totals[alert.entity] = totals.get(alert.entity, 0) + alert.score
    header, first, _ = flagged.run("alerts", "--cases").out.splitlines()
    assert (header.split()[1], first.split()[1]) == ("ENTITY", max(totals, key=totals.get))
    assert ", expected " in first


def test_an_appeal_reproduces_an_alert_from_its_own_model_and_notices_a_changed_one(
    flagged, players
):
    store = flagged.settings.store
    ringfence.fit(players).save(store)
    lines = flagged.run("alerts", "--format=jsonl").out
    for alert in map(json.loads, lines.splitlines()):
        assert "Reproduced" in flagged.run("appeal", alert["alert_id"]).out
    Path("kept.jsonl").write_text(lines)
    offline = ["appeal", alert["alert_id"], "--from", "kept.jsonl", "--store", store]
    assert run(*offline).code == 0
    Path("kept.jsonl").write_text(json.dumps(alert | {"score": alert["score"] + 1}))
    assert "NOT reproduced" in run(*offline).err
