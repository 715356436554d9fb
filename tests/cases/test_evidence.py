"""Each entity's evidence equals that from one clean pass, whatever happens to the collectors."""

import time
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st

from deploy.local_postgres import PASSWORD
from ringfence.demo import game
from ringfence_cases.database import tables
from ringfence_cases.database.connection import Database, DatabaseError
from ringfence_cases.database.evidence import Evidence, OvertakenError, Position
from ringfence_cases.database.retention import prune
from ringfence_cases.database.verdict_log import log_verdicts
from ringfence_cases.profiles import Profiles
from ringfence_cases.running_sums import RunningDays, RunningProfiles, summed
from ringfence_core.clock import DAY_MS
from ringfence_core.settings import Settings
from ringfence_schemas import encode_event
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Verdict
from tests.cases.support import stored_profiles
from tests.harness import Stream, run, until

AB = Layout.named(["a", "b"])


def profiles(rows, entities, times=None, layout=AB):
    rows = np.array(rows, np.float32).reshape(len(entities), layout.width)
    times = np.array(times or [0] * len(rows), np.int64)
    return summed(layout, Profiles.of_events(layout, rows, entities, times, np.ones(len(rows))))


def add(evidence, new, starts, ends):
    evidence.add(new, RunningDays(2, range(0)).total([]), starts, ends, erasure=0)


def assert_same(found, expected):
    order = [found.entities.index(entity) for entity in expected.entities]
    assert len(order) == len(found)
    found = found.take(order)
    assert found.events.tolist() == expected.events.tolist()
    for name in ("overall", "recent"):
        pairs = zip(getattr(found, name).arrays, getattr(expected, name).arrays, strict=True)
        for ours, theirs in pairs:
            np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)


@pytest.fixture
def database(on_each_database):
    with Database(on_each_database.settings) as database:
        yield database


def test_recent_events_count_more_and_gaps_do_not_count():
    total = profiles([[0, 1], [3, np.nan]], ["a", "a"], [0, 30 * DAY_MS])
    assert total.means.tolist() == [[2, 1]]
    assert total.overall.variance[0, 0] == 2 and total.recent.mean[0, 0] == pytest.approx(3)


