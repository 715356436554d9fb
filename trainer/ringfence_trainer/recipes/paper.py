"""Recipes for Deep SVDD and its convolutional autoencoder, as in Ruff et al., ICML 2018."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from ringfence_core.detector.blueprint import Blueprint, Layer, ScalingName, Shape, layer
from ringfence_core.detector.layers import build
from ringfence_core.detector.networks import DeepSVDD, Networks
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Layout
from ringfence_trainer.adam import Adam
from ringfence_trainer.hypersphere import set_centre
from ringfence_trainer.optimisation import TrainingLoop, take_step
from ringfence_trainer.recipes.recipe import dense

BATCH_SIZE = 200
WEIGHT_DECAY = 1e-6
LEAKY_RELU = layer("LeakyReLU", 0.1)


@dataclass(frozen=True)
class Schedule:
    """Adam runs at `rate` for the first `fast_share` of the epochs, then at a tenth of `rate`."""

    epochs: int
    rate: float = 1e-4
    fast_share: float = 0.6

    def batches(
        self, stage: str, module: nn.Module, x: Tensor, loop: TrainingLoop
    ) -> Iterator[tuple[int, Tensor, Adam]]:
        optimiser = Adam(module, self.rate, WEIGHT_DECAY)
        module.train()
        for epoch, batch in loop.epochs(stage, x, self.epochs, BATCH_SIZE):
            slowed = epoch >= self.fast_share * self.epochs
            optimiser.rate = self.rate / (10 if slowed else 1)
            yield epoch, batch, optimiser
        module.eval()


@dataclass(frozen=True)
class ConvAutoencoder:
    shape: Shape | None
    schedule: Schedule = Schedule(25, rate=1e-3)
    weights = (1.0,)

    def blueprint(self, preset: str, layout: Layout) -> Blueprint:
        if not self.shape:
            raise RingfenceError(f"the preset {preset} is for images: give their shape")
        encoder, decoder = architecture(layout.width, self.shape)
        return Blueprint(preset, layout, "contrast", self.shape, encoder, decoder)

    def train(self, networks: Networks, rows: Tensor, loop: TrainingLoop) -> None:
        assert networks.autoencoder
        networks.scaling.fit(rows)
        autoencoder = nn.Sequential(networks.autoencoder.encoder, networks.autoencoder.decoder)
        _train_autoencoder("autoencoder", autoencoder, networks.scaling(rows), self.schedule, loop)


@dataclass(frozen=True)
class PaperSVDD:
    """Deep SVDD alone, with a convolutional network for images and a dense one for other rows."""

    shape: Shape | None
    objective: Literal["one-class", "soft-boundary"]
    nu: float = 0.1
    """The fraction of training rows that the soft boundary leaves outside."""
    warm_up_share: float = 0.3
    """The soft boundary's radius stays at zero for this fraction of the epochs."""
    pretraining: Schedule = ConvAutoencoder.schedule
    schedule: Schedule = Schedule(60, fast_share=0.8)
    weights = (1.0,)

    def blueprint(self, preset: str, layout: Layout) -> Blueprint:
        encoder, _ = architecture(layout.width, self.shape)
        scaling: ScalingName = "contrast" if self.shape else "robust"
        return Blueprint(preset, layout, scaling, self.shape, sphere=encoder)

    def train(self, networks: Networks, rows: Tensor, loop: TrainingLoop) -> None:
        svdd = networks.svdd
        assert svdd
        networks.scaling.fit(rows)
        x = networks.scaling(rows)
        self.pretrain(svdd, x, loop)
        set_centre(svdd, x)
        self.contract(svdd, x, loop)

    def pretrain(self, svdd: DeepSVDD, x: Tensor, loop: TrainingLoop) -> None:
        """Train the network as the encoder of an autoencoder."""
        _, decoder = architecture(x.shape[1], self.shape)
        autoencoder = nn.Sequential(svdd.network, build(decoder).to(x.device))
        _train_autoencoder("Deep SVDD pretraining", autoencoder, x, self.pretraining, loop)

    def contract(self, svdd: DeepSVDD, x: Tensor, loop: TrainingLoop) -> None:
        """Minimise the Deep SVDD objective, which pulls the codes towards the fixed centre."""
        soft = self.objective == "soft-boundary"
        for epoch, batch, optimiser in self.schedule.batches("Deep SVDD", svdd, x, loop):
            distances = svdd(batch)
            # The paper's loss adds the squared radius, which has no gradient for the weights.
            outside = (distances - svdd.radius.square()).relu().mean() / self.nu
            take_step(optimiser, outside if soft else distances.mean())
            if soft and epoch >= self.warm_up_share * self.schedule.epochs:
                self._fit_radius(svdd, distances.detach())
        if soft:
            with torch.no_grad():
                self._fit_radius(svdd, torch.cat([svdd(part) for part in torch.split(x, 1024)]))

    def _fit_radius(self, svdd: DeepSVDD, distances: Tensor) -> None:
        svdd.radius = distances.quantile(1 - self.nu, interpolation="higher").sqrt()


def _train_autoencoder(
    stage: str, autoencoder: nn.Module, x: Tensor, schedule: Schedule, loop: TrainingLoop
) -> None:
    # Convolutions with few channels are several times faster in this memory layout.
    autoencoder.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    for _, batch, optimiser in schedule.batches(stage, autoencoder, x, loop):
        take_step(optimiser, (autoencoder(batch) - batch).square().sum(dim=1).mean())


def architecture(width: int, shape: Shape | None) -> tuple[list[Layer], list[Layer]]:
    """Return an encoder and a matching decoder. Biases would let Deep SVDD collapse to a point."""
    if not shape:
        return dense([width, 64, 32], LEAKY_RELU, bias=False), dense(
            [32, 64, width], LEAKY_RELU, bias=False
        )
    filters, code = ((8, 4), 32) if shape[0] == 1 else ((32, 64, 128), 128)
    shrink = 2 ** len(filters)
    if shape[1] % shrink or shape[2] % shrink:
        raise RingfenceError(f"the paper's network needs sides that are multiples of {shrink}")
    smallest = (filters[-1], shape[1] // shrink, shape[2] // shrink)
    encoder = [layer("Unflatten", 1, shape)]
    decoder = [layer("Flatten"), layer("Sigmoid")]
    for outer, inner in pairwise([shape[0], *filters]):
        # An affine BatchNorm would add a bias.
        norm = layer("BatchNorm2d", inner, eps=1e-4, affine=False)
        convolve = layer("Conv2d", outer, inner, 5, padding=2, bias=False)
        encoder += [convolve, norm, layer("MaxPool2d", 2), LEAKY_RELU]
        deconvolve = layer("Conv2d", inner, outer, 5, padding=2, bias=False)
        decoder = [norm, LEAKY_RELU, layer("Upsample", scale_factor=2), deconvolve, *decoder]
    flat = math.prod(smallest)
    return (
        [*encoder, layer("Flatten"), layer("Linear", flat, code, bias=False)],
        [layer("Linear", code, flat, bias=False), layer("Unflatten", 1, smallest), *decoder],
    )
