"""Decides whether a wide table can be projected without losing correlations between features."""

import torch
from torch import Tensor

from ringfence_core.detector.scaling import RobustScaling

# Rows up to this width are never projected. A larger value lets the networks see more tables
# whole, but scores those tables more slowly.
MAX_UNPROJECTED_WIDTH = 256
# A wider projection keeps more factors, so it suits more tables, but each row costs more.
PROJECTED_WIDTH = 64
# An axis with more variance than this many features is a factor, and a weaker one is noise. A
# larger value projects more tables, but can discard the correlation of a pair of features.
MIN_FACTOR_VARIANCE = 1.8


def projected_width(rows: Tensor) -> int | None:
    """Return the width to project to, or None if the rows are narrow or have too many factors."""
    if rows.shape[1] <= MAX_UNPROJECTED_WIDTH:
        return None
    scaling = RobustScaling(rows.shape[1])
    scaling.fit(rows)
    x = scaling(rows)
    x -= x.mean(dim=0)
    squares = x.square().sum(dim=0)
    strengths = torch.svd_lowrank(x, min(PROJECTED_WIDTH + 16, len(x)), niter=4)[1].square()
    left_out = strengths[PROJECTED_WIDTH - 1 :] / squares[squares > 1e-6 * len(x)].mean()
    return None if (left_out > MIN_FACTOR_VARIANCE).any() else PROJECTED_WIDTH
