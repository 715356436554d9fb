"""Kafka access. This package is the only importer of the two clients."""

from importlib.util import find_spec

from ringfence_core.kafka.connection import Connection
from ringfence_core.kafka.interface import Client, Consumer, KafkaError, Producer
from ringfence_schemas.errors import RingfenceError

__all__ = ["Client", "Connection", "Consumer", "KafkaError", "Producer", "connect"]


def connect(connection: Connection) -> Client:
    """The client that `connection` asks for. `auto` takes confluent-kafka when it is installed."""
    if connection.client != "kafka-python" and find_spec("confluent_kafka"):
        from ringfence_core.kafka.confluent import ConfluentClient

        return ConfluentClient(connection)
    if connection.client == "confluent":
        raise RingfenceError.missing_extra("the confluent client", "fast")
    from ringfence_core.kafka.kafka_python import KafkaPythonClient

    return KafkaPythonClient(connection)
