"""A sample of events as columns. The trainer learns from one, and stores it with the model."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ringfence_schemas.batch import Mask, Matrix
from ringfence_schemas.messages import Identifier

Integers = NDArray[np.int64]
Vector = NDArray[np.float64]
NO_SEGMENT = 0


@dataclass(frozen=True)
class Sample:
    """Rows are in random order unless stated otherwise, so the first rows are a fair sample."""

    features: Matrix
    entities: Integers
    """Hashes, as `entity_hashes` gives them."""
    ts: Integers
    arrived: Integers
    """When each event reached the topic or, in a file with no record times, its `ts`."""
    positions: Integers
    """Each event's place in the order of reading."""
    days: Integers
    """The day that each event belongs to, identified by one timestamp within that day."""
    eras: Integers
    """Each game patch starts a new era. A day can have an original and a later era's copy."""
    segments: Integers
    """Hashes, as `segment_hashes` gives them."""

    @classmethod
    def of_rows(
        cls,
        rows: Matrix,
        entities: Integers | None = None,
        seed: int = 0,
        segments: Integers | None = None,
    ) -> Self:
        """Rows with no times. Without `entities`, each row is an entity of its own."""
        if entities is None:
            entities = np.random.default_rng([seed, 1]).integers(2**32, 2**40, len(rows))
        unknown, positions = np.zeros(len(rows), np.int64), np.arange(len(rows))
        segments = unknown if segments is None else segments
        return cls(rows, entities, unknown, unknown, positions, unknown, unknown, segments)

    @classmethod
    def join(cls, parts: Iterable["Sample"]) -> Self:
        return cls(*map(np.concatenate, zip(*(part.columns for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: Any) -> "Sample":
        return Sample(*(column[rows] for column in self.columns))

    @property
    def columns(self) -> list[NDArray[Any]]:
        return list(vars(self).values())

    @property
    def entity_count(self) -> int:
        return len(np.unique(self.entities))

    def shuffled(self, seed: int = 0) -> "Sample":
        return self[np.random.default_rng(seed).permutation(len(self))]

    def in_order_of_time(self) -> "Sample":
        return self[np.lexsort([self.positions, self.ts, self.arrived, self.days, self.eras])]

    def one_per_entity(self) -> "Sample":
        return self[occurrence_numbers(self.entities) == 0]

    def by_day(self) -> list["Sample"]:
        """A sample for each pair of day and era, oldest first."""
        numbers = self.day_numbers()
        return [self[numbers == number] for number in np.unique(numbers)]

    def day_numbers(self) -> Integers:
        """For each event, the index of its sample in `by_day`."""
        days, eras = (np.unique(each, return_inverse=True)[1] for each in (self.days, self.eras))
        return np.unique(days * (eras.max(initial=0) + 1) + eras, return_inverse=True)[1]


def entity_hashes(entities: Sequence[Identifier]) -> Integers:
    return np.array([zlib.crc32(str(entity).encode()) for entity in entities], np.int64)


def segment_hashes(names: Sequence[str | None] | None) -> Integers | None:
    """Letter case does not matter. An event with no segment gets `NO_SEGMENT`."""
    if names is None:
        return None
    hashes = {name: zlib.crc32((name or "").casefold().encode()) for name in set(names)}
    return np.fromiter(map(hashes.__getitem__, names), np.int64, len(names))


def within_loose_cap(entities: Integers) -> Mask:
    """A loose cap on each entity's events, so that a busy one cannot fill a reservoir."""
    return within_cap(entities, 0.9, factor=2)


def within_cap(entities: Integers, quantile: float, factor: int = 1) -> Mask:
    """Keep each entity's first events, up to `factor` times this quantile of events per entity."""
    _, counts = np.unique(entities, return_counts=True)
    cap = factor * int(np.quantile(counts, quantile, method="lower"))
    return occurrence_numbers(entities) < cap


def occurrence_numbers(values: Integers) -> Integers:
    """For each value, how many times it has occurred before."""
    order = np.argsort(values, kind="stable")
    _, first, counts = np.unique(values[order], return_index=True, return_counts=True)
    numbers = np.empty(len(values), np.int64)
    numbers[order] = np.arange(len(values)) - np.repeat(first, counts)
    return numbers


def rank_correlations(rows: Matrix) -> Matrix:
    """Spearman's correlation of each pair of features. A constant feature has none."""
    ordered = np.sort(rows, axis=0)
    ranks = [np.searchsorted(ordered[:, i], column) for i, column in enumerate(rows.T)]
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.atleast_2d(np.nan_to_num(np.corrcoef(ranks, dtype=np.float32)))
