"""A model's structure as data. It is stored with the weights, so recipes are free to change."""

from typing import Literal

from msgspec import Struct

from ringfence_schemas.layout import Layout

Shape = tuple[int, int, int]
"""Channels, height and width."""
ScalingName = Literal["robust", "standard-image", "unit-range", "signed-range", "contrast"]
Argument = bool | int | float | tuple[int, ...]


class Layer(Struct, frozen=True, omit_defaults=True):
    """A call to one of the constructors in `layers.KINDS`."""

    kind: str
    arguments: tuple[Argument, ...] = ()
    options: dict[str, Argument] = {}


def layer(kind: str, *arguments: Argument, **options: Argument) -> Layer:
    return Layer(kind, arguments, options)


class Blueprint(Struct, frozen=True, omit_defaults=True):
    preset: str
    layout: Layout
    scaling: ScalingName
    shape: Shape | None = None
    encoder: list[Layer] = []
    decoder: list[Layer] = []
    residual: list[Layer] = []
    """Applied to the reconstruction's error before it is squared."""
    sphere: list[Layer] = []
    """Deep SVDD's network."""
    classifier: list[Layer] = []
    """Tells known anomalies from normal rows, where there were any to learn from."""
    projection: int | None = None
    """How many numbers the autoencoder and Deep SVDD read, if not the features themselves."""
