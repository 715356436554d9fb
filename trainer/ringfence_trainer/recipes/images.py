"""The default for images: fill in masked patches, and keep spliced images out of the sphere."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from ringfence_core.detector.blueprint import Blueprint, Shape, layer
from ringfence_core.detector.layers import Standardise, build
from ringfence_core.detector.networks import Networks
from ringfence_schemas.layout import Layout
from ringfence_trainer.hypersphere import fix_centre, whiten
from ringfence_trainer.optimisation import TrainingLoop, draw, trimmed_mean
from ringfence_trainer.recipes.recipe import dense

HIDDEN = 192
SPHERE_HIDDEN = 128
CODE = 32
BATCH = 128
RATE = 2e-3
TRIM = 0.05
BLUR = 1 / 28
MASKS = 2048

standardise = Standardise()


@dataclass(frozen=True)
class ImageRecipe:
    shape: Shape
    weights = (0.85, 0.15)

    def blueprint(self, preset: str, layout: Layout) -> Blueprint:
        pixels, shift = layout.width, layer("Shift", layout.width)
        return Blueprint(
            preset,
            layout,
            "standard-image",
            self.shape,
            encoder=[shift, *dense([pixels, HIDDEN, CODE], layer("SiLU"))],
            # A standardised output is what makes a blank image's error large.
            decoder=[*dense([CODE, HIDDEN, pixels], layer("SiLU")), shift, layer("Standardise")],
            # Blurring forgives a stroke that is out by a pixel.
            residual=[layer("Blur", *self.shape[1:], BLUR)],
            sphere=dense([pixels, SPHERE_HIDDEN, CODE], layer("LeakyReLU", 0.1), bias=False),
        )

    def train(self, networks: Networks, rows: Tensor, loop: TrainingLoop) -> None:
        autoencoder, svdd = networks.autoencoder, networks.svdd
        assert autoencoder and svdd
        networks.scaling.fit(rows)
        x = standardise(networks.scaling(rows))
        autoencoder.encoder[0].offset = -x.mean(dim=0)
        autoencoder.decoder[-2].offset = x.mean(dim=0)
        fine = self._patch_masks(7).to(x.device)
        coarse = autoencoder.residual(self._patch_masks(4).to(x.device))

        def filling_loss(network: Callable[[Tensor], Tensor]) -> Callable[[], Tensor]:
            def loss() -> Tensor:
                clean = draw(x, BATCH)
                filled = network(standardise(clean * draw(fine, BATCH)))
                return trimmed_mean((filled - clean).square().mean(dim=1), TRIM)

            return loss

        def sphere_loss() -> Tensor:
            push: Tensor = 1 / (svdd(self._splice(x, coarse)) / CODE + 1e-3)
            return trimmed_mean(svdd(draw(x, BATCH)) / CODE, TRIM) + push.mean()

        loop.minimise("autoencoder", autoencoder, filling_loss(autoencoder.reconstruct), 1000, RATE)
        decoder = build(dense([CODE, SPHERE_HIDDEN, x.shape[1]], layer("SiLU")))
        pretrainer = nn.Sequential(svdd.network, decoder).to(x.device)
        loop.minimise("Deep SVDD pretraining", pretrainer, filling_loss(pretrainer), 300, RATE)
        whiten(svdd, x, ridge=1e-3)
        fix_centre(svdd, x)
        loop.minimise("Deep SVDD", svdd, sphere_loss, 400, RATE)

    def _patch_masks(self, cells: int) -> Tensor:
        """Masks that zero up to 60% of a randomly offset grid of cells x cells patches."""
        channels, *sides = self.shape
        keep = torch.rand(MASKS, cells + 1, cells + 1) > 0.6 * torch.rand(MASKS, 1, 1)
        down, across = (
            (torch.arange(side) * cells + torch.randint(side, (MASKS, 1))) // side for side in sides
        )
        masks = keep[torch.arange(MASKS)[:, None, None], down[:, :, None], across[:, None, :]]
        return masks.flatten(1).repeat(1, channels).float()

    def _splice(self, x: Tensor, masks: Tensor) -> Tensor:
        """Made-up anomalies: images with patches from other, warped images."""
        donors = draw(x, BATCH).view(-1, *self.shape)
        warps = (torch.eye(2, 3) + 0.2 * torch.randn(BATCH, 2, 3)).to(x.device)
        grid = functional.affine_grid(warps, list(donors.shape), align_corners=False)
        donors = functional.grid_sample(donors, grid, padding_mode="border", align_corners=False)
        spliced: Tensor = standardise(donors.flatten(1).lerp(draw(x, BATCH), draw(masks, BATCH)))
        return spliced
