"""What passes is waited out. What does not is said aloud, and nothing hangs."""

import sys
import time
from contextlib import ExitStack, closing
from itertools import cycle

import pytest
from kafka import KafkaAdminClient, TopicPartition
from structlog.testing import capture_logs

from ringfence_core.kafka import KafkaError
from ringfence_core.kafka.assignment import Assignment
from ringfence_core.kafka.bookmarks import bookmarks_after
from ringfence_core.kafka.embedded import embedded_broker
from ringfence_core.kafka.interface import PermanentKafkaError
from ringfence_core.settings import Settings
from ringfence_schemas import encode_block, encode_event
from ringfence_schemas.records import Outgoing
from ringfence_worker import batch_sizing
from ringfence_worker.monitoring.lag import LagMonitor
from ringfence_worker.monitoring.metrics import Metrics
from ringfence_worker.monitoring.watchdog import Watchdog
from ringfence_worker.state.drift import DriftMonitor
from tests import harness
from tests.harness import Broker, Stream, events, until

IMPATIENT = {"session_timeout": "1s", "delivery_timeout": "0.5s"}
HANGING_WORKER = f"""#!{sys.executable}
import threading
from ringfence import cli
from ringfence_worker.loop import Worker
Worker._await_model = lambda self: threading.Event().wait()
cli.main()
"""


def committed(stream):
    settings = stream.settings
    with closing(stream.client.consumer(settings.input_topic, settings.group_id)) as consumer:
        return {p: each.offset for p, each in consumer.committed(consumer.bounds()).items()}


def test_a_partition_with_lag_and_no_progress_is_unhealthy(stream):
    stream.publish([b"0", b"1"], [b"k"] * 2)
    partition = stream.read(stream.settings.input_topic)[0].partition
    lag = LagMonitor(Metrics())
    watchdog = Watchdog(Settings(**stream.values | IMPATIENT), lag)
    with closing(stream.client.consumer(stream.settings.input_topic)) as probe:

        def stall_at(offset):
            watchdog.heartbeat()
            lag.update_positions(lambda: {partition: offset})
            lag.check(probe)
            return watchdog.stall() or ""

        until(lambda: f"[{partition}] have had lag and no progress" in stall_at(1))
        until(lambda: not stall_at(2))


def test_a_worker_that_reconnects_without_progress_is_not_live(one_stream):
    one_stream.publish([b"0", b"1"], [b"k"] * 2)
    partition = one_stream.read(one_stream.settings.input_topic)[0].partition
    lag, sessions = LagMonitor(Metrics()), cycle([{partition: 1}, None])
    with closing(one_stream.client.consumer(one_stream.settings.input_topic, "idle")) as probe:

        def is_stuck():
            lag.update_positions(lambda: next(sessions))
            lag.check(probe)
            return lag.stuck_partitions(2.5) == [partition]

        until(is_stuck, 10)
        lag.committed([partition])
        assert not is_stuck()


def test_a_loop_that_hangs_fails_its_probe_and_then_exits(one_stream, tmp_path, monkeypatch):
    program = tmp_path / "hanging"
    program.write_text(HANGING_WORKER)
    program.chmod(0o700)
    monkeypatch.setattr(harness, "RINGFENCE", str(program))
    worker = one_stream.start("worker", give_up_after="10s", **IMPATIENT)
    until(lambda: worker.get("/livez") == (503, "the loop has not turned for 3 seconds\n"))
    assert worker.wait(120) == 1
    assert "has not turned" in worker.logged("giving up")[0]["cause"]


@pytest.mark.parametrize("client", ["confluent", "kafka-python"])
def test_a_broker_that_goes_before_the_first_metadata_is_an_error(tmp_path, client):
    with embedded_broker() as address:
        stream = Stream(Broker(address, why_embedded="it has to vanish"), tmp_path, client)
        consumer = stream.client.consumer("unknown")
    with closing(consumer), pytest.raises(KafkaError, match="could not find the offsets"):
        consumer.bounds()


def test_a_broker_that_never_returns_ends_the_worker_with_the_cause(tmp_path, detector):
    detector.save(tmp_path / "models")
    with ExitStack() as streams:
        with embedded_broker() as address:
            broker = Broker(address, why_embedded="it has to vanish")
            workers = [
                streams.enter_context(Stream(broker, tmp_path, client)).start(
                    "worker", give_up_after="1s"
                )
                for client in ("confluent", "kafka-python")
            ]
            until(lambda: all(worker.logged("worker started") for worker in workers), 120)
        for worker in workers:
            assert worker.wait(120) == 1
            assert worker.logged("reconnecting")
            assert f"could not reach Kafka at {address}" in worker.output.split("giving up")[1]
            assert "Traceback" not in worker.output


