"""An analyst's day on a live stream, through the commands."""

import time

import msgpack
import numpy as np
import pytest

from ringfence.demo import game
from ringfence_core.kafka.topics import ensure_topics
from ringfence_schemas import encode_event
from ringfence_schemas.records import REPLAY_HEADER
from tests.cases.support import FARM, listed, play, population
from tests.harness import until


def prepared(stream, detector, rng):
    detector.save(stream.settings.store)
    ensure_topics(stream.client, [stream.settings.cases_topic])
    play(stream, *population(rng))
    return stream


@pytest.fixture
def live(one_stream, detector, rng):
    return prepared(one_stream, detector, rng)


def changes(stream, entity):
    messages = (msgpack.unpackb(each.value) for each in stream.read(stream.settings.cases_topic))
    return [each for each in messages if each["entity"] == entity]


def queued(stream):
    return [case["entity"] for case in listed(stream, "cases", "--top", 1000)]


def test_from_the_queue_to_a_verdict_on_a_farm_and_back(on_each_database, detector, rng):
    stream = prepared(on_each_database, detector, rng)
    first = {row["entity"]: row for row in stream.run("cases", "--top", 20, "--format=csv").rows}
    assert list(first["cheat"]) == ["entity", "risk", "reason", "farm", "events"]
    assert any(feature in first["cheat"]["reason"] for feature in game.FEATURES)
    (farm,) = listed(stream, "farms")
    assert set(farm["entities"]) == set(FARM)
    assert {first[name]["farm"] for name in first.keys() & FARM} == {farm["id"]}
    assert {case["entity"] for case in listed(stream, "similar", "farm0", "--top", 5)} < set(FARM)

    stream.run("label", "normal", "farm1")
    ban = ["--farm", farm["id"], "--except", "farm2", "--author", "kim", "--note", "one\0script"]
    assert "anomalous: 28" in stream.run("label", "anomalous", *ban).out
    waiting = queued(stream)
    assert set(waiting) & set(FARM) == {"farm2"} and "farm2" in waiting[:3]
    last = changes(stream, "farm3")[-1]
    assert (last["state"], last["author"], last["note"]) == ("anomalous", "kim", "one\0script")

    assert "undecided: 28" in stream.run("label", "undecided", "--farm", farm["id"]).out
    assert set(FARM) - set(queued(stream)) == {"farm1"}
    assert changes(stream, "farm3")[-1]["state"] in ("open", "closed")
    history = [(each["label"], each["state"]) for each in listed(stream, "verdicts", "farm3")]
    assert history == [("undecided", ""), ("anomalous", "replaced")]


def test_a_farm_keeps_its_id_while_its_members_change(live, rng):
    (before,) = listed(live, "farms")
    names, rows = population(np.random.default_rng(0))
    play(live, [f"new-{name}" for name in FARM], rows[600:630])
    play(live, FARM[:15], game.players(15, rng))
    (after,) = listed(live, "farms")
    assert after["id"] == before["id"]
    assert set(after["entities"]) >= {f"new-{name}" for name in names[600:630]}
    assert not set(after["entities"]) & set(FARM[:15])


def test_a_verdict_on_a_stranger_is_refused_unless_it_is_in_a_ban_list(live, tmp_path):
    outcome = live.run("label", "anomalous", "cheat", "chaet")
    assert outcome.code == 1 and "'chaet' has not been seen" in outcome.err
    assert listed(live, "verdicts") == []
    (tmp_path / "bans.txt").write_text("chaet\n")
    assert live.run("label", "anomalous", "--from", "bans.txt").code == 0
    assert live.run("label", "undecided", "chaet").code == 0
    # The database remembers an entity for longer than the window does.
    live.run("cases")
    assert live.run("label", "normal", "p1", window="0.001s").code == 0


def test_an_exploring_pick_says_so_and_its_verdict_keeps_the_chance(live):
    live.run("label", "anomalous", "cheat")
    cases = listed(live, "cases", "--top", 3)
    assert ["Exploring" in case["reason"] for case in cases] == [False, False, True]
    live.run("label", "normal", *(case["entity"] for case in cases))
    chances = {each["entity"]: each.get("chance") for each in listed(live, "verdicts")}
    assert [chances[case["entity"]] for case in cases] == [None, None, cases[2]["chance"]]


def test_a_cleared_entity_comes_back_when_it_changes_or_its_time_is_up(live, rng):
    names, rows = population(np.random.default_rng(0))
    live.run("cases")
    live.run("label", "normal", "cheat", "p0", "p1")
    play(live, ["cheat"] * 5 + ["p0"] * 5, [rows[-1]] * 5 + [rows[0]] * 5)
    play(live, ["p1"] * 5, game.profiles(game.BOTS["spammer"], 5, rng))
    assert set(names) - set(waiting := queued(live)) == {"cheat", "p0"}
    assert "p1" in waiting[:10]
    assert "cheat" in live.run("cases", "--top", 1000, cleared_for="0.1s").out


def test_replays_and_false_dates_do_not_bend_the_evidence(live, players, bots):
    replayed = [[(REPLAY_HEADER, b"true")]] * 20
    live.publish([encode_event(row) for row in bots], [b"p5"] * 20, replayed)
    play(live, ["liar"] * 20, bots, ts=1)
    play(live, ["liar"], players[:1], ts=int(1000 * time.time()) * 2)
    cases = {case["entity"]: case for case in listed(live, "cases", "--top", 1000)}
    assert cases["p5"]["events"] == 1
    assert "liar" in list(cases)[:12]


def test_the_service_opens_cases_and_heeds_a_verdict_from_the_topic(live, bots):
    service = live.start("cases", "--follow")
    until(lambda: live.read(live.settings.cases_topic))
    live.publish([b'{"label": "anomalous"}'], [b"cheat"], topic=live.settings.feedback_topic)
    until(lambda: "cheat" not in queued(live))
    play(live, ["late"], bots[:1])
    until(lambda: [each["state"] for each in changes(live, "late")] == ["open"])
    assert changes(live, "cheat")[-1]["state"] == "anomalous"
    assert service.get("/readyz")[0] == 200 and service.metric("cases_events_total") == 632
    service.terminate()
    assert service.wait(30) == 0


def test_what_is_missing_is_named(one_stream, detector, players):
    assert "no model yet" in one_stream.run("cases").err
    detector.save(one_stream.settings.store)
    assert "does not exist" in one_stream.run("cases").err
    play(one_stream, ["a", "b"], players[:2])
    assert "2 entities are too few" in one_stream.run("cases").err
    assert "a DATABASE_URL of its own" in one_stream.run("cases", input_topic="other").err


def test_a_verdict_on_a_farm_spares_accounts_that_joined_after_it_was_listed(live):
    (farm,) = listed(live, "farms")
    _, rows = population(np.random.default_rng(0))
    play(live, [f"new-{name}" for name in FARM], rows[600:630])
    live.run("similar", "p0")
    assert "anomalous: 30" in live.run("label", "anomalous", "--farm", farm["id"]).out


def test_an_entity_that_only_the_database_remembers_is_muted_once_cleared(live):
    live.run("cases")
    live.run("label", "normal", "cheat", window="0.001s")
    live.work(631)
    assert "cheat" not in {alert.entity for alert in live.alerts()}


def test_a_verdict_dated_next_year_can_be_taken_back(live):
    ban = b'{"label": "anomalous", "entity": "p1", "ts": %d}' % (1000 * time.time() + 3e10)
    live.publish([ban], topic=live.settings.feedback_topic)
    live.run("label", "undecided", "p1")
    assert "p1" in queued(live)
