"""Finds each entity's nearest neighbours, and how crowded its surroundings are."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from sklearn.neighbors import NearestNeighbors

from ringfence_cases.profiles import Table
from ringfence_core.detector.calibration import Vector
from ringfence_core.sample import Integers

# More neighbours spread a batch more widely and see larger farms, and take more memory.
NEIGHBOURS = 30
# The reach is measured to a sample of this many entities. More are steadier, and slower.
LANDMARKS = 1000
# Crowding compares the reach with the distance to this neighbour. A nearer one finds smaller farms,
# and more pairs of friends.
CROWD_NEIGHBOUR = 5
# This is added to that distance, or a few identical accounts would be infinitely crowded.
MIN_DISTANCE = 0.2


@dataclass(frozen=True)
class Neighbours:
    indexes: Integers
    """For each entity, the nearest other entities, nearest first."""
    distances: Table
    reach: Vector
    """The distance that takes in a tenth of all entities. A farm cannot make its own small."""

    @classmethod
    def of(cls, points: Table, seed: int) -> Self:
        search = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(points) - 1), algorithm="brute")
        distances, indexes = search.fit(points).kneighbors()
        chosen = np.random.default_rng(seed).permutation(len(points))[:LANDMARKS]
        tensor, tenth = torch.from_numpy(points), max(len(chosen) // 10, 2)
        parts = (torch.cdist(part, tensor[chosen]) for part in torch.split(tensor, 4096))
        reach = torch.cat([part.kthvalue(tenth).values for part in parts])
        return cls(indexes, distances, reach.numpy())

    def crowding(self, neighbour: int = CROWD_NEIGHBOUR) -> Vector:
        """High where entities are much closer to a few others than to the population."""
        distance = self.distances[:, min(neighbour, self.distances.shape[1]) - 1]
        return np.asarray((self.reach + MIN_DISTANCE) / (distance + MIN_DISTANCE))
