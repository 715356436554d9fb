"""The autoencoder and Deep SVDD. Training and serving both score with these methods."""

import torch
from torch import Tensor, nn

from ringfence_worker.detector.blueprint import Blueprint
from ringfence_worker.detector.combination import Combination
from ringfence_worker.detector.layers import build
from ringfence_worker.detector.scaling import SCALINGS


class Autoencoder(nn.Module):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.encoder = build(blueprint.encoder)
        self.decoder = build(blueprint.decoder)
        self.residual = build(blueprint.residual)

    def reconstruct(self, x: Tensor) -> Tensor:
        reconstruction: Tensor = self.decoder(self.encoder(x))
        return reconstruction

    def errors(self, x: Tensor, reconstruction: Tensor) -> Tensor:
        """The squared error of each feature."""
        residual: Tensor = self.residual(reconstruction - x)
        return residual.square()

    def forward(self, x: Tensor) -> Tensor:
        return self.errors(x, self.reconstruct(x)).mean(dim=1)


class DeepSVDD(nn.Module):
    centre: Tensor
    radius: Tensor
    """Zero for the one-class objective."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.network = build(blueprint.sphere)
        last = next(layer for layer in reversed(self.network) if isinstance(layer, nn.Linear))
        self.register_buffer("centre", torch.zeros(last.out_features))
        self.register_buffer("radius", torch.zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        """The squared distance from the centre."""
        codes: Tensor = self.network(x)
        return (codes - self.centre).square().sum(dim=1)


class Networks(nn.Module):
    """All of a detector that runs on its device."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.scaling = SCALINGS[blueprint.scaling](blueprint.layout.width)
        self.autoencoder = Autoencoder(blueprint) if blueprint.decoder else None
        self.svdd = DeepSVDD(blueprint) if blueprint.sphere else None
        self.combination = Combination(len(self.scorers))

    @property
    def device(self) -> torch.device:
        return self.scaling.typical.device

    @property
    def scorers(self) -> dict[str, nn.Module]:
        present = {"autoencoder": self.autoencoder, "svdd": self.svdd}
        return {name: scorer for name, scorer in present.items() if scorer}

    def parts(self, rows: Tensor) -> Tensor:
        """A column of scores for each of `scorers`."""
        x = self.scaling(rows)
        return torch.stack([scorer(x) for scorer in self.scorers.values()], dim=1)

    def forward(self, rows: Tensor) -> Tensor:
        """The combined raw score, then a column for each of `scorers`."""
        # An overflow inside a network means an extreme row.
        parts = self.parts(rows).nan_to_num_(nan=torch.finfo().max)
        combined = self.combination(parts)
        if self.svdd:
            # As in the paper, a soft boundary's score is negative inside the sphere.
            parts[:, -1] -= self.svdd.radius.square()
        return torch.column_stack([combined, parts])

    def embed(self, rows: Tensor) -> Tensor:
        coder = self.autoencoder.encoder if self.autoencoder else self.svdd and self.svdd.network
        assert coder, "a model has an autoencoder or a Deep SVDD"
        codes: Tensor = coder(self.scaling(rows))
        return codes

    def blame(self, rows: Tensor) -> Tensor:
        """Two matrices: each feature's part in the score, and the value expected of it."""
        x = self.scaling(rows)
        if self.autoencoder:
            reconstruction = self.autoencoder.reconstruct(x)
            errors = self.autoencoder.errors(x, reconstruction)
            return torch.stack([errors, self.scaling.invert(reconstruction, rows)], dim=1)
        assert self.svdd, "a model has an autoencoder or a Deep SVDD"
        typical = self.scaling.typical.expand_as(rows)
        slopes = torch.func.grad(lambda x: self.svdd(x).sum())(x)  # type: ignore[misc]
        return torch.stack([(slopes * (x - self.scaling(typical))).abs(), typical], dim=1)
