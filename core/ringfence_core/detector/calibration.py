"""Turns raw scores into p-values: the share of normal traffic that is at least as unusual."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
import torch

from ringfence_core.sample import Integers, Vector, occurrence_numbers

Array = Any
"""A float64 array: numpy's on the host, where it is faster, or torch's on a GPU."""

# The most points on a curve. More follow the scores more closely, and make each look-up slower.
KNOTS = 256
# A p-value is found by counting while at least this many entities score higher. For higher scores,
# it falls no faster than an exponential tail. A larger value gives small populations fewer false
# alerts, and also fewer true ones.
COUNTED_ENTITIES = 20
# Counting also stops at the share of events that so many entities send. A rare kind of player may
# be absent from a population, however many events it has.
RARE_ENTITIES = 4
# That tail's scale is estimated from this many top-scoring entities. More give a steadier estimate,
# but reach into the bulk of the scores, which overestimates the scale.
TAIL_ENTITIES = 100
# The estimate clips this share of the tail, so that anomalies among the rows do not stretch it.
CLIPPED_SHARE = 0.15
# A small population lacks the rare kinds of newcomer, so its scale is lengthened by this number
# over its size. More caution spares newcomers, and misses more bots.
CAUTION_ENTITIES, MAX_CAUTION = 60, 0.15
# The networks' score is a logarithm, whose tail is short. Without this bound, a handful of rows
# could suggest a tail so long that nothing alerts.
MAX_TAIL_SCALE = 0.5
# Above the highest calibration row, the score bends from a line into a logarithm, so no p-value
# rounds to zero.
BEND = 20.0
# Raw scores closer than this differ only by rounding.
TIE = 1e-4
# A discounted score falls as this power of the original. A higher power lets the classifier rank
# more of the events that do not alert, and hides more of the mild outliers among them.
DISCOUNT_POWER = 4


@dataclass(frozen=True)
class Curve:
    """A strictly rising, piecewise linear curve from raw score to -log10(p-value)."""

    raw: Array
    score: Array

    @classmethod
    def fit(cls, held_out: Vector, entities: Integers, max_scale: float = math.inf) -> Self:
        held_out = np.nan_to_num(held_out, posinf=1e6, neginf=-1e6)
        order = np.argsort(held_out)
        ordered, rows = held_out[order], len(held_out)
        # Knots are dense in the tail, where alerts are decided, and sparse in the bulk.
        from_top = np.geomspace(1, rows, KNOTS).round().astype(int)
        raw = np.unique(ordered[rows - from_top])
        raw = raw[np.diff(raw, append=np.inf) > TIE]
        # A row's duplicates are at least as unusual as it is, and must not alert through rounding.
        at_least = rows - np.searchsorted(ordered, raw - TIE / 2)
        at_least[0] = rows
        score = -np.log10(at_least / (rows + 1))

        counted, tail = _rows_for_entity_counts(
            entities[order][::-1], [COUNTED_ENTITIES, TAIL_ENTITIES]
        )
        size = len(np.unique(entities))
        counted = max(counted, min(RARE_ENTITIES * rows // size, rows // 4))
        caution = 1 + min(CAUTION_ENTITIES / size, MAX_CAUTION)
        scale = caution * min(_tail_scale(ordered[-tail - 1 :]), max_scale)
        start = min(int(np.searchsorted(raw, ordered[-counted])), len(raw) - 1)
        exponential = score[start] + (raw[start:] - raw[start]) / scale / math.log(10)
        score[start:] = np.minimum(score[start:], exponential)
        # One more knot carries the tail's slope past the last row.
        return cls(np.append(raw, raw[-1] + scale), np.append(score, score[-1] + 1 / math.log(10)))

    def discounted_below(self, level: float) -> "Curve":
        """Lower the scores that are under `level`, and keep the others."""
        # The tail's slope is read from the last two knots, so both must lie above the level.
        rises = max(level - self.score[-1], 0) + np.array([0.1, 0.2])
        raw = np.append(self.raw, self.raw[-1] + rises / self._segments[1][-1])
        score = np.append(self.score, self.score[-1] + rises)
        return Curve(raw, np.minimum(score, level * (score / level) ** DISCOUNT_POWER))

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
    """Holds a curve for each channel of raw scores and, if there are several, one for their union.

    A channel is one raw score: the networks' combined score, or the classifier's. Channels share
    the alert budget evenly, so learning known anomalies never blinds the model to new kinds.
    """

    curves: list[Curve]
    size: int
    """How many entities the curves were fitted to."""

    @classmethod
    def fit(
        cls, held_out: Sequence[Vector], entities: Integers, favoured_above: float | None = None
    ) -> Self:
        """The first channel is the networks' combined score.

        At p-values over `favoured_above`, the classifier counts for more than the networks.
        """
        curves = [Curve.fit(held_out[0], entities, MAX_TAIL_SCALE)]
        if favoured_above:
            curves[0] = curves[0].discounted_below(-math.log10(favoured_above / 2))
        curves += [Curve.fit(channel, entities) for channel in held_out[1:]]
        size = len(np.unique(entities))
        if len(curves) > 1:
            curves.append(Curve.fit(_union(cls(curves, size).by_channel(held_out)), entities))
        return cls(curves, size)

    def __call__(self, channels: Sequence[Array]) -> Array:
        scores = self.by_channel(channels)
        return scores[0] if len(scores) == 1 else self.curves[-1](_union(scores))

    def by_channel(self, channels: Sequence[Array]) -> list[Array]:
        return [curve(channel) for curve, channel in zip(self.curves, channels, strict=False)]

    def on(self, device: torch.device) -> "Calibration":
        """Return a copy that calibrates tensors on that device."""
        knots = (torch.tensor(np.stack([c.raw, c.score]), device=device) for c in self.curves)
        return Calibration([Curve(*pair) for pair in knots], self.size)

    def size_warning(self, alert_rate: float) -> str | None:
        """A warning if the entities were too few to place that rate's threshold exactly."""
        needed = math.ceil(1 / alert_rate)
        if self.size + 1 >= needed:
            return None
        return (
            f"{self.size:,} calibration entities are too few for an alert rate of {alert_rate:g},"
            f" which needs {needed:,}: the threshold is a cautious estimate"
        )


def _union(scores: list[Array]) -> Array:
    """A smooth maximum: the logarithm of the sum of 1 / p."""
    return reduce(_library(scores[0]).logaddexp, (math.log(10) * score for score in scores))


def _library(array: Array) -> Any:
    return torch if isinstance(array, torch.Tensor) else np


def _rows_for_entity_counts(entities: Integers, counts: Sequence[int]) -> list[int]:
    """How many leading rows it takes to hold each count of entities, at most a quarter of all.

    Entities are counted by Kish's effective sample size, so many rows of one entity count as little
    more than one.
    """
    leading = entities[: max(len(entities) // 4, 1)]
    squares = np.cumsum(2 * occurrence_numbers(leading) + 1)
    effective = np.maximum.accumulate(np.arange(1, len(leading) + 1) ** 2 / squares)
    return [min(int(np.searchsorted(effective, count)) + 1, len(leading)) for count in counts]


def _tail_scale(tail: Vector) -> float:
    """The rise in raw score over which a sorted tail thins by a factor of e."""
    excess = tail[1:] - tail[0]
    clipped = excess.clip(max=np.quantile(excess, 1 - CLIPPED_SHARE))
    return max(float(clipped.mean()) / (1 - CLIPPED_SHARE), 100 * TIE)
