"""Can a wide table be projected without losing how its features hang together?"""

import torch
from torch import Tensor

from ringfence_core.detector.scaling import RobustScaling

WIDE = 256
PROJECTED = 64
# An axis with the variance of nearly two features ties features together. Less is taken for noise.
WEAKEST_FACTOR = 1.8


def projected_width(rows: Tensor) -> int | None:
    """None for narrow rows, and for those that have more factors than a projection would keep."""
    if rows.shape[1] <= WIDE:
        return None
    scaling = RobustScaling(rows.shape[1])
    scaling.fit(rows)
    x = scaling(rows)
    x -= x.mean(dim=0)
    squares = x.square().sum(dim=0)
    strengths = torch.svd_lowrank(x, min(PROJECTED + 16, len(x)), niter=4)[1].square()
    left_out = strengths[PROJECTED - 1 :] / squares[squares > 1e-6 * len(x)].mean()
    return None if (left_out > WEAKEST_FACTOR).any() else PROJECTED
