"""Keeping new bot farms out of a refit, and the normal tail in it.

Dropping all that the current model flags cuts off the tail again every night. Here a row is
dropped only if it is in a crowd that is new: nearly all its neighbours are from tonight, and
hardly any from the normal rows that the current model kept. The normal tail is in both.
"""

import numpy as np
import torch

from ringfence_core.detector.inference import run_in_slices
from ringfence_core.detector.model import Model
from ringfence_schemas.batch import Mask, Matrix

SUSPECT_SHARE = 0.1
NEIGHBOURS = 32
# Chance alone gives so few old neighbours to about one row in a million.
MOST_OLD_NEIGHBOURS = 3
# More than this is the population, and no farm.
MOST_CROWDED = 0.08
# A feature in which the population has moved this much would make everybody look new.
MOVED = 0.08


def new_crowds(rows: Matrix, current: Model, reference: Matrix, cleared: Matrix) -> Mask:
    """`rows` are in random order and the current model's layout. `cleared` were judged normal."""
    crowded = np.zeros(len(rows), bool)
    size = min(len(rows), len(reference))
    if size < 10 * NEIGHBOURS:
        return crowded
    steady = current.profile.gaps(rows[:size]) < MOVED
    if not steady.any():
        return crowded

    def points(part: Matrix) -> torch.Tensor:
        scaled = run_in_slices(current.networks.scaling, part, current.networks.device)
        return torch.from_numpy(scaled[:, steady])

    # Shuffled, or identical rows would find all their neighbours on one side.
    order = np.random.default_rng(0).permutation(2 * size + len(cleared))
    pool = points(np.concatenate([rows[:size], reference[:size], cleared])[order])
    # One verdict of normal among a row's neighbours is enough to keep it.
    votes = np.repeat([0, 1, NEIGHBOURS], [size, size, len(cleared)])[order]
    suspects = np.argsort(-current.score(rows).score)[: int(SUSPECT_SHARE * len(rows))]
    lengths = pool.square().sum(dim=1)
    for part in np.array_split(suspects, 1 + len(suspects) // 128):
        # The squared distance, less the suspect's own length, which changes no ranking.
        distances = torch.addmm(lengths, points(rows[part]), pool.T, alpha=-2)
        nearest = distances.topk(NEIGHBOURS, largest=False, sorted=False).indices
        crowded[part] = votes[nearest.numpy()].sum(axis=1) <= MOST_OLD_NEIGHBOURS
    return crowded if crowded.mean() <= MOST_CROWDED else np.zeros_like(crowded)
