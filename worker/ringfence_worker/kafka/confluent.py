"""The interface on confluent-kafka (librdkafka)."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import confluent_kafka as ck
from confluent_kafka import Message, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from ringfence_schemas.records import Outgoing, Records
from ringfence_worker.kafka.interface import (
    MAX_REQUEST_BYTES,
    REQUEST_SECONDS,
    Connection,
    KafkaError,
)

log = logging.getLogger("librdkafka")

REBALANCED = {
    ck.KafkaError.ILLEGAL_GENERATION,
    ck.KafkaError.REBALANCE_IN_PROGRESS,
    ck.KafkaError.UNKNOWN_MEMBER_ID,
    ck.KafkaError._ASSIGNMENT_LOST,
}


@contextmanager
def _doing(action: str) -> Iterator[None]:
    try:
        yield
    except ck.KafkaException as error:
        raise KafkaError(f"could not {action}: {error.args[0].str()}") from error


class ConfluentClient:
    name = "confluent"

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._config = {"bootstrap.servers": connection.bootstrap_servers, "logger": log}

    def topics(self) -> set[str]:
        with _doing(f"reach Kafka at {self._connection.bootstrap_servers}"):
            return set(self._admin().list_topics(timeout=REQUEST_SECONDS).topics)

    def create(self, topic: str) -> None:
        admin = self._admin()
        with _doing(f"create the topic {topic}"):
            # Asking after a topic creates it on some brokers, and is the embedded one's only way.
            if admin.list_topics(topic, REQUEST_SECONDS).topics[topic].error:
                request = admin.create_topics([NewTopic(topic)], request_timeout=REQUEST_SECONDS)
                request[topic].result()

    def consumer(self, topic: str, group: str | None = None) -> "ConfluentConsumer":
        session_ms = int(1000 * self._connection.session_timeout)
        config = {
            # librdkafka wants a name even from a reader that never joins or commits.
            "group.id": group or "ringfence-reader",
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "auto.offset.reset": "earliest",
            "isolation.level": "read_committed",
            "session.timeout.ms": session_ms,
            "heartbeat.interval.ms": min(session_ms // 3, 1000),
            "fetch.wait.max.ms": 100,
            # The default rests for a second whenever a backlog has filled the local queue.
            "fetch.queue.backoff.ms": 10,
        }
        return ConfluentConsumer(topic, self._config | config)

    def producer(self) -> "ConfluentProducer":
        config = {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",
            "allow.auto.create.topics": False,
            "message.max.bytes": MAX_REQUEST_BYTES,
            "delivery.timeout.ms": int(1000 * self._connection.delivery_timeout),
            "delivery.report.only.error": True,
            # `confirm` sends at once, so lingering only makes a backlog's requests fewer.
            "linger.ms": 50,
        }
        return ConfluentProducer(self._config | config)

    def _admin(self) -> AdminClient:
        return AdminClient(self._config)  # type: ignore[arg-type]


class ConfluentConsumer:
    def __init__(self, topic: str, config: dict[str, Any]) -> None:
        self._topic = topic
        self._consumer = ck.Consumer(config)

    def subscribe(self) -> None:
        self._consumer.subscribe([self._topic])

    def assign(self, offsets: Mapping[int, int]) -> None:
        self._consumer.assign(self._at(offsets))

    def poll(self, limit: int, timeout: float) -> Records:
        with _doing(f"read {self._topic}"):
            # `consume` waits for its full count, so only a count of one is given time.
            messages = self._consumer.consume(limit, 0) or self._consumer.consume(1, timeout)
            for error in filter(None, map(Message.error, messages)):
                raise ck.KafkaException(error)
        columns: list[list[Any]] = [
            list(map(Message.partition, messages)),
            list(map(Message.offset, messages)),
            [timestamp for _, timestamp in map(Message.timestamp, messages)],
            list(map(Message.key, messages)),
            list(map(Message.value, messages)),
            list(map(Message.headers, messages)),
        ]
        return Records(self._topic, *columns)

    def commit(self, offsets: Mapping[int, int]) -> bool:
        with _doing("commit offsets"):
            try:
                for partition in self._consumer.commit(
                    offsets=self._at(offsets), asynchronous=False
                ):
                    if partition.error:
                        raise ck.KafkaException(partition.error)
            except ck.KafkaException as error:
                if error.args[0].code() in REBALANCED:
                    return False
                raise
        return True

    def bounds(self) -> dict[int, range]:
        with _doing(f"find the offsets of {self._topic}"):
            return {
                partition: range(
                    *self._consumer.get_watermark_offsets(
                        TopicPartition(self._topic, partition), REQUEST_SECONDS
                    )
                )
                for partition in self._partitions()
            }

    def offsets_at(self, timestamp: int) -> dict[int, int]:
        with _doing(f"look up {self._topic} by time"):
            times = self._at(dict.fromkeys(self._partitions(), timestamp))
            return _known(self._consumer.offsets_for_times(times, REQUEST_SECONDS))

    def positions(self) -> dict[int, int]:
        return _known(self._consumer.position(self._consumer.assignment()))

    def close(self) -> None:
        self._consumer.close()

    def _partitions(self) -> list[int]:
        metadata = self._consumer.list_topics(self._topic, REQUEST_SECONDS).topics[self._topic]
        if metadata.error:
            raise ck.KafkaException(metadata.error)
        return list(metadata.partitions)

    def _at(self, offsets: Mapping[int, int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, *place) for place in offsets.items()]


def _known(partitions: list[TopicPartition]) -> dict[int, int]:
    return {place.partition: place.offset for place in partitions if place.offset >= 0}


class ConfluentProducer:
    def __init__(self, config: dict[str, Any]) -> None:
        failures: list[tuple[str | None, ck.KafkaError]] = []
        self._failures = failures

        def report(error: ck.KafkaError, message: Message) -> None:
            failures.append((message.topic(), error))

        self._producer = ck.Producer(config | {"on_delivery": report})

    def send(self, outgoing: Outgoing) -> None:
        topic, keys, values, headers = outgoing
        produce = self._producer.produce
        with _doing(f"publish to {topic}"):
            for index, (key, value) in enumerate(zip(keys, values, strict=True)):
                while True:
                    try:
                        if headers is None:
                            produce(topic, value, key)
                        else:
                            produce(topic, value, key, headers=headers[index])  # type: ignore[arg-type]
                        break
                    except BufferError:
                        self.confirm()

    def confirm(self) -> None:
        with _doing("publish"):
            # Each record fails by itself at the delivery timeout, so this wait has an end.
            self._producer.flush()
        if self._failures:
            topic, error = self._failures[0]
            self._failures.clear()
            raise KafkaError(f"could not publish to {topic}: {error.str()}")

    def close(self) -> None:
        self._producer.purge()
        self._producer.close()
