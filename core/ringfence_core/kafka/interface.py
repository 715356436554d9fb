"""What Ringfence needs from a Kafka client. Both clients pass one contract suite."""

from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple, Protocol, Self

from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.records import Outgoing, Records

# A longer timeout tolerates a slower broker, but reports a dead one later.
REQUEST_SECONDS = 10
METADATA_SECONDS = 10
"""How soon a group finds a new partition. Both clients default to five minutes."""
SEND_BYTES = 250_000
"""A producer groups records up to this size, because a topic's limit holds for the whole group."""
TOPIC_ID = "topic-id="


class KafkaError(RingfenceError):
    """The cluster could not be reached, or could not serve a request just now."""


class PermanentKafkaError(KafkaError):
    """Trying again will not help: the credentials, the ACLs or a topic's settings are at fault."""


class TooLargeError(PermanentKafkaError):
    def __init__(self, message: str, topic: str, *, is_one_record: bool) -> None:
        super().__init__(message)
        self.topic, self.is_one_record = topic, is_one_record


class Bookmark(NamedTuple):
    """A partition's next offset, with what it takes to notice that the log has changed."""

    offset: int
    epoch: int = -1
    """The leader epoch of the record before it. What replaces a truncated record has a higher."""
    topic_id: str = ""
    """A topic that is deleted and made again has a new id."""

    @property
    def metadata(self) -> str:
        """The text that is committed beside the offset."""
        return TOPIC_ID + self.topic_id

    @classmethod
    def committed(cls, offset: int, epoch: int | None, metadata: str | None) -> Self:
        """Another program, such as Kafka's tool for resetting offsets, may have committed it."""
        topic_id = (metadata or "").partition(TOPIC_ID)[2]
        return cls(offset, -1 if epoch is None else epoch, topic_id)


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
        """Return up to `limit` records, as soon as there is one.

        A batch that cannot be expanded comes as one record, whose value is an `UnreadBatch`.
        """

    def commit(self, offsets: Mapping[int, Bookmark]) -> bool:
        """Store each partition's next offset. Returns False if the group has been rebalanced."""

    def commit_later(self, offsets: Mapping[int, Bookmark]) -> None:
        """Start a commit, and do not wait for it. The client logs a failure."""

    def topic_id(self) -> str:
        """Ask for the topic's present id. It is empty on a broker before Kafka 2.8."""

    def bounds(self) -> dict[int, range]:
        """The offsets that each partition holds, up to the first transaction that is open."""

    def offsets_at(self, timestamp: int) -> dict[int, int]:
        """Each partition's first offset at or after that time. Partitions with none are omitted."""

    def positions(self) -> dict[int, int]:
        """The next offset of each assigned partition, or -1 until it is known."""

    def committed(self, partitions: Iterable[int]) -> dict[int, Bookmark]:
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

    def commit(self, topic: str, offsets: Mapping[int, Bookmark], membership: object) -> None:
        """End the transaction, with these offsets in it. After a failure, close the producer."""

    def close(self) -> None:
        """Drop whatever is not confirmed."""


class Client(Protocol):
    name: str

    def topics(self) -> set[str]: ...

    def create(self, topic: str, config: Mapping[str, str]) -> None:
        """Create a topic with the broker's defaults and this config, or raise `KafkaError`."""

    def consumer(
        self, topic: str, group: str | None = None, *, uncommitted: bool = False
    ) -> Consumer:
        """With `uncommitted`, it sees open and aborted transactions too."""

    def producer(
        self,
        transactional_id: str | None = None,
        *,
        send_bytes: int = SEND_BYTES,
        compressed: bool = False,
    ) -> Producer: ...
