"""An analyst's day through the API, also while something is away."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from jsonschema import validate

from ringfence_cases.database.connection import Database, DatabaseError
from ringfence_core.verdicts.feedback import Feedback
from ringfence_core.verdicts.store import VerdictStore
from tests.cases.support import FARM, play
from tests.console.support import MARKUP, Site, fill
from tests.deploy.support import free_ports
from tests.harness import Stream, until


def test_verdicts_are_saved_counted_undone_and_passed_on(on_each_database, detector, rng):
    stream = on_each_database
    fill(stream, detector, rng)
    with Site(stream).ranked() as site:
        (case,) = (each for each in site.get("/api/cases", limit=50) if each.get("members"))
        assert sorted(case["members"]) == sorted(FARM)
        site.decide("normal", "farm0", note="a real player")
        site.decide("anomalous", "cheat")
        assert not {"cheat", "farm0"} & set(site.queued())

        farm = site.get(path := f"/api/farms/{case['farm']}")
        verdict = {"label": "anomalous", "left_out": ["farm1"], "fingerprint": farm["fingerprint"]}
        assert site.post(f"{path}/verdicts", **verdict, dry_run=True)["count"] == 28
        stale = site.admin.post(f"{path}/verdicts", json=verdict | {"fingerprint": "old"})
        assert stale.status_code == 409
        bulk = site.post(f"{path}/verdicts", **verdict)
        assert site.get(path)["verdicts"] == {"anomalous": 28, "normal": 1, "undecided": 1}
        site.decide("normal", "farm2")
        assert site.post(f"/api/actions/{bulk['id']}/undo")["count"] == 27
        assert site.get(path)["verdicts"] == {"normal": 2, "undecided": 28}

        mistake = site.decide("normal", "cheat")
        site.post(f"/api/actions/{mistake['id']}/undo")
        assert site.get("/api/account", entity="cheat")["standing"]["label"] == "anomalous"
        assert site.admin.post(f"/api/actions/{mistake['id']}/undo").status_code == 409
        assert (
            site.admin.post(
                "/api/verdicts", json={"label": "normal", "entities": ["?"]}
            ).status_code
            == 404
        )
        site.decide("anomalous", "never seen", listed=True)

        week = site.get("/api/weeks")[0]
        assert (week["bans"], week["reversals"], week["precision"]) == (31, 29, 1 / 3)
        kinds = [action["kind"] for action in site.get("/api/actions")]
        assert kinds[::-1] == [
            "normal",
            "anomalous",
            "anomalous",
            "normal",
            "undo",
            "normal",
            "undo",
            "anomalous",
        ]
        for read in (
            Feedback.of(stream.settings).verdicts,
            VerdictStore(stream.settings.store).read,
        ):
            until(lambda read=read: len({each.identity for each in read()}) == 61)
        assert len(site.get("/api/actions")) == 8
    for change in ("DELETE FROM actions", "UPDATE actions SET ts = 0"):
        refusal = pytest.raises(DatabaseError, match="cannot be changed")
        with Database(stream.settings) as database, refusal, database.writing() as connection:
            connection.exec_driver_sql(change)


def test_analysts_who_ask_at_once_get_different_cases(on_each_database, detector, rng):
    fill(on_each_database, detector, rng)
    with Site(on_each_database).ranked() as site, ThreadPoolExecutor(6) as threads:
        analysts = [site.with_role("analyst", f"analyst {n}") for n in range(6)]
        cases = list(threads.map(lambda each: each.post("/api/cases/next").json(), analysts))
        assert len({case["farm"] or case["entity"] for case in cases}) == 6
        assert analysts[0].post("/api/cases/next").json()["entity"] == cases[0]["entity"]
        after_skip = analysts[0].post("/api/cases/next?skip=true").json()
        assert after_skip["entity"] not in [case["entity"] for case in cases]
        assert site.post("/api/cases/next")["entity"] == cases[0]["entity"]
        assert sum(bool(case["claimed_by"]) for case in site.get("/api/cases")) == 6


def test_search_filters_and_an_appeal(site):
    account = site.get("/api/account", entity=MARKUP)
    alert_id = account["alerts"][0]["alert_id"]
    assert site.get("/api/search", q=f" {alert_id.upper()} ")["entity"] == MARKUP
    assert site.get("/api/search", q="nobody")["entity"] is None
    assert site.get(f"/api/alerts/{alert_id}/appeal")["reproduced"]
    assert account["similar"][0]["entity"] == "cheat" and account["days"][0]["events"] == 1
    assert abs(account["features"][0]["percentile"] - 0.5) > 0.49
    (farm,) = site.get("/api/farms")
    assert sorted(site.queued(farm=farm["id"])) == sorted(FARM)
    assert "cheat" in site.queued(kind="unusual", hours=1) and "cheat" not in site.queued(
        kind="farm"
    )
    assert "'=<img" in site.admin.get("/cases.csv").text


def test_the_openapi_document_is_whole_and_true(site):
    document = site.get("/api/openapi.json")
    references = set(re.findall(r"#/components/schemas/(\w+)", str(document)))
    assert references <= set(document["components"]["schemas"])
    for path in ("cases", "account", "farms", "weeks", "models", "actions", "deliveries"):
        answer = document["paths"][f"/api/{path}"]["get"]["responses"]["200"]
        schema = answer["content"]["application/json"]["schema"]
        assert schema
        validate(
            site.get(f"/api/{path}", entity="cheat"),
            schema | {"components": document["components"]},
        )


def test_a_cleared_account_stops_alerting_and_models_can_be_changed(site, detector):
    stream, first = site.stream, site.get("/api/models")["versions"][0]["version"]
    event = site.get("/api/account", entity="cheat")["alerts"][0]["features"]
    site.decide("normal", "cheat")
    until(Feedback.of(stream.settings).verdicts)
    play(stream, ["cheat"], [event])
    assert stream.work(1).total("muted_alerts_total") == 1

    second = detector.save(stream.settings.store)
    assert site.post("/api/models/rollback")["detail"] == first
    states = {each["version"]: each["state"] for each in site.get("/api/models")["versions"]}
    assert states == {first: "current, held", second: "served"}
    site.post(f"/api/models/{second}/promote")
    assert [action["kind"] for action in site.get("/api/actions", limit=2)] == [
        "promote",
        "rollback",
    ]


def test_a_verdict_given_while_kafka_and_the_store_are_away_is_not_lost(one_stream, detector, rng):
    stream, store = one_stream, Path(one_stream.settings.store)
    fill(stream, detector, rng)
    assert stream.run("cases").code == 0
    with Site(stream, bootstrap_servers=f"127.0.0.1:{free_ports(1)[0]}").ranked() as site:
        shutil.move(store, "away")
        store.write_text("not a folder")
        site.decide("anomalous", "cheat")
        until(lambda: {"Kafka", "the store"} <= set(site.get("/api/status")["faults"]))
        page = site.admin.get("/").text
        assert "Trouble with Kafka" in page and "Trouble with the store" in page
    store.unlink()
    shutil.move("away", store)
    with Site(stream):
        for read in (Feedback.of(stream.settings).verdicts, VerdictStore(store).read):
            assert [each.entity for each in until(read)] == ["cheat"]


def test_without_its_database_it_says_so_and_saves_nothing(
    broker, tmp_path, postgres, detector, rng
):
    with Stream(broker, tmp_path, "confluent", database_url=postgres.new_database()) as stream:
        fill(stream, detector, rng)
        with Site(stream).ranked() as site:
            site.decide("anomalous", "cheat")
            postgres.crash()
            try:
                refused = site.admin.post(
                    "/api/verdicts", json={"label": "normal", "entities": ["p1"]}
                )
                assert refused.status_code == 503 and "database is away" in site.admin.get("/").text
            finally:
                postgres.start()
            waiting = site.queued()
            assert "p1" in waiting and "cheat" not in waiting


def test_the_queue_can_be_filtered_by_the_segment_of_an_accounts_last_event(
    on_each_database, detector, rng, bots
):
    stream = on_each_database
    fill(stream, detector, rng)
    for name, server in (("a", "eu"), ("b", "eu"), ("b", "us\0")):
        event = {
            "entity": name,
            "features": np.nan_to_num(bots[0]).tolist(),
            "server": server,
            "level": 3,
        }
        stream.publish([json.dumps(event).encode()], [name.encode()])
    with Site(stream, segment_by="server, level").ranked(634) as site:
        assert site.queued(segment="eu, 3") == ["a"]
        assert '<option value="us\\x00, 3">' in site.admin.get("/").text
        assert site.queued(segment="us\\x00, 3") == ["b"]


def test_a_farm_is_undone_whole_after_an_undo_and_stays_with_one_analyst(one_stream, detector, rng):
    fill(one_stream, detector, rng)
    with Site(one_stream).ranked() as site:
        other = site.with_role("analyst")
        site.decide("anomalous", "cheat", note="sure")
        mistake = other.post("/api/verdicts", json={"label": "normal", "entities": ["cheat"]})
        other.post(f"/api/actions/{mistake.json()['id']}/undo")
        restored = site.get("/api/account", entity="cheat")["standing"]
        assert (restored["author"], restored["note"]) == ("admin", "sure")

        until(lambda: site.get("/api/account", entity="farm0")["case"]["risk"] < 0.5)
        farm_id = site.post("/api/cases/next")["farm"]
        site.admin.get("/account", params={"entity": "farm3"})
        assert farm_id and other.post("/api/cases/next").json()["farm"] is None
        assert other.post(f"/api/cases/next?farm={farm_id}").json() is None

        seen = site.get(path := f"/api/farms/{farm_id}")["fingerprint"]
        bulk = site.post(f"{path}/verdicts", label="anomalous", fingerprint=seen)
        site.post(f"/api/actions/{site.decide('normal', 'farm3')['id']}/undo")
        assert site.post(f"/api/actions/{bulk['id']}/undo")["count"] == 30


def test_a_verdict_on_a_farm_never_overrules_one_that_comes_at_the_same_time(site):
    (farm,), clearing = site.get("/api/farms"), site.with_role("analyst", "clearing")
    path = f"/api/farms/{farm['id']}"
    ban = {"label": "anomalous", "fingerprint": site.get(path)["fingerprint"]}
    with ThreadPoolExecutor(1) as thread:
        for member in FARM[:5]:
            banning = thread.submit(site.admin.post, f"{path}/verdicts", json=ban)
            clearing.post("/api/verdicts", json={"label": "normal", "entities": [member]})
            answer = banning.result()
            assert site.get("/api/account", entity=member)["standing"]["label"] == "normal"
            if answer.status_code != 409:
                site.post(f"/api/actions/{answer.json()['id']}/undo")
