"""Kafka records as columns, whichever client or file they come from."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from ringfence_schemas.limits import MAX_BATCH_BYTES

Headers = list[tuple[str, bytes | None]]

REPLAY_HEADER = "ringfence-replay"


class UnreadBatch(bytes):
    """The empty value of a record that stands for a whole batch, which could not be expanded."""

    detail: str

    def __new__(cls, offsets: range) -> Self:
        value = super().__new__(cls)
        value.detail = (
            f"the batch of offsets {offsets.start} to {offsets.stop - 1} expands to over"
            f" {MAX_BATCH_BYTES:,} bytes, or is corrupt"
        )
        return value


class Record(NamedTuple):
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Headers | None


@dataclass
class Records:
    """Records of one topic, in the order read."""

    topic: str
    partitions: list[int] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    timestamps: list[int] = field(default_factory=list)
    keys: list[bytes | None] = field(default_factory=list)
    values: list[bytes | None] = field(default_factory=list)
    headers: list[Headers | None] = field(default_factory=list)
    epochs: dict[int, int] = field(default_factory=dict, kw_only=True)
    """For each partition of a poll, the leader epoch of its last record."""

    @classmethod
    def of(cls, topic: str, records: Iterable[Record]) -> Self:
        return cls(topic, *map(list, zip(*records, strict=True)))

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Record]:
        return map(Record, *self._columns())

    def __getitem__(self, index: int) -> Record:
        return Record._make(column[index] for column in self._columns())

    def extend(self, more: "Records") -> None:
        for column, addition in zip(self._columns(), more._columns(), strict=True):
            column.extend(addition)
        self.epochs |= more.epochs

    def take(self, indexes: Sequence[int]) -> "Records":
        columns = ([column[i] for i in indexes] for column in self._columns())
        return Records(self.topic, *columns, epochs=dict(self.epochs))

    def parts(self, size: int) -> Iterator["Records"]:
        for start in range(0, len(self), size):
            yield Records(self.topic, *(column[start : start + size] for column in self._columns()))

    def value_bytes(self) -> int:
        return sum(map(len, filter(None, self.values)))

    def count_in(self, size: int) -> int:
        """About how many records like these make up so many bytes. It is at least one."""
        return 1 + len(self) * size // (1 + self.value_bytes())

    def first_offsets(self) -> dict[int, int]:
        return dict(zip(reversed(self.partitions), reversed(self.offsets), strict=True))

    def next_offsets(self) -> dict[int, int]:
        """The offset that follows these records in each of their partitions."""
        last = dict(zip(self.partitions, self.offsets, strict=True))
        return {partition: offset + 1 for partition, offset in last.items()}

    def replayed(self) -> list[bool]:
        """Whether `ringfence replay` sent each record."""
        if not any(self.headers):
            return [False] * len(self)
        return [REPLAY_HEADER in dict(headers or ()) for headers in self.headers]

    def _columns(self) -> list[list[Any]]:
        return [
            self.partitions,
            self.offsets,
            self.timestamps,
            self.keys,
            self.values,
            self.headers,
        ]


class Outgoing(NamedTuple):
    """Records to publish to one topic. `headers` has an entry for each, or is None."""

    topic: str
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    headers: Sequence[Headers | None] | None = None
