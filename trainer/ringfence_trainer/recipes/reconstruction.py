"""Recipes that reproduce the dense autoencoders of two published write-ups on game players."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ringfence_core.detector.blueprint import Blueprint, Shape, layer
from ringfence_core.detector.networks import Networks
from ringfence_schemas.layout import Layout
from ringfence_trainer.adam import Adam
from ringfence_trainer.optimisation import TrainingLoop, take_step
from ringfence_trainer.recipes.recipe import dense


@dataclass(frozen=True)
class BatchNormAutoencoder:
    """Compresses a row to two numbers, and scores it by its reconstruction error."""

    shape: Shape | None
    epochs: int = 100
    weights = (1.0,)

    def blueprint(self, preset: str, layout: Layout) -> Blueprint:
        width, norm = layout.width, layer("BatchNorm1d", layout.width)
        return Blueprint(
            preset,
            layout,
            "signed-range",
            self.shape,
            encoder=[norm, layer("Linear", width, 2), layer("ReLU")],
            decoder=[layer("Linear", 2, width), norm, layer("Tanh")],
        )

    def train(self, networks: Networks, rows: Tensor, loop: TrainingLoop) -> None:
        autoencoder = networks.autoencoder
        assert autoencoder
        networks.scaling.fit(rows)
        optimiser = Adam(autoencoder, rate=1e-3, decay=1e-5)
        for _, batch in loop.epochs("autoencoder", networks.scaling(rows), self.epochs, 128):
            take_step(optimiser, autoencoder(batch).mean())


@dataclass(frozen=True)
class ProfileAutoencoder:
    """Compresses a row to 32 numbers. With `hidden` layers it is the stacked autoencoder."""

    shape: Shape | None
    hidden: tuple[int, ...] = ()
    epochs: int = 50
    weights = (1.0,)

    def blueprint(self, preset: str, layout: Layout) -> Blueprint:
        widths, relu = [layout.width, *self.hidden, 32], layer("ReLU")
        return Blueprint(
            preset,
            layout,
            "unit-range",
            self.shape,
            encoder=[*dense(widths, relu), relu],
            decoder=[*dense(widths[::-1], relu), layer("Sigmoid")],
        )

    def train(self, networks: Networks, rows: Tensor, loop: TrainingLoop) -> None:
        autoencoder = networks.autoencoder
        assert autoencoder
        networks.scaling.fit(rows)
        x = networks.scaling(rows).clamp(0, 1)
        # The write-up uses Keras, so the initialisation and Adadelta's settings follow Keras.
        for name, parameter in autoencoder.named_parameters():
            (torch.nn.init.zeros_ if "bias" in name else torch.nn.init.xavier_uniform_)(parameter)
        optimiser = torch.optim.Adadelta(autoencoder.parameters(), rho=0.95, eps=1e-7)
        to_logits = torch.nn.Sequential(autoencoder.encoder, autoencoder.decoder[:-1])
        for _, batch in loop.epochs("autoencoder", x, self.epochs, 256):
            loss = functional.binary_cross_entropy_with_logits(to_logits(batch), batch)
            take_step(optimiser, loss)
