"""The autoencoder and Deep SVDD. Training and serving both score with these methods."""

import torch
from torch import Tensor, nn

from ringfence_worker.detector.blueprint import Blueprint
from ringfence_worker.detector.calibration import Array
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
        """The squared error of each feature, then of any columns that `residual` adds."""
        residual: Tensor = self.residual(reconstruction - x)
        return residual.square()

    def forward(self, x: Tensor) -> Tensor:
        residual: Tensor = self.residual(self.reconstruct(x) - x)
        return _squared_length(residual) / residual.shape[1]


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
        return _squared_length(codes - self.centre)


class Networks(nn.Module):
    """All of a detector that runs on its device."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.scaling = SCALINGS[blueprint.scaling](blueprint.layout.width)
        self.autoencoder = Autoencoder(blueprint) if blueprint.decoder else None
        self.svdd = DeepSVDD(blueprint) if blueprint.sphere else None
        self.classifier = build(blueprint.classifier) if blueprint.classifier else None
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
        return self._parts(self.scaling(rows))

    def forward(self, rows: Tensor) -> Tensor:
        """The columns: the combined raw score, each of `scorers`, and the classifier if any."""
        x = self.scaling(rows)
        parts = self._parts(x)
        columns = [self.combination(parts), parts]
        if self.svdd:
            # As in the paper, a soft boundary's score is negative inside the sphere.
            parts[:, -1] -= self.svdd.radius.square()
        if self.classifier:
            columns.append(self.classifier(x).nan_to_num_())
        return torch.column_stack(columns)

    def channels(self, outputs: Array) -> list[Array]:
        """The columns of `forward` that are calibrated."""
        return [outputs[:, column] for column in ([0, -1] if self.classifier else [0])]

    def embed(self, rows: Tensor) -> Tensor:
        coder = self.autoencoder.encoder if self.autoencoder else self.svdd and self.svdd.network
        assert coder, "a model has an autoencoder or a Deep SVDD"
        codes: Tensor = coder(self.scaling(rows))
        return codes

    def blame(self, rows: Tensor) -> Tensor:
        """Two matrices: each feature's part in the score, and the value expected of it."""
        scaling = self.scaling
        if self.autoencoder:
            # Reconstructed from values in range, or an extreme one would drag the others along.
            reconstruction = self.autoencoder.reconstruct(scaling(scaling.in_range(rows)))
            errors = self.autoencoder.errors(scaling(rows), reconstruction)[:, : rows.shape[1]]
            expected = scaling.in_range(scaling.invert(reconstruction, rows))
            return torch.stack([errors, expected], dim=1)
        assert self.svdd, "a model has an autoencoder or a Deep SVDD"
        return self.blame_by_slope(self.svdd, rows)

    def blame_by_slope(self, scorer: nn.Module, rows: Tensor) -> Tensor:
        """As `blame`: how much of the score each feature's distance from typical accounts for."""
        x, typical = self.scaling(rows), self.scaling.typical.expand_as(rows)
        slopes = torch.func.grad(lambda x: scorer(x).sum())(x)
        return torch.stack([(slopes * (x - self.scaling(typical))).relu(), typical], dim=1)

    def _parts(self, x: Tensor) -> Tensor:
        parts = torch.stack([scorer(x) for scorer in self.scorers.values()], dim=1)
        # An overflow inside a network means an extreme row.
        return parts.nan_to_num_(nan=torch.finfo().max)


def _squared_length(rows: Tensor) -> Tensor:
    # One pass over the rows, where squaring and summing would take two.
    length: Tensor = torch.linalg.vector_norm(rows, dim=1)
    return length.square()
