"""Prepares a pretrained network for Deep SVDD: whitens its codes and sets its centre."""

import torch
from torch import Tensor, nn

from ringfence_core.detector.networks import DeepSVDD

# Zero weights could match a centre coordinate near zero, which invites collapse. A larger minimum
# guards better against that, but moves the centre further from the codes' mean.
MIN_COORDINATE = 0.1


@torch.no_grad()
def set_centre(svdd: DeepSVDD, x: Tensor) -> None:
    """Set the centre to the mean code of `x`, keeping each coordinate away from zero."""
    mean = torch.cat([svdd.network(part) for part in torch.split(x, 1024)]).mean(dim=0)
    svdd.centre = mean.abs().clamp(min=MIN_COORDINATE).copysign(mean)


@torch.no_grad()
def whiten(svdd: DeepSVDD, x: Tensor, ridge: float) -> None:
    """Decorrelate the codes of `x` and equalise their variances, by changing the last layer.

    A larger `ridge` amplifies noise less in low-variance directions, but hides deviations there.
    """
    last = svdd.network[-1]
    assert isinstance(last, nn.Linear)
    variances, axes = torch.linalg.eigh(svdd.network(x).T.cov().cpu().double())
    whitening = axes / (variances.clamp(min=0) + ridge * variances.mean() + 1e-6).sqrt()
    last.weight.copy_(whitening.T.float().to(x.device) @ last.weight)
