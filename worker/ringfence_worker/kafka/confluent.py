"""The interface on confluent-kafka (librdkafka)."""

import logging
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import confluent_kafka as ck
from confluent_kafka import Message, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from ringfence_schemas.records import Outgoing, Records
from ringfence_worker.kafka.connection import Connection
from ringfence_worker.kafka.interface import (
    MAX_REQUEST_BYTES,
    REQUEST_SECONDS,
    KafkaError,
    RefusedByKafkaError,
)

log = logging.getLogger("librdkafka")

REBALANCED = {
    ck.KafkaError.ILLEGAL_GENERATION,
    ck.KafkaError.REBALANCE_IN_PROGRESS,
    ck.KafkaError.UNKNOWN_MEMBER_ID,
    ck.KafkaError._ASSIGNMENT_LOST,
}
PERMANENT = {
    ck.KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    ck.KafkaError.GROUP_AUTHORIZATION_FAILED,
    ck.KafkaError.INVALID_RECORD,
    ck.KafkaError.INVALID_SESSION_TIMEOUT,
    ck.KafkaError.INVALID_TRANSACTION_TIMEOUT,
    ck.KafkaError.MSG_SIZE_TOO_LARGE,
    ck.KafkaError.RECORD_LIST_TOO_LARGE,
    ck.KafkaError.TOPIC_AUTHORIZATION_FAILED,
    ck.KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    ck.KafkaError._AUTHENTICATION,
    ck.KafkaError._INVALID_ARG,
    ck.KafkaError._SSL,
}


@contextmanager
def _doing(action: str) -> Iterator[None]:
    try:
        yield
    except ck.KafkaException as exception:
        error = exception.args[0]
        kind = RefusedByKafkaError if error.code() in PERMANENT else KafkaError
        raise kind(f"could not {action}: {error.str()}") from None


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
        with _doing(f"reach Kafka at {self._connection.bootstrap_servers}"):
            admin = AdminClient(self._config({"error_cb": reported.append}))
            while True:
                try:
                    return set(admin.list_topics(timeout=2).topics)
                except ck.KafkaException:
                    # A wrong password is told only to the callback, while the request times out.
                    admin.poll(0)
                    for error in reported:
                        if error.code() in PERMANENT:
                            raise ck.KafkaException(error) from None
                    if time.monotonic() > deadline:
                        raise

    def create(self, topic: str) -> None:
        with _doing(f"create the topic {topic}"):
            admin = AdminClient(self._config({}))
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
        with _doing("start a consumer"):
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
            # `confirm` sends at once, so lingering only makes a backlog's requests fewer.
            "linger.ms": 50,
        }
        if transactional_id:
            config |= {"transactional.id": transactional_id, "transaction.timeout.ms": delivery_ms}
        with _doing("start a producer"):
            return ConfluentProducer(self._config(config), self._connection.delivery_timeout)

    def _config(self, own: Mapping[str, Any]) -> dict[str, Any]:
        return {**self._shared, **own, **self._connection.options}


class ConfluentConsumer:
    def __init__(self, topic: str, config: dict[str, Any]) -> None:
        self.rebalances = 0
        self._topic = topic
        self._consumer = ck.Consumer(config)

    def subscribe(self) -> None:
        def count(*_: object) -> None:
            self.rebalances += 1

        self._consumer.subscribe([self._topic], on_assign=count, on_revoke=count, on_lost=count)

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
                _known(self._consumer.commit(offsets=self._at(offsets), asynchronous=False))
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
        places = self._consumer.position(self._consumer.assignment())
        return {place.partition: max(place.offset, -1) for place in places}

    def committed(self, partitions: Iterable[int]) -> dict[int, int]:
        places = self._at(dict.fromkeys(partitions, ck.OFFSET_INVALID))
        with _doing("find the group's offsets"):
            return _known(self._consumer.committed(places, REQUEST_SECONDS) if places else [])

    def seek(self, offsets: Mapping[int, int]) -> None:
        with _doing(f"seek in {self._topic}"):
            for place in self._at(offsets):
                self._consumer.seek(place)

    def membership(self) -> object:
        return self._consumer.consumer_group_metadata()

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
    for error in filter(None, (place.error for place in partitions)):
        raise ck.KafkaException(error)
    return {place.partition: place.offset for place in partitions if place.offset >= 0}


class ConfluentProducer:
    def __init__(self, config: dict[str, Any], patience: float) -> None:
        self._patience = patience
        failures: list[tuple[str | None, ck.KafkaError]] = []
        self._failures = failures

        def report(error: ck.KafkaError, message: Message) -> None:
            failures.append((message.topic(), error))

        self._producer = ck.Producer(config | {"on_delivery": report})
        if "transactional.id" in config:
            self._producer.init_transactions(patience)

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
            with _doing(f"publish to {topic}"):
                raise ck.KafkaException(error)

    def begin(self) -> None:
        with _doing("begin a transaction"):
            self._producer.begin_transaction()

    def commit(self, topic: str, offsets: Mapping[int, int], membership: object) -> None:
        places = [TopicPartition(topic, *place) for place in offsets.items()]
        with _doing("commit a transaction"):
            self._producer.send_offsets_to_transaction(places, membership, self._patience)
            self._producer.commit_transaction(self._patience)

    def close(self) -> None:
        with suppress(ck.KafkaException):
            self._producer.purge(blocking=False)
            self._producer.close()
