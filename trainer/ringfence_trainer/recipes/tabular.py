"""The default recipe for feature vectors.

The autoencoder trains without the outlying rows, so it does not learn anomalies that are hidden in
the training data. Deep SVDD trains on all rows, so rare normal rows do not score high on both.
"""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from ringfence_core.detector.blueprint import Blueprint, layer
from ringfence_core.detector.networks import Autoencoder, DeepSVDD, Networks
from ringfence_schemas.layout import Layout
from ringfence_trainer.hypersphere import set_centre, whiten
from ringfence_trainer.optimisation import TrainingLoop, draw
from ringfence_trainer.recipes.factors import projected_width
from ringfence_trainer.recipes.recipe import dense

# Wider hidden layers fit more complex data, but slow down training and scoring.
HIDDEN_WIDTH = 96
# Errors along this many axes get extra weight. More axes cover more of the data's structure, but
# add work for every row scored.
PRINCIPAL_AXES = 16
# Larger batches give less noisy gradients and slower steps.
BATCH_SIZE = 256
# More steps fit the training rows more closely, and take longer.
AUTOENCODER_STEPS = 700
# The autoencoder does not see this outermost fraction of the rows. A larger value resists more
# hidden anomalies, but spends more of the alert budget on legitimate extremes.
TRIM_FRACTION = 0.1
# Outliers are found by their distances to this many rows. More give a steadier, slower estimate.
LANDMARKS = 500
# A larger training sample covers more kinds of normal row, but takes more time and memory.
MAX_ROWS, MAX_VALUES = 20_000, 2**22
# How far Deep SVDD's input is moved from the origin, in standard deviations of the first principal
# axis. A larger offset lets weights act more like biases, which also makes collapse easier.
ORIGIN_OFFSET = 8


@dataclass(frozen=True)
class TabularRecipe:
    projection: int | None = None
    # More weight on the autoencoder resists hidden anomalies, but penalises rare normal rows.
    weights = (0.55, 0.45)

    @classmethod
    def suited_to(cls, rows: Tensor) -> Self:
        return cls(projected_width(_limit_rows(rows).cpu()))

    def blueprint(self, preset: str, layout: Layout) -> Blueprint:
        width, relu = self.projection or layout.width, layer("ReLU", inplace=True)
        return Blueprint(
            preset,
            layout,
            "robust",
            encoder=[*dense([width, HIDDEN_WIDTH, HIDDEN_WIDTH], relu), relu],
            decoder=dense([HIDDEN_WIDTH, HIDDEN_WIDTH, width], relu),
            residual=[layer("Emphasis", width, PRINCIPAL_AXES)],
            # A slope of -1 gives the absolute value, so a unit responds on both sides of zero.
            sphere=[
                layer("Shift", width),
                *dense([width, HIDDEN_WIDTH, HIDDEN_WIDTH], layer("LeakyReLU", -1.0), bias=False),
            ],
            projection=self.projection,
        )

    def train(self, networks: Networks, rows: Tensor, loop: TrainingLoop) -> None:
        assert networks.autoencoder and networks.svdd
        rows = _limit_rows(rows)
        networks.scaling.fit(rows)
        x = networks.scaling(rows)
        if networks.projection:
            networks.projection.fit(x, rows)
        _train_autoencoder(networks.autoencoder, networks.project(_without_outliers(x)), loop)
        _train_svdd(networks.svdd, networks.project(x), loop)


