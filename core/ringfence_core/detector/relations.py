"""Measures whether the features still relate to each other as they did in training."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from ringfence_core.sample import Integers, Vector
from ringfence_schemas.batch import Mask, Matrix

# More quantiles rank values more finely, and make the stored model larger.
QUANTILES = 200
# More rows give steadier correlations and a slower fit.
MAX_ROWS = 20_000
# At most this many features are used, since the whitening matrix grows quadratically with them.
MAX_FEATURES = 128
# This is added to each variance, so that nearly identical features do not amplify sampling noise.
RIDGE = 0.005


@dataclass(frozen=True)
class Relations:
    """A Gaussian copula of the training rows.

    Take any subgroup that makes up a share q of the training rows. Its mean lies within a
    Mahalanobis distance of sqrt(1 / q - 1) from the overall mean. So a different mix of the same
    players gives a small distance. A game patch that changes one feature relative to the others
    gives a large one.
    """

    places: Integers
    quantiles: Matrix
    mean: Vector
    whitening: Vector

    @classmethod
    def fit(cls, rows: Matrix, followed: Mask) -> Self:
        rows, places = rows[:MAX_ROWS], np.flatnonzero(followed)
        places = places[:: 1 + len(places) // (MAX_FEATURES + 1)]
        ordered = np.sort(rows[:, places], axis=0)
        ranks = np.outer((np.arange(QUANTILES) + 0.5) / QUANTILES, (~np.isnan(ordered)).sum(axis=0))
        quantiles = np.take_along_axis(ordered, ranks.astype(int), axis=0)
        scores = _normal_scores(rows[:, places], quantiles)
        centred = scores - scores.mean(axis=0)
        variances, axes = np.linalg.eigh(centred.T @ centred / len(rows))
        return cls(places, quantiles, scores.mean(axis=0), axes / np.sqrt(variances + RIDGE))

    def distance(self, rows: Matrix) -> float:
        """The Mahalanobis distance of these rows' mean from the training mean, less noise."""
        mean = _normal_scores(rows[:, self.places], self.quantiles).mean(axis=0)
        squared = np.square((mean - self.mean) @ self.whitening).sum()
        return float(np.sqrt(max(squared - len(self.places) / len(rows), 0)))


def _normal_scores(rows: Matrix, quantiles: Matrix) -> Vector:
    """Map each value to the standard normal value of the same rank. A missing one becomes 0."""
    table, values = (torch.from_numpy(each.T.copy()) for each in (quantiles, rows))
    twice_rank = torch.searchsorted(table, values) + torch.searchsorted(table, values, right=True)
    scores = torch.special.ndtri((twice_rank + 1).double() / (2 * QUANTILES + 2)).numpy().T
    return np.where(np.isnan(rows), 0, scores)
