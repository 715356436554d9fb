"""The autoencoder and Deep SVDD. Training and serving both score with these methods."""

import torch
from torch import Tensor, nn

from ringfence_core.detector.blueprint import Blueprint
from ringfence_core.detector.calibration import Array
from ringfence_core.detector.combination import Combination
from ringfence_core.detector.layers import build
from ringfence_core.detector.projection import Projection, squared_length
from ringfence_core.detector.scaling import SCALINGS
from ringfence_schemas.batch import FLOAT32_MAX


class Autoencoder(nn.Module):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.encoder = build(blueprint.encoder)
        self.decoder = build(blueprint.decoder)
        self.residual = build(blueprint.residual)

    def reconstruct(self, x: Tensor) -> Tensor:
        return self.decoder.forward(self.encoder.forward(x))

    def error(self, x: Tensor, reconstruction: Tensor) -> Tensor:
        """Each row's mean squared error."""
        residual = self.residual.forward(reconstruction - x)
        return squared_length(residual) / residual.shape[1]

    def forward(self, x: Tensor) -> Tensor:
        return self.error(x, self.reconstruct(x))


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
        return squared_length(self.network.forward(x) - self.centre)


class Networks(nn.Module):
    """All of a model that runs on its device.

    Modules are called through `forward`. For one row, torch's hooks cost as much as the arithmetic.
    """

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        width, projected = blueprint.layout.width, blueprint.projection
        self.scaling = SCALINGS[blueprint.scaling](width)
        self.projection = Projection(width, projected) if projected else None
        self.autoencoder = Autoencoder(blueprint) if blueprint.decoder else None
        self.svdd = DeepSVDD(blueprint) if blueprint.sphere else None
        self.classifier = build(blueprint.classifier) if blueprint.classifier else None
        self._scorers = [scorer for scorer in (self.autoencoder, self.svdd) if scorer]
        self.combination = Combination(len(self._scorers))

    @property
    def device(self) -> torch.device:
        return self.scaling.typical.device

    def scaled(self, rows: Tensor) -> Tensor:
        x: Tensor = self.scaling.forward(rows)
        if self.projection:
            self.projection.fill(x, rows)
        return x

    def project(self, x: Tensor) -> Tensor:
        """Scaled rows, as the autoencoder and Deep SVDD read them."""
        return self.projection.forward(x) if self.projection else x

    def parts(self, rows: Tensor) -> Tensor:
        """A column of scores from the autoencoder, and one from Deep SVDD, where there is each."""
        return self._parts(self.scaled(rows))

    def forward(self, rows: Tensor) -> Tensor:
        """The columns: the combined raw score, the `parts`, and the classifier's if any."""
        x = self.scaled(rows)
        parts = self._parts(x)
        columns = [self.combination.forward(parts), parts]
        if self.classifier:
            columns.append(self.classifier.forward(x).nan_to_num_())
        return torch.cat(columns, dim=1)

    def channels(self, outputs: Array) -> list[Array]:
        """The columns of `forward` that are calibrated."""
        return [outputs[:, 0], outputs[:, -1]] if self.classifier else [outputs[:, 0]]

    def embed(self, rows: Tensor) -> Tensor:
        coder = self.autoencoder.encoder if self.autoencoder else self.svdd and self.svdd.network
        assert coder, "a model has an autoencoder or a Deep SVDD"
        return coder.forward(self.project(self.scaled(rows)))

    def blame(self, rows: Tensor) -> Tensor:
        """Two matrices: each feature's part in the score, and the value expected of it."""
        if not self.autoencoder:
            return self.blame_by_slope(self._scorers[0], rows)
        scaling = self.scaling
        # Reconstructed from values in range, or an extreme one would drag the others along.
        tame = rows.clamp(scaling.lowest, scaling.highest)
        normal = self.autoencoder.reconstruct(self.project(self.scaled(tame)))
        normal = self.projection.invert(normal) if self.projection else normal
        errors = (normal - self.scaled(rows)).square()
        return torch.stack([errors, scaling.in_range(scaling.invert(normal, rows))], dim=1)

    def blame_by_slope(self, scorer: nn.Module, rows: Tensor) -> Tensor:
        """As `blame`: how much of the score each feature's distance from typical accounts for."""
        x, typical = self.scaled(rows), self.scaling.typical.expand_as(rows)
        with torch.inference_mode(False):
            slopes = torch.func.grad(lambda x: scorer(x).sum())(x.clone())
        return torch.stack([(slopes * (x - self.scaling(typical))).relu(), typical], dim=1)

    def _parts(self, x: Tensor) -> Tensor:
        x = self.project(x)
        # Transposed, so that each column lies in one piece, and what follows is vectorised.
        parts = torch.stack([scorer.forward(x) for scorer in self._scorers]).t()
        # An overflow inside a network means an extreme row.
        return parts.nan_to_num_(nan=FLOAT32_MAX)
