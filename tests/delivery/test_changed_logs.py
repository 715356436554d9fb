"""A topic's log is replaced, cut or cleaned up while an offset still points into it."""

import os
from contextlib import ExitStack, closing, suppress

import pytest
from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AdminClient
from kafka import KafkaAdminClient, TopicPartition
from structlog.testing import capture_logs

from deploy.local_kafka import free_port, local_cluster
from ringfence_core.kafka.interface import Bookmark
from ringfence_schemas import encode_event
from tests.cases.support import stored_profiles
from tests.harness import Broker, Stream, until

pytestmark = pytest.mark.usefixtures("real_kafka")


def send(stream, players, prefix, count):
    names = [f"{prefix}{n}" for n in range(count)]
    stream.publish([encode_event(players[n], id=e, entity=e) for n, e in enumerate(names)])
    return names


def scored(stream):
    return sorted(result.id for result in stream.results())


def make_again(stream):
    topic = stream.settings.input_topic
    admin = AdminClient({"bootstrap.servers": stream.settings.bootstrap_servers})
    admin.delete_topics([topic])[topic].result()
    # The worker may be quicker to make it again.
    with suppress(KafkaException):
        stream.create(topic, partitions=1)


@pytest.fixture
def one_partition(stream, detector):
    detector.save(stream.settings.store)
    stream.create(stream.settings.input_topic, partitions=1)
    return stream


def test_a_topic_that_is_made_again_under_a_worker_is_read_from_its_start(one_partition, players):
    stream = one_partition
    names = send(stream, players, "old", 30)
    assert stream.run("cases").code == 0
    with stream.worker(exactly_once=True) as handled:
        handled(30)
        make_again(stream)
        names += send(stream, players, "new", 50)
        handled(80)
    assert scored(stream) == sorted(names)
    assert stream.run("cases").code == 0
    profiles = stored_profiles(stream)
    assert sorted(profiles.entities) == sorted(names) and set(profiles.events) == {1}


def test_an_offset_that_was_committed_for_the_old_topic_is_not_trusted(one_partition, players):
    stream, settings = one_partition, one_partition.settings
    names = send(stream, players, "new", 5)
    with closing(stream.client.consumer(settings.input_topic, settings.group_id)) as consumer:
        assert consumer.commit({0: Bookmark(5, topic_id="0" * 31 + "1")})
    stream.work(5)
    assert scored(stream) == names


def test_records_that_replace_truncated_ones_are_read(tmp_path, detector, players):
    with local_cluster([free_port()], {"num.partitions": 1}) as (node,), ExitStack() as stack:
        streams, sizes = [], {}
        for client, once in (("confluent", True), ("kafka-python", False)):
            folder = tmp_path / f"{client}-{once}"
            stream = Stream(Broker(node.address), folder, client, exactly_once=once)
            streams.append(stack.enter_context(stream))
            detector.save(stream.settings.store)
            names = send(stream, players, "kept", 20)
            (log,) = node.data.glob(f"{stream.settings.input_topic}-0/*.log")
            sizes[log] = log.stat().st_size
            names += send(stream, players, "cut", 10)
            stream.work(30)
            assert stream.run("cases").code == 0
        node.stop()
        for log, size in sizes.items():
            os.truncate(log, size)
        node.start()
        node.await_port()
        for stream in streams:
            new = send(stream, players, "new", 15)
            with capture_logs() as logs:
                stream.work(15)
            assert scored(stream) == sorted(names + new)
            assert any("partition 0 at offset 20" in each.get("cause", "") for each in logs)
            assert stream.run("cases").code == 0
            profiles = stored_profiles(stream)
            assert sorted(profiles.entities) == sorted(names + new) and set(profiles.events) == {1}


def test_a_marker_that_retention_removed_is_no_lost_record(one_partition, players):
    stream, topic = one_partition, one_partition.settings.input_topic
    address = stream.settings.bootstrap_servers
    producer = Producer({"bootstrap.servers": address, "transactional.id": topic})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(topic, encode_event(players[0]))
    producer.commit_transaction()
    stream.work(1)
    with closing(KafkaAdminClient(bootstrap_servers=address)) as admin:
        admin.delete_records({TopicPartition(topic, 0): 2})
    send(stream, players, "later", 1)
    assert until(lambda: stream.work(1)).total("lost_records_total") == 0
