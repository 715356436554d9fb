"""Runs librdkafka's mock broker, which speaks the Kafka protocol on loopback and needs no Java."""

from collections.abc import Iterator
from contextlib import contextmanager

from ringfence_core.kafka.interface import REQUEST_SECONDS
from ringfence_schemas.errors import RingfenceError

API_VERSION = "2.3"
"""kafka-python cannot detect this broker's version, so it must be given this one."""


@contextmanager
def embedded_broker() -> Iterator[str]:
    """Run the broker, and yield its address. It keeps only about 5 MB a partition."""
    try:
        from confluent_kafka import Producer
    except ImportError:
        raise RingfenceError.missing_extra("the embedded broker", "fast") from None
    with Producer({"test.mock.num.brokers": 1, "log_level": 3}) as host:
        (broker,) = host.list_topics(timeout=REQUEST_SECONDS).brokers.values()
        yield f"{broker.host}:{broker.port}"
