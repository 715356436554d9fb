"""What both clients must do alike."""

import time
from contextlib import closing
from dataclasses import replace

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewPartitions
from kafka import KafkaProducer
from kafka.partitioner import murmur2

from ringfence_core.kafka import Connection, KafkaError, confluent, connect, kafka_python, reading
from ringfence_core.kafka.bookmarks import bookmarks_after
from ringfence_core.kafka.reading import read_topic
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.records import Outgoing
from tests.harness import until


class Rebalances(list):
    def on_assign(self, partitions):
        self.append(("assign", partitions))

    def on_revoke(self, partitions):
        self.append(("revoke", partitions))


def test_keys_values_and_headers_arrive_as_sent(stream):
    sent = [(b"k", b"\x00\xff", [("h", b"1"), ("h", b"2")]), (b"k", None, None), (b"k", b"", None)]
    keys, values, headers = zip(*sent, strict=True)
    stream.publish(values, keys, headers)
    assert [record[3:] for record in stream.read(stream.settings.input_topic)] == sent


def test_keys_go_where_javas_client_sends_them_and_stay_in_order(stream):
    stream.publish([b"%d" % n for n in range(200)], [b"player-%d" % (n % 20) for n in range(200)])
    records = stream.read(stream.settings.input_topic)
    assert len(records) == 200
    assert all(r.partition == (murmur2(r.key) & 0x7FFFFFFF) % 4 for r in records)
    for partition in range(4):
        values = [int(r.value) for r in records if r.partition == partition]
        assert values == sorted(values)


def test_a_group_starts_at_the_earliest_and_resumes_only_from_what_it_committed(stream):
    stream.publish([b"0", b"1", b"2"], [b"k"] * 3)

    rebalances = Rebalances()

    def first_record(commit):
        settings = stream.settings
        with closing(stream.client.consumer(settings.input_topic, settings.group_id)) as consumer:
            consumer.subscribe(rebalances)
            # One long poll: kafka-python begins a join again if it ended between two.
            records = until(lambda: consumer.poll(1, 30))
            assert not commit or consumer.commit(bookmarks_after(records, ""))
            return records.values

    assert [first_record(False), first_record(True), first_record(False)] == [
        [b"0"],
        [b"0"],
        [b"1"],
    ]


def test_a_time_range_is_read_from_all_partitions(stream):
    keys = [b"%d" % n for n in range(20)]
    stream.publish([b"old"] * 20, keys)
    time.sleep(0.01)
    middle = int(1000 * time.time())
    stream.publish([b"new"] * 20, keys)
    topic = stream.settings.input_topic
    assert [record.value for record in stream.read(topic, since=middle)] == [b"new"] * 20
    before = read_topic(stream.client, topic, until=middle)
    assert [value for chunk in before for value in chunk.values] == [b"old"] * 20


def test_large_records_are_read_in_smaller_chunks(stream, monkeypatch):
    monkeypatch.setattr(reading, "CHUNK_BYTES", 10_000)
    stream.publish([bytes(1000)] * 600)
    first, *rest = map(len, read_topic(stream.client, stream.settings.input_topic))
    assert first + sum(rest) == 600 and max(rest) <= 10


@pytest.mark.usefixtures("real_kafka")
def test_aborted_records_are_never_read(stream):
    topic = stream.settings.input_topic
    stream.publish([b"plain"], [b"k"])
    producer = Producer(
        {"bootstrap.servers": stream.values["bootstrap_servers"], "transactional.id": topic}
    )
    producer.init_transactions()
    for value, end in [(b"kept", producer.commit_transaction), (b"no", producer.abort_transaction)]:
        producer.begin_transaction()
        producer.produce(topic, value, partition=0)
        producer.flush()
        end()
    assert sorted(record.value for record in stream.read(topic)) == [b"kept", b"plain"]


