"""Keeps new bot farms out of a refit, and keeps the tail of normal traffic in it.

Dropping every flagged event would cut the normal tail off again each night. So an event is dropped
only if it is in a new crowd: nearly all the entities nearest to it are from the window, and hardly
any are from an earlier day. The normal tail appears on earlier days too, so it is kept.
"""

import numpy as np
import torch

from ringfence_core.detector.inference import run_in_slices
from ringfence_core.detector.model import Model
from ringfence_core.detector.profile import Profile
from ringfence_core.sample import Sample
from ringfence_schemas.batch import Mask, Matrix

# Only the highest-scoring events are examined. A larger share finds subtler farms, more slowly.
SUSPECT_SHARE = 0.1
# An event is in a new crowd if at most `MAX_OLD_NEIGHBOURS` of its neighbours are from an earlier
# day. By chance, that happens to about one event in a million. Fewer `NEIGHBOURS` would find
# smaller farms, and drop more normal events.
NEIGHBOURS, MAX_OLD_NEIGHBOURS = 32, 3
# If over this share of the entities is in new crowds, the population itself has changed.
MAX_CROWDED_SHARE = 0.08
# A feature is ignored if this share of the population has moved in it, because it would make every
# entity look new.
MOVED_SHARE = 0.08
# If only one of two events has a value, they differ by this many standard deviations in it.
MISSING_DISTANCE = 3


def new_crowds(window: Sample, current: Model, reference: Sample, cleared: Matrix) -> Mask:
    """Mark the window's events that are in new crowds. All rows are in `current`'s layout."""
    crowded = np.zeros(len(window), bool)
    # Each entity counts as one neighbour, or else a keen player's own events would be a crowd.
    new = window.one_per_entity().features
    old, steady = _most_similar_day(new, reference)
    size = min(len(new), len(old))
    if size < 4 * NEIGHBOURS or not steady.any():
        return crowded
    sometimes_missing = steady & np.isnan(new).any(axis=0)

    def points(rows: Matrix) -> torch.Tensor:
        scaled = run_in_slices(current.networks.scaling, rows, current.networks.device)
        missing = np.float32(MISSING_DISTANCE) * np.isnan(rows[:, sometimes_missing])
        return torch.from_numpy(np.hstack([scaled[:, steady], missing]))

    # The pool is shuffled, or ties between identical rows would all go to the same day.
    order = np.random.default_rng(0).permutation(2 * size + len(cleared))
    pool = points(np.concatenate([new[:size], old[:size], cleared])[order])
    # One verdict of normal among an event's neighbours is enough to keep it.
    votes = np.repeat([0, 1, NEIGHBOURS], [size, size, len(cleared)])[order]
    scores = current.score(window.features, excused=~steady).score
    suspects = np.argsort(-scores)[: int(SUSPECT_SHARE * len(window))]
    lengths = pool.square().sum(dim=1)
    for part in np.array_split(suspects, 1 + len(suspects) // 128):
        # This is the squared distance less the suspect's own length, which changes no ranking.
        distances = torch.addmm(lengths, points(window.features[part]), pool.T, alpha=-2)
        nearest = distances.topk(NEIGHBOURS, largest=False, sorted=False).indices
        crowded[part] = votes[nearest.numpy()].sum(axis=1) <= MAX_OLD_NEIGHBOURS
    is_population = window[crowded].entity_count > MAX_CROWDED_SHARE * len(new)
    return np.zeros_like(crowded) if is_population else crowded


def _most_similar_day(rows: Matrix, reference: Sample) -> tuple[Matrix, Mask]:
    """One row for each entity of the earlier day most like `rows`, and the unmoved features."""
    profile = Profile.fit(rows, rows)
    days = [day.one_per_entity().features for day in reference.by_day()]
    gaps = [profile.moved_shares(day) for day in days]
    best = int(np.argmin([gap.mean() for gap in gaps]))
    return days[best], gaps[best] < MOVED_SHARE
