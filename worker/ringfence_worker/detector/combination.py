"""The networks' raw scores -> one raw score."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Combination(nn.Module):
    """A weighted sum of logarithms, each in units of its spread on normal rows."""

    floor: Tensor
    gain: Tensor

    def __init__(self, parts: int) -> None:
        super().__init__()
        self.register_buffer("floor", torch.ones(parts))
        self.register_buffer("gain", torch.ones(parts))

    def fit(self, parts: Tensor, weights: Sequence[float]) -> None:
        """`parts` has a column of scores of normal rows for each network."""
        # Near zero, a logarithm would magnify mere rounding.
        self.floor = (0.1 * parts.median(dim=0).values).clamp(min=1e-6)
        low, high = (parts + self.floor).log().quantile(parts.new_tensor([0.1, 0.9]), dim=0)
        self.gain = parts.new_tensor(weights) / (high - low).clamp(min=0.5)

    def forward(self, parts: Tensor) -> Tensor:
        return ((parts + self.floor).log() * self.gain).sum(dim=1)
