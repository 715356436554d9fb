"""The default for feature vectors."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ringfence_schemas.layout import Layout
from ringfence_trainer.descent import Descent, draw, trimmed_mean
from ringfence_trainer.recipes.recipe import dense
from ringfence_trainer.sphere import fix_centre, whiten
from ringfence_worker.detector.blueprint import Blueprint, layer
from ringfence_worker.detector.layers import build
from ringfence_worker.detector.networks import Networks

BATCH = 256
TRIM = 0.1


@dataclass(frozen=True)
class TabularRecipe:
    weights = (0.7, 0.3)

    def blueprint(self, preset: str, layout: Layout) -> Blueprint:
        width, relu = layout.width, layer("ReLU")
        return Blueprint(
            preset,
            layout,
            "robust",
            encoder=dense([width, 128, 96], relu),
            decoder=[relu, *dense([96, 96, width], relu)],
            sphere=dense([width, 64, 32], layer("LeakyReLU", 0.1), bias=False),
        )

    def train(self, networks: Networks, rows: Tensor, descent: Descent) -> None:
        autoencoder, svdd = networks.autoencoder, networks.svdd
        assert autoencoder and svdd
        networks.scaling.fit(rows)
        x = networks.scaling(rows)

        def denoising_loss(network: nn.Module) -> Tensor:
            clean = draw(x, BATCH)
            return trimmed_mean((network(corrupt(clean)) - clean).square().mean(dim=1), TRIM)

        denoiser = nn.Sequential(autoencoder.encoder, autoencoder.decoder)
        descent.minimise("autoencoder", denoiser, lambda: denoising_loss(denoiser), 1000, 5e-3)
        pair = nn.Sequential(svdd.network, build(dense([32, 64, x.shape[1]], layer("ReLU")))).to(
            x.device
        )
        descent.minimise("Deep SVDD pretraining", pair, lambda: denoising_loss(pair), 200, 5e-3)
        whiten(svdd, x, ridge=0.01)
        fix_centre(svdd, x)
        descent.minimise(
            "Deep SVDD", svdd, lambda: trimmed_mean(svdd(draw(x, BATCH)), TRIM), 50, 1e-4
        )


def corrupt(x: Tensor) -> Tensor:
    """Gaussian noise on a random share of each row's features, at a log-uniform scale."""
    per_row = x[:, :1]
    chosen = torch.rand_like(x) < torch.rand_like(per_row)
    scale = torch.empty_like(per_row).uniform_(math.log(0.1), math.log(2)).exp()
    return x + chosen * scale * torch.randn_like(x)
