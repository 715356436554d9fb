"""The Kafka interface, implemented with confluent-kafka (librdkafka)."""

import logging
import time
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import repeat
from typing import Any

import confluent_kafka as ck
from confluent_kafka import Message, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from ringfence_core.kafka.confluent_support import headers_of, is_permanent, translate_errors
from ringfence_core.kafka.connection import Connection
from ringfence_core.kafka.deadline import call_with_timeout
from ringfence_core.kafka.interface import (
    MAX_REQUEST_BYTES,
    METADATA_SECONDS,
    REQUEST_SECONDS,
    KafkaError,
    RebalanceListener,
)
from ringfence_schemas.records import Outgoing, Records

log = logging.getLogger("librdkafka")

PURGED = {ck.KafkaError._PURGE_QUEUE, ck.KafkaError._PURGE_INFLIGHT}
REBALANCED = {
    ck.KafkaError.ILLEGAL_GENERATION,
    ck.KafkaError.REBALANCE_IN_PROGRESS,
    ck.KafkaError.UNKNOWN_MEMBER_ID,
    ck.KafkaError._ASSIGNMENT_LOST,
}


class ConfluentClient:
    name = "confluent"

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        security = connection.security
        config = {
            "bootstrap.servers": connection.bootstrap_servers,
            "logger": log,
            "reconnect.backoff.max.ms": 2000,
            "security.protocol": security.protocol,
            "sasl.mechanism": security.username and security.mechanism,
            "sasl.username": security.username,
            "sasl.password": security.password,
            "ssl.ca.location": security.ca_file,
            "ssl.certificate.location": security.certificate_file,
            "ssl.key.location": security.key_file,
            "ssl.key.password": security.key_password,
        }
        self._shared = {name: value for name, value in config.items() if value is not None}

    def topics(self) -> set[str]:
        reported: list[ck.KafkaError] = []
        deadline = time.monotonic() + REQUEST_SECONDS
        with translate_errors("set the client up from KAFKA_OPTIONS and the security settings"):
            admin = AdminClient(self._config({"error_cb": reported.append}))
        with translate_errors(f"reach Kafka at {self._connection.bootstrap_servers}"):
            while True:
                try:
                    return set(admin.list_topics(timeout=2).topics)
                except ck.KafkaException:
                    # A wrong password reaches only the callback. The request just times out.
                    admin.poll(0)
                    for error in reported:
                        if is_permanent(error):
                            raise ck.KafkaException(error) from None
                    if time.monotonic() > deadline:
                        raise

    def create(self, topic: str) -> None:
        with translate_errors(f"create the topic {topic}"):
            admin = AdminClient(self._config({}))
            # A metadata request creates the topic on some brokers, the embedded one among them.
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
            "topic.metadata.refresh.interval.ms": 1000 * METADATA_SECONDS,
            "fetch.wait.max.ms": 100,
            # By default, fetching pauses for a second whenever the local queue is full.
            "fetch.queue.backoff.ms": 10,
        }
        with translate_errors("start a consumer"):
            return ConfluentConsumer(topic, self._config(config))

    def producer(self, transactional_id: str | None = None) -> "ConfluentProducer":
        delivery_ms = int(1000 * self._connection.delivery_timeout)
        config: dict[str, Any] = {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",
            "allow.auto.create.topics": False,
            "message.max.bytes": MAX_REQUEST_BYTES,
            "delivery.timeout.ms": delivery_ms,
            "delivery.report.only.error": True,
            # `confirm` sends at once. Under a backlog, records leave while the next are scored.
            "linger.ms": 10,
            # The queue needs no limit, because callers confirm each batch.
            "queue.buffering.max.messages": 0,
            "queue.buffering.max.kbytes": 2**31 - 1,
        }
        if transactional_id:
            config |= {"transactional.id": transactional_id, "transaction.timeout.ms": delivery_ms}
        with translate_errors("start a producer"):
            return ConfluentProducer(self._config(config), self._connection.delivery_timeout)

    def _config(self, own: Mapping[str, Any]) -> dict[str, Any]:
        return {**self._shared, **own, **self._connection.options}


