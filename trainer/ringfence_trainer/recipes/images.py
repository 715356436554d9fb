"""The default recipe for images.

The autoencoder learns to fill in masked patches. Deep SVDD learns to map normal images near its
centre, and spliced images far from it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from ringfence_core.detector.blueprint import Blueprint, Shape, layer
from ringfence_core.detector.layers import Standardise, build
from ringfence_core.detector.networks import Networks
from ringfence_schemas.layout import Layout
from ringfence_trainer.hypersphere import set_centre, whiten
from ringfence_trainer.optimisation import TrainingLoop, draw, trimmed_mean
from ringfence_trainer.recipes.recipe import dense

# Wider hidden layers fit more varied images, but slow down training and scoring.
HIDDEN_WIDTH = 192
SVDD_HIDDEN_WIDTH = 128
# A wider code reconstructs more detail, but reconstructs anomalies better too.
CODE_WIDTH = 32
# Larger batches give less noisy gradients and slower steps.
BATCH_SIZE = 128
# A higher rate learns more in the few steps given, but risks divergence.
LEARNING_RATE = 2e-3
# The loss ignores this worst-fitted fraction of each batch. A larger value resists more anomalies
# in the training images, but learns fewer of the rare normal ones.
TRIM_FRACTION = 0.05
# The blur's width, as a fraction of the image's side. More blur forgives larger shifts, but hides
# fine defects.
BLUR_SIGMA = 1 / 28
# Masks are generated once and then sampled. More masks give more variety and take more memory.
MASK_COUNT = 2048

standardise = Standardise()


@dataclass(frozen=True)
class ImageRecipe:
    shape: Shape
    # The autoencoder is the stronger detector on images. More weight on it would leave Deep SVDD
    # too little to flag the anomalies that the autoencoder reconstructs well.
    weights = (0.85, 0.15)

    def blueprint(self, preset: str, layout: Layout) -> Blueprint:
        pixels, shift = layout.width, layer("Shift", layout.width)
        return Blueprint(
            preset,
            layout,
            "standard-image",
            self.shape,
            encoder=[shift, *dense([pixels, HIDDEN_WIDTH, CODE_WIDTH], layer("SiLU"))],
            # A standardised output cannot be blank, so a blank image gets a large error.
            decoder=[
                *dense([CODE_WIDTH, HIDDEN_WIDTH, pixels], layer("SiLU")),
                shift,
                layer("Standardise"),
            ],
            # Blurring the error forgives a stroke that is misplaced by a pixel.
            residual=[layer("Blur", *self.shape[1:], BLUR_SIGMA)],
            sphere=dense(
                [pixels, SVDD_HIDDEN_WIDTH, CODE_WIDTH], layer("LeakyReLU", 0.1), bias=False
            ),
        )

    def train(self, networks: Networks, rows: Tensor, loop: TrainingLoop) -> None:
        autoencoder, svdd = networks.autoencoder, networks.svdd
        assert autoencoder and svdd
        networks.scaling.fit(rows)
        x = standardise(networks.scaling(rows))
        autoencoder.encoder[0].offset = -x.mean(dim=0)
        autoencoder.decoder[-2].offset = x.mean(dim=0)
        fine_masks = self._patch_masks(7).to(x.device)
        coarse_masks = autoencoder.residual(self._patch_masks(4).to(x.device))

        def inpainting_loss(network: Callable[[Tensor], Tensor]) -> Callable[[], Tensor]:
            def loss() -> Tensor:
                clean = draw(x, BATCH_SIZE)
                filled = network(standardise(clean * draw(fine_masks, BATCH_SIZE)))
                return trimmed_mean((filled - clean).square().mean(dim=1), TRIM_FRACTION)

            return loss

        def svdd_loss() -> Tensor:
            repulsion: Tensor = 1 / (svdd(self._splice(x, coarse_masks)) / CODE_WIDTH + 1e-3)
            attraction = trimmed_mean(svdd(draw(x, BATCH_SIZE)) / CODE_WIDTH, TRIM_FRACTION)
            return attraction + repulsion.mean()

        # In each stage, more steps fit the images more closely and lengthen training.
        loop.minimise(
            "autoencoder",
            autoencoder,
            inpainting_loss(autoencoder.reconstruct),
            1000,
            LEARNING_RATE,
        )
        decoder = build(dense([CODE_WIDTH, SVDD_HIDDEN_WIDTH, x.shape[1]], layer("SiLU")))
        pretrainer = nn.Sequential(svdd.network, decoder).to(x.device)
        loop.minimise(
            "Deep SVDD pretraining", pretrainer, inpainting_loss(pretrainer), 300, LEARNING_RATE
        )
        whiten(svdd, x, ridge=1e-3)
        set_centre(svdd, x)
        loop.minimise("Deep SVDD", svdd, svdd_loss, 400, LEARNING_RATE)

    def _patch_masks(self, cells: int) -> Tensor:
        """Each mask zeroes up to about 60% of the patches in a shifted `cells` x `cells` grid."""
        channels, *sides = self.shape
        keep = torch.rand(MASK_COUNT, cells + 1, cells + 1) > 0.6 * torch.rand(MASK_COUNT, 1, 1)
        down, across = (
            (torch.arange(side) * cells + torch.randint(side, (MASK_COUNT, 1))) // side
            for side in sides
        )
        masks = keep[torch.arange(MASK_COUNT)[:, None, None], down[:, :, None], across[:, None, :]]
        return masks.flatten(1).repeat(1, channels).float()

    def _splice(self, x: Tensor, masks: Tensor) -> Tensor:
        """Make synthetic anomalies by pasting patches of warped images into other images."""
        donors = draw(x, BATCH_SIZE).view(-1, *self.shape)
        warps = (torch.eye(2, 3) + 0.2 * torch.randn(BATCH_SIZE, 2, 3)).to(x.device)
        grid = functional.affine_grid(warps, list(donors.shape), align_corners=False)
        donors = functional.grid_sample(donors, grid, padding_mode="border", align_corners=False)
        spliced: Tensor = standardise(
            donors.flatten(1).lerp(draw(x, BATCH_SIZE), draw(masks, BATCH_SIZE))
        )
        return spliced
