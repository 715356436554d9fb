"""Weighted means and variances, which can be pooled in any order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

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
        count, width = groups.max(initial=-1) + 1, self.mean.shape[1]
        pooled = Moments(*np.empty((3, width, count), np.float32).transpose(0, 2, 1))
        # Going column by column keeps the float64 copies small.
        for column in range(width):
            weight = self.weight[:, column] * factors
            mean = np.where(weight != 0, self.mean[:, column], 0).astype(float)
            spread = np.where(weight != 0, self.variance[:, column], 0)
            total = np.bincount(groups, weight, count)
            with np.errstate(invalid="ignore", divide="ignore"):
                centre = np.bincount(groups, weight * mean, count) / total
                squares = weight * (spread + np.square(mean - centre[groups]))
                pooled.variance[:, column] = np.bincount(groups, squares, count) / total
            pooled.weight[:, column], pooled.mean[:, column] = total, centre
        return pooled

    def without(self, part: "Moments") -> "Moments":
        """The moments of what is left when a part is taken out."""
        weight = self.weight - part.weight
        with np.errstate(all="ignore"):
            ratio, gap = part.weight / weight, self.mean.astype(float) - part.mean
            spread = self.variance - part.variance - np.square(gap) * (1 + ratio)
            mean, variance = self.mean + ratio * gap, self.variance + ratio * spread
            return Moments(weight, mean.astype(np.float32), variance.astype(np.float32))
