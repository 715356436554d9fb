"""Scores how unusual a row's missing values are.

The networks see a missing value as a typical one, so a bot could hide by leaving out the features
that give it away.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ringfence_core.sample import Vector
from ringfence_schemas.batch import Mask, Matrix

# A pattern of missing values that training never saw counts as this many rows. A smaller value
# flags such patterns after fewer training rows, but raises more false alerts on values that are
# occasionally missing.
UNSEEN_ROWS = 0.1
# Each of the two statistics may use this share of the alert budget, on top of the networks' alerts.
# They mostly flag the same rows.
BUDGET_SHARE = 0.25


@dataclass(frozen=True)
class Missingness:
    """Scores a row by its rarest missing feature, and by the summed rarity of all missing ones.

    Both statistics are compared with the training rows, so features that go missing together are
    not unusual.
    """

    rarity: Vector
    """For each feature, -log10 of the share of training rows that lacked it."""
    rarest: Vector
    total: Vector
    """`rarest` and `total` each have two rows: the values in training, and their p-values."""

    @classmethod
    def fit(cls, rows: Matrix) -> Self:
        missing = np.isnan(rows)
        shares = (missing.sum(axis=0) + UNSEEN_ROWS) / (len(rows) + UNSEEN_ROWS)
        rarity = -np.log10(shares)
        return cls(rarity, *map(_p_value_table, _statistics(missing, rarity)))

    def score(self, missing: Mask) -> Vector:
        """-log10 of a p-value for each row. It is negative for commonly missing values."""
        pairs = zip((self.rarest, self.total), _statistics(missing, self.rarity), strict=True)
        by_rarest, by_total = (table[1, np.searchsorted(table[0], each)] for table, each in pairs)
        return np.asarray(-np.log10(np.minimum(by_rarest, by_total) / BUDGET_SHARE))


def _statistics(missing: Mask, rarity: Vector) -> tuple[Vector, Vector]:
    # Whole hundredths keep the tables short, and make a sum independent of its order.
    hundredths = missing * np.round(100 * rarity).astype(np.int16)
    return hundredths.max(axis=1).astype(float), hundredths.sum(axis=1, dtype=float)


def _p_value_table(statistic: Vector) -> Vector:
    values, counts = np.unique(statistic, return_counts=True)
    at_least = np.append(np.cumsum(counts[::-1])[::-1], 0) + UNSEEN_ROWS
    return np.stack([np.append(values, np.inf), at_least / at_least[0]])
