"""Reduces wide rows to a few principal components, so that the networks stay small."""

import math

import torch
from torch import Tensor, nn

from ringfence_core.detector.matmul import consistent_matmul, matmul

# The axes count as explaining at most this fraction of a row's squared length. A value nearer 1
# shows smaller distances from the axes, but lets rounding errors dominate them.
MAX_EXPLAINED = 0.999
# A distance is the difference of two squared lengths, unless that is under this share of them. Then
# rounding would dominate it, so it is measured directly, which costs a second product.
MIN_DIFFERENCE = 0.03
# More rounds bring imputed values closer to the axes. Each round costs two matrix products.
IMPUTATION_ROUNDS = 4


class Projection(nn.Module):
    """Outputs a row's coordinates on the principal axes, followed by its distance from those axes.

    Layers that touch every feature dominate a wide row's cost. The projection is the only such
    layer.
    """

    axes: Tensor
    gain: Tensor
    shift: Tensor
    scatter: Tensor
    """Each feature's root mean square residual from the axes, with a random sign."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("axes", torch.zeros(width, outputs))
        self.register_buffer("gain", torch.ones(outputs))
        self.register_buffer("shift", torch.zeros(outputs))
        self.register_buffer("scatter", torch.zeros(width))

    def fit(self, x: Tensor, rows: Tensor) -> None:
        """`x` is the scaled form of `rows`. Missing values are imputed in `x`, in place."""
        width, outputs = self.axes.shape
        # The first pass sees medians in place of missing values, and the second sees imputed ones.
        for _ in range(2):
            # The last axis stays zero, because the last output is reserved for the distance.
            found = torch.svd_lowrank(x.cpu(), min(outputs - 1, len(x)), niter=4)[2]
            self.axes[:, : found.shape[1]] = found
            squares = self._residual(x).square().where(~rows.isnan(), torch.nan)
            self.scatter = (
                squares.nanmean(dim=0).nan_to_num().sqrt().copysign(torch.randn_like(x[0]))
            )
            self.fill(x, rows)
        spreads, means = torch.std_mean(self._unscaled(x), dim=0)
        # Scale the outputs to the size of a feature, and give the distance the first axis's spread.
        self.gain.fill_(math.sqrt(outputs / width))
        self.gain[-1] *= spreads[0] / spreads[-1].clamp(min=1e-3 * means[-1] + 1e-12)
        self.shift[-1] = -self.gain[-1] * means[-1]

    def fill(self, x: Tensor, rows: Tensor) -> None:
        """Impute the missing values in `x` from each row's other features, in place.

        A median would put the row far from the axes, and so could raise a false alert.
        """
        # Selecting the incomplete rows would make a GPU synchronise, so it processes all rows.
        chosen = slice(None) if x.is_cuda else rows.sum(dim=1).isnan().nonzero()[:, 0]
        if not len(part := x[chosen]):
            return
        missing = rows[chosen].isnan()
        # Rows with more missing values converge more slowly, so they take larger steps.
        steps = missing / (1 - missing.float().mean(dim=1, keepdim=True)).clamp(min=0.5)
        for _ in range(IMPUTATION_ROUNDS):
            part = part - steps * self._residual(part)
        # Adding the usual residual keeps these rows from lying closer to the axes than others do.
        x[chosen] = part + missing * self.scatter

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.shift, self._unscaled(x), self.gain)

    def invert(self, outputs: Tensor) -> Tensor:
        return (outputs / self.gain[0]) @ self.axes.T

    def _residual(self, x: Tensor) -> Tensor:
        return x - x @ self.axes @ self.axes.T

    def _unscaled(self, x: Tensor) -> Tensor:
        coordinates = consistent_matmul(x, self.axes)
        length, explained = squared_length(x), squared_length(coordinates)
        squared_distance = length.sub(explained, alpha=MAX_EXPLAINED)
        # Selecting rows would make a GPU synchronise, so it measures all of them directly.
        near = (
            slice(None)
            if x.is_cuda
            else (squared_distance < MIN_DIFFERENCE * length).nonzero()[:, 0]
        )
        if len(rows := x[near]):
            residual = squared_length(rows - matmul(coordinates[near], self.axes.T))
            squared_distance[near] = residual.add_(explained[near], alpha=1 - MAX_EXPLAINED)
        coordinates[:, -1] = squared_distance.relu_().sqrt_()
        return coordinates


def squared_length(rows: Tensor) -> Tensor:
    # The norm takes one pass over the rows. Squaring and then summing would take two.
    length: Tensor = torch.linalg.vector_norm(rows, dim=1)
    return length * length
