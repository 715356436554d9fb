"""Compares entities by rank, which suits features of any scale and shape."""

import numpy as np
from scipy.stats import rankdata

from ringfence_core.sample import Integers, Vector
from ringfence_schemas.batch import Matrix

# Entities are compared within bands of activity that hold at least this many. Smaller bands follow
# activity more closely, and give coarser p-values.
MIN_BAND_ENTITIES = 1000


def ranked(table: Matrix) -> Matrix:
    """Replace each column by its ranks, with mean 0 and variance 1. NaN takes the middle rank."""
    result = np.zeros(table.shape, np.float32)
    for place, column in enumerate(table.T):
        known = ~np.isnan(column)
        centred = rankdata(column[known]) - (known.sum() + 1) / 2
        result[known, place] = centred / (np.sqrt(centred @ centred / len(column)) or 1)
    return result


def activity_bands(events: Integers) -> Integers:
    """Number the bands, each of which spans at least a doubling of the events."""
    doublings = np.log2(events).astype(np.int64)
    counts, bands, band, held = np.bincount(doublings), [], 0, 0
    for doubling, count in enumerate(counts):
        bands.append(band)
        held += count
        if min(held, counts[doubling + 1 :].sum()) >= MIN_BAND_ENTITIES:
            band, held = band + 1, 0
    return np.array(bands)[doublings]


def tail_scores(values: Vector, bands: Integers) -> Vector:
    """-log10 of the share of equally active entities whose value is at least as high.

    An entity's events are not independent, so no formula says how a mean of many should be
    distributed. Comparing within a band does, and sending more events does not raise a rank.
    """
    scores = np.empty(len(values))
    for band in np.unique(bands):
        own = bands == band
        scores[own] = -np.log10(rankdata(-values[own], "max") / (own.sum() + 1))
    return scores
