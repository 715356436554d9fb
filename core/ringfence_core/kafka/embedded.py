"""librdkafka's in-process cluster: the real protocol on loopback, with no Java."""

from collections.abc import Iterator
from contextlib import contextmanager

from ringfence_core.kafka.interface import REQUEST_SECONDS
from ringfence_schemas.errors import RingfenceError

API_VERSION = "2.3"
"""kafka-python cannot work this broker's version out, and has to be told."""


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
