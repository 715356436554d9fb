"""The autoencoder and Deep SVDD, with the scoring code that training and serving share."""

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
    """The soft boundary's radius. It stays zero under the one-class objective."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.network = build(blueprint.sphere)
        last = next(layer for layer in reversed(self.network) if isinstance(layer, nn.Linear))
        self.register_buffer("centre", torch.zeros(last.out_features))
        self.register_buffer("radius", torch.zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        """Each row's squared distance from the centre."""
        return squared_length(self.network.forward(x) - self.centre)


class Networks(nn.Module):
    """The parts of a model that run in torch.

    Here and in the recipes, `rows` are in the user's units and `x` is scaled. Submodules are called
    through `forward` to skip torch's hooks, which cost as much as one row's arithmetic.
    """

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        width, projected = blueprint.layout.width, blueprint.projection
        self.scaling = SCALINGS[blueprint.scaling](width)
        self.scaling.numbers = blueprint.layout.numbers
        self.projection = Projection(width, projected) if projected else None
        self.autoencoder = Autoencoder(blueprint) if blueprint.decoder else None
        self.svdd = DeepSVDD(blueprint) if blueprint.sphere else None
        self.classifier = build(blueprint.classifier) if blueprint.classifier else None
        self.day_offset = build(blueprint.day_offset) if blueprint.day_offset else None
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
        """Turn scaled rows into the input of the autoencoder and Deep SVDD."""
        return self.projection.forward(x) if self.projection else x

    def raw_scores(self, rows: Tensor) -> Tensor:
        """One column of raw scores for each network present: the autoencoder, then Deep SVDD."""
        return self._raw_scores(self.project(self.scaled(rows)))

    def forward(self, rows: Tensor) -> Tensor:
        """The columns are the combined raw score, the `raw_scores`, and any classifier's score."""
        x = self.scaled(rows)
        projected = self.project(x)
        raw_scores = self._raw_scores(projected)
        channels = [self.combination.forward(raw_scores)]
        if self.classifier:
            channels.append(self.classifier.forward(x).nan_to_num_())
        if self.day_offset:
            offsets = torch.split(self.day_offset.forward(projected).nan_to_num_(), 1, dim=1)
            channels = [channel - each for channel, each in zip(channels, offsets, strict=True)]
        return torch.cat([channels[0], raw_scores, *channels[1:]], dim=1)

    def channels(self, outputs: Array) -> list[Array]:
        """Pick the columns to calibrate: the combined score, and any classifier's score."""
        return [outputs[:, 0], outputs[:, -1]] if self.classifier else [outputs[:, 0]]

    def embed(self, rows: Tensor) -> Tensor:
        encoder = self.autoencoder.encoder if self.autoencoder else self.svdd and self.svdd.network
        assert encoder, "a model has an autoencoder or a Deep SVDD"
        return encoder.forward(self.project(self.scaled(rows)))

    def attribute(self, rows: Tensor) -> Tensor:
        """Attribute each row's score to its features.

        The result has shape (rows, 2, features): the contributions, then the expected values.
        """
        if not self.autoencoder:
            return self.attribute_by_gradient(self._scorers[0], rows)
        scaling = self.scaling
        # Clamp first, or one extreme value would distort the reconstruction of the other features.
        clamped = rows.clamp(scaling.lowest, scaling.highest)
        normal = self.autoencoder.reconstruct(self.project(self.scaled(clamped)))
        normal = self.projection.invert(normal) if self.projection else normal
        errors = (normal - self.scaled(rows)).square()
        return torch.stack([errors, scaling.in_range(scaling.invert(normal, rows))], dim=1)

    def attribute_by_gradient(self, scorer: nn.Module, rows: Tensor) -> Tensor:
        """Like `attribute`, but by the gradient times the distance from the median."""
        x, typical = self.scaled(rows), self.scaling.typical.expand_as(rows)
        with torch.inference_mode(False):
            gradients = torch.func.grad(lambda x: scorer(x).sum())(x.clone())
        return torch.stack([(gradients * (x - self.scaling(typical))).relu(), typical], dim=1)

    def _raw_scores(self, x: Tensor) -> Tensor:
        # Stacking and then transposing keeps each column contiguous, so later steps are vectorised.
        parts = torch.stack([scorer.forward(x) for scorer in self._scorers]).t()
        # NaN means that a network overflowed, so the row is extreme and gets the highest score.
        return parts.nan_to_num_(nan=FLOAT32_MAX)
