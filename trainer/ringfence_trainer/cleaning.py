"""Keeps new bot farms out of a refit, and keeps the tail of normal traffic in it.

Dropping every flagged event would cut the normal tail off again each night. So an event is dropped
only if it is in a new crowd: nearly all the entities nearest to it are from the window, and hardly
any are from an earlier day. The normal tail appears on earlier days too, so it is kept.

Entities that newly leave out values are dropped too, or a few bots would make that normal.
"""

import numpy as np
import torch

from ringfence_core.detector.inference import run_in_slices
from ringfence_core.detector.model import Model
from ringfence_core.detector.profile import Profile
from ringfence_core.sample import Sample, occurrence_numbers
from ringfence_schemas.batch import Mask, Matrix

# Only events that score as high as this share of the entities are examined.
# A larger share finds subtler farms, more slowly.
SUSPECT_SHARE = 0.1
# An event is in a new crowd if at most `MAX_OLD_NEIGHBOURS` of its neighbours are from an earlier
# day. By chance, that happens to about one event in a million. Fewer `NEIGHBOURS` would find
# smaller farms, and drop more normal events.
NEIGHBOURS, MAX_OLD_NEIGHBOURS = 32, 3
# It is also in one if none of its nearest so many is. Chance gives that to one event in 65,000.
SMALL_CROWD = 16
# If over this share of the entities is in new crowds, the population itself has changed.
MAX_CROWDED_SHARE = 0.08
# A feature is ignored if this share of the population has moved in it, because it would make every
# entity look new.
MOVED_SHARE = 0.08
# If only one of two events has a value, they differ by this many standard deviations in it.
MISSING_DISTANCE = 3


def suspected_bots(window: Sample, current: Model, reference: Sample, cleared: Matrix) -> Mask:
    """Mark the events that a refit should not learn. All rows are in `current`'s layout."""
    old, steady = _most_similar_day(window.one_per_entity().features, reference)
    groups = (
        _new_crowds(window, current, old, steady, cleared),
        _hiding_values(window, current, excused=~steady | np.isnan(cleared).any(axis=0)),
    )
    suspected = np.zeros(len(window), bool)
    for group in groups:
        if window[group].entity_count <= MAX_CROWDED_SHARE * window.entity_count:
            suspected |= group
    return suspected


def _hiding_values(window: Sample, current: Model, excused: Mask) -> Mask:
    """The events of entities that always lack values which the current model expects."""
    if not current.missingness:
        return np.zeros(len(window), bool)
    lacking = 10 ** -current.missingness.score(np.isnan(window.features) & ~excused)
    _, entities, events = np.unique(window.entities, return_inverse=True, return_counts=True)
    flagged = np.bincount(entities, lacking < current.alert_rate)
    always, sometimes = flagged == events, (flagged > 0) & (flagged < events)
    # If values go missing at random, one or two events say nothing about their sender.
    if sometimes.sum() > (always & (events > 1)).sum():
        always &= events > 2
    return np.asarray(always[entities])


def _new_crowds(window: Sample, current: Model, old: Matrix, steady: Mask, cleared: Matrix) -> Mask:
    crowded = np.zeros(len(window), bool)
    # Each entity counts as one neighbour, or else a keen player's own events would be a crowd.
    new = window.one_per_entity().features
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
    scores = current.score(window.features, ~steady, window.segments).score
    bar = np.quantile(scores[occurrence_numbers(window.entities) == 0], 1 - SUSPECT_SHARE)
    suspects = np.flatnonzero(scores > bar)
    lengths = pool.square().sum(dim=1)
    for part in np.array_split(suspects, 1 + len(suspects) // 128):
        # This is the squared distance less the suspect's own length, which changes no ranking.
        distances = torch.addmm(lengths, points(window.features[part]), pool.T, alpha=-2)
        nearest = distances.topk(NEIGHBOURS, largest=False).indices
        old_so_far = votes[nearest.numpy()].cumsum(axis=1)
        in_small_crowd = (old_so_far[:, SMALL_CROWD - 1] == 0) & (old_so_far[:, -1] < NEIGHBOURS)
        crowded[part] = in_small_crowd | (old_so_far[:, -1] <= MAX_OLD_NEIGHBOURS)
    # An entity that is mostly in a new crowd goes whole, or its other events would be learned.
    _, entities, events = np.unique(window.entities, return_inverse=True, return_counts=True)
    return crowded | (2 * np.bincount(entities, crowded) > events)[entities]


def _most_similar_day(rows: Matrix, reference: Sample) -> tuple[Matrix, Mask]:
    """One row for each entity of the earlier day most like `rows`, and the unmoved features."""
    profile = Profile.fit(rows, rows)
    days = [day.one_per_entity().features for day in reference.by_day()]
    gaps = [profile.moved_shares(day) for day in days]
    best = int(np.argmin([gap.mean() for gap in gaps]))
    return days[best], gaps[best] < MOVED_SHARE
