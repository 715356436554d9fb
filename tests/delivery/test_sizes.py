"""No size of a record, or of a batch of them, blocks a partition."""

import pytest
from confluent_kafka import Producer

from ringfence_schemas import encode_event
from tests.harness import events

pytestmark = pytest.mark.usefixtures("real_kafka")


def send_as_one_batch(stream, values, codec="zstd"):
    limits = dict.fromkeys(["message.max.bytes", "batch.size"], 10**9)
    address = {"bootstrap.servers": stream.settings.bootstrap_servers}
    producer = Producer(address | limits | {"compression.type": codec, "linger.ms": 60_000})
    producer.list_topics(stream.settings.input_topic)
    for value in values:
        producer.produce(stream.settings.input_topic, value)
    assert producer.flush() == 0


def test_a_batch_that_expands_too_far_is_a_dead_letter(stream, detector, players):
    detector.save(stream.settings.store)
    stream.create(stream.settings.input_topic, partitions=1)
    stream.publish(events(players[:40]))
    send_as_one_batch(stream, [bytes(10**7)] * 25)
    assert len(stream.read(stream.settings.input_topic)) == 41
    stream.publish(events(players[:3], "later"))
    stream.work(44)
    assert len(stream.results()) == 43
    (letter,) = (dict(each.headers) for each in stream.dead_letters())
    assert letter["ringfence-cause"] == b"over_limit"
    assert b"offsets 40 to 64" in letter["ringfence-detail"]


@pytest.mark.parametrize("result_blocks", [False, True])
def test_outputs_shrink_to_fit_their_topics(stream, detector, players, result_blocks):
    detector.save(stream.settings.store)
    for topic in (stream.settings.scores_topic, stream.settings.dead_letter_topic):
        stream.create(topic, {"max.message.bytes": "100000"}, partitions=1)
    stream.create(stream.settings.input_topic, partitions=1)
    ids = [f"{n:0500}" for n in range(1000)]
    values = [encode_event(row, id=each) for row, each in zip(players, ids, strict=True)]
    stream.publish([*values, *[bytes(200_000)] * result_blocks])
    stream.work(1000 + result_blocks, result_blocks=result_blocks)
    assert {result.id for result in stream.results()} == set(ids)
    assert {dict(e.headers)["ringfence-truncated"] for e in stream.dead_letters()} == (
        {b"true"} if result_blocks else set()
    )


def test_a_large_record_that_was_recorded_can_be_replayed(stream):
    value = b"compressible " * 300_000
    stream.create(stream.settings.input_topic, partitions=1)
    send_as_one_batch(stream, [b"small", value], "gzip")
    assert stream.run("record", "day.rec").code == 0
    assert stream.run("replay", "day.rec").code == 0
    assert [r.value for r in stream.read(stream.settings.input_topic)] == [b"small", value] * 2
