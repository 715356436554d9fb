"""A fair sample of any amount of traffic, in bounded memory."""

import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ringfence_schemas.batch import Batch, Mask, Matrix
from ringfence_schemas.messages import Identifier
from ringfence_trainer.fitting import usable

NEWEST_RECORDS = 1000
MAX_ROWS = 150_000
MAX_VALUES = 2**25
# An entity keeps at most this many times the events of one at the 90th percentile.
ENTITY_CAP = 2
# With fewer entities than this, whole entities cannot be held out and leave a fair sample.
FEW_ENTITIES = 50

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Sample:
    """Rows in random order."""

    features: Matrix
    entities: Integers
    """As `entity_codes` gives them."""
    ts: Integers
    ranks: NDArray[np.float64]
    """Random. Each cut keeps the lowest, which makes a sample of samples a fair one."""

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: Mask | Integers | slice) -> "Sample":
        return Sample(*(column[rows] for column in vars(self).values()))

    def split(self, *shares: float) -> list["Sample"]:
        """Parts of these shares, and the rest. An entity is in the same part every night."""
        if len(np.unique(self.entities)) < FEW_ENTITIES:
            places = np.arange(len(self)) / max(len(self), 1)
        else:
            # CRCs of similar ids are related. Multiplying by the golden ratio scatters them.
            places = self.entities.astype(np.float64) * 0.6180339887498949 % 1
        part = np.searchsorted(np.cumsum(shares), places, side="right")
        return [self[part == index] for index in range(len(shares) + 1)]


@dataclass
class ReadStats:
    """What became of the events that were read."""

    events: int = 0
    excluded: int = 0
    refused: Counter[str] = field(default_factory=Counter)
    newest_readable: deque[bool] = field(default_factory=lambda: deque(maxlen=NEWEST_RECORDS))
    _example: str = ""

    def add(self, batch: Batch, allowed: Mask) -> None:
        self.events += len(batch)
        self.excluded += int((~allowed).sum())
        self.refused.update(str(rejection.cause) for rejection in batch.rejections)
        if batch.rejections:
            self._example = batch.rejections[-1].detail
        readable = {rejection.record: False for rejection in batch.rejections}
        readable |= dict.fromkeys(batch.records[-NEWEST_RECORDS:], True)
        self.newest_readable.extend(readable[record] for record in sorted(readable))

    @property
    def causes(self) -> str:
        """What to add to a message about too few events."""
        counts = ", ".join(f"{count:,} {cause}" for cause, count in self.refused.most_common())
        return f". Unreadable records: {counts} (the last: {self._example})" if counts else ""


def entity_codes(entities: Sequence[Identifier]) -> Integers:
    return np.array([zlib.crc32(str(entity).encode()) for entity in entities], np.int64)


def take_sample(
    batches: Iterable[Batch], width: int, seed: int, allow: Callable[[Batch], Mask]
) -> tuple[Sample, ReadStats]:
    rng = np.random.default_rng(seed)
    size = min(MAX_ROWS, MAX_VALUES // width)
    stats = ReadStats()
    nothing = np.empty(0, np.int64)
    parts = [Sample(np.empty((0, width), np.float32), nothing, nothing, np.empty(0))]
    waiting = 0
    for batch in batches:
        allowed = allow(batch)
        stats.add(batch, allowed)
        ts, ranks = np.array(batch.ts, np.int64), rng.random(len(batch))
        part = Sample(batch.features, entity_codes(batch.entities), ts, ranks)
        parts.append(part[allowed & usable(batch.features)])
        waiting += len(batch)
        if waiting > size // 2:
            parts, waiting = [_thin(parts, size)], 0
    return _thin(parts, size), stats


def _thin(parts: list[Sample], size: int) -> Sample:
    merged = Sample(
        *map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True))
    )
    if not len(merged):
        return merged
    by_entity = np.lexsort([merged.ranks, merged.entities])
    _, first, counts = np.unique(merged.entities[by_entity], return_index=True, return_counts=True)
    place_in_entity = np.arange(len(merged)) - np.repeat(first, counts)
    kept = by_entity[place_in_entity < ENTITY_CAP * np.quantile(counts, 0.9, method="lower")]
    return merged[kept[np.argsort(merged.ranks[kept])[:size]]]
