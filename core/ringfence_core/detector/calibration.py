"""Raw scores -> the share of normal traffic that is at least as unusual."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Array = Any
"""Of float64: numpy's on the host, where it is quicker, or torch's on a GPU."""

KNOTS = 256
TAIL_ROWS = 20
# A logarithm of squared distances thins out fast, whatever a handful of rows may suggest.
LONGEST_TAIL = 0.5
# Past the last row the score bends from a line into a logarithm, so no p-value rounds to zero.
BEND = 20.0
# Raw scores closer than this differ only by rounding.
TIE = 1e-4


@dataclass(frozen=True)
class Curve:
    """A strictly rising curve through held-out rows, from raw score to -log10(p-value)."""

    raw: Array
    score: Array

    @classmethod
    def fit(cls, held_out: Vector, longest_tail: float = math.inf) -> Self:
        ordered = np.sort(np.nan_to_num(held_out, posinf=1e6, neginf=-1e6))
        rows = len(ordered)
        # Knots crowd towards the tail, where alerts are decided, and thin out in the bulk.
        from_top = np.geomspace(1, rows, KNOTS).round().astype(int)
        raw = np.unique(ordered[rows - from_top])
        raw = raw[np.diff(raw, append=np.inf) > TIE]
        # Duplicates of a row are at least as unusual as it is, and must not alert through rounding.
        at_least = rows - np.searchsorted(ordered, raw - TIE / 2)
        at_least[0] = rows
        score = -np.log10(at_least / (rows + 1))
        # One more knot carries the tail's slope past the last row.
        return cls(
            np.append(raw, raw[-1] + min(_tail_scale(ordered), longest_tail)),
            np.append(score, score[-1] + 1 / math.log(10)),
        )

    def __call__(self, raw: Array) -> Array:
        arrays, (ends, slopes, intercepts) = _library(raw), self._segments
        capped = arrays.minimum(raw, self.raw[-1])
        inside = arrays.maximum(capped, self.raw[0])
        segment = arrays.searchsorted(ends, inside)
        slope = slopes[segment]
        line = intercepts[segment] + slope * inside
        return line / (inside - capped + 1) + BEND * arrays.log1p((raw - capped) * slope / BEND)

    @cached_property
    def _segments(self) -> tuple[Array, Array, Array]:
        slopes = (self.score[1:] - self.score[:-1]) / (self.raw[1:] - self.raw[:-1])
        return self.raw[1:], slopes, self.score[:-1] - slopes * self.raw[:-1]


@dataclass(frozen=True)
class Calibration:
    """A curve for each channel of raw scores and, if there are several, one for their union.

    Channels share the alert budget evenly, so learning known anomalies never blinds the model
    to new kinds.
    """

    curves: list[Curve]
    size: int
    """How many rows were held out to fit the curves."""

    @classmethod
    def fit(cls, held_out: Sequence[Vector]) -> Self:
        """The first channel is the networks' combined score."""
        curves = [Curve.fit(held_out[0], LONGEST_TAIL), *map(Curve.fit, held_out[1:])]
        if len(curves) > 1:
            curves.append(Curve.fit(_union(cls(curves, 0).by_channel(held_out))))
        return cls(curves, len(held_out[0]))

    def __call__(self, channels: Sequence[Array]) -> Array:
        scores = self.by_channel(channels)
        return scores[0] if len(scores) == 1 else self.curves[-1](_union(scores))

    def by_channel(self, channels: Sequence[Array]) -> list[Array]:
        return [curve(channel) for curve, channel in zip(self.curves, channels, strict=False)]

    def on(self, device: torch.device) -> "Calibration":
        """The same, for tensors on that device."""
        knots = (torch.tensor(np.stack([c.raw, c.score]), device=device) for c in self.curves)
        return Calibration([Curve(*pair) for pair in knots], self.size)

    def shortfall(self, alert_rate: float) -> str | None:
        """A plain warning if the rows were too few to place that rate's threshold."""
        needed = math.ceil(1 / alert_rate)
        if self.size + 1 >= needed:
            return None
        return (
            f"{self.size:,} calibration rows are too few for an alert rate of {alert_rate:g},"
            f" which needs {needed:,}: the threshold is an estimate beyond them"
        )


def _union(scores: list[Array]) -> Array:
    """A smooth maximum: the logarithm of the sum of 1 / p."""
    return reduce(_library(scores[0]).logaddexp, (math.log(10) * score for score in scores))


def _library(array: Array) -> Any:
    return torch if isinstance(array, torch.Tensor) else np


def _tail_scale(ordered: Vector) -> float:
    """The rise in raw score over which the tail thins by a factor of e.

    It comes from the median excess, so that a few anomalies among the rows do not stretch it.
    """
    tail = ordered[-min(TAIL_ROWS, len(ordered) // 2) - 1 :]
    return max(float(np.median(tail[1:] - tail[0])) / math.log(2), 100 * TIE)
