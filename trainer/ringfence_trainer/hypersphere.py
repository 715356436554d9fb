"""Placing Deep SVDD's hypersphere, once its network is pretrained."""

import torch
from torch import Tensor, nn

from ringfence_core.detector.networks import DeepSVDD

# A coordinate of the centre at zero could be reached by zero weights.
LEAST_COORDINATE = 0.1


@torch.no_grad()
def fix_centre(svdd: DeepSVDD, x: Tensor) -> None:
    """At the mean of the first codes, and away from zero."""
    mean = torch.cat([svdd.network(part) for part in torch.split(x, 1024)]).mean(dim=0)
    svdd.centre = mean.abs().clamp(min=LEAST_COORDINATE).copysign(mean)


@torch.no_grad()
def whiten(svdd: DeepSVDD, x: Tensor, ridge: float) -> None:
    """Make normal rows' codes round. It is folded into the last layer, which stays free of bias."""
    last = svdd.network[-1]
    assert isinstance(last, nn.Linear)
    variances, axes = torch.linalg.eigh(svdd.network(x).T.cov().cpu().double())
    sphering = axes / (variances.clamp(min=0) + ridge * variances.mean() + 1e-6).sqrt()
    last.weight.copy_(sphering.T.float().to(x.device) @ last.weight)
