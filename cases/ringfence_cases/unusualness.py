"""Scores how unusual an entity is over all its events."""

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.impute import SimpleImputer

from ringfence_cases.moments import Moments
from ringfence_cases.neighbours import Neighbours
from ringfence_cases.ranks import tail_scores
from ringfence_core.sample import Integers, Vector
from ringfence_schemas.batch import Matrix

# The detector's signal alone counts this much, against the mean of all three signals.
DETECTOR_ALONE = 0.9
# The isolation forest scores this many entities at a time. More take more memory.
CHUNK_ENTITIES = 50_000


def unusualness(
    scores: Moments, means: Matrix, neighbours: Neighbours, bands: Integers, seed: int
) -> Vector:
    """A tail score that combines the detector, an isolation forest and the reach."""
    signals = _evidence(scores), _isolation(means, seed), neighbours.reach
    detector, *others = (tail_scores(each, bands) for each in signals)
    # What only the detector sees, such as a broken relation between features, must not be diluted.
    combined = np.maximum(DETECTOR_ALONE * detector, np.mean([detector, *others], 0))
    return tail_scores(combined, bands)


def _evidence(scores: Moments) -> Vector:
    """Each mean score's distance above the others, in standard errors.

    Honest entities differ from each other too, so more events shrink the error only so far.
    """
    means, events = np.nan_to_num(scores.mean.astype(float)), scores.weight.clip(min=1)
    ordinary = means <= np.quantile(means, 0.9)
    squares = np.nansum((events * scores.variance)[ordinary])
    within = squares / max((events - 1)[ordinary].sum(), 1)
    between = max(means[ordinary].var() - within * np.mean(1 / events), means[ordinary].var() / 10)
    # The centre must not leave the tail out, or every busy entity would lie above it.
    centre = means.clip(max=np.quantile(means, 0.999)).mean()
    return np.asarray((means - centre) / np.sqrt(between + within / events + 1e-12))


def _isolation(means: Matrix, seed: int) -> Vector:
    sample = means[:: 1 + len(means) // CHUNK_ENTITIES]
    imputer = SimpleImputer(strategy="median", keep_empty_features=True).fit(sample)
    forest = IsolationForest(random_state=seed).fit(imputer.transform(sample))
    chunks = np.array_split(means, 1 + len(means) // CHUNK_ENTITIES)
    return -np.concatenate([forest.score_samples(imputer.transform(each)) for each in chunks])
