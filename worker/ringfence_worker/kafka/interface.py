"""What Ringfence asks of a Kafka client. Both clients pass one contract suite."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.records import Outgoing, Records

ClientName = Literal["auto", "kafka-python", "confluent"]

REQUEST_SECONDS = 10
MAX_REQUEST_BYTES = 2**20


class KafkaError(RingfenceError):
    """The cluster could not be reached, or refused a request."""


@dataclass(frozen=True)
class Connection:
    bootstrap_servers: str
    client: ClientName = "auto"
    api_version: str | None = None
    session_timeout: float = 10
    delivery_timeout: float = 60


class Consumer(Protocol):
    """Reads one topic, committed records only, and never commits by itself."""

    def subscribe(self) -> None:
        """Join the group. A partition with no committed offset starts at its earliest."""

    def assign(self, offsets: Mapping[int, int]) -> None:
        """Read these partitions from these offsets, without joining the group."""

    def poll(self, limit: int, timeout: float) -> Records:
        """Up to `limit` records, as soon as there is one."""

    def commit(self, offsets: Mapping[int, int]) -> bool:
        """Store where each partition goes on. False when the group has been rebalanced."""

    def bounds(self) -> dict[int, range]:
        """The offsets that each partition holds."""

    def offsets_at(self, timestamp: int) -> dict[int, int]:
        """Each partition's first offset from that time on, where it has one."""

    def positions(self) -> dict[int, int]:
        """The next offset of each assigned partition, where it is known."""

    def close(self) -> None: ...


class Producer(Protocol):
    """Publishes in order, to the partition that Java's client would choose for the key."""

    def send(self, outgoing: Outgoing) -> None:
        """Queue records. They are safe only once `confirm` returns."""

    def confirm(self) -> None:
        """Wait until every record sent is on all in-sync replicas, or raise `KafkaError`."""

    def close(self) -> None:
        """Drop whatever is not confirmed."""


class Client(Protocol):
    name: str

    def topics(self) -> set[str]: ...

    def create(self, topic: str) -> None:
        """Create a topic with the broker's defaults, or raise `KafkaError`."""

    def consumer(self, topic: str, group: str | None = None) -> Consumer: ...

    def producer(self) -> Producer: ...
