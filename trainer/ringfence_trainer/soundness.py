"""Detects a model that diverged or collapsed in training, so that it is never served."""

import torch

from ringfence_core.detector.networks import Networks
from ringfence_schemas.batch import Matrix

# More rows give a steadier estimate of the codes' variance, and a slower check.
PROBE_ROWS = 512
# The codes' total variance must exceed this fraction of the centre's squared length (taken as at
# least 1). A larger value catches partial collapse, but may reject a sound model.
MIN_VARIANCE = 1e-4


@torch.no_grad()
def find_defect(networks: Networks, rows: Matrix) -> str | None:
    """Describe what is wrong with the model, or return None if it is sound."""
    if not all(tensor.isfinite().all() for tensor in networks.state_dict().values()):
        return "the model is not finite: training diverged"
    if networks.svdd:
        x = networks.scaled(torch.tensor(rows[:PROBE_ROWS], device=networks.device))
        noise = torch.randn(x.shape, generator=torch.Generator().manual_seed(0)).to(x.device)
        # A sound model may map all normal rows near the centre, so noisy rows are probed too.
        codes = networks.svdd.network(networks.project(torch.cat([x, x + noise])))
        scale = networks.svdd.centre.square().sum().clamp(min=1)
        if not codes.var(dim=0).sum() > MIN_VARIANCE * scale:
            return "Deep SVDD collapsed: it maps every row to the same point"
    return None