@pytest.mark.usefixtures("real_kafka")
def test_a_rejected_record_fails_the_confirmation(stream):
    topic = stream.settings.scores_topic
    stream.create(topic, {"max.message.bytes": "200"})
    with closing(stream.client.producer()) as producer:
        producer.send(Outgoing(topic, [None], [b"x" * 1000]))
        with pytest.raises(KafkaError, match=topic):
            producer.confirm()


def test_a_missing_topic_is_named(stream):
    with pytest.raises(KafkaError, match="no-such-topic does not exist"):
        stream.read("no-such-topic")


@pytest.mark.usefixtures("real_kafka")
@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_compressed_records_are_read(stream, codec):
    """Java and librdkafka frame snappy differently, so each of them compresses one topic."""
    by_java, by_librdkafka = stream.settings.input_topic, stream.settings.scores_topic
    value = b"compressible " * 10_000
    stream.create(by_java, {"compression.type": codec})
    stream.create(by_librdkafka, {"max.message.bytes": "20000"})
    producer = Producer(
        {"bootstrap.servers": stream.values["bootstrap_servers"], "compression.type": codec}
    )
    producer.produce(by_librdkafka, value)
    producer.flush()
    stream.publish([value])
    assert [r.value for topic in (by_java, by_librdkafka) for r in stream.read(topic)] == [
        value
    ] * 2


@pytest.mark.usefixtures("real_kafka")
def test_a_header_name_that_is_not_utf8_stops_nothing(stream):
    class Garbled(str):
        def encode(self, *_):
            return b"\xff\xfe"

    topic, sound = stream.settings.input_topic, [("name", b"value")]
    stream.create(topic)
    with closing(KafkaProducer(bootstrap_servers=stream.values["bootstrap_servers"])) as producer:
        for n, headers in enumerate([sound, [(Garbled("??"), b"")], sound]):
            producer.send(topic, b"%d" % n, b"k", headers)
        producer.flush()
    first, second, third = stream.read(topic)
    assert (first.value, second.value, third.value) == (b"0", b"1", b"2")
    assert first.headers == third.headers == sound


@pytest.mark.usefixtures("real_kafka")
def test_a_new_partition_is_read_even_if_the_rejoin_outlasts_a_poll(stream, monkeypatch):
    for module in (confluent, kafka_python):
        monkeypatch.setattr(module, "METADATA_SECONDS", 1)
    topic, config = (
        stream.settings.input_topic,
        {"bootstrap.servers": stream.values["bootstrap_servers"]},
    )
    stream.publish([b"old"])
    rebalances = Rebalances()
    with closing(stream.client.consumer(topic, stream.settings.group_id)) as consumer:
        consumer.subscribe(rebalances)
        assert consumer.commit(bookmarks_after(until(lambda: consumer.poll(1, 0.2)), ""))
        admin, before = AdminClient(config), len(rebalances)
        admin.create_partitions([NewPartitions(topic, 5)])[topic].result()
        until(lambda: consumer.poll(1, 0) or len(rebalances) > before)
        time.sleep(1)
        producer = Producer(config)
        producer.produce(topic, b"new", partition=4)
        producer.flush()
        assert until(lambda: consumer.poll(1, 0.2)).values == [b"new"]
        assert [change for change in rebalances if change[1]] == [
            ("assign", {0, 1, 2, 3}),
            ("revoke", {0, 1, 2, 3}),
            ("assign", {0, 1, 2, 3, 4}),
        ]


def test_no_option_can_turn_tls_off():
    with pytest.raises(RingfenceError, match=r"setting of their own: security\.protocol"):
        Connection("127.0.0.1:9092", options={"security_protocol": "PLAINTEXT"})


def test_kafka_python_names_an_invalid_option_without_its_value(one_stream):
    connection = replace(
        one_stream.settings.connection,
        client="kafka-python",
        options={"compression_type": "hunter2"},
    )
    with pytest.raises(KafkaError, match="compression_type") as refusal:
        connect(connection).producer()
    assert "hunter2" not in str(refusal.value)
