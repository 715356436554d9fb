"""The Kafka interface, implemented with kafka-python."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, closing
from functools import partial
from typing import Any

import kafka
from kafka import errors

from ringfence_core.kafka.connection import Connection, reject_options
from ringfence_core.kafka.interface import (
    METADATA_SECONDS,
    SEND_BYTES,
    PermanentKafkaError,
)
from ringfence_core.kafka.kafka_python_consumer import KafkaPythonConsumer
from ringfence_core.kafka.kafka_python_patches import NetClient, repair_consumer, repair_producer
from ringfence_core.kafka.kafka_python_producer import KafkaPythonProducer
from ringfence_core.kafka.kafka_python_support import (
    REQUEST_MS,
    BootstrapFailures,
    security_config,
    translate_errors,
)
from ringfence_core.kafka.tokens import tokens_for
from ringfence_schemas.limits import MAX_BATCH_BYTES

CLASSES = (kafka.KafkaAdminClient, kafka.KafkaConsumer, kafka.KafkaProducer)


class KafkaPythonClient:
    name = "kafka-python"

    def __init__(self, connection: Connection) -> None:
        self._tokens = tokens_for(connection.security)
        self._connection = connection
        version = connection.api_version
        self._shared = {
            "bootstrap_servers": connection.bootstrap_servers,
            "api_version": version and tuple(map(int, version.split("."))),
            "bootstrap_timeout_ms": REQUEST_MS,
            "reconnect_backoff_max_ms": 2000,
            "kafka_client": NetClient,
            **security_config(connection.security, self._tokens),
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

    def create(self, topic: str, config: Mapping[str, str]) -> None:
        with translate_errors(f"create the topic {topic}"):
            try:
                with closing(self._open(kafka.KafkaAdminClient)) as admin:
                    admin.create_topics(
                        {topic: {"configs": dict(config)}}, REQUEST_MS, wait_for_metadata=True
                    )
            except errors.IncompatibleBrokerVersion:
                # The embedded broker creates a topic only when a producer asks for its metadata.
                with closing(self._open(kafka.KafkaProducer)) as producer:
                    producer.partitions_for(topic)

    def consumer(
        self, topic: str, group: str | None = None, *, uncommitted: bool = False
    ) -> KafkaPythonConsumer:
        session_ms = int(1000 * self._connection.session_timeout)
        with self._reaching():
            consumer = self._open(
                kafka.KafkaConsumer,
                group_id=group,
                enable_auto_commit=False,
                auto_offset_reset="earliest",
                isolation_level="read_uncommitted" if uncommitted else "read_committed",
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
        repair_consumer(consumer)
        return KafkaPythonConsumer(topic, consumer, partial(self._open, kafka.KafkaAdminClient))

    def producer(
        self,
        transactional_id: str | None = None,
        *,
        send_bytes: int = SEND_BYTES,
        compressed: bool = False,
    ) -> KafkaPythonProducer:
        delivery_ms = int(1000 * self._connection.delivery_timeout)
        with self._reaching():
            producer = self._open(
                kafka.KafkaProducer,
                transactional_id=transactional_id,
                transaction_timeout_ms=delivery_ms,
                enable_idempotence=True,
                allow_auto_create_topics=False,
                max_request_size=MAX_BATCH_BYTES,
                compression_type="zstd" if compressed else None,
                delivery_timeout_ms=delivery_ms,
                request_timeout_ms=delivery_ms // 2,
                max_block_ms=REQUEST_MS,
                # `confirm` sends at once. Under a backlog, records leave while the next are scored.
                linger_ms=30,
                batch_size=send_bytes,
                metrics_enabled=False,
            )
        repair_producer(producer)
        return KafkaPythonProducer(
            producer, self._connection.delivery_timeout, bool(transactional_id)
        )

    def _open(self, kind: Any, **own: object) -> Any:
        if self._tokens:
            # On the client's own thread, the cause of a failure would be lost.
            self._tokens.get()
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
