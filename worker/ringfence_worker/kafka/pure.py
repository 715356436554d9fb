"""The interface on kafka-python."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from itertools import chain, repeat
from typing import Any

import kafka
from kafka import OffsetAndMetadata, TopicPartition, errors

from ringfence_schemas.records import Outgoing, Records
from ringfence_worker.kafka.interface import (
    MAX_REQUEST_BYTES,
    REQUEST_SECONDS,
    Connection,
    KafkaError,
)

REQUEST_MS = 1000 * REQUEST_SECONDS
REBALANCED = (errors.CommitFailedError, errors.RebalanceInProgressError)


@contextmanager
def _doing(action: str) -> Iterator[None]:
    try:
        yield
    except errors.KafkaError as error:
        raise KafkaError(f"could not {action}: {error}") from error


class PureClient:
    name = "kafka-python"

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        version = connection.api_version
        self._config = {
            "bootstrap_servers": connection.bootstrap_servers,
            "api_version": version and tuple(map(int, version.split("."))),
            "bootstrap_timeout_ms": REQUEST_MS,
        }

    def topics(self) -> set[str]:
        with self._reaching(), closing(kafka.KafkaAdminClient(**self._config)) as admin:
            return set(admin.list_topics())

    def create(self, topic: str) -> None:
        with _doing(f"create the topic {topic}"):
            try:
                with closing(kafka.KafkaAdminClient(**self._config)) as admin:
                    admin.create_topics([topic], REQUEST_MS, wait_for_metadata=True)
            except errors.IncompatibleBrokerVersion:
                # The embedded broker creates a topic only when a producer asks after it.
                with closing(kafka.KafkaProducer(**self._config)) as producer:
                    producer.partitions_for(topic)

    def consumer(self, topic: str, group: str | None = None) -> "PureConsumer":
        session_ms = int(1000 * self._connection.session_timeout)
        with self._reaching():
            consumer = kafka.KafkaConsumer(
                **self._config,
                group_id=group,
                enable_auto_commit=False,
                auto_offset_reset="earliest",
                isolation_level="read_committed",
                allow_auto_create_topics=False,
                session_timeout_ms=session_ms,
                heartbeat_interval_ms=min(session_ms // 3, 1000),
                fetch_max_wait_ms=100,
                metrics_enabled=False,
            )
        return PureConsumer(topic, consumer)

    def producer(self) -> "PureProducer":
        delivery_ms = int(1000 * self._connection.delivery_timeout)
        with self._reaching():
            producer = kafka.KafkaProducer(
                **self._config,
                enable_idempotence=True,
                allow_auto_create_topics=False,
                max_request_size=MAX_REQUEST_BYTES,
                delivery_timeout_ms=delivery_ms,
                request_timeout_ms=delivery_ms // 2,
                max_block_ms=REQUEST_MS,
                # `confirm` sends at once, so lingering only makes a backlog's requests fewer.
                linger_ms=200,
                batch_size=MAX_REQUEST_BYTES // 2,
                metrics_enabled=False,
            )
        return PureProducer(producer, self._connection.delivery_timeout)

    def _reaching(self) -> AbstractContextManager[None]:
        return _doing(f"reach Kafka at {self._connection.bootstrap_servers}")


class PureConsumer:
    def __init__(self, topic: str, consumer: kafka.KafkaConsumer) -> None:
        self._topic = topic
        self._consumer = consumer

    def subscribe(self) -> None:
        self._consumer.subscribe([self._topic])

    def assign(self, offsets: Mapping[int, int]) -> None:
        places = self._places(offsets)
        self._consumer.assign(places)
        for place in places:
            self._consumer.seek(place, offsets[place.partition])

    def poll(self, limit: int, timeout: float) -> Records:
        with _doing(f"read {self._topic}"):
            polled = self._consumer.poll(1000 * timeout, limit)
        records = list(chain.from_iterable(polled.values()))
        return Records(
            self._topic,
            [record.partition for record in records],
            [record.offset for record in records],
            [record.timestamp for record in records],
            [record.key for record in records],
            [record.value for record in records],
            [record.headers or None for record in records],
        )

    def commit(self, offsets: Mapping[int, int]) -> bool:
        positions = {
            place: OffsetAndMetadata(offsets[place.partition], "", -1)
            for place in self._places(offsets)
        }
        with _doing("commit offsets"):
            try:
                self._consumer.commit(positions, REQUEST_MS)
            except REBALANCED:
                return False
        return True

    def bounds(self) -> dict[int, range]:
        with _doing(f"find the offsets of {self._topic}"):
            places = self._all_places()
            first = self._consumer.beginning_offsets(places, REQUEST_MS)
            end = self._consumer.end_offsets(places, REQUEST_MS)
        return {place.partition: range(first[place], end[place]) for place in places}

    def offsets_at(self, timestamp: int) -> dict[int, int]:
        with _doing(f"look up {self._topic} by time"):
            times = dict.fromkeys(self._all_places(), timestamp)
            found = self._consumer.offsets_for_times(times, REQUEST_MS)
        return {place.partition: hit.offset for place, hit in found.items() if hit}

    def positions(self) -> dict[int, int]:
        with _doing(f"find the position in {self._topic}"):
            found = {
                place.partition: self._consumer.position(place, REQUEST_MS)
                for place in self._consumer.assignment()
            }
        return {partition: offset for partition, offset in found.items() if offset is not None}

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=REQUEST_MS)

    def _all_places(self) -> list[TopicPartition]:
        partitions = self._consumer.partitions_for_topic(self._topic)
        if not partitions:
            raise errors.UnknownTopicOrPartitionError
        return self._places(partitions)

    def _places(self, partitions: Iterable[int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, partition) for partition in partitions]


class PureProducer:
    def __init__(self, producer: kafka.KafkaProducer, delivery_timeout: float) -> None:
        self._producer = producer
        self._patience = delivery_timeout + REQUEST_SECONDS
        self._unconfirmed: list[tuple[str, list[Any]]] = []

    def send(self, outgoing: Outgoing) -> None:
        topic, keys, values, headers = outgoing
        if not values:
            return
        send = self._producer.send
        with _doing(f"publish to {topic}"):
            # Once here, so that a missing topic is not waited for by every record.
            self._producer.partitions_for(topic)
            # This client refuses null headers, and a record with neither key nor value.
            deliveries = [
                send(
                    topic,
                    b"" if value is key is None else value,
                    key,
                    pairs and [(name, content or b"") for name, content in pairs],
                )
                for key, value, pairs in zip(keys, values, headers or repeat(None), strict=False)
            ]
        self._unconfirmed.append((topic, deliveries))

    def confirm(self) -> None:
        unconfirmed, self._unconfirmed = self._unconfirmed, []
        with _doing("publish"):
            self._producer.flush(self._patience)
        # `flush` only logs a failed send.
        for topic, deliveries in unconfirmed:
            with _doing(f"publish to {topic}"):
                for delivery in deliveries:
                    if not delivery.succeeded():
                        delivery.get(REQUEST_SECONDS)

    def close(self) -> None:
        with suppress(errors.KafkaTimeoutError):
            self._producer.close(timeout=0)
