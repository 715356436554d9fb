"""Records how each feature was distributed in training, and compares other rows with that."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ringfence_schemas.batch import Mask, Matrix, as_float32

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
MAX_ROWS = 20_000
# A feature that had one value in this share of the rows may well keep it for a while.
USUAL_VALUE_SHARE = 0.9
# A flag or a day of the week has at most so many values, and may keep one of them all day.
FEW_VALUES = 7


@dataclass(frozen=True)
class Profile:
    edges: Matrix
    """A row for each quantile, and a column for each feature."""
    shares: Matrix
    """The share of rows at or below each edge, and then the share that is missing."""
    tolerance: Matrix
    """The gap in shares that chance could give, since the training rows are a sample too."""
    clocks: Mask
    """The features that may rightly be the same for everybody, such as the hour of the day."""

    @classmethod
    def fit(cls, rows: Matrix, in_order_of_time: Matrix) -> Self:
        """`rows` are in random order."""
        rows = rows[:MAX_ROWS]
        ordered = np.sort(rows, axis=0)
        present = np.maximum((~np.isnan(rows)).sum(axis=0), 1)
        ranks = (np.array(QUANTILES)[:, None] * present).astype(int)
        edges = np.nan_to_num(np.take_along_axis(ordered, ranks, axis=0))
        # Each value gets an edge on both sides, so that ties are seen and rounding is not.
        margin = 1e-6 * np.abs(edges) + 1e-30
        edges = np.concatenate([edges - margin, edges + margin])
        few_values = (ordered[1:] > ordered[:-1]).sum(axis=0) < FEW_VALUES
        clocks = few_values | changes_in_steps(in_order_of_time)
        return cls(edges, _shares(rows, edges), as_float32([2 / np.sqrt(len(rows))]), clocks)

    @property
    def missing(self) -> Matrix:
        """The share of rows that lacked each feature."""
        return self.shares[-1, :]

    def gaps(self, rows: Matrix) -> Matrix:
        """For each feature, the share of these rows that would have to move to match."""
        return as_float32(
            np.abs(_shares(rows, self.edges) - self.shares).max(axis=0) - self.tolerance
        )

    def stuck(self, rows: Matrix) -> Mask:
        """The features that varied between events in training, and have one value in these rows."""
        below, at_or_below = np.split(self.shares[:-1], 2)
        varied = (at_or_below - below).max(axis=0) + self.missing < USUAL_VALUE_SHARE
        return np.asarray(varied & ~self.clocks & (np.fmax.reduce(rows) == np.fmin.reduce(rows)))


def changes_in_steps(in_order_of_time: Matrix) -> Mask:
    """The features that change now and then, but nearly always equal the event before."""
    changes = (in_order_of_time[1:] != in_order_of_time[:-1]).sum(axis=0)
    return np.asarray((changes > 0) & (changes < (1 - USUAL_VALUE_SHARE) * len(in_order_of_time)))


def _shares(rows: Matrix, edges: Matrix) -> Matrix:
    share = np.full(len(rows), 1 / len(rows), np.float32)
    return np.stack([*(share @ (rows <= edge) for edge in edges), share @ np.isnan(rows)])
