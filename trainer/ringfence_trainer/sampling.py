"""A fair sample of any amount of traffic, in bounded memory."""

import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ringfence_core.reservoir import Column, Reservoir
from ringfence_schemas.batch import Batch, Mask, Matrix, mostly_missing
from ringfence_schemas.messages import Identifier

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

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: Mask | Integers | slice) -> "Sample":
        return Sample(*(column[rows] for column in vars(self).values()))

    def split(self, *shares: float) -> list["Sample"]:
        """Parts with these shares of the entities, and the rest. Entities seldom change parts."""
        # CRCs of similar ids are related. Multiplying by the golden ratio scatters them.
        entities, places = np.unique(self.entities * 0.6180339887498949 % 1, return_inverse=True)
        count = len(entities)
        if count < FEW_ENTITIES:
            places, count = np.arange(len(self)), len(self)
        part = np.searchsorted(np.cumsum(shares) * count, places, side="right")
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


def sample_events(
    batches: Iterable[Batch], width: int, seed: int, allow: Callable[[Batch], Mask]
) -> tuple[Sample, ReadStats]:
    stats, sampler = ReadStats(), _Sampler(width, seed)
    for batch in batches:
        allowed = allow(batch)
        stats.add(batch, allowed)
        ts = np.array(batch.ts, np.int64)
        sampler.add(Sample(batch.features, entity_codes(batch.entities), ts)[allowed])
    return sampler.sample(), stats


def sample_rows(rows: Matrix, seed: int) -> Sample:
    """Sample rows that have no entities or times. Each row counts as an entity of its own."""
    sampler = _Sampler(rows.shape[1], seed)
    entities = np.random.default_rng(seed).integers(2**32, size=len(rows))
    sampler.add(Sample(rows, entities, np.zeros(len(rows), np.int64)))
    return sampler.sample()


class _Sampler:
    def __init__(self, width: int, seed: int) -> None:
        self._reservoir = Reservoir(min(MAX_ROWS, MAX_VALUES // width), seed, _within_entity_cap)
        self.add(Sample(np.empty((0, width), np.float32), *np.empty((2, 0), np.int64)))

    def add(self, part: Sample) -> None:
        # A row that holds infinity would be learned as normal, and would raise the threshold.
        usable = ~mostly_missing(part.features) & ~np.isinf(part.features).any(axis=1)
        self._reservoir.add(*vars(part[usable]).values())

    def sample(self) -> Sample:
        return Sample(*self._reservoir.columns())


def _within_entity_cap(columns: Sequence[Column]) -> Mask:
    entities = Sample(*columns).entities
    order = np.argsort(entities, kind="stable")
    _, first, counts = np.unique(entities[order], return_index=True, return_counts=True)
    rank_in_entity = np.empty(len(entities), np.int64)
    rank_in_entity[order] = np.arange(len(entities)) - np.repeat(first, counts)
    return rank_in_entity < ENTITY_CAP * int(np.quantile(counts, 0.9, method="lower"))
