"""Wide rows -> the few numbers that the networks read of them."""

import math

import torch
from torch import Tensor, nn

from ringfence_core.detector.matmul import consistent_matmul

# Where the axes explain a row whole, the rest would be mere rounding.
EXPLAINED_AT_MOST = 0.999
FILLING_ROUNDS = 4


class Projection(nn.Module):
    """A row's place along the main axes of normal rows, and then its distance from those axes.

    Most of a wide row's cost is in the layers that touch every feature. This leaves one of them.
    """

    axes: Tensor
    gain: Tensor
    shift: Tensor
    scatter: Tensor
    """How far each feature usually is from the axes, with a random sign."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("axes", torch.zeros(width, outputs))
        self.register_buffer("gain", torch.ones(outputs))
        self.register_buffer("shift", torch.zeros(outputs))
        self.register_buffer("scatter", torch.zeros(width))

    def fit(self, x: Tensor, rows: Tensor) -> None:
        """`x` is `rows` scaled. Its missing values are filled in place."""
        width, outputs = self.axes.shape
        # The second time, the axes are free of the medians that stood in for missing values.
        for _ in range(2):
            # The last axis stays zero, and its column takes the distance.
            found = torch.svd_lowrank(x.cpu(), min(outputs - 1, len(x)), niter=4)[2]
            self.axes[:, : found.shape[1]] = found
            squares = self._off_axes(x).square().where(~rows.isnan(), torch.nan)
            self.scatter = (
                squares.nanmean(dim=0).nan_to_num().sqrt().copysign(torch.randn_like(x[0]))
            )
            self.fill(x, rows)
        spreads, means = torch.std_mean(self._unscaled(x), dim=0)
        # Outputs are as large as features were, and the distance counts as much as the first axis.
        self.gain.fill_(math.sqrt(outputs / width))
        self.gain[-1] *= spreads[0] / spreads[-1].clamp(min=1e-3 * means[-1] + 1e-12)
        self.shift[-1] = -self.gain[-1] * means[-1]

    def fill(self, x: Tensor, rows: Tensor) -> None:
        """Give missing values what the others imply. A median would be far from the axes."""
        # To pick rows out would stall a GPU, which can afford to fill them all.
        chosen = slice(None) if x.is_cuda else rows.sum(dim=1).isnan().nonzero()[:, 0]
        if not len(part := x[chosen]):
            return
        missing = rows[chosen].isnan()
        # The more is missing, the more each round falls short.
        steps = missing / (1 - missing.float().mean(dim=1, keepdim=True)).clamp(min=0.5)
        for _ in range(FILLING_ROUNDS):
            part = part - steps * self._off_axes(part)
        x[chosen] = part + missing * self.scatter

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.shift, self._unscaled(x), self.gain)

    def invert(self, outputs: Tensor) -> Tensor:
        return (outputs / self.gain[0]) @ self.axes.T

    def _off_axes(self, x: Tensor) -> Tensor:
        return x - x @ self.axes @ self.axes.T

    def _unscaled(self, x: Tensor) -> Tensor:
        places = consistent_matmul(x, self.axes)
        rest = squared_length(x).sub_(squared_length(places), alpha=EXPLAINED_AT_MOST)
        places[:, -1] = rest.relu_().sqrt_()
        return places


def squared_length(rows: Tensor) -> Tensor:
    # One pass over the rows, where squaring and summing would take two.
    length: Tensor = torch.linalg.vector_norm(rows, dim=1)
    return length * length
