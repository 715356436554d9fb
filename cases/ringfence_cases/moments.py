"""Weighted means and variances, which can be pooled in any order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csc_array

from ringfence_core.sample import Integers, Vector
from ringfence_schemas.batch import Matrix

# Values are clipped to this, so that their squares fit in float32.
EXTREME = 1e18


@dataclass(frozen=True)
class Moments:
    """Each array has a row for each entity, and a column for each quantity."""

    weight: Matrix
    mean: Matrix
    """NaN where the weight is zero."""
    variance: Matrix

    @classmethod
    def of_values(cls, values: Matrix) -> Self:
        """The moments of single values. A missing one has no weight."""
        weight = (~np.isnan(values)).astype(np.float32)
        return cls(weight, values.clip(-EXTREME, EXTREME), np.zeros_like(values))

    @classmethod
    def stack(cls, parts: Sequence["Moments"]) -> Self:
        return cls(*map(np.concatenate, zip(*(part.arrays for part in parts), strict=True)))

    def __getitem__(self, index: Any) -> "Moments":
        return Moments(*(array[index] for array in self.arrays))

    @property
    def arrays(self) -> tuple[Matrix, Matrix, Matrix]:
        return self.weight, self.mean, self.variance

    def pooled(self, groups: Integers, factors: Vector) -> "Moments":
        """Pool the rows of each group, after multiplying each row's weight by its factor."""
        count, rows = groups.max(initial=-1) + 1, len(groups)
        members = csc_array((factors, groups, np.arange(rows + 1)), (count, rows))
        weight, mean, spread = (each.astype(float) for each in self.arrays)
        unknown = self.weight == 0
        mean[unknown] = spread[unknown] = 0
        total = members @ weight
        with np.errstate(invalid="ignore", divide="ignore"):
            centre = members @ (weight * mean) / total
            spread += np.square(mean - centre[groups])
            variance = members @ (weight * spread) / total
        return Moments(*(each.astype(np.float32) for each in (total, centre, variance)))

    def without(self, part: "Moments") -> "Moments":
        """The moments of what is left when a part is taken out."""
        weight = self.weight - part.weight
        with np.errstate(all="ignore"):
            ratio, gap = part.weight / weight, self.mean.astype(float) - part.mean
            spread = self.variance - part.variance - np.square(gap) * (1 + ratio)
            mean, variance = self.mean + ratio * gap, self.variance + ratio * spread
            return Moments(weight, mean.astype(np.float32), variance.astype(np.float32))
