"""Scores how unusual an entity is over all its events."""

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.impute import SimpleImputer

from ringfence_cases.neighbours import Neighbours
from ringfence_cases.profiles import Profiles
from ringfence_core.detector.calibration import Vector
from ringfence_core.sample import Integers

# Entities are compared within bands of activity that hold at least this many. Smaller bands follow
# activity more closely, and give coarser p-values.
MIN_BAND_ENTITIES = 1000
# The detector's signal alone counts this much, against the mean of all three signals.
DETECTOR_ALONE = 0.9


def unusualness(profiles: Profiles, neighbours: Neighbours, seed: int) -> Vector:
    """-log10 of the share of equally active entities that are at least as unusual.

    An entity's events are not independent, so no formula says how a mean of many should be
    distributed. Comparing within a band does, and sending more events does not raise a rank.
    """
    means = SimpleImputer(strategy="median", keep_empty_features=True).fit_transform(profiles.means)
    isolation = -IsolationForest(random_state=seed).fit(means).score_samples(means)
    bands = _activity_bands(profiles.events)
    signals = np.nan_to_num(profiles.mean_scores), isolation, neighbours.reach
    detector, *others = (_tail_scores(each, bands) for each in signals)
    # What only the detector sees, such as a broken relation between features, must not be diluted.
    return _tail_scores(
        np.maximum(DETECTOR_ALONE * detector, np.mean([detector, *others], 0)), bands
    )


def _activity_bands(events: Integers) -> Integers:
    """Number the bands, each of which spans at least a doubling of the events."""
    doublings = np.log2(events).astype(np.int64)
    counts, bands, band, held = np.bincount(doublings), [], 0, 0
    for doubling, count in enumerate(counts):
        bands.append(band)
        held += count
        if held >= MIN_BAND_ENTITIES <= counts[doubling + 1 :].sum():
            band, held = band + 1, 0
    return np.array(bands)[doublings]


def _tail_scores(values: Vector, bands: Integers) -> Vector:
    scores = np.empty(len(values))
    for band in np.unique(bands):
        own = values[bands == band]
        at_least = len(own) - np.searchsorted(np.sort(own), own)
        scores[bands == band] = -np.log10(at_least / (len(own) + 1))
    return scores
