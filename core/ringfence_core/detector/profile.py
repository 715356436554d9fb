"""Records how each feature was distributed in training, and compares other rows with that."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ringfence_schemas.batch import Mask, Matrix, as_float32

# More quantiles notice finer changes in a distribution, and make each comparison slower.
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
# More rows give steadier quantiles and a slower fit.
MAX_ROWS = 20_000
# A feature that had one value in this share of the training rows is never reported as stuck.
USUAL_VALUE_SHARE = 0.9
# A feature with at most this many values, such as a flag or a weekday, is never reported as stuck.
FEW_VALUES = 7


@dataclass(frozen=True)
class Profile:
    edges: Matrix
    """A row for each quantile, and a column for each feature."""
    shares: Matrix
    """The share of rows at or below each edge. The last row holds the missing shares."""
    tolerance: Matrix
    """The difference in shares that chance explains, since the training rows are a sample too."""
    clocks: Mask
    """The features that can have one value for all entities at once, such as the hour of day."""

    @classmethod
    def fit(cls, rows: Matrix, in_order_of_time: Matrix) -> Self:
        """`rows` are in random order, and `in_order_of_time` holds rows sorted by time."""
        rows = rows[:MAX_ROWS]
        ordered = np.sort(rows, axis=0)
        present = np.maximum((~np.isnan(rows)).sum(axis=0), 1)
        ranks = (np.array(QUANTILES)[:, None] * present).astype(int)
        edges = np.nan_to_num(np.take_along_axis(ordered, ranks, axis=0))
        # An edge just below and just above each value detects ties, and ignores rounding errors.
        margin = 1e-6 * np.abs(edges) + 1e-30
        edges = np.concatenate([edges - margin, edges + margin])
        clocks = has_few_values(rows) | changes_in_steps(in_order_of_time)
        return cls(edges, _shares(rows, edges), as_float32([2 / np.sqrt(len(rows))]), clocks)

    @property
    def missing(self) -> Matrix:
        """The share of rows that lacked each feature."""
        return self.shares[-1, :]

    def moved_shares(self, rows: Matrix) -> Matrix:
        """For each feature, the share of these rows that must move to match the profile."""
        return as_float32(
            np.abs(_shares(rows, self.edges) - self.shares).max(axis=0) - self.tolerance
        )

    def stuck(self, rows: Matrix) -> Mask:
        """The features that varied between events in training, and have one value in these rows."""
        below, at_or_below = np.split(self.shares[:-1], 2)
        varied = (at_or_below - below).max(axis=0) + self.missing < USUAL_VALUE_SHARE
        # A few rows rule nearly every feature out, which matters for wide ones.
        stuck = varied & ~self.clocks & ~(np.fmax.reduce(rows[:20]) > np.fmin.reduce(rows[:20]))
        stuck[stuck] = np.fmax.reduce(rows[:, stuck]) == np.fmin.reduce(rows[:, stuck])
        return np.asarray(stuck)


def has_few_values(rows: Matrix) -> Mask:
    ordered = np.sort(rows[:MAX_ROWS], axis=0)
    return np.asarray((ordered[1:] > ordered[:-1]).sum(axis=0) < FEW_VALUES)


def changes_in_steps(in_order_of_time: Matrix) -> Mask:
    """The features that change now and then, but nearly always repeat the previous value."""
    changes = (in_order_of_time[1:] != in_order_of_time[:-1]).sum(axis=0)
    return np.asarray((changes > 0) & (changes < (1 - USUAL_VALUE_SHARE) * len(in_order_of_time)))


def _shares(rows: Matrix, edges: Matrix) -> Matrix:
    share = np.full(len(rows), 1 / len(rows), np.float32)
    return np.stack([*(share @ (rows <= edge) for edge in edges), share @ np.isnan(rows)])
