import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ringfence.demo import game
from ringfence.files.ban_list import read_ban_list
from ringfence_core.sample import Sample
from ringfence_core.store.models import ModelStore
from ringfence_core.verdicts.ledger import VerdictLedger
from ringfence_core.verdicts.store import VerdictStore
from ringfence_schemas import encode_event
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Verdict
from tests.harness import events, run


def rows_of_refit(store, outcome):
    assert outcome.code in (0, 3), outcome.err
    store = ModelStore(store)
    newest = max(map(store.manifest, store.versions()), key=lambda manifest: manifest.created)
    return newest.training.rows


def test_verdicts_from_the_command_and_the_topic_outlive_their_events(
    stream, detector, players, bots
):
    settings = stream.settings
    detector.save(settings.store)
    stream.publish([*events(players), *events(bots[:3], "bot")])
    stream.work(1003)
    ids = {alert.entity: alert.alert_id for alert in stream.alerts()}
    assert stream.run("label", "anomalous", "--alert", ids["bot0"]).code == 0
    assert stream.run("label", "anomalous", "e5").code == 0
    assert "no alert 'typo'" in stream.run("label", "anomalous", "--alert", "typo").err
    by_hand = [json.dumps({"label": "anomalous", "alert_id": ids["bot1"]}).encode(), b"junk"]
    stream.publish(
        [*by_hand, b'{"label": "anomalous"}'], [None, None, b"bot2"], topic=settings.feedback_topic
    )
    rows = rows_of_refit(settings.store, stream.run("train"))
    assert (rows["known_anomalies"], rows["excluded"]) == (4, 4)

    np.save("later.npy", players)
    without_kafka = ["train", "--from", "later.npy", "--store", settings.store]
    assert rows_of_refit(settings.store, run(*without_kafka))["known_anomalies"] == 4
    stream.run("label", "normal", "bot0")
    assert rows_of_refit(settings.store, run(*without_kafka))["known_anomalies"] == 3


def test_an_incident_is_left_out_until_it_is_withdrawn(one_stream, players):
    noon = 1_798_804_800_000
    one_stream.publish(
        [encode_event(row, id=n, ts=noon + 1000 * n) for n, row in enumerate(players)]
    )
    period = ["--since", "2027-01-01T12:00", "--until", "2027-01-01T12:05"]
    for verdict, excluded in [("incident", 300), ("normal", 0)]:
        assert one_stream.run("label", verdict, *period).code == 0
        assert (
            rows_of_refit(one_stream.settings.store, one_stream.run("train"))["excluded"]
            == excluded
        )


@pytest.mark.parametrize(
    ("normal", "excluded"), [((50, 250), []), ((150, 300), [120]), ((0, 50), [120, 180])]
)
def test_a_later_normal_period_withdraws_what_it_covers_of_an_incident(normal, excluded):
    ledger = VerdictLedger(
        [Verdict("incident", period=(100, 200), ts=1), Verdict("normal", period=normal, ts=2)]
    )
    events = replace(Sample.of_rows(np.ones((3, 1))), ts=np.array([20, 120, 180]))
    assert sorted({20, 120, 180} - set(ledger.exclusions().filter(events).ts)) == excluded


def test_a_backdated_event_cannot_leave_an_incident(one_stream, players):
    one_stream.publish([encode_event(row, id=n, ts=1) for n, row in enumerate(players)])
    one_stream.run("label", "incident", "--since", "1h")
    assert "0 usable rows" in one_stream.run("train").err


@pytest.mark.parametrize(("first", "second"), [("normal", "anomalous"), ("anomalous", "normal")])
def test_a_changed_verdict_on_an_entity_does_not_take_over_the_old_examples(first, second):
    ledger = VerdictLedger([Verdict(first, entity="sold", ts=1, examples=[[1.0]])])
    ledger.add([Verdict(first, entity="sold", ts=2)])
    assert ledger.examples(first, Layout(1)).tolist() == [[1]]
    ledger.add([Verdict(second, entity="sold", ts=3)])
    assert not len(ledger.examples(second, Layout(1)))


@pytest.mark.parametrize("saved_index", [False, True])
def test_a_row_number_is_not_a_player(players, saved_index):
    VerdictStore("models").add([Verdict("anomalous", entity="471", ts=1)])
    pd.DataFrame(players, columns=game.FEATURES).to_csv("day.csv", index=saved_index)
    rows = rows_of_refit("models", run("train", "--from", "day.csv"))
    assert (rows["excluded"], rows["known_anomalies"]) == (0, 0)


