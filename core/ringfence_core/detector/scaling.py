"""Scales rows from the user's units to finite network inputs, and back."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from ringfence_core.detector.blueprint import ScalingName

# Values are clamped to this. It exceeds any real scaled value, yet its square fits in float32.
EXTREME = 1e12
# The fraction of rows at each end that a feature's range leaves out. A larger value resists more
# outliers in the training rows, but treats more legitimate values as out of range.
TAIL_FRACTION = 0.001
# More rows give steadier statistics and a slower fit.
MAX_FIT_ROWS = 20_000


class Scaling(nn.Module, ABC):
    typical: Tensor
    """Each feature's median, which stands in for a missing value."""
    lowest: Tensor
    highest: Tensor
    """`lowest` and `highest` give each feature's range, without `TAIL_FRACTION` at each end."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.numbers = width
        """How many of the columns are numbers. The others mark the values of categories."""
        for name in ("typical", "lowest", "highest"):
            self.register_buffer(name, torch.zeros(width))

    def fit(self, rows: Tensor) -> None:
        """`rows` may contain NaN, but not infinity."""
        # Fit on the CPU, because not every GPU has float64.
        device, rows = rows.device, rows[:MAX_FIT_ROWS].cpu()
        self.typical = rows.nanmedian(dim=0).values.nan_to_num()
        rows = self.impute(rows)
        tail = 1 + int(TAIL_FRACTION * len(rows))
        self.lowest = rows.topk(tail, dim=0, largest=False).values[-1]
        self.highest = rows.topk(tail, dim=0).values[-1]
        self._fit(rows)
        self.to(device)

    def in_range(self, rows: Tensor) -> Tensor:
        return self.impute(rows).clamp_(self.lowest, self.highest)

    def impute(self, rows: Tensor) -> Tensor:
        return torch.where(rows.isnan(), self.typical, rows)

    @abstractmethod
    def _fit(self, rows: Tensor) -> None:
        """Fit the subclass's own parameters. Missing values are already imputed."""

    @abstractmethod
    def invert(self, x: Tensor, rows: Tensor) -> Tensor:
        """Convert `x`, a reconstruction of `rows`, back to the user's units."""


class RobustScaling(Scaling):
    """Standardises each feature, and compresses its tails logarithmically with asinh."""

    KNEE = 3.0
    """The scale is nearly linear up to this many standard deviations. A larger value keeps more
    contrast between large values, but lets one heavy-tailed feature dominate the score."""
    ROUNDING = 1e-4
    """A constant feature's assumed spread, as a fraction of its magnitude. A larger value
    tolerates more rounding noise, but hides small real changes."""
    CATEGORY_STEP = 0.25
    """How far a category's column moves from 0 to 1, in standard deviations of a number. A larger
    step shows more odd combinations of values, and flags more events for an uncommon one."""

    gain: Tensor
    shift: Tensor
    _one: Tensor
    _knee: Tensor

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.register_buffer("gain", torch.ones(width))
        self.register_buffer("shift", torch.zeros(width))
        # These are buffers because torch would convert a Python number to a tensor on every call.
        self.register_buffer("_one", torch.ones(()), persistent=False)
        self.register_buffer("_knee", torch.tensor(self.KNEE), persistent=False)

    def _fit(self, rows: Tensor) -> None:
        rows = self.in_range(rows).where(self.highest > self.lowest, rows)
        deviations = rows.double() - self.typical
        # In a small sample the range keeps even absurd values, which would inflate the spread.
        sizes = deviations.abs()
        limit = 1000 * sizes.where(sizes > 0, torch.nan).nanmedian(dim=0).values.nan_to_num()
        deviations = deviations.where(sizes <= limit, 0)
        extent = deviations.amax(dim=0) - deviations.amin(dim=0)
        # The spread is the geometric mean of the standard deviation and a fifth of the range. A
        # flag that is rarely set has a tiny deviation, and would otherwise dominate the score.
        spread = (deviations.std(dim=0) * extent / 5).sqrt()
        size = self.typical.abs()
        constant = extent <= 1e-6 * size + 1e-25
        gain = 1 / self.KNEE / torch.where(constant, self.ROUNDING * size.clamp(min=1), spread)
        gain[self.numbers :] = self.CATEGORY_STEP / self.KNEE
        self.gain, self.shift = gain.float(), (-gain * deviations.mean(dim=0)).float()

    def forward(self, rows: Tensor) -> Tensor:
        z = torch.addcmul(self.shift, (rows - self.typical).nan_to_num_(), self.gain)
        size, one = z.abs().clamp_(max=EXTREME), self._one
        # This is asinh(z), written with the operations that torch vectorises best.
        square = torch.addcmul(one, size, size)
        size.sub_(one).addcmul_(square, square.rsqrt())
        return size.log1p_().copysign_(z).mul_(self._knee)

    def invert(self, x: Tensor, rows: Tensor) -> Tensor:
        return self.typical + ((x / self.KNEE).sinh() - self.shift) / self.gain


class RangeScaling(Scaling):
    """Min-max scaling to [`bottom`, 1], with one minimum and one maximum for all features."""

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
    """The Deep SVDD paper's scaling: L1 contrast normalisation of each image, then min-max."""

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
    """Standardises each image, then adds penalties for out-of-range pixels and for blank images.

    Standardising bounds the reconstruction error. Without the penalties, pure noise would score no
    higher than the most unusual normal image.
    """

    GAIN = 2.0
    """The penalties' weight. A larger value separates noise and blank images more clearly, but
    also raises the scores of normal images that are unusually bright or dark."""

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
        # This is 1 for a uniform image and 0 for any other.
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
