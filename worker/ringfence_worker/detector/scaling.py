"""Rows in the user's units <-> what the networks read. The output is always finite."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from ringfence_worker.detector.blueprint import ScalingName

# Far past any real value once scaled, and small enough to be squared and summed in float32.
EXTREME = 1e12


class Scaling(nn.Module, ABC):
    typical: Tensor
    """Each feature's median, which stands in for a missing value."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("typical", torch.zeros(width))

    def fit(self, rows: Tensor) -> None:
        finite = rows.where(rows.isfinite(), torch.nan)
        self.typical = finite.nanmedian(dim=0).values.nan_to_num()
        self._fit(finite)

    def impute(self, rows: Tensor) -> Tensor:
        return torch.where(rows.isnan(), self.typical, rows)

    @abstractmethod
    def _fit(self, rows: Tensor) -> None:
        """`rows` hold NaN wherever a value is missing or infinite."""

    @abstractmethod
    def invert(self, x: Tensor, rows: Tensor) -> Tensor:
        """A reconstruction `x` of `rows`, in the user's units."""


class RobustScaling(Scaling):
    """Standardises each feature, and turns its far tails logarithmic."""

    KNEE = 3.0
    """In standard deviations: the scale is close to linear up to here."""
    ROUNDING = 1e-4
    """A feature is taken to vary by at least this share of its size."""

    spread: Tensor

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.register_buffer("spread", torch.ones(width))

    def _fit(self, rows: Tensor) -> None:
        deviations = (rows.double() - self.typical).abs()
        # One absurd value must not flatten all the others of its feature.
        usual = deviations.where(deviations > 0, torch.nan).nanmedian(dim=0).values
        spread = deviations.clamp(max=100 * usual.nan_to_num()).square().nanmean(dim=0).sqrt()
        floor = self.ROUNDING * self.typical.abs().clamp(min=1)
        self.spread = torch.where(spread > 1e-6 * self.typical.abs(), spread, floor).float()

    def forward(self, rows: Tensor) -> Tensor:
        z = ((rows - self.typical) / (self.KNEE * self.spread)).nan_to_num_(0)
        return z.clamp_(-EXTREME, EXTREME).asinh_().mul_(self.KNEE)

    def invert(self, x: Tensor, rows: Tensor) -> Tensor:
        return self.typical + self.KNEE * self.spread * (x / self.KNEE).sinh()


class RangeScaling(Scaling):
    """Maps the lowest and highest value of all features to `bottom` and 1."""

    low: Tensor
    span: Tensor

    def __init__(self, width: int, bottom: float = 0) -> None:
        super().__init__(width)
        self._bottom = bottom
        self.register_buffer("low", torch.zeros(()))
        self.register_buffer("span", torch.ones(()))

    def _fit(self, rows: Tensor) -> None:
        low, high = self.impute(rows).aminmax()
        self.low, self.span = low, torch.where(high > low, high - low, 1)

    def forward(self, rows: Tensor) -> Tensor:
        unit = ((self.impute(rows) - self.low) / self.span).clamp_(-EXTREME, EXTREME)
        return self._bottom + (1 - self._bottom) * unit

    def invert(self, x: Tensor, rows: Tensor) -> Tensor:
        return self.low + self.span * (x - self._bottom) / (1 - self._bottom)


class ContrastScaling(RangeScaling):
    """The Deep SVDD paper's: L1 contrast normalisation of each image, then min-max."""

    def _fit(self, rows: Tensor) -> None:
        super()._fit(self._normalise(rows)[0])

    def forward(self, rows: Tensor) -> Tensor:
        return super().forward(self._normalise(rows)[0])

    def invert(self, x: Tensor, rows: Tensor) -> Tensor:
        _, mean, contrast = self._normalise(rows)
        return mean + contrast * super().invert(x, rows)

    def _normalise(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows = self.impute(rows).clamp_(-EXTREME, EXTREME)
        mean = rows.mean(dim=1, keepdim=True)
        contrast = (rows - mean).abs().mean(dim=1, keepdim=True).clamp(min=1e-12)
        return (rows - mean) / contrast, mean, contrast


class ImageScaling(Scaling):
    """Gives each image mean zero and variance one, and adds back what no normal image has.

    Standardising bounds the error, so alone it leaves noise no worse than the oddest normal image.
    """

    GAIN = 2.0
    """On how far a pixel is outside its usual range, in units of the usual contrast."""
    RARE = 0.001

    lowest: Tensor
    highest: Tensor
    contrast: Tensor

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.register_buffer("lowest", torch.zeros(width))
        self.register_buffer("highest", torch.ones(width))
        self.register_buffer("contrast", torch.ones(()))

    def _fit(self, rows: Tensor) -> None:
        images = self.impute(rows[:10_000])
        rare = 1 + int(self.RARE * len(images))
        self.contrast = images.std(dim=1).median().clamp(min=1e-12)
        self.lowest = images.topk(rare, dim=0, largest=False).values[-1] - self.contrast
        self.highest = images.topk(rare, dim=0).values[-1] + self.contrast

    def forward(self, rows: Tensor) -> Tensor:
        images = self.impute(rows).clamp_(-EXTREME, EXTREME)
        excess = images - images.clamp(self.lowest, self.highest)
        standard = nn.functional.layer_norm(images / self.contrast, images.shape[1:])
        # One for a blank image, and zero for any with a pattern.
        blankness = 1 - standard.square().mean(dim=1, keepdim=True)
        return standard + self.GAIN * (excess / self.contrast + blankness)

    def invert(self, x: Tensor, rows: Tensor) -> Tensor:
        images = self.impute(rows).clamp(self.lowest, self.highest)
        contrast, mean = torch.std_mean(images, dim=1, correction=0, keepdim=True)
        return (mean + contrast * x).clamp(self.lowest + self.contrast, self.highest - self.contrast)


SCALINGS: dict[ScalingName, Callable[[int], Scaling]] = {
    "robust": RobustScaling,
    "standard-image": ImageScaling,
    "unit-range": RangeScaling,
    "signed-range": partial(RangeScaling, bottom=-1),
    "contrast": ContrastScaling,
}
