"""The Kafka interface, implemented with confluent-kafka (librdkafka)."""

import logging
import time
from collections.abc import Mapping
from typing import Any

import confluent_kafka as ck
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from ringfence_core.kafka.confluent_consumer import ConfluentConsumer
from ringfence_core.kafka.confluent_producer import ConfluentProducer
from ringfence_core.kafka.confluent_support import (
    has_controller,
    is_permanent,
    translate_errors,
)
from ringfence_core.kafka.connection import Connection
from ringfence_core.kafka.interface import (
    METADATA_SECONDS,
    REQUEST_SECONDS,
    SEND_BYTES,
)
from ringfence_core.kafka.tokens import tokens_for
from ringfence_schemas.limits import MAX_BATCH_BYTES

log = logging.getLogger("librdkafka")


class ConfluentClient:
    name = "confluent"

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        security = connection.security
        self._tokens = tokens_for(security)
        login = {
            "sasl.mechanism": security.username and security.mechanism,
            "sasl.username": security.username,
            "sasl.password": security.password,
        }
        config = {
            "bootstrap.servers": connection.bootstrap_servers,
            "logger": log,
            "reconnect.backoff.max.ms": 2000,
            "security.protocol": security.protocol,
            **(
                {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": self._token}
                if self._tokens
                else login
            ),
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

    def create(self, topic: str, config: Mapping[str, str]) -> None:
        with translate_errors(f"create the topic {topic}"):
            admin = self._admin()
            if has_controller(admin.list_topics(timeout=REQUEST_SECONDS)):
                new = NewTopic(topic, config=dict(config))
                admin.create_topics([new], request_timeout=REQUEST_SECONDS)[topic].result()
            else:
                # The embedded broker creates a topic only on a request for its metadata.
                admin.list_topics(topic, REQUEST_SECONDS)

    def consumer(
        self, topic: str, group: str | None = None, *, uncommitted: bool = False
    ) -> ConfluentConsumer:
        session_ms = int(1000 * self._connection.session_timeout)
        config = {
            # librdkafka wants a name even from a reader that never joins or commits.
            "group.id": group or "ringfence-reader",
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "auto.offset.reset": "earliest",
            "isolation.level": "read_uncommitted" if uncommitted else "read_committed",
            # This limits what zstd may expand to. Its buffer triples, and so may overshoot.
            "receive.message.max.bytes": 3 * MAX_BATCH_BYTES,
            "session.timeout.ms": session_ms,
            "heartbeat.interval.ms": min(session_ms // 3, 1000),
            "topic.metadata.refresh.interval.ms": 1000 * METADATA_SECONDS,
            "fetch.wait.max.ms": 100,
            # By default, fetching pauses for a second whenever the local queue is full.
            "fetch.queue.backoff.ms": 10,
        }
        with translate_errors("start a consumer"):
            return ConfluentConsumer(topic, self._config(config), self._admin)

    def producer(
        self,
        transactional_id: str | None = None,
        *,
        send_bytes: int = SEND_BYTES,
        compressed: bool = False,
    ) -> ConfluentProducer:
        delivery_ms = int(1000 * self._connection.delivery_timeout)
        config: dict[str, Any] = {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",
            "allow.auto.create.topics": False,
            "message.max.bytes": MAX_BATCH_BYTES,
            "batch.size": send_bytes,
            "compression.type": "zstd" if compressed else "none",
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

    def _admin(self) -> AdminClient:
        return AdminClient(self._config({}))

    def _config(self, own: Mapping[str, Any]) -> dict[str, Any]:
        if self._tokens:
            # Inside the client's callback, the cause of a failure would be lost.
            self._tokens.get()
        return {**self._shared, **own, **self._connection.options}

    def _token(self, _: str) -> tuple[str, float, str, dict[str, str]]:
        assert self._tokens
        return *self._tokens.get(), "ringfence", dict(self._connection.security.extensions)
