"""An erased entity is gone, and old topics cannot bring it back."""

from pathlib import Path

import sqlalchemy as sa

from ringfence_cases.database.connection import Database
from ringfence_cases.database.tables import metadata
from ringfence_core.sample import entity_hashes
from ringfence_core.store.models import ModelStore
from ringfence_core.verdicts.store import VerdictStore
from tests.cases.support import listed, play
from tests.console.support import MARKUP, Site, fill
from tests.harness import until


def traces(stream, name):
    with Database(stream.settings) as database, database.reading() as connection:
        tables = {
            t.name: repr([tuple(r) for r in connection.execute(sa.select(t))])
            for t in metadata.sorted_tables
        }
    stored = {str(p): p.read_text() for p in Path(stream.settings.store).rglob("*.json")}
    return [place for place, text in (tables | stored).items() if name in text]


def test_an_erased_entity_stays_gone_until_it_plays_again(on_each_database, detector, rng, players):
    stream = on_each_database
    stream.work(fill(stream, detector, rng))
    listed(stream, "farms")
    stream.run("label", "anomalous", "cheat", "farm17", "p1", "--note", "seen")
    with Site(stream).ranked() as site:
        until(lambda: site.get("/api/account", entity="cheat")["alerts"])
        site.decide("normal", "cheat", note="cheat appealed")
        until(lambda: len(VerdictStore(stream.settings.store).read()) == 4)
        assert {"alerts", "profiles", "verdicts"} < set(traces(stream, "cheat"))
        assert site.admin.delete("/api/account", params={"entity": "cheat"}).json()["was_known"]
        assert stream.run("forget", "farm17").code == 0
        assert site.admin.get("/api/account", params={"entity": "cheat"}).status_code == 404
        site.decide("normal", "p2")
        until(lambda: site.get("/api/status")["entities"] == 630)
        assert "cheat" not in site.admin.get("/overview").text

    assert stream.run("train", "--forget").code in (0, 3)
    store = ModelStore(stream.settings.store)
    remembered = store.reference(max(store.versions(), key=lambda v: store.manifest(v).created))
    assert not set(entity_hashes(["cheat", "farm17"])) & set(remembered.entities)
    assert {each["entity"] for each in listed(stream, "verdicts")} <= {"p1", "p2"}
    assert traces(stream, "cheat") == traces(stream, "farm17") == []
    assert not any(b"cheat" in each.read_bytes() for each in stream.folder.glob("ringfence.db*"))

    with Site(stream, database_url="sqlite:///rebuilt.db").ranked(630) as site:
        assert site.get("/api/search", q="cheat")["entity"] is None
        play(stream, ["cheat"], players[:1])
        account = site.ranked(631).get("/api/account", entity="cheat")
        assert (account["case"]["events"], account["alerts"], account["verdicts"]) == (1, [], [])


def test_a_lagging_worker_does_not_bring_an_erased_entity_back(one_stream, detector, rng):
    count = fill(one_stream, detector, rng)
    assert "check the id" in one_stream.run("forget", "cheat").out
    one_stream.work(count)
    with Site(one_stream).ranked(631) as site:
        until(lambda: site.get("/api/account", entity=MARKUP)["alerts"])
        assert site.get("/api/search", q="cheat")["entity"] is None
