import time
from collections.abc import Iterable

import structlog

from ringfence_core.kafka.interface import REQUEST_SECONDS, Client, KafkaError

log = structlog.get_logger()


def ensure_topics(client: Client, topics: Iterable[str]) -> None:
    """Create the topics that are missing, or name those that cannot be had."""
    wanted = set(topics)
    missing = wanted - client.topics()
    refusals = []
    for topic in sorted(missing):
        try:
            client.create(topic)
            log.info("topic created", topic=topic)
        except KafkaError as error:
            # Not final: another worker may have created it first.
            refusals.append(str(error))
    deadline = time.monotonic() + REQUEST_SECONDS / 2
    while missing and (missing := wanted - client.topics()):
        if time.monotonic() > deadline:
            names = ", ".join(sorted(missing))
            raise KafkaError(
                "; ".join([f"these topics are missing, so create them: {names}", *refusals])
            )
        time.sleep(0.1)
