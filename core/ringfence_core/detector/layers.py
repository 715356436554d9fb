"""The fixed list of layers that a blueprint may name, so loading a model runs no stored code."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from ringfence_core.detector.blueprint import Layer
from ringfence_core.detector.matmul import matmul
from ringfence_schemas.errors import RingfenceError


class Standardise(nn.Module):
    """Gives each row mean zero and variance one. A constant row becomes zeros."""

    def forward(self, rows: Tensor) -> Tensor:
        return nn.functional.layer_norm(rows, rows.shape[1:], eps=1e-8)


class Shift(nn.Module):
    """Adds a fixed row, such as the mean image."""

    offset: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("offset", torch.zeros(width))

    def forward(self, rows: Tensor) -> Tensor:
        return rows + self.offset


class Emphasis(nn.Module):
    """Appends the residual's projections on the principal axes, so errors along them weigh more."""

    axes: Tensor

    def __init__(self, width: int, axes: int) -> None:
        super().__init__()
        self.register_buffer("axes", torch.zeros(width, axes))

    def forward(self, rows: Tensor) -> Tensor:
        return torch.cat([rows, matmul(rows, self.axes)], dim=1)


class Blur(nn.Module):
    """A Gaussian blur of flattened images, as one matrix product for each axis."""

    down: Tensor
    across: Tensor

    def __init__(self, height: int, width: int, sigma: float) -> None:
        """`sigma` is the standard deviation, as a fraction of the image's height or width."""
        super().__init__()
        self.register_buffer("down", self._kernel(height, sigma))
        self.register_buffer("across", self._kernel(width, sigma).T.contiguous())

    def forward(self, rows: Tensor) -> Tensor:
        images = rows.view(-1, len(self.down), len(self.across))
        return (self.down @ (images @ self.across)).view_as(rows)

    @staticmethod
    def _kernel(side: int, sigma: float) -> Tensor:
        positions = torch.arange(side) / (sigma * side)
        weights = (-0.5 * (positions[:, None] - positions) ** 2).softmax(dim=1)
        # Tiny weights are zeroed, because they produce denormal floats, which are slow.
        return weights * (weights > 1e-6)


_CLASSES: list[type[nn.Module]] = [
    Blur,
    Emphasis,
    Shift,
    Standardise,
    nn.BatchNorm1d,
    nn.BatchNorm2d,
    nn.Conv2d,
    nn.Flatten,
    nn.LeakyReLU,
    nn.Linear,
    nn.MaxPool2d,
    nn.ReLU,
    nn.SiLU,
    nn.Sigmoid,
    nn.Softmax,
    nn.Tanh,
    nn.Unflatten,
    nn.Upsample,
]
KINDS: dict[str, Callable[..., nn.Module]] = {kind.__name__: kind for kind in _CLASSES}


class Chain(nn.Sequential):
    """An `nn.Sequential` that skips torch's hooks, which cost as much as one row's arithmetic."""

    def forward(self, input: Tensor) -> Tensor:
        for layer in self:
            input = layer.forward(input)
        return input


def build(layers: Sequence[Layer]) -> Chain:
    if unknown := {layer.kind for layer in layers} - KINDS.keys():
        raise RingfenceError(f"the model has layers that this Ringfence lacks: {sorted(unknown)}")
    return Chain(*(KINDS[each.kind](*each.arguments, **each.options) for each in layers))
