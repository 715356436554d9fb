"""Judges each event against its own segment, with one set of networks for all segments.

A row is first moved and stretched, so that its segment's means and spreads become the population's.
Its score is then adjusted, so that each segment alerts at the same rate. An event of a small or new
segment is judged against the whole population: as a member of the segment that it most resembles.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ringfence_core.detector.groups import Groups, Transform, shrunk
from ringfence_core.sample import NO_SEGMENT, Integers, Sample, Vector
from ringfence_schemas.batch import Matrix
from ringfence_schemas.layout import Layout

# A segment needs this many entities in the training sample. Fewer would give noisy spreads, and
# would let a small farm be its own norm.
MIN_ENTITIES = 200
# Only the largest segments are kept, so that a sender cannot make the model grow without bound.
MAX_SEGMENTS = 1000
# A segment's tail is measured on this many entities' rows. More give a steadier measure, further
# from the scores that alert.
TAIL_ENTITIES = 150
# The tail's length is measured with this share of it clipped, so that bots do not stretch it.
CLIPPED_SHARE = 0.05


@dataclass(frozen=True)
class Segments(Groups):
    hashes: Integers
    """Sorted, with one for each group."""
    tails: Vector
    """Three rows: where a segment's tail starts, where the population's does, and the ratio of
    their lengths. The last column is for events that are judged against the whole population."""

    @classmethod
    def of(cls, sample: Sample, layout: Layout) -> Self | None:
        """None if no segment has enough entities."""
        pairs = np.unique(np.column_stack([sample.segments, sample.entities]), axis=0)
        hashes, sizes = np.unique(pairs[pairs[:, 0] != NO_SEGMENT, 0], return_counts=True)
        largest = np.argsort(-sizes, kind="stable")[:MAX_SEGMENTS]
        hashes = np.sort(hashes[largest[sizes[largest] >= MIN_ENTITIES]])
        if not len(hashes):
            return None
        members = (np.flatnonzero(sample.segments == each) for each in hashes)
        groups = Groups.fit(sample.features[:, : layout.numbers], members)
        return cls(**vars(groups), hashes=hashes, tails=np.ones((3, len(hashes) + 1)))

    def places(self, segments: Integers | None, count: int) -> Integers:
        """Each event's group, or -1 if it is judged against the whole population."""
        if segments is None:
            return np.full(count, -1)
        places = np.searchsorted(self.hashes, segments).clip(max=len(self.hashes) - 1)
        return np.where(self.hashes[places] == segments, places, -1)

    def standardised(self, rows: Matrix, segments: Integers | None) -> Matrix:
        return self.transform_for(rows, segments)(rows)

    def transform_for(self, rows: Matrix, segments: Integers | None) -> Transform:
        places = self.places(segments, len(rows))
        if len(others := np.flatnonzero(places < 0)):
            places[others] = self.nearest(rows[others, : self.centres.shape[1]])
        return self.transform(places)

    def adjusted(self, scores: Vector, segments: Integers | None) -> Vector:
        start, level, slope = self.tails.take(self.places(segments, len(scores)), axis=1)
        above = level + (scores - start) * slope
        return np.asarray(np.where(scores < start, scores * level / start, above))

    def calibrated(self, sample: Sample, scores: Vector, as_whole: Vector) -> Self:
        """`as_whole` holds the scores that the sample's rows get if their segments are unknown."""
        places, everybody = self.places(sample.segments, len(sample)), np.sort(scores)
        groups = [np.flatnonzero(places == place) for place in range(len(self.hashes))]
        own = [(scores[rows], sample.entities[rows]) for rows in groups]
        level, gap, log_slope, entities = np.array(
            [_compare_tails(*pair, everybody) for pair in (*own, (as_whole, sample.entities))]
        ).T
        start = level + shrunk(gap, 1 / entities / np.log(10) ** 2)
        slope = np.exp(shrunk(log_slope, 1 / entities))
        return replace(self, tails=np.stack([start.clip(min=1e-3), level, slope]))


def _compare_tails(scores: Vector, entities: Integers, everybody: Vector) -> list[float]:
    """Compare the same top share of a segment's scores and of everybody's, which are sorted.

    Returns where everybody's tail starts, how much higher the segment's does, the logarithm of the
    ratio of their lengths, and how many entities that rests on.
    """
    size = max(len(np.unique(entities)), 1)
    share = min(TAIL_ENTITIES / size, 0.25)
    level, length = _tail(everybody, share)
    start, own_length = _tail(np.sort(scores), share) if len(scores) else (level, length)
    return [level, start - level, np.log(length / own_length), share * size]


def _tail(ordered: Vector, share: float) -> tuple[float, float]:
    tail = ordered[-1 - int(share * len(ordered)) :]
    clipped = tail.clip(max=np.quantile(tail, 1 - CLIPPED_SHARE))
    return tail[0], max(float(clipped.mean() - tail[0]), 0.01)
