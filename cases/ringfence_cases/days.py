"""Sums up each entity's scores by day, and keeps the day's most unusual event."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ringfence_core.clock import DAY_MS
from ringfence_core.sample import Integers, Vector
from ringfence_schemas.batch import Matrix


@dataclass(frozen=True)
class Days:
    """A row for each pair of entity and day."""

    subjects: list[tuple[str, int]]
    """The entity, and the day as counted from 1970-01-01."""
    events: Integers
    total_scores: Vector
    worst_scores: Vector
    worst_rows: Matrix

    @classmethod
    def of(cls, rows: Matrix, entities: Sequence[str], times: Integers, scores: Vector) -> Self:
        subjects = list(zip(entities, (times // DAY_MS).tolist(), strict=True))
        return cls(subjects, np.ones_like(times), scores, scores, rows).pooled()

    @classmethod
    def empty(cls, width: int) -> Self:
        return cls.of(np.empty((0, width), np.float32), [], np.empty(0, np.int64), np.empty(0))

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        subjects, *columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls([each for part in subjects for each in part], *map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.subjects)

    def pooled(self) -> Self:
        numbers: dict[tuple[str, int], int] = {}
        groups = np.array([numbers.setdefault(each, len(numbers)) for each in self.subjects], int)
        worst = np.lexsort([self.worst_scores, groups])[np.cumsum(np.bincount(groups)) - 1]
        return type(self)(
            list(numbers),
            np.bincount(groups, self.events).astype(np.int64),
            np.bincount(groups, self.total_scores).astype(float),
            self.worst_scores[worst],
            self.worst_rows[worst],
        )