class ConfluentConsumer:
    def __init__(self, topic: str, config: dict[str, Any]) -> None:
        self._topic = topic
        self._subscribed = False
        self._consumer = ck.Consumer(config)

    def subscribe(self, listener: RebalanceListener) -> None:
        def assign(_: object, places: list[TopicPartition]) -> None:
            listener.on_assign({place.partition for place in places})

        def revoke(_: object, places: list[TopicPartition]) -> None:
            listener.on_revoke({place.partition for place in places})

        self._subscribed = True
        self._consumer.subscribe([self._topic], on_assign=assign, on_revoke=revoke, on_lost=revoke)

    def assign(self, offsets: Mapping[int, int]) -> None:
        self._consumer.assign(self._at(offsets))

    def poll(self, limit: int, timeout: float) -> Records:
        with translate_errors(f"read {self._topic}"):
            # `consume` waits until it has its full count, so wait for one record only.
            messages = self._consumer.consume(limit, 0) or self._consumer.consume(1, timeout)
            if errors := list(filter(None, map(Message.error, messages))):
                self._raise_first(errors)
                messages = [message for message in messages if not message.error()]
        columns: list[list[Any]] = [
            list(map(Message.partition, messages)),
            list(map(Message.offset, messages)),
            [timestamp for _, timestamp in map(Message.timestamp, messages)],
            list(map(Message.key, messages)),
            list(map(Message.value, messages)),
            headers_of(messages),
        ]
        return Records(self._topic, *columns)

    def commit(self, offsets: Mapping[int, int]) -> bool:
        with translate_errors("commit offsets"):
            try:
                _known(self._consumer.commit(offsets=self._at(offsets), asynchronous=False))
            except ck.KafkaException as error:
                if error.args[0].code() in REBALANCED:
                    return False
                raise
        return True

    def commit_later(self, offsets: Mapping[int, int]) -> None:
        with translate_errors("commit offsets"):
            self._consumer.commit(offsets=self._at(offsets), asynchronous=True)

    def bounds(self) -> dict[int, range]:
        with translate_errors(f"find the offsets of {self._topic}"):
            return {
                partition: range(
                    *self._consumer.get_watermark_offsets(
                        TopicPartition(self._topic, partition), REQUEST_SECONDS
                    )
                )
                for partition in self._partitions()
            }

    def offsets_at(self, timestamp: int) -> dict[int, int]:
        with translate_errors(f"look up {self._topic} by time"):
            times = self._at(dict.fromkeys(self._partitions(), timestamp))
            return _known(self._consumer.offsets_for_times(times, REQUEST_SECONDS))

    def positions(self) -> dict[int, int]:
        places = self._consumer.position(self._consumer.assignment())
        return {place.partition: max(place.offset, -1) for place in places}

    def committed(self, partitions: Iterable[int]) -> dict[int, int]:
        places = self._at(dict.fromkeys(partitions, ck.OFFSET_INVALID))
        with translate_errors("find the group's offsets"):
            return _known(self._consumer.committed(places, REQUEST_SECONDS) if places else [])

    def seek(self, offsets: Mapping[int, int]) -> None:
        with translate_errors(f"seek in {self._topic}"):
            for place in self._at(offsets):
                self._consumer.seek(place)

    def membership(self) -> object:
        return self._consumer.consumer_group_metadata()

    def close(self) -> None:
        with suppress(ck.KafkaException, TimeoutError):
            call_with_timeout(REQUEST_SECONDS, self._consumer.close)

    def _raise_first(self, errors: list[ck.KafkaError]) -> None:
        for error in errors:
            # librdkafka looks up the group even for a reader that never joins it, so ignore a
            # refusal.
            if self._subscribed or error.code() != ck.KafkaError.GROUP_AUTHORIZATION_FAILED:
                raise ck.KafkaException(error)

    def _partitions(self) -> list[int]:
        metadata = self._consumer.list_topics(self._topic, REQUEST_SECONDS).topics[self._topic]
        if metadata.error:
            raise ck.KafkaException(metadata.error)
        return list(metadata.partitions)

    def _at(self, offsets: Mapping[int, int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, *place) for place in offsets.items()]


def _known(partitions: list[TopicPartition]) -> dict[int, int]:
    for error in filter(None, (place.error for place in partitions)):
        raise ck.KafkaException(error)
    return {place.partition: place.offset for place in partitions if place.offset >= 0}


class ConfluentProducer:
    def __init__(self, config: dict[str, Any], timeout: float) -> None:
        self._timeout = timeout
        self._stuck = False
        failures: list[tuple[str | None, ck.KafkaError]] = []
        self._failures = failures

        def report(error: ck.KafkaError, message: Message) -> None:
            failures.append((message.topic(), error))

        self._producer = ck.Producer(config | {"on_delivery": report})
        if "transactional.id" in config:
            self._producer.init_transactions(timeout)

    def send(self, outgoing: Outgoing) -> None:
        topic, keys, values, headers = outgoing
        produce = self._producer.produce
        with translate_errors(f"publish to {topic}"):
            if headers is None:
                # This is the hot path, and `map` runs it without a Python loop.
                deque(map(produce, repeat(topic), values, keys), maxlen=0)
            else:
                for key, value, pairs in zip(keys, values, headers, strict=True):
                    produce(topic, value, key, headers=pairs)  # type: ignore[arg-type]

    def confirm(self) -> None:
        with translate_errors("publish"):
            unsettled = self._producer.flush(self._timeout + REQUEST_SECONDS)
        if self._failures:
            topic, error = self._failures[0]
            self._failures.clear()
            with translate_errors(f"publish to {topic}"):
                if error.code() in PURGED:
                    # A failed transaction purges its records. Only the next call raises the cause.
                    self._producer.begin_transaction()
                raise ck.KafkaException(error)
        if unsettled:
            raise KafkaError("could not publish: timed out")

    def begin(self) -> None:
        with translate_errors("begin a transaction"):
            self._producer.begin_transaction()

    def commit(self, topic: str, offsets: Mapping[int, int], membership: object) -> None:
        places = [TopicPartition(topic, *place) for place in offsets.items()]

        def finish() -> None:
            # This call ignores its time limit when the group's coordinator has died.
            self._producer.send_offsets_to_transaction(places, membership, self._timeout)
            self._producer.commit_transaction(self._timeout)

        with translate_errors("commit a transaction"):
            try:
                call_with_timeout(self._timeout, finish)
            except TimeoutError:
                self._stuck = True
                raise KafkaError("could not commit a transaction: timed out") from None

    def close(self) -> None:
        if self._stuck:
            # Closing is unsafe while a call hangs. A new producer with the same id fences this one.
            return
        # Closing flushes with no time limit, and after a failed transaction that may never end.
        with suppress(ck.KafkaException, TimeoutError):
            self._producer.purge(blocking=False)
            call_with_timeout(REQUEST_SECONDS, self._producer.close)
