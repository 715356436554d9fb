"""The Kafka interface, implemented with kafka-python."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, closing, suppress
from functools import partial
from itertools import chain, repeat
from typing import Any

import kafka
from kafka import OffsetAndMetadata, TopicPartition, errors

from ringfence_core.kafka.connection import Connection, reject_options
from ringfence_core.kafka.deadline import call_with_timeout
from ringfence_core.kafka.interface import (
    MAX_REQUEST_BYTES,
    METADATA_SECONDS,
    REQUEST_SECONDS,
    KafkaError,
    PermanentKafkaError,
    RebalanceListener,
)
from ringfence_core.kafka.kafka_python_patches import apply_patches
from ringfence_core.kafka.kafka_python_support import (
    BootstrapFailures,
    security_config,
    translate_errors,
)
from ringfence_schemas.records import Outgoing, Records

REQUEST_MS = 1000 * REQUEST_SECONDS
REBALANCED = (errors.CommitFailedError, errors.RebalanceInProgressError)
CLASSES = (kafka.KafkaAdminClient, kafka.KafkaConsumer, kafka.KafkaProducer)


class KafkaPythonClient:
    name = "kafka-python"

    def __init__(self, connection: Connection) -> None:
        apply_patches()
        self._connection = connection
        version = connection.api_version
        self._shared = {
            "bootstrap_servers": connection.bootstrap_servers,
            "api_version": version and tuple(map(int, version.split("."))),
            "bootstrap_timeout_ms": REQUEST_MS,
            "reconnect_backoff_max_ms": 2000,
            **security_config(connection.security),
        }
        known = {name for kind in CLASSES for name in kind.DEFAULT_CONFIG}
        reject_options(connection.options.keys() - known, "are unknown to kafka-python")

    def topics(self) -> set[str]:
        with self._reaching(), BootstrapFailures() as failures:
            try:
                # The first try is short, so that a wrong password is reported quickly.
                admin = self._open(kafka.KafkaAdminClient, bootstrap_timeout_ms=2000)
            except errors.KafkaTimeoutError:
                failures.raise_permanent()
                admin = self._open(kafka.KafkaAdminClient)
            with closing(admin):
                return set(admin.list_topics())

    def create(self, topic: str) -> None:
        with translate_errors(f"create the topic {topic}"):
            try:
                with closing(self._open(kafka.KafkaAdminClient)) as admin:
                    admin.create_topics([topic], REQUEST_MS, wait_for_metadata=True)
            except errors.IncompatibleBrokerVersion:
                # The embedded broker creates a topic only when a producer asks for its metadata.
                with closing(self._open(kafka.KafkaProducer)) as producer:
                    producer.partitions_for(topic)

    def consumer(self, topic: str, group: str | None = None) -> "KafkaPythonConsumer":
        session_ms = int(1000 * self._connection.session_timeout)
        with self._reaching():
            consumer = self._open(
                kafka.KafkaConsumer,
                group_id=group,
                enable_auto_commit=False,
                auto_offset_reset="earliest",
                isolation_level="read_committed",
                allow_auto_create_topics=False,
                session_timeout_ms=session_ms,
                heartbeat_interval_ms=min(session_ms // 3, 1000),
                metadata_max_age_ms=1000 * METADATA_SECONDS,
                fetch_max_wait_ms=100,
                # The client prefetches only once, so a fetch must hold a whole batch of blocks.
                max_partition_fetch_bytes=2**22,
                fetch_max_bytes=2**25,
                metrics_enabled=False,
            )
        return KafkaPythonConsumer(topic, consumer)

    def producer(self, transactional_id: str | None = None) -> "KafkaPythonProducer":
        delivery_ms = int(1000 * self._connection.delivery_timeout)
        with self._reaching():
            producer = self._open(
                kafka.KafkaProducer,
                transactional_id=transactional_id,
                transaction_timeout_ms=delivery_ms,
                enable_idempotence=True,
                allow_auto_create_topics=False,
                max_request_size=MAX_REQUEST_BYTES,
                delivery_timeout_ms=delivery_ms,
                request_timeout_ms=delivery_ms // 2,
                max_block_ms=REQUEST_MS,
                # `confirm` sends at once. Under a backlog, records leave while the next are scored.
                linger_ms=30,
                batch_size=MAX_REQUEST_BYTES // 2,
                metrics_enabled=False,
            )
        return KafkaPythonProducer(
            producer, self._connection.delivery_timeout, bool(transactional_id)
        )

    def _open(self, kind: Any, **own: object) -> Any:
        options = self._connection.options
        passed = {name: options[name] for name in options.keys() & kind.DEFAULT_CONFIG}
        try:
            return kind(**self._shared | own | passed)
        except (TypeError, ValueError):
            if not passed:
                raise
            # The client's own message would quote the value.
            raise PermanentKafkaError(
                f"one of these options is invalid: {sorted(passed)}"
            ) from None

    def _reaching(self) -> AbstractContextManager[None]:
        return translate_errors(f"reach Kafka at {self._connection.bootstrap_servers}")


class _Listener(kafka.ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, listener: RebalanceListener) -> None:
        self._listener = listener

    def on_partitions_assigned(self, places: Iterable[TopicPartition]) -> None:
        self._listener.on_assign({place.partition for place in places})

    def on_partitions_revoked(self, places: Iterable[TopicPartition]) -> None:
        self._listener.on_revoke({place.partition for place in places})


class KafkaPythonConsumer:
    def __init__(self, topic: str, consumer: kafka.KafkaConsumer) -> None:
        self._topic = topic
        self._consumer = consumer

    def subscribe(self, listener: RebalanceListener) -> None:
        self._consumer.subscribe([self._topic], listener=_Listener(listener))

    def assign(self, offsets: Mapping[int, int]) -> None:
        self._consumer.assign(self._places(offsets))
        self.seek(offsets)

    def seek(self, offsets: Mapping[int, int]) -> None:
        with translate_errors(f"seek in {self._topic}"):
            for place in self._places(offsets):
                self._consumer.seek(place, offsets[place.partition])

    def poll(self, limit: int, timeout: float) -> Records:
        with translate_errors(f"read {self._topic}"):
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
        with translate_errors("commit offsets"):
            try:
                self._consumer.commit(_positions(self._topic, offsets), REQUEST_MS)
            except REBALANCED:
                return False
        return True

    def commit_later(self, offsets: Mapping[int, int]) -> None:
        with translate_errors("commit offsets"):
            self._consumer.commit_async(_positions(self._topic, offsets))

    def bounds(self) -> dict[int, range]:
        with translate_errors(f"find the offsets of {self._topic}"):
            places = self._all_places()
            first = self._consumer.beginning_offsets(places, REQUEST_MS)
            end = self._consumer.end_offsets(places, REQUEST_MS)
        return {place.partition: range(first[place], end[place]) for place in places}

    def offsets_at(self, timestamp: int) -> dict[int, int]:
        with translate_errors(f"look up {self._topic} by time"):
            times = dict.fromkeys(self._all_places(), timestamp)
            found = self._consumer.offsets_for_times(times, REQUEST_MS)
        return {place.partition: hit.offset for place, hit in found.items() if hit}

    def positions(self) -> dict[int, int]:
        found = {}
        for place in self._consumer.assignment():
            position = None
            # The partition may be taken away at any moment, by the client's own thread.
            with suppress(errors.KafkaError, KeyError):
                position = self._consumer.position(place, 0)
            found[place.partition] = -1 if position is None else position
        return found

    def committed(self, partitions: Iterable[int]) -> dict[int, int]:
        with translate_errors("find the group's offsets"):
            found = {
                place.partition: self._consumer.committed(place, timeout_ms=REQUEST_MS)
                for place in self._places(partitions)
            }
        return {partition: offset for partition, offset in found.items() if offset is not None}

    def membership(self) -> object:
        return self._consumer.group_metadata()

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=REQUEST_MS)

    def _all_places(self) -> list[TopicPartition]:
        # If the broker goes before the first metadata has come, this call waits for ever.
        look_up = partial(self._consumer.partitions_for_topic, self._topic)
        partitions = call_with_timeout(REQUEST_SECONDS, look_up)
        if not partitions:
            raise errors.UnknownTopicOrPartitionError
        return self._places(partitions)

    def _places(self, partitions: Iterable[int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, partition) for partition in partitions]


def _positions(topic: str, offsets: Mapping[int, int]) -> dict[TopicPartition, OffsetAndMetadata]:
    return {
        TopicPartition(topic, p): OffsetAndMetadata(offset, "", -1) for p, offset in offsets.items()
    }


class KafkaPythonProducer:
    def __init__(
        self, producer: kafka.KafkaProducer, delivery_timeout: float, transactional: bool
    ) -> None:
        self._producer = producer
        self._timeout = delivery_timeout + REQUEST_SECONDS
        self._unconfirmed: list[tuple[str, list[Any]]] = []
        if transactional:
            self._transact("start transactions", producer.init_transactions)

    def send(self, outgoing: Outgoing) -> None:
        topic, keys, values, headers = outgoing
        if not values:
            return
        send = self._producer.send
        deliveries: list[Any] = []
        self._unconfirmed.append((topic, deliveries))
        with translate_errors(f"publish to {topic}"):
            # Look the topic up once, or every record would wait for a missing topic.
            self._producer.partitions_for(topic)
            # This client refuses null headers, and a record with neither key nor value.
            deliveries.extend(
                send(
                    topic,
                    b"" if value is key is None else value,
                    key,
                    pairs and [(name, content or b"") for name, content in pairs],
                )
                for key, value, pairs in zip(keys, values, headers or repeat(None), strict=False)
            )

    def confirm(self) -> None:
        unconfirmed, self._unconfirmed = self._unconfirmed, []
        with translate_errors("publish"):
            self._producer.flush(self._timeout)
        # `flush` only logs a failed send.
        for topic, deliveries in unconfirmed:
            with translate_errors(f"publish to {topic}"):
                for delivery in deliveries:
                    if not delivery.succeeded():
                        delivery.get(REQUEST_SECONDS)

    def begin(self) -> None:
        with translate_errors("begin a transaction"):
            self._producer.begin_transaction()

    def commit(self, topic: str, offsets: Mapping[int, int], membership: object) -> None:
        def finish() -> None:
            self._producer.send_offsets_to_transaction(_positions(topic, offsets), membership)
            self._producer.commit_transaction()

        self._transact("commit a transaction", finish)

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._producer.close(timeout=0)

    def _transact(self, action: str, call: Callable[[], None]) -> None:
        """This client's transaction calls have no time limit of their own."""
        try:
            with translate_errors(action):
                call_with_timeout(self._timeout, call)
        except KafkaError:
            self.close()
            raise
