"""Combines the networks' raw scores into one raw score."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Combination(nn.Module):
    """A weighted sum of log scores, so a row ranks highest when both networks find it unusual."""

    floor: Tensor
    weights: Tensor

    def __init__(self, parts: int) -> None:
        super().__init__()
        self.register_buffer("floor", torch.ones(parts))
        self.register_buffer("weights", torch.ones(parts))

    def fit(self, parts: Tensor, weights: Sequence[float]) -> None:
        """`parts` holds the scores of normal rows, with one column for each network."""
        # The floor is added to each score, because a logarithm magnifies rounding errors near zero.
        self.floor = (0.01 * parts.quantile(0.9, dim=0)).clamp(min=1e-6)
        self.weights = parts.new_tensor(weights)

    def forward(self, parts: Tensor) -> Tensor:
        return (parts + self.floor).log_().mul_(self.weights).sum(dim=1, keepdim=True)
