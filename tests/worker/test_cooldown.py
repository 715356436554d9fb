import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from datetime import timedelta
from types import SimpleNamespace

import pytest
from confluent_kafka.admin import AdminClient, ConfigResource
from msgspec.structs import replace

from ringfence_core.scoring import StreamScorer
from ringfence_schemas import encode_event
from ringfence_worker.state import cooldowns, saved_cooldowns
from tests.harness import records_of

MINUTE = 60_000
REPLAY = [("ringfence-replay", b"true")]


@pytest.fixture
def clock(monkeypatch):
    """The worker's clock, as minutes from now."""
    clock = SimpleNamespace(minutes=0, time=lambda: time.time() + 60 * clock.minutes)
    monkeypatch.setattr(cooldowns, "time", clock)
    return clock


@pytest.mark.parametrize("exactly_once", [False, True])
def test_repeats_are_folded_across_restarts_whatever_their_ts(
    stream, broker, detector, bots, clock, exactly_once
):
    if exactly_once and broker.why_embedded:
        pytest.skip("the embedded broker does not keep a transaction's offsets")
    detector.save(stream.settings.store)

    def work(*claimed_minutes, headers=None):
        values = [encode_event(bots[0], ts=minute * MINUTE) for minute in claimed_minutes]
        stream.publish(values, [b"bot"] * len(values), [headers] * len(values))
        stream.work(len(values), cooldown="10m", exactly_once=exactly_once)

    work(1, 121, 1, 241)
    work(4, 4, headers=REPLAY)
    work(10**9)
    clock.minutes = 11
    work(2, 3)
    found = [(alert.ts // MINUTE, alert.repeats, alert.replay) for alert in stream.alerts()]
    assert found == [(1, 0, False), (4, 0, True), (4, 0, True), (2, 4, False)]
    assert sum(result.anomaly for result in stream.results()) == 9


@pytest.fixture
def workers(one_stream):
    """Two workers' cooldowns over one state topic."""
    settings = one_stream.settings
    one_stream.publish([], topic=settings.cooldown_topic)
    return [cooldowns.Cooldowns(one_stream.client, settings, timedelta(minutes=10)) for _ in "ab"]


@pytest.fixture
def fold(one_stream, detector, bots):
    def fold(worker, first_offset, *sightings, partition=2, save=True):
        records = records_of(
            *(encode_event(bots[0], entity=e, ts=m * MINUTE) for e, m in sightings)
        )
        records.offsets = [first_offset + n for n in range(len(records))]
        records.partitions = [partition] * len(records)
        alerts = worker.fold(StreamScorer(detector.model).score(records).alerts())
        if save:
            topic, keys, values, _ = worker.take_changes()
            one_stream.publish(values, keys, topic=topic)
        return [(alert.entity, alert.repeats) for alert in alerts]

    return fold


def test_the_state_follows_a_partition_and_a_redelivery_is_not_counted_twice(workers, fold, clock):
    first, second = workers
    first.on_assign({2})
    assert fold(first, 0, ("x", 1), ("x", 2)) == [("x", 0)]
    first.on_revoke({2})
    second.on_assign({2})
    assert fold(second, 1, ("x", 2), ("x", 3)) == []
    first.on_assign({2})
    clock.minutes = 20
    assert fold(first, 3, ("x", 20)) == [("x", 2)]


def test_an_entity_that_moves_to_an_added_partition_keeps_its_cooldown(workers, fold):
    assert fold(workers[0], 0, ("x", 1)) == [("x", 0)]
    assert fold(workers[1], 0, ("x", 2), partition=4) == []


def test_past_its_bound_it_forgets_the_stalest_entity_and_alerts_again(workers, fold, monkeypatch):
    monkeypatch.setattr(saved_cooldowns, "MAX_ENTITIES", 2)
    alerts = fold(workers[0], 0, ("x", 1), ("y", 1), ("z", 1), ("z", 2), ("x", 2))
    assert [entity for entity, _ in alerts] == ["x", "y", "z", "x"]


def test_a_batch_that_failed_leaves_no_state_to_hide_its_alert(workers, fold):
    worker = workers[0]
    worker.on_assign({2})
    assert fold(worker, 0, ("x", 1), save=False) == [("x", 0)]
    worker.on_revoke({2})
    assert not worker.take_changes().values
    worker.on_assign({2})
    assert fold(worker, 0, ("x", 1)) == [("x", 0)]


@pytest.mark.usefixtures("real_kafka")
def test_an_open_transaction_does_not_hide_the_states_saved_after_it(stream):
    saved = saved_cooldowns.SavedCooldowns(stream.client, stream.settings, timedelta(minutes=10))
    saved.ensure_topic()
    state = saved_cooldowns.State(1, stream.settings.group_id, "x", 5, 0, (0, 0, 0), 5)
    topic, keys, values, _ = saved.outgoing([state])
    with closing(stream.client.producer(topic)) as other, ThreadPoolExecutor(1) as thread:
        other.begin()
        other.send(saved.outgoing([replace(state, folded=9)]))
        other.confirm()
        stream.publish(values, keys, topic=topic)
        reading = thread.submit(saved.catch_up)
        assert not wait([reading], 1.5).done
        # A producer with the same id aborts that transaction.
        stream.client.producer(topic).close()
        reading.result()
    assert saved.states == {"x": state}
    admin = AdminClient({"bootstrap.servers": stream.settings.bootstrap_servers})
    (config,) = admin.describe_configs([ConfigResource("topic", topic)]).values()
    assert config.result()["cleanup.policy"].value == "compact,delete"


def test_a_rebalance_reads_only_the_states_that_are_new(workers, fold, monkeypatch):
    first, second = workers
    fold(first, 0, ("x", 1), ("y", 1))
    assert fold(second, 2, ("x", 2)) == []
    read = []
    monkeypatch.setattr(second.saved, "_add", read.append)
    second.on_assign({2})
    second.saved.catch_up()
    assert len(read) == 1
