"""Creates missing Kafka topics, and publishes to one that may be missing."""

import time
from collections.abc import Iterable, Mapping
from contextlib import closing

import structlog

from ringfence_core.kafka.interface import REQUEST_SECONDS, Client, KafkaError
from ringfence_schemas.records import Outgoing

log = structlog.get_logger()


def ensure_topics(
    client: Client, topics: Iterable[str], config: Mapping[str, str] | None = None
) -> None:
    """Create the missing topics, and raise `KafkaError` if any of them does not appear in time."""
    wanted = set(topics)
    missing = wanted - client.topics()
    failures = []
    for topic in sorted(missing):
        try:
            client.create(topic, config or {})
            log.info("topic created", topic=topic)
        except KafkaError as error:
            # This is not fatal yet, because another worker may have just created the topic.
            failures.append(str(error))
    deadline = time.monotonic() + REQUEST_SECONDS / 2
    while missing and (missing := wanted - client.topics()):
        if time.monotonic() > deadline:
            names = ", ".join(sorted(missing))
            raise KafkaError(
                "; ".join([f"these topics are missing, so create them: {names}", *failures])
            )
        time.sleep(0.1)


def publish(client: Client, outgoing: Outgoing) -> None:
    """Return once the records are confirmed. This suits a few records now and then."""
    ensure_topics(client, [outgoing.topic])
    with closing(client.producer()) as producer:
        producer.send(outgoing)
        producer.confirm()
