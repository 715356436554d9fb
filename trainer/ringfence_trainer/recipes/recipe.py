"""The interface that every recipe implements, and a builder of dense layers."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Protocol

from torch import Tensor

from ringfence_core.detector.blueprint import Blueprint, Layer, layer
from ringfence_core.detector.networks import Networks
from ringfence_schemas.layout import Layout
from ringfence_trainer.optimisation import TrainingLoop


class Recipe(Protocol):
    """How one kind of model is built and trained."""

    @property
    def weights(self) -> Sequence[float]:
        """Each network's weight in the combined score: the autoencoder's, then Deep SVDD's."""

    def blueprint(self, preset: str, layout: Layout) -> Blueprint: ...

    def train(self, networks: Networks, rows: Tensor, loop: TrainingLoop) -> None:
        """Fit the scaling and the networks to rows in the user's units."""


def dense(widths: Sequence[int], activation: Layer, *, bias: bool = True) -> list[Layer]:
    """Return linear layers with `activation` between them, and none after the last."""
    linears = [layer("Linear", *pair, bias=bias) for pair in pairwise(widths)]
    return [each for linear in linears for each in (linear, activation)][:-1]
