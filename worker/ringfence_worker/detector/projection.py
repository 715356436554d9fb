"""Wide rows -> the few numbers that the networks read of them."""

import math

import torch
from torch import Tensor, nn

# Where the axes explain a row whole, the rest would be mere rounding.
EXPLAINED_AT_MOST = 0.999


class Projection(nn.Module):
    """A row's place along the main axes of normal rows, and then its distance from those axes.

    Most of a wide row's cost is in the layers that touch every feature. This leaves one of them.
    """

    axes: Tensor
    gain: Tensor
    shift: Tensor

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("axes", torch.zeros(width, outputs))
        self.register_buffer("gain", torch.ones(outputs))
        self.register_buffer("shift", torch.zeros(outputs))

    def fit(self, x: Tensor) -> None:
        width, outputs = self.axes.shape
        # The last axis stays zero, and its column takes the distance.
        found = torch.svd_lowrank(x.cpu(), min(outputs - 1, len(x)), niter=4)[2]
        self.axes[:, : found.shape[1]] = found
        spreads, means = torch.std_mean(self._unscaled(x), dim=0)
        # Outputs are as large as features were, and the distance counts as much as the first axis.
        self.gain.fill_(math.sqrt(outputs / width))
        self.gain[-1] *= spreads[0] / spreads[-1].clamp(min=1e-3 * means[-1] + 1e-12)
        self.shift[-1] = -self.gain[-1] * means[-1]

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.shift, self._unscaled(x), self.gain)

    def invert(self, outputs: Tensor) -> Tensor:
        return (outputs / self.gain[0]) @ self.axes.T

    def _unscaled(self, x: Tensor) -> Tensor:
        places = x @ self.axes
        rest = squared_length(x).sub_(squared_length(places), alpha=EXPLAINED_AT_MOST)
        places[:, -1] = rest.relu_().sqrt_()
        return places


def squared_length(rows: Tensor) -> Tensor:
    # One pass over the rows, where squaring and summing would take two.
    length: Tensor = torch.linalg.vector_norm(rows, dim=1)
    return length * length