def _limit_rows(rows: Tensor) -> Tensor:
    return rows[: min(MAX_ROWS, max(MAX_VALUES // rows.shape[1], 2000))]


def _without_outliers(x: Tensor) -> Tensor:
    """Drop the rows with the largest k-nearest-neighbour distance, for k a tenth of the landmarks.

    With so large a k, even a row in a tight cluster of anomalies has its k-th neighbour outside
    that cluster.
    """
    x_standard = (x / (x.std(dim=0) + 1e-6))[:, :: 1 + x.shape[1] // 1024]
    distances = torch.cdist(x_standard, x_standard[:LANDMARKS], p=1)
    radius = _kth_smallest(distances, max(distances.shape[1] // 10, 2))
    return x[radius <= radius.quantile(1 - TRIM_FRACTION)]


def _kth_smallest(rows: Tensor, k: int) -> Tensor:
    """May reorder each row. On a CPU, NumPy selects several times as fast as torch."""
    if not rows.is_cpu:
        return rows.kthvalue(k, dim=1).values
    rows.numpy().partition(k - 1, axis=1)
    return rows[:, k - 1]


def _train_autoencoder(autoencoder: Autoencoder, x: Tensor, loop: TrainingLoop) -> None:
    autoencoder.residual[0].axes = _principal_axes(x)

    def loss() -> Tensor:
        clean = draw(x, BATCH_SIZE)
        return autoencoder.error(clean, autoencoder.reconstruct(_corrupt(clean))).mean()

    loop.minimise("autoencoder", autoencoder, loss, AUTOENCODER_STEPS, 1e-2, decay=0.1)


def _train_svdd(svdd: DeepSVDD, x: Tensor, loop: TrainingLoop) -> None:
    _initialise_first_layer(svdd, x)
    pretrainer = nn.Sequential(svdd.network[:-1], nn.Linear(HIDDEN_WIDTH, x.shape[1]).to(x.device))

    def denoising_loss() -> Tensor:
        clean = draw(x, BATCH_SIZE // 2)
        return nn.functional.mse_loss(pretrainer(_corrupt(clean)), clean)

    loop.minimise("Deep SVDD pretraining", pretrainer, denoising_loss, 100, 3e-3, decay=0.1)
    nn.init.eye_(svdd.network[-1].get_parameter("weight"))
    whiten(svdd, x, ridge=0.005)
    set_centre(svdd, x)
    # This stage is short, because pulling the codes in further makes detection worse on tables.
    loop.minimise("Deep SVDD", svdd, lambda: svdd(draw(x, BATCH_SIZE // 2)).mean(), 60, 1e-4)


@torch.no_grad()
def _initialise_first_layer(svdd: DeepSVDD, x: Tensor) -> None:
    """Put each unit's hyperplane through a training row, so its activation bends within the data.

    Without biases, every hyperplane passes through the origin. The data is therefore shifted away
    from the origin, along its direction of least variance. The paper's min-max scaling has the same
    effect on images.
    """
    axes = _principal_axes(x)
    direction = torch.zeros_like(x[0]).index_fill(0, x.var(dim=0).argmin(), 1)
    if x.shape[1] <= 256:
        direction = torch.linalg.eigh(x.T.cov().view(x.shape[1], -1).cpu())[1][:, 0].to(x.device)
    offset = svdd.network[0].offset = direction * ORIGIN_OFFSET * axes[:, 0].norm().clamp(min=1)
    coefficients = torch.randn(HIDDEN_WIDTH, PRINCIPAL_AXES, device=x.device) * axes.norm(dim=0)
    normals = coefficients @ axes.T
    normals[: HIDDEN_WIDTH // 2].normal_()
    normals = nn.functional.normalize(normals)
    points = draw(x, HIDDEN_WIDTH) + offset
    tilts = (normals * points).sum(dim=1) / (points @ offset).clamp(min=1)
    # A few hyperplanes are not tilted towards a row, so they detect movement along the offset.
    tilts[: HIDDEN_WIDTH // 16] = 0
    svdd.network[1].get_parameter("weight").copy_(normals - tilts[:, None] * offset)


def _principal_axes(x: Tensor) -> Tensor:
    """Return the axes as columns, each scaled by the standard deviation along it."""
    _, sizes, axes = torch.svd_lowrank((x - x.mean(dim=0)).cpu(), min(PRINCIPAL_AXES, *x.shape))
    scaled = axes * sizes / math.sqrt(len(x))
    return nn.functional.pad(scaled, (0, PRINCIPAL_AXES - len(sizes))).to(x.device)


def _corrupt(x: Tensor) -> Tensor:
    """Add Gaussian noise to a random subset of each row's features, at a scale from 0.1 to 2."""
    draws, (share, size) = torch.rand_like(x), torch.rand(2, len(x), 1, device=x.device)
    chosen = draws <= share.maximum(draws.amin(dim=1, keepdim=True))
    return torch.addcmul(x, chosen * 2 * 20**-size, torch.randn_like(x))
