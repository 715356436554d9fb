"""Describes a model's architecture as data, which is stored with its weights."""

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
    """A stored model is rebuilt from this, so changing a recipe cannot break older models."""

    preset: str
    layout: Layout
    scaling: ScalingName
    shape: Shape | None = None
    encoder: list[Layer] = []
    decoder: list[Layer] = []
    residual: list[Layer] = []
    """These layers transform the reconstruction error before it is squared."""
    sphere: list[Layer] = []
    """Deep SVDD's network."""
    classifier: list[Layer] = []
    """Separates known anomalies from normal rows. It is empty if training had no anomalies."""
    day_offset: list[Layer] = []
    """Predicts each channel's offset for the days that a row resembles. See `Calibration`."""
    projection: int | None = None
    """The width that rows are reduced to for the autoencoder and Deep SVDD, or None."""