def test_a_ban_also_removes_an_entity_from_the_earlier_days(players):
    frame = pd.DataFrame(players, columns=game.FEATURES).rename_axis("player")
    frame.to_csv("day.csv")
    run("train", "--from", "day.csv")
    VerdictStore("models").add([Verdict("anomalous", entity=7, ts=1, examples=[[None] * 14])])
    frame[::-1].to_csv("day.csv")
    assert rows_of_refit("models", run("train", "--from", "day.csv"))["earlier_days"] == 999


def test_a_ban_list_works_on_files_with_no_broker(players, bots):
    frame = pd.DataFrame(np.concatenate([bots, players]), columns=game.FEATURES)
    frame.rename_axis("player").to_csv("day.csv")
    Path("bans.txt").write_text("0\n1\n2\nstranger\n")
    outcome = run("label", "anomalous", "--from", "bans.txt", "--events", "day.csv")
    assert "No events were found yet for 1: stranger" in outcome.out
    rows = rows_of_refit("models", run("train", "--from", "day.csv"))
    assert rows["known_anomalies"] == 3
    assert 10 <= rows["lookalikes"] <= 17


def test_a_file_of_events_is_not_taken_for_a_ban_list(detector, players):
    detector.save("models")
    pd.DataFrame(players, columns=game.FEATURES).rename_axis("player").to_csv("day.csv")
    outcome = run("label", "anomalous", "--from", "day.csv", "--events", "day.csv")
    assert outcome.code == 1 and "looks like everybody's events" in outcome.err
    assert not Path("models/verdicts").exists()


@pytest.mark.parametrize(
    "content",
    [
        "a\r\n\r\n007\r\n",
        "\ufeffPlayer ID\na\n007\n",
        "Bans, January\n\nid;reason;account\n1;bot;a\n2;spam, lots;007\n",
        "entity,banned\na,yes\nb,no\n007,1\n",
    ],
)
def test_a_ban_list_as_people_save_it(content):
    Path("bans.csv").write_text(content, newline="")
    assert read_ban_list(Path("bans.csv")) == ["a", "007"]


def test_a_verdict_of_normal_lets_a_new_crowd_be_learned(detector, rng):
    newcomers = game.profiles(game.BOTS["spammer"], 300, rng)
    rows = np.concatenate([newcomers, game.players(10_000, rng)])
    pd.DataFrame(rows, columns=game.FEATURES).rename_axis("player").to_csv("day.csv")
    detector.save("models")
    assert rows_of_refit("models", run("train", "--from", "day.csv"))["new_crowds"] > 270
    run("label", "normal", *range(10), "--events", "day.csv")
    assert rows_of_refit("models", run("train", "--from", "day.csv"))["new_crowds"] < 100


def test_a_label_column_is_learned_from_only_when_it_is_named(players, bots):
    frame = pd.DataFrame(np.concatenate([bots, players]), columns=game.FEATURES)
    frame.assign(Class=frame.index < 20).to_csv("day.csv", index=False)
    assert rows_of_refit("models", run("train", "--from", "day.csv"))["known_anomalies"] == 0
    rows = rows_of_refit("models", run("train", "--from", "day.csv", "--label", "class"))
    assert (rows["known_anomalies"], rows["sampled"]) == (20, 1000)
    assert "no entity or id column" in run("label", "anomalous", "3", "--events", "day.csv").err


def test_a_verdict_that_could_not_be_read_back_is_never_stored(one_stream, players):
    one_stream.publish(events(players))
    one_stream.publish(
        [b'{"label": "anomalous"}'], [b"k" * 2000], topic=one_stream.settings.feedback_topic
    )
    assert "1,024 characters" in one_stream.run("label", "anomalous", "k" * 2000).err
    assert one_stream.run("train").code == 0
    assert VerdictStore(one_stream.settings.store).read() == []


def test_verdicts_are_read_without_torch():
    VerdictStore("models").add([Verdict("normal", entity="whale", ts=1)])
    code = (
        "import sys, ringfence_core.verdicts.feedback, ringfence_core.verdicts.store as stored;"
        "print(stored.VerdictStore('models').read()[0].entity, 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "whale False\n"


def test_a_name_in_a_plain_list_is_never_taken_for_its_header():
    Path("bans.txt").write_text("alice\nplayer\ncarol\n")
    assert read_ban_list(Path("bans.txt")) == ["alice", "player", "carol"]