@pytest.mark.usefixtures("real_kafka")
@pytest.mark.parametrize("exactly_once", [False, True])
def test_offsets_lost_to_retention_are_reported(stream, detector, players, exactly_once):
    detector.save(stream.settings.store)
    stream.publish(events(players[:2]), [b"k"] * 2)
    stream.work(2)
    stream.publish(events(players[:8], "later"), [b"k"] * 8)
    (partition,) = committed(stream)
    with closing(KafkaAdminClient(bootstrap_servers=stream.settings.bootstrap_servers)) as admin:
        admin.delete_records({TopicPartition(stream.settings.input_topic, partition): 7})
    with capture_logs() as logs, stream.worker(exactly_once=exactly_once) as handled:
        metrics = handled(3)
        until(lambda: metrics.total("lost_records_total"))
    assert metrics.total("lost_records_total") == 5
    errors = [(e["event"], e["offsets"]) for e in logs if e["log_level"] == "error"]
    assert errors == [("records were lost to retention", "2-6")]


@pytest.mark.usefixtures("real_kafka")
@pytest.mark.parametrize("exactly_once", [False, True])
def test_a_rejected_alert_stops_the_worker_before_its_result_and_its_commit(
    stream, detector, bots, exactly_once
):
    detector.save(stream.settings.store)
    stream.create(stream.settings.anomalies_topic, {"max.message.bytes": "100"})
    stream.publish(events(bots[:1]))
    with pytest.raises(PermanentKafkaError, match=stream.settings.anomalies_topic):
        stream.work(1, exactly_once=exactly_once, delivery_timeout="10s")
    assert not stream.results()
    assert not committed(stream)


@pytest.mark.usefixtures("real_kafka")
def test_a_transaction_counts_only_while_its_member_is_in_the_group(stream):
    settings, client = stream.settings, stream.client
    stream.publish([b"input"])
    stream.create(settings.scores_topic)
    with closing(client.consumer(settings.input_topic, settings.group_id)) as consumer:
        consumer.subscribe(Assignment([]))
        records = until(lambda: consumer.poll(1, 0.2))
        membership = consumer.membership()
    with closing(client.producer(settings.group_id)) as zombie:
        zombie.begin()
        zombie.send(Outgoing(settings.scores_topic, [None], [b"late"]))
        zombie.confirm()
        with pytest.raises(KafkaError, match="commit a transaction"):
            zombie.commit(records.topic, bookmarks_after(records, ""), membership)
    assert not stream.read(settings.scores_topic)


@pytest.mark.parametrize(("limit", "value"), [("BATCH_EVENTS", 100), ("BATCH_BYTES", 5000)])
def test_a_backlog_of_blocks_is_taken_in_several_batches(
    one_stream, detector, players, monkeypatch, limit, value
):
    monkeypatch.setattr(batch_sizing, limit, value)
    detector.save(one_stream.settings.store)
    one_stream.publish([encode_block(players[:50])] * 20)
    metrics = one_stream.work(1000)
    assert metrics.total("events_total") == 1000
    assert metrics.total("batch_events_count") >= 10


def test_a_batch_of_many_parts_comes_out_whole_and_in_order(
    stream, detector, players, bots, monkeypatch
):
    monkeypatch.setattr(batch_sizing, "PART_EVENTS", 7)
    detector.save(stream.settings.store)
    rows = players[:200]
    rows[::10] = bots
    values = [encode_event(row, id=n) for n, row in enumerate(rows)]
    stream.publish([*values[:150], b"bad", *values[150:]], [b"k"] * 201)
    metrics = stream.work(201)
    assert metrics.total("batch_events_count") < 10
    assert [result.id for result in stream.results()] == list(range(200))
    flagged = detector.score(rows).anomaly.nonzero()[0].tolist()
    assert [alert.id for alert in stream.alerts()] == flagged
    assert metrics.total("alerts_total") == len(flagged) > 10
    assert [letter.value for letter in stream.dead_letters()] == [b"bad"]


@pytest.mark.usefixtures("real_kafka")
@pytest.mark.parametrize("exactly_once", [False, True])
def test_no_later_part_lets_out_a_result_whose_alert_was_rejected(
    stream, detector, players, bots, monkeypatch, exactly_once
):
    monkeypatch.setattr(batch_sizing, "PART_EVENTS", 2)
    detector.save(stream.settings.store)
    stream.create(stream.settings.anomalies_topic, {"max.message.bytes": "100"})
    stream.publish(events([*[players[0]] * 20, bots[0], *[players[0]] * 200]), [b"k"] * 221)
    with pytest.raises(PermanentKafkaError, match=stream.settings.anomalies_topic):
        stream.work(221, exactly_once=exactly_once, delivery_timeout="10s")
    assert {result.anomaly for result in stream.results()} == {False}


@pytest.mark.usefixtures("real_kafka")
def test_workers_that_join_and_leave_under_a_backlog_repeat_nothing(
    one_stream, detector, players, monkeypatch
):
    stream, count = one_stream, 8000
    detector.save(stream.settings.store)
    values = [encode_event(players[n % 1000], id=n) for n in range(count)]
    stream.publish(values, [b"%d" % n for n in range(count)])
    with monkeypatch.context() as slowed:
        slowed.setattr(DriftMonitor, "observe", lambda *_: time.sleep(0.05))
        with stream.worker(batch_size=5) as first:
            first(20)
            with stream.worker(batch_size=5) as second:
                second(20)
    assert len(stream.results()) == sum(committed(stream).values()) < count
    stream.work(count - len(stream.results()))
    assert sorted(result.id for result in stream.results()) == list(range(count))
