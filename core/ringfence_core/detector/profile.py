"""How each feature was distributed in training, and how far other rows are from that."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ringfence_core.detector.calibration import Vector
from ringfence_schemas.batch import Mask, Matrix, as_float32

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
ROWS = 20_000
# A feature that was usually at one value is not called stuck when it stays there for a while.
STUCK_BELOW = 0.9


@dataclass(frozen=True)
class Profile:
    edges: Matrix
    """A row for each quantile, a column for each feature."""
    shares: Matrix
    """Of the rows at or below each edge, then of those that are missing."""
    tolerance: Matrix
    """The gap in shares that chance could give, since the training rows are a sample too."""

    @classmethod
    def fit(cls, rows: Matrix) -> Self:
        rows = rows[:ROWS]
        present = np.maximum((~np.isnan(rows)).sum(axis=0), 1)
        ranks = (np.array(QUANTILES)[:, None] * present).astype(int)
        edges = np.nan_to_num(np.take_along_axis(np.sort(rows, axis=0), ranks, axis=0))
        # An edge on each side of the value, so that ties are seen and rounding is not.
        margin = 1e-6 * np.abs(edges) + 1e-30
        edges = np.concatenate([edges - margin, edges + margin])
        return cls(edges, _shares(rows, edges, None), as_float32([2 / np.sqrt(len(rows))]))

    @property
    def missing(self) -> Matrix:
        """The share of rows that lacked each feature."""
        return self.shares[-1, :]

    def gaps(self, rows: Matrix, weights: Vector | None = None) -> Matrix:
        """For each feature, the share of these rows that would have to move to match."""
        gap = np.abs(_shares(rows, self.edges, weights) - self.shares).max(axis=0)
        return as_float32(gap - self.tolerance)

    def stuck(self, rows: Matrix) -> Mask:
        """The features that varied in training, and have one value in all these rows."""
        below, at_or_below = np.split(self.shares[:-1], 2)
        varied = (at_or_below - below).max(axis=0) + self.missing < STUCK_BELOW
        return np.asarray(varied & (np.fmax.reduce(rows) == np.fmin.reduce(rows)))


def _shares(rows: Matrix, edges: Matrix, weights: Vector | None) -> Matrix:
    share = as_float32(
        np.full(len(rows), 1 / len(rows)) if weights is None else weights / weights.sum()
    )
    return np.stack([*(share @ (rows <= edge) for edge in edges), share @ np.isnan(rows)])
