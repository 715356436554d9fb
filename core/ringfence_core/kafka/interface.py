"""What Ringfence needs from a Kafka client. Both clients pass one contract suite."""

from collections.abc import Iterable, Mapping, Set
from typing import Protocol

from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.records import Outgoing, Records

# A longer timeout tolerates a slower broker, but reports a dead one later.
REQUEST_SECONDS = 10
METADATA_SECONDS = 10
"""How soon a group finds a new partition. Both clients default to five minutes."""
MAX_REQUEST_BYTES = 2**20


class KafkaError(RingfenceError):
    """The cluster could not be reached, or could not serve a request just now."""


class PermanentKafkaError(KafkaError):
    """Trying again will not help: the credentials, the ACLs or a topic's settings are at fault."""


class RebalanceListener(Protocol):
    """In a rebalance, the group revokes a member's partitions and assigns it new ones."""

    def on_assign(self, partitions: Set[int]) -> None: ...

    def on_revoke(self, partitions: Set[int]) -> None: ...


class Consumer(Protocol):
    """Reads one topic. It skips aborted transactions, and commits only when asked."""

    def subscribe(self, listener: RebalanceListener) -> None:
        """Join the group. A partition with no committed offset starts at its earliest.

        The listener may be called on the thread that sends heartbeats, so it must not block.
        """

    def assign(self, offsets: Mapping[int, int]) -> None:
        """Read these partitions from these offsets, without joining the group."""

    def poll(self, limit: int, timeout: float) -> Records:
        """Return up to `limit` records, as soon as there is one."""

    def commit(self, offsets: Mapping[int, int]) -> bool:
        """Store each partition's next offset. Returns False if the group has been rebalanced."""

    def commit_later(self, offsets: Mapping[int, int]) -> None:
        """Start a commit, and do not wait for it. The client logs a failure."""

    def bounds(self) -> dict[int, range]:
        """The offsets that each partition holds."""

    def offsets_at(self, timestamp: int) -> dict[int, int]:
        """Each partition's first offset at or after that time. Partitions with none are omitted."""

    def positions(self) -> dict[int, int]:
        """The next offset of each assigned partition, or -1 until it is known."""

    def committed(self, partitions: Iterable[int]) -> dict[int, int]:
        """The group's committed offset in each partition. Partitions with none are omitted."""

    def seek(self, offsets: Mapping[int, int]) -> None:
        """Move within assigned partitions."""

    def membership(self) -> object:
        """The consumer's group metadata, which a transaction needs to commit offsets."""

    def close(self) -> None: ...


class Producer(Protocol):
    """Publishes in order, to the partition that Java's client would choose for the key."""

    def send(self, outgoing: Outgoing) -> None:
        """Queue records. They are safe only once `confirm` returns."""

    def confirm(self) -> None:
        """Wait until every record sent is on all in-sync replicas, or raise `KafkaError`."""

    def begin(self) -> None:
        """Open a transaction."""

    def commit(self, topic: str, offsets: Mapping[int, int], membership: object) -> None:
        """End the transaction, with these offsets in it. After a failure, close the producer."""

    def close(self) -> None:
        """Drop whatever is not confirmed."""


class Client(Protocol):
    name: str

    def topics(self) -> set[str]: ...

    def create(self, topic: str) -> None:
        """Create a topic with the broker's defaults, or raise `KafkaError`."""

    def consumer(self, topic: str, group: str | None = None) -> Consumer: ...

    def producer(self, transactional_id: str | None = None) -> Producer: ...
