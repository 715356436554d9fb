"""The networks' raw scores -> one raw score."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Combination(nn.Module):
    """A weighted sum of logarithms: a row ranks high when it is strange to both networks."""

    floor: Tensor
    weights: Tensor

    def __init__(self, parts: int) -> None:
        super().__init__()
        self.register_buffer("floor", torch.ones(parts))
        self.register_buffer("weights", torch.ones(parts))

    def fit(self, parts: Tensor, weights: Sequence[float]) -> None:
        """`parts` has a column of scores of normal rows for each network."""
        # Near zero, a logarithm would magnify mere rounding.
        self.floor = (0.01 * parts.quantile(0.9, dim=0)).clamp(min=1e-6)
        self.weights = parts.new_tensor(weights)

    def forward(self, parts: Tensor) -> Tensor:
        return (parts + self.floor).log_().mul_(self.weights).sum(dim=1, keepdim=True)
