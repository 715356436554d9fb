"""Samples any amount of traffic fairly, in bounded memory, and splits the sample by entity."""

from collections.abc import Sequence

import numpy as np

from ringfence_core.reservoir import Column, Reservoir
from ringfence_core.sample import Sample, within_cap, within_loose_cap
from ringfence_schemas.batch import Mask, mostly_missing
from ringfence_schemas.layout import Layout

# A larger sample steadies the threshold, and takes more memory and time.
MAX_ROWS, MAX_VALUES = 150_000, 2**25
# The sample counts as full at this share of its size. More can take another round of reading.
FULL_SHARE = 0.8
# Each entity's events are capped at this quantile of events per entity. A higher quantile follows
# the real mix of events more closely, but lets a few keen players decide the threshold.
ENTITY_QUANTILE = 0.85
# With fewer entities than this, holding whole ones out would leave too little to train on.
MIN_ENTITIES_TO_SPLIT = 10


class Sampler:
    def __init__(self, layout: Layout, seed: int, max_values: int = MAX_VALUES) -> None:
        self._layout, width = layout, layout.width
        self._size = min(MAX_ROWS, max_values // width)
        self._reservoir = Reservoir(self._size, seed, _within_loose_cap)
        self.add(Sample.of_rows(np.empty((0, width), np.float32)))

    def add(self, events: Sample) -> None:
        # A row that holds infinity would be learned as normal, and would raise the threshold.
        rows = events.features
        usable = ~mostly_missing(rows, self._layout) & ~np.isinf(rows).any(axis=1)
        self._reservoir.add(*events[usable].columns)

    @property
    def is_full(self) -> bool:
        """Nearly full is enough, since the cap on each entity's events always takes some away."""
        return len(self.sample()) >= FULL_SHARE * self._size

    def sample(self) -> Sample:
        return Sample(*self._reservoir.columns())


def sample_rows(rows: Sample, layout: Layout, seed: int) -> Sample:
    # These rows are in memory already, so their width sets no limit.
    sampler = Sampler(layout, seed, max_values=MAX_ROWS * layout.width)
    sampler.add(rows)
    return sampler.sample()


def without_excess_events(sample: Sample) -> Sample:
    return sample[within_cap(sample.entities, ENTITY_QUANTILE)]


def split(sample: Sample, *shares: float) -> list[Sample]:
    """Split by entity into parts of these shares, and the rest. An entity seldom changes part."""
    # CRCs of similar ids are related. Multiplying by the golden ratio scatters them.
    entities, places = np.unique(sample.entities * 0.6180339887498949 % 1, return_inverse=True)
    count = len(entities)
    if count < MIN_ENTITIES_TO_SPLIT:
        places, count = np.arange(len(sample)), len(sample)
    part = np.searchsorted(np.cumsum(shares) * count, places, side="right")
    return [sample[part == index] for index in range(len(shares) + 1)]


def _within_loose_cap(columns: Sequence[Column]) -> Mask:
    return within_loose_cap(Sample(*columns).entities)
