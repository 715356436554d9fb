"""Rows in the user's units <-> what the networks read. The output is always finite."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from ringfence_core.detector.blueprint import ScalingName

# Far past any real value once scaled, and small enough to be squared and summed in float32.
EXTREME = 1e12
RARE = 0.001
FITTED_ROWS = 20_000


class Scaling(nn.Module, ABC):
    typical: Tensor
    """Each feature's median, which stands in for a missing value."""
    lowest: Tensor
    highest: Tensor
    """Each feature's range, without its rarest values."""

    def __init__(self, width: int) -> None:
        super().__init__()
        for name in ("typical", "lowest", "highest"):
            self.register_buffer(name, torch.zeros(width))

    def fit(self, rows: Tensor) -> None:
        """`rows` may lack values, but hold no infinity."""
        # On the CPU, since not every GPU has float64.
        device, rows = rows.device, rows[:FITTED_ROWS].cpu()
        self.typical = rows.nanmedian(dim=0).values.nan_to_num()
        rows = self.impute(rows)
        rare = 1 + int(RARE * len(rows))
        self.lowest = rows.topk(rare, dim=0, largest=False).values[-1]
        self.highest = rows.topk(rare, dim=0).values[-1]
        self._fit(rows)
        self.to(device)

    def in_range(self, rows: Tensor) -> Tensor:
        return self.impute(rows).clamp_(self.lowest, self.highest)

    def impute(self, rows: Tensor) -> Tensor:
        return torch.where(rows.isnan(), self.typical, rows)

    @abstractmethod
    def _fit(self, rows: Tensor) -> None:
        """`rows` are finite."""

    @abstractmethod
    def invert(self, x: Tensor, rows: Tensor) -> Tensor:
        """A reconstruction `x` of `rows`, in the user's units."""


class RobustScaling(Scaling):
    """Standardises each feature, and turns its far tails logarithmic."""

    KNEE = 3.0
    """In standard deviations: the scale is close to linear up to here."""
    ROUNDING = 1e-4
    """A constant feature is taken to vary by this share of its size."""

    gain: Tensor
    shift: Tensor
    _one: Tensor
    _knee: Tensor

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.register_buffer("gain", torch.ones(width))
        self.register_buffer("shift", torch.zeros(width))
        # A Python number would be made a tensor anew in each call.
        self.register_buffer("_one", torch.ones(()), persistent=False)
        self.register_buffer("_knee", torch.tensor(self.KNEE), persistent=False)

    def _fit(self, rows: Tensor) -> None:
        rows = self.in_range(rows).where(self.highest > self.lowest, rows)
        deviations = rows.double() - self.typical
        # Among few rows an absurd value is not rare, and still must not flatten all the others.
        sizes = deviations.abs()
        limit = 1000 * sizes.where(sizes > 0, torch.nan).nanmedian(dim=0).values.nan_to_num()
        deviations = deviations.where(sizes <= limit, 0)
        extent = deviations.amax(dim=0) - deviations.amin(dim=0)
        # Half by the range, so that a rare flag does not outweigh every other feature.
        spread = (deviations.std(dim=0) * extent / 5).sqrt()
        size = self.typical.abs()
        constant = extent <= 1e-6 * size + 1e-25
        gain = 1 / self.KNEE / torch.where(constant, self.ROUNDING * size.clamp(min=1), spread)
        self.gain, self.shift = gain.float(), (-gain * deviations.mean(dim=0)).float()

    def forward(self, rows: Tensor) -> Tensor:
        z = torch.addcmul(self.shift, (rows - self.typical).nan_to_num_(), self.gain)
        size, one = z.abs().clamp_(max=EXTREME), self._one
        # asinh, spelt out in the operations that torch has vectorised best.
        square = torch.addcmul(one, size, size)
        size.sub_(one).addcmul_(square, square.rsqrt())
        return size.log1p_().copysign_(z).mul_(self._knee)

    def invert(self, x: Tensor, rows: Tensor) -> Tensor:
        return self.typical + ((x / self.KNEE).sinh() - self.shift) / self.gain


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
        low, high = rows.aminmax()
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

    contrast: Tensor

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.register_buffer("contrast", torch.ones(()))

    def _fit(self, rows: Tensor) -> None:
        contrasts = rows.std(dim=1, correction=0)
        self.contrast = contrasts.where(contrasts > 0, torch.nan).nanmedian().nan_to_num(1)

    def forward(self, rows: Tensor) -> Tensor:
        images = self.impute(rows).div_(self.contrast).clamp_(-EXTREME, EXTREME)
        usual = images.clamp(self.lowest / self.contrast - 1, self.highest / self.contrast + 1)
        standard = nn.functional.layer_norm(images, images.shape[1:])
        # One for a blank image, and zero for any with a pattern.
        blankness = 1 - standard.square().mean(dim=1, keepdim=True)
        return standard + self.GAIN * (images - usual + blankness)

    def invert(self, x: Tensor, rows: Tensor) -> Tensor:
        contrast, mean = torch.std_mean(self.in_range(rows), dim=1, correction=0, keepdim=True)
        return mean + contrast * x


SCALINGS: dict[ScalingName, Callable[[int], Scaling]] = {
    "robust": RobustScaling,
    "standard-image": ImageScaling,
    "unit-range": RangeScaling,
    "signed-range": partial(RangeScaling, bottom=-1),
    "contrast": ContrastScaling,
}
