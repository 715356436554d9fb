"""Kafka access. This package is the only importer of the two clients."""

from importlib.util import find_spec

from ringfence_schemas.errors import RingfenceError
from ringfence_worker.kafka.connection import Connection
from ringfence_worker.kafka.interface import Client, Consumer, KafkaError, Producer

__all__ = ["Client", "Connection", "Consumer", "KafkaError", "Producer", "connect"]


def connect(connection: Connection) -> Client:
    """The client that `connection` asks for. `auto` takes confluent-kafka when it is installed."""
    if connection.client != "kafka-python" and find_spec("confluent_kafka"):
        from ringfence_worker.kafka.confluent import ConfluentClient

        return ConfluentClient(connection)
    if connection.client == "confluent":
        raise RingfenceError.missing_extra("the confluent client", "fast")
    from ringfence_worker.kafka.pure import PureClient

    return PureClient(connection)
