"""The geometry of the pages' drawings, in percent of their width and height."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ringfence_cases.database.history import Day
from ringfence_cases.desk.comparisons import Comparison
from ringfence_core.clock import DAY_MS, now_ms

# The chart of scores spans at least this many days, so that a new account's bars are not huge.
MIN_DAYS = 14


def position(value: float, comparison: Comparison) -> float:
    edges = comparison.edges
    high = min(max(bisect(edges, value), 1), len(edges) - 1)
    within = (value - edges[high - 1]) / (edges[high] - edges[high - 1] or 1)
    return round(100 * (high - 1 + min(max(within, 0), 1)) / (len(edges) - 1), 2)


def outline(comparison: Comparison) -> str:
    """The population's histogram, as the points of a polygon."""
    # The square root keeps thin tails visible beside the bulk.
    heights = np.sqrt(comparison.shares)
    heights = np.repeat(100 - 100 * heights / (heights.max() or 1), 2)
    places = np.repeat(np.linspace(0, 100, len(comparison.edges)), 2)
    points = zip(places.tolist(), [100, *heights.tolist(), 100], strict=True)
    return " ".join(f"{x:.1f},{y:.0f}" for x, y in points)


@dataclass(frozen=True)
class Timeline:
    first_ts: int
    last_ts: int
    top_score: float

    @classmethod
    def of(cls, days: Sequence[Day], threshold: float) -> "Timeline":
        last = max(now_ms() // DAY_MS * DAY_MS, days[-1].ts)
        top = 1.15 * max(threshold, *(day.worst_score for day in days))
        return cls(min(days[0].ts, last - (MIN_DAYS - 1) * DAY_MS), last, top)

    @property
    def day_width(self) -> float:
        return 100 * DAY_MS / (self.last_ts + DAY_MS - self.first_ts)

    def x(self, ts: int) -> float:
        """The middle of a day."""
        return round(((ts - self.first_ts) / DAY_MS + 0.5) * self.day_width, 2)

    def y(self, score: float) -> float:
        return round(100 - 100 * max(score, 0) / self.top_score, 2)
