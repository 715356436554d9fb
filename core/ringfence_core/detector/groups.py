"""Describes groups of rows, such as segments or a category's values, by each number's spread."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ringfence_core.sample import Integers, Vector
from ringfence_schemas.batch import Matrix, as_float32

# A group's values are clipped by this share at each end, so that its bots do not widen its spread.
CLIPPED_SHARE = 0.005
# More rows give steadier statistics and a slower fit.
MAX_ROWS = 10_000
# A group's spread is at least as if so many of its rows came from the whole population. A feature
# can be constant in a small group by chance.
STRAY_ROWS = 3
# The variance of a spread's logarithm, times the rows. It is 0.6 for a bell, and more with a tail.
SPREAD_NOISE = 1.5
# Values are clipped to this, so that their squares are finite.
EXTREME = 1e30


@dataclass(frozen=True)
class Groups:
    """`centres` and `spreads` have a row for each group, and a column for each number."""

    centres: Vector
    spreads: Vector
    shares: Vector

    @classmethod
    def fit(cls, numbers: Matrix, members: Iterable[Integers]) -> Self:
        """`members` has each group's row numbers, in random order. A group may have none."""
        members = list(members)
        counts = np.array(list(map(len, members)))
        sizes = counts.clip(STRAY_ROWS, MAX_ROWS)[:, None]
        centre, spread = _moments(numbers)
        centre, varies, spread = np.nan_to_num(centre), spread > 0, np.where(spread > 0, spread, 1)
        centres, spreads = np.stack([_moments(numbers[rows[:MAX_ROWS]]) for rows in members], 1)
        ratios = np.where(varies, np.fmax(spreads / spread, np.sqrt(STRAY_ROWS / sizes)), 1)
        ratios[np.isnan(spreads)] = 1
        gaps = shrunk(np.nan_to_num(centres - centre) / spread, np.square(ratios) / sizes)
        ratios = np.exp(shrunk(np.log(ratios), SPREAD_NOISE / sizes))
        return cls(centre + gaps * spread, ratios * spread, counts / len(numbers))

    def __getitem__(self, groups: slice) -> "Groups":
        return Groups(self.centres[groups], self.spreads[groups], self.shares[groups])

    def nearest(self, numbers: Matrix) -> Integers:
        """The most probable group for each row, by naive Bayes. Missing values do not count."""
        known = ~np.isnan(numbers)
        x = np.where(known, numbers, 0).astype(float).clip(-EXTREME, EXTREME)
        precisions = self.spreads**-2
        constants = np.square(self.centres) * precisions + 2 * np.log(self.spreads)
        weights = np.hstack([precisions, -2 * self.centres * precisions, constants])
        costs = np.hstack([x * x, x, known]) @ weights.T
        with np.errstate(divide="ignore"):
            return np.asarray((costs - 2 * np.log(self.shares)).argmin(axis=1))

    def distances(self, numbers: Matrix, groups: Integers) -> Vector:
        """How far each row's farthest number lies from its group's centre, in spreads."""
        z = np.abs(numbers - self.centres[groups]) / self.spreads[groups]
        return np.asarray(np.fmax.reduce(z, axis=1, initial=0))

    def transform(self, groups: Integers) -> "Transform":
        """For rows of these groups, what gives each group the same centres and spreads."""
        gains, shifts = self._transforms
        return Transform(gains.take(groups, axis=0), shifts.take(groups, axis=0))

    @cached_property
    def _transforms(self) -> tuple[Matrix, Matrix]:
        weights = self.shares + 1e-12
        gains = np.average(self.spreads, 0, weights) / self.spreads
        shifts = np.average(self.centres, 0, weights) - gains * self.centres
        return as_float32(gains), as_float32(shifts)


@dataclass(frozen=True)
class Transform:
    """Multiplies and shifts each row's numbers, which are its first columns."""

    gains: Matrix
    shifts: Matrix

    @np.errstate(over="ignore")
    def __call__(self, rows: Matrix) -> Matrix:
        count = self.gains.shape[1]
        numbers = rows[:, :count] * self.gains
        numbers += self.shifts
        return np.hstack([numbers, rows[:, count:]]) if count < rows.shape[1] else numbers

    def inverse(self) -> "Transform":
        return Transform(np.reciprocal(self.gains), -self.shifts / self.gains)


def shrunk(estimates: Vector, noise: Vector) -> Vector:
    """Empirical Bayes: drop what chance explains of each group's difference from zero.

    The groups lie along the first axis, and `noise` is the variance of each estimate.
    """
    real = np.mean(np.square(estimates) - noise, axis=0).clip(min=0)
    # One group that is unlike many similar ones must keep its difference.
    alone = 1 - 4 * noise / np.square(estimates).clip(min=1e-12)
    return np.asarray(estimates * np.maximum(real / (real + noise), alone))


def _moments(numbers: Matrix) -> Vector:
    """Each column's mean and spread, or NaN if it has no values.

    The spread is the mean absolute deviation, scaled to a bell's standard deviation. It is steadier
    than that deviation where the tails are heavy.
    """
    ordered = np.sort(numbers[:MAX_ROWS], axis=0).astype(float)
    counts = np.isfinite(ordered).sum(axis=0)
    if not len(ordered):
        return np.full((2, len(counts)), np.nan)
    cut = (CLIPPED_SHARE * counts).astype(int)
    low, high = np.take_along_axis(ordered, np.stack([cut, counts - 1 - cut]), axis=0)
    clipped = ordered.clip(low, high)
    with np.errstate(invalid="ignore"):
        mean = np.nansum(clipped, axis=0) / counts
        deviation = np.nansum(np.abs(clipped - mean), axis=0) / counts
    return np.stack([mean, np.sqrt(np.pi / 2) * deviation])
