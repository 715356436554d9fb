"""A model that cannot tell rows apart is refused before it can serve."""

import torch

from ringfence_core.detector.networks import Networks
from ringfence_schemas.batch import Matrix

PROBES = 512
# A share of the centre's squared length, or of 1 if that is more.
LEAST_VARIANCE = 1e-4


@torch.no_grad()
def unsoundness(networks: Networks, rows: Matrix) -> str | None:
    """What is wrong with the model, if anything."""
    if not all(tensor.isfinite().all() for tensor in networks.state_dict().values()):
        return "the model is not finite: training diverged"
    if networks.svdd:
        x = networks.scaled(torch.tensor(rows[:PROBES], device=networks.device))
        noise = torch.randn(x.shape, generator=torch.Generator().manual_seed(0)).to(x.device)
        # Normal rows may all be close to the centre. Rows with noise on them must not be.
        codes = networks.svdd.network(networks.project(torch.cat([x, x + noise])))
        scale = networks.svdd.centre.square().sum().clamp(min=1)
        if not codes.var(dim=0).sum() > LEAST_VARIANCE * scale:
            return "Deep SVDD collapsed: it maps every row to the same point"
    return None
