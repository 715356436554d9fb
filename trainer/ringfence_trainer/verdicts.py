"""What the analysts' verdicts give to one training run."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ringfence_core.detector.segments import Segments
from ringfence_core.sample import Integers, Sample
from ringfence_schemas.batch import Matrix, mostly_missing
from ringfence_schemas.layout import Layout

# A run learns from at most this many examples of each kind, or this many values. More keep rarer
# kinds of bot on a long ban list, and take more time.
MAX_EXAMPLES, MAX_EXAMPLE_VALUES = 5000, 2**19
# Verdicts are a review if they hold this many examples of each kind, and this many normal ones for
# each anomalous one. Lower limits trust the forest sooner, when it knows little of honest entities.
MIN_REVIEWED, MIN_NORMAL_RATIO = 10, 0.03
# Muted entities are left out only if this many rows remain. With fewer, a handful of rows would set
# the threshold.
MIN_UNMUTED_ROWS = 20


@dataclass(frozen=True)
class Verdicts:
    anomalous: Matrix
    normal: Matrix
    """`anomalous` and `normal` hold example events. Either may be empty."""
    muted: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    """The hashes of the cleared entities, for which the worker raises no alerts."""
    segments: tuple[Integers | None, Integers | None] = None, None
    """The segments of the anomalous examples, and of the normal ones."""

    def standardised(self, segments: Segments) -> Self:
        anomalous, normal = map(segments.standardised, (self.anomalous, self.normal), self.segments)
        return replace(self, anomalous=anomalous, normal=normal, segments=(None, None))

    @property
    def are_a_review(self) -> bool:
        """Whether analysts have judged both ways, as against a ban list with a few appeals."""
        anomalous, normal = len(self.anomalous), len(self.normal)
        return min(anomalous, normal) >= MIN_REVIEWED and normal >= MIN_NORMAL_RATIO * anomalous

    def sampled(self, layout: Layout, seed: int) -> Self:
        """Keep a bounded sample of the examples that can be read."""

        def sample(rows: Matrix) -> Matrix:
            limit = min(MAX_EXAMPLES, 1 + MAX_EXAMPLE_VALUES // rows.shape[1])
            readable = np.flatnonzero(~mostly_missing(rows, layout))
            chosen = np.random.default_rng(seed).permutation(readable)[:limit]
            return np.asarray(rows[np.sort(chosen)])

        return replace(self, anomalous=sample(self.anomalous), normal=sample(self.normal))

    def without_muted(self, sample: Sample) -> Sample:
        others = sample[~np.isin(sample.entities, self.muted)]
        return others if len(others) >= MIN_UNMUTED_ROWS else sample
