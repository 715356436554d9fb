"""Sums up each entity's events, so that everything after this costs by the entity."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ringfence_core.detector.calibration import Vector
from ringfence_core.sample import Integers
from ringfence_schemas.batch import Matrix
from ringfence_schemas.messages import Identifier

Table = NDArray[np.float64]

# An event counts half as much as one that the same entity sent this much later. A shorter time
# follows a change of habits sooner, on fewer events.
HALF_LIFE_MS = 30 * 86_400_000


@dataclass(frozen=True)
class Profiles:
    """Each array has a row for each entity, in the order in which they first appeared."""

    entities: list[Identifier]
    events: Integers
    means: Table
    """NaN where the entity never sent the feature."""
    deviations: Table
    mean_scores: Vector

    @classmethod
    def of(
        cls, rows: Matrix, entities: Sequence[Identifier], times: Integers, scores: Vector
    ) -> Self:
        numbers: dict[Identifier, int] = {}
        owners = np.array([numbers.setdefault(entity, len(numbers)) for entity in entities])
        last_times = np.full(len(numbers), times.min())
        np.maximum.at(last_times, owners, times)
        weights = 0.5 ** ((last_times[owners] - times) / HALF_LIFE_MS)

        def mean(column: NDArray[np.floating]) -> Vector:
            known = np.isfinite(column)
            totals = np.bincount(owners, weights * np.where(known, column, 0))
            with np.errstate(invalid="ignore"):
                return np.asarray(totals / np.bincount(owners, weights * known))

        means = np.column_stack([mean(column) for column in rows.T])
        variances = [mean((rows[:, n] - means[owners, n]) ** 2) for n in range(rows.shape[1])]
        deviations = np.sqrt(np.column_stack(variances))
        return cls(list(numbers), np.bincount(owners), means, deviations, mean(scores))

    def __len__(self) -> int:
        return len(self.entities)


def ranked(table: Table) -> Table:
    """Replace each column by its ranks, with mean 0 and variance 1. NaN takes the middle rank."""
    columns = []
    for column in table.T:
        ordered = np.sort(column[~np.isnan(column)])
        twice = np.searchsorted(ordered, column) + np.searchsorted(ordered, column, side="right")
        ranks = np.where(np.isnan(column), len(ordered), twice)
        columns.append((ranks - ranks.mean()) / (ranks.std() or 1))
    return np.column_stack(columns)
