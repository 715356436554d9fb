"""A model that cannot tell rows apart is refused before it can serve."""

import torch
from torch import Tensor

from ringfence_schemas.errors import RingfenceError
from ringfence_worker.detector.networks import Networks

PROBES = 512
# A share of the centre's squared length, or of 1 if that is more.
LEAST_VARIANCE = 1e-4


class UnsoundModelError(RingfenceError):
    """Training gave a model that is collapsed or not finite."""


@torch.no_grad()
def check_soundness(networks: Networks, rows: Tensor) -> None:
    if not all(tensor.isfinite().all() for tensor in networks.state_dict().values()):
        raise UnsoundModelError("the model is not finite: training diverged")
    if networks.svdd:
        x = networks.scaling(rows[:PROBES])
        # Normal rows may all be close to the centre. Rows with noise on them must not be.
        codes = networks.svdd.network(torch.cat([x, x + torch.randn_like(x)]))
        scale = networks.svdd.centre.square().sum().clamp(min=1)
        if not codes.var(dim=0).sum() > LEAST_VARIANCE * scale:
            raise UnsoundModelError("Deep SVDD collapsed: it maps every row to the same point")