def test_sums_over_many_parts_are_those_of_the_definition(rng):
    owners, times = rng.integers(3000, size=30_000), rng.integers(3 * DAY_MS, size=30_000)
    rows, scores = rng.normal(1000, 1, (30_000, 2)).astype(np.float32), rng.random(30_000)
    running, days = RunningProfiles(AB), RunningDays(2, range(1, 9))
    for part in np.array_split(np.arange(30_000), 7):
        events = rows[part], times[part], scores[part]
        new = Profiles.of_events(AB, events[0], owners[part].tolist(), *events[1:])
        days.add(running.add(new), *events)
    total = running.total()
    for number, entity in list(enumerate(total.entities))[::100]:
        own = owners == entity
        weights = 0.5 ** ((times[own].max() - times[own]) / DAY_MS)
        variance = np.cov(rows[own, 0], aweights=weights, ddof=0).item()
        expected = weights.sum(), np.average(rows[own, 0], weights=weights), variance
        assert total.recent[number, 0].arrays == pytest.approx(expected, abs=1e-3)
    found = days.total(total.entities)
    assert found.events.sum() == (times >= DAY_MS).sum()
    for n in range(0, len(found.entities), 100):
        own = (owners == int(found.entities[n])) & (times // DAY_MS == found.days[n])
        assert found.total_scores[n] == pytest.approx(scores[own].sum())
        assert found.worst_rows[n].tolist() == rows[own][scores[own].argmax()].tolist()


EVENT = st.tuples(
    st.sampled_from("xyz"), st.integers(0, 20 * DAY_MS), st.floats(-99, 99) | st.just(np.nan)
)


@given(st.lists(st.lists(EVENT, min_size=1), min_size=1))
def test_profiles_add_up_the_same_however_the_events_are_divided(parts):
    def of(events):
        entities, times, values = zip(*events, strict=True)
        return profiles([[value, 1] for value in values], entities, times)

    whole = of([event for part in parts for event in part])
    assert_same(summed(AB, *map(of, reversed(parts))), whole)


def test_the_same_records_are_never_added_twice(database):
    evidence, odd = Evidence(database, "inputs"), ["nul\0", "é" * 1024]
    first = {0: Position()}, {0: Position(2)}
    add(evidence, profiles([1, 2, 3, 4], odd), *first)
    with pytest.raises(OvertakenError):
        add(evidence, profiles([1, 2, 3, 4], odd), *first)
    assert_same(evidence.read(AB), profiles([1, 2, 3, 4], odd))


def test_evidence_outlasts_a_change_of_features(database):
    evidence, later = Evidence(database, "inputs"), Layout.named(["c", "a"])
    add(evidence, profiles([1, 2, 5, 6], ["x", "y"]), {0: Position()}, {0: Position(2)})
    add(evidence, profiles([7, 3], ["x"], layout=later), {0: Position(2)}, {0: Position(3)})
    expected = profiles([np.nan, 1, 7, 3, np.nan, 5], ["x", "x", "y"], layout=later)
    assert_same(evidence.read(later), expected)


def test_silent_entities_are_dropped_unless_they_have_a_verdict(database):
    evidence = Evidence(database, "inputs")
    add(evidence, profiles([1, 2, 3, 4], ["gone", "banned"]), {0: Position()}, {0: Position(2)})
    with database.writing() as connection:
        log_verdicts(connection, [Verdict("anomalous", entity="banned", ts=1)])
    prune(database, timedelta(days=1))
    assert len(evidence.read(AB)) == 2
    time.sleep(0.01)
    prune(database, timedelta(0))
    assert evidence.read(AB).entities == ["banned"]


def test_the_migrations_lead_to_the_tables_and_a_newer_database_is_refused(on_each_database):
    with Database(on_each_database.settings) as database, database.writing() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '99'")
    with (
        Database(on_each_database.settings) as newer,
        pytest.raises(DatabaseError, match="upgrade"),
    ):
        Evidence(newer, "inputs").positions()


def test_the_default_database_is_private_and_errors_hide_a_password(postgres):
    with Database(Settings()) as database:
        Evidence(database, "inputs").positions()
        assert {each.stat().st_mode & 0o077 for each in Path().glob("ringfence.db*")} == {0}
    for url in (f"{postgres.new_database()}_absent", f"mysql://ringfence:{PASSWORD}@127.0.0.1/x"):
        outcome = run("cases", "--database-url", url)
        assert outcome.code == 1 and "atabase" in outcome.err.lower()
        assert PASSWORD not in outcome.err


def test_crashes_and_rebalances_neither_lose_nor_double_evidence(
    real_kafka, broker, tmp_path, postgres, detector, rng
):
    with Stream(broker, tmp_path, "confluent", database_url=postgres.new_database()) as stream:
        detector.save(stream.settings.store)
        stream.create(stream.settings.input_topic, partitions=4)
        names, rows = [f"p{n}" for n in rng.integers(200, size=12_000)], game.players(12_000, rng)
        now = int(1000 * time.time())

        def send(part):
            # No keys, so that every collector writes to the same entities.
            chosen = slice(2000 * part, 2000 * part + 2000)
            pairs = zip(names[chosen], rows[chosen], strict=True)
            stream.publish([encode_event(row, entity=name, ts=now) for name, row in pairs])

        def collected():
            return stored_profiles(stream).events.sum()

        first = stream.start("cases", "--collect-only")
        second = stream.start("cases", "--collect-only", kafka_client="kafka-python")
        send(0)
        until(lambda: first.logged("following") and second.logged("following") and collected())
        send(1)
        first.kill()
        send(2)
        assert stream.run("cases").code == 0
        send(3)
        postgres.crash()
        send(4)
        until(lambda: "database" in second.get("/readyz")[1])
        postgres.start()
        send(5)
        until(lambda: collected() >= len(rows) and second.get("/readyz")[0] == 200)
        assert stream.run("cases").code == 0
        times, scores = np.full(len(rows), now), detector.score(rows).score
        sent = Profiles.of_events(detector.model.layout, rows, names, times, scores)
        assert_same(stored_profiles(stream), summed(sent.layout, sent))
        assert PASSWORD not in second.output


def test_the_past_is_what_is_left_without_the_recent_events():
    both = profiles([1, 0, 3, 0, 9, 0, 14, 0], ["a"] * 4).overall
    past = both.without(profiles([9, 0, 14, 0], ["a"] * 2).overall)
    assert [each[0, 0] for each in past.arrays] == pytest.approx([2, 2, 1], abs=1e-4)
