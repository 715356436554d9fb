"""The default for feature vectors.

The autoencoder learns only the core of the traffic, so bots that hide in the training rows stay
strange to it. Deep SVDD learns all of it, so rare kinds of player are not strange to both.
"""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from ringfence_core.detector.blueprint import Blueprint, layer
from ringfence_core.detector.networks import Autoencoder, DeepSVDD, Networks
from ringfence_schemas.layout import Layout
from ringfence_trainer.hypersphere import fix_centre, whiten
from ringfence_trainer.optimisation import TrainingLoop, draw
from ringfence_trainer.recipes.factors import projected_width
from ringfence_trainer.recipes.recipe import dense

HIDDEN = 96
AXES = 16
BATCH = 256
STEPS = 700
TRIM = 0.1
LANDMARKS = 500
MOST_ROWS, MOST_VALUES = 20_000, 2**22
# How far Deep SVDD's input is from the origin, in deviations along the main axis.
OFFSET = 8


@dataclass(frozen=True)
class TabularRecipe:
    projection: int | None = None
    weights = (0.55, 0.45)

    @classmethod
    def suited_to(cls, rows: Tensor) -> Self:
        return cls(projected_width(_enough_of(rows).cpu()))

    def blueprint(self, preset: str, layout: Layout) -> Blueprint:
        width, relu = self.projection or layout.width, layer("ReLU", inplace=True)
        return Blueprint(
            preset,
            layout,
            "robust",
            encoder=[*dense([width, HIDDEN, HIDDEN], relu), relu],
            decoder=dense([HIDDEN, HIDDEN, width], relu),
            residual=[layer("Emphasis", width, AXES)],
            # A slope of -1 is the absolute value: a unit responds on both sides of its plane.
            sphere=[
                layer("Shift", width),
                *dense([width, HIDDEN, HIDDEN], layer("LeakyReLU", -1.0), bias=False),
            ],
            projection=self.projection,
        )

    def train(self, networks: Networks, rows: Tensor, loop: TrainingLoop) -> None:
        assert networks.autoencoder and networks.svdd
        rows = _enough_of(rows)
        networks.scaling.fit(rows)
        x = networks.scaling(rows)
        if networks.projection:
            networks.projection.fit(x, rows)
        _train_autoencoder(networks.autoencoder, networks.project(_core(x)), loop)
        _train_svdd(networks.svdd, networks.project(x), loop)


def _enough_of(rows: Tensor) -> Tensor:
    return rows[: min(MOST_ROWS, max(MOST_VALUES // rows.shape[1], 2000))]


def _core(x: Tensor) -> Tensor:
    """Without the rows farthest from their nearest tenth, which a ring of bots cannot fill."""
    x_standard = (x / (x.std(dim=0) + 1e-6))[:, :: 1 + x.shape[1] // 1024]
    distances = torch.cdist(x_standard, x_standard[:LANDMARKS], p=1)
    reach = distances.kthvalue(max(distances.shape[1] // 10, 2), dim=1).values
    return x[reach <= reach.quantile(1 - TRIM)]


def _train_autoencoder(autoencoder: Autoencoder, x: Tensor, loop: TrainingLoop) -> None:
    autoencoder.residual[0].axes = _main_axes(x)

    def loss() -> Tensor:
        clean = draw(x, BATCH)
        return autoencoder.error(clean, autoencoder.reconstruct(_corrupt(clean))).mean()

    loop.minimise("autoencoder", autoencoder, loss, STEPS, 1e-2, decay=0.1)


def _train_svdd(svdd: DeepSVDD, x: Tensor, loop: TrainingLoop) -> None:
    _lay_planes(svdd, x)
    pair = nn.Sequential(svdd.network[:-1], nn.Linear(HIDDEN, x.shape[1]).to(x.device))

    def denoising_loss() -> Tensor:
        clean = draw(x, BATCH // 2)
        return nn.functional.mse_loss(pair(_corrupt(clean)), clean)

    loop.minimise("Deep SVDD pretraining", pair, denoising_loss, 100, 3e-3, decay=0.1)
    nn.init.eye_(svdd.network[-1].get_parameter("weight"))
    whiten(svdd, x, ridge=0.005)
    fix_centre(svdd, x)
    # Briefly: on tables, drawing the codes further in costs detection.
    loop.minimise("Deep SVDD", svdd, lambda: svdd(draw(x, BATCH // 2)).mean(), 60, 1e-4)


@torch.no_grad()
def _lay_planes(svdd: DeepSVDD, x: Tensor) -> None:
    """Start the first layer's planes through training rows, so that they bend where data is.

    With no bias, every plane passes through the origin. So the origin is moved out of the data,
    as the paper's min-max scaling does for images, in the direction that varies least.
    """
    axes = _main_axes(x)
    quietest = torch.zeros_like(x[0]).index_fill(0, x.var(dim=0).argmin(), 1)
    if x.shape[1] <= 256:
        quietest = torch.linalg.eigh(x.T.cov().view(x.shape[1], -1).cpu())[1][:, 0].to(x.device)
    offset = svdd.network[0].offset = quietest * OFFSET * axes[:, 0].norm().clamp(min=1)
    normals = (torch.randn(HIDDEN, AXES, device=x.device) * axes.norm(dim=0)) @ axes.T
    normals[: HIDDEN // 2].normal_()
    normals = nn.functional.normalize(normals)
    points = draw(x, HIDDEN) + offset
    tilts = (normals * points).sum(dim=1) / (points @ offset).clamp(min=1)
    # A few planes stay untilted, and see movement along the offset itself.
    tilts[: HIDDEN // 16] = 0
    svdd.network[1].get_parameter("weight").copy_(normals - tilts[:, None] * offset)


def _main_axes(x: Tensor) -> Tensor:
    """The principal axes as columns, each as long as the deviation along it."""
    _, sizes, axes = torch.svd_lowrank((x - x.mean(dim=0)).cpu(), min(AXES, *x.shape))
    scaled = axes * sizes / math.sqrt(len(x))
    return nn.functional.pad(scaled, (0, AXES - len(sizes))).to(x.device)


def _corrupt(x: Tensor) -> Tensor:
    """Gaussian noise on a random share of each row's features, at a scale from 0.1 to 2."""
    lots, (share, size) = torch.rand_like(x), torch.rand(2, len(x), 1, device=x.device)
    chosen = lots <= share.maximum(lots.amin(dim=1, keepdim=True))
    return torch.addcmul(x, chosen * 2 * 20**-size, torch.randn_like(x))
