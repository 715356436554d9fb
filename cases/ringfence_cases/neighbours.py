"""Finds each entity's nearest neighbours, and how crowded its surroundings are."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.cluster import MiniBatchKMeans
from torch import Tensor

from ringfence_core.sample import Integers, Vector
from ringfence_schemas.batch import Matrix

# More neighbours spread a batch more widely and see larger farms, and take more memory.
NEIGHBOURS = 30
# Each entity is compared with this many others, from the cells nearest to its own, so the search
# is exact up to this population. More find truer neighbours in a larger one, more slowly.
CANDIDATES = 32_000
# Smaller cells fit the candidates more closely to each entity, and take longer to make.
CELL_ENTITIES = 1000
# Distances are found for so many entities at a time. More overflow the CPU's cache.
STEP_ENTITIES = 32
# Candidates are sifted in groups of this many. Larger ones are fewer to rank, and more to open.
GROUP = 32
# The reach is measured to a sample of this many entities. More are steadier, and slower.
LANDMARKS = 1000
# Crowding compares the reach with the distance to this neighbour. A nearer one finds smaller farms,
# and more pairs of friends.
CROWD_NEIGHBOUR = 5
# This is added to that distance, or a few identical accounts would be infinitely crowded.
MIN_DISTANCE = 0.2
# Squared distances that differ by less than this may count as equal.
TIE = 1e-3


@dataclass(frozen=True)
class Neighbours:
    indexes: NDArray[np.int32]
    """For each entity, the nearest other entities, nearest first."""
    distances: Matrix
    reach: Vector
    """The distance that takes in a tenth of all entities."""

    @classmethod
    def of(cls, points: Matrix, seed: int) -> Self:
        tensor = torch.from_numpy(points)
        chosen = np.random.default_rng(seed).permutation(len(points))[:LANDMARKS]
        landmarks, tenth = tensor[chosen], max(len(chosen) // 10, 2)
        reach = np.empty(len(points))
        for start in range(0, len(points), CELL_ENTITIES):
            part = slice(start, start + CELL_ENTITIES)
            reach[part] = np.partition(torch.cdist(tensor[part], landmarks), tenth - 1)[
                :, tenth - 1
            ]
        return cls(*_nearest(tensor, _cells(points, seed)), reach)

    def crowding(self, neighbour: int = CROWD_NEIGHBOUR) -> Vector:
        """High where entities are much closer to a few others than to the population."""
        distance = self.distances[:, min(neighbour, self.distances.shape[1]) - 1]
        # A farm of over a tenth of all entities would have no reach, and so would not be crowded.
        reach = np.maximum(self.reach, np.median(self.reach))
        return np.asarray((reach + MIN_DISTANCE) / (distance + MIN_DISTANCE))


def _cells(points: Matrix, seed: int) -> list[Integers]:
    """Divide the entities into small groups of nearby ones."""
    labels = np.zeros(len(points), np.int64)
    if len(points) > CANDIDATES:
        k_means = MiniBatchKMeans(len(points) // CELL_ENTITIES, n_init=1, random_state=seed)
        labels = k_means.fit(points[:: 1 + len(points) // 100_000]).predict(points)
    clusters = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    # Identical accounts all fall in one cluster, however many they are.
    cells = (np.array_split(each, 1 + len(each) // CELL_ENTITIES) for each in clusters)
    return [cell for parts in cells for cell in parts if len(cell)]


def _nearest(points: Tensor, cells: list[Integers]) -> tuple[NDArray[np.int32], Matrix]:
    count, sizes = min(NEIGHBOURS, len(points) - 1), np.array(list(map(len, cells)))
    indexes = np.empty((len(points), count), np.int32)
    squares = np.empty(indexes.shape, np.float32)
    centres = torch.stack([points[cell].mean(dim=0) for cell in cells])
    lengths = points.square().sum(dim=1)
    # Ties go to the first entities, or each cell of identical accounts would be a farm of its own.
    handicaps = torch.linspace(0, TIE, len(points))
    for number, gaps in enumerate(torch.cdist(centres, centres).fill_diagonal_(-1).numpy()):
        order = np.argsort(gaps, kind="stable")
        nearby = order[np.cumsum(sizes[order]) - sizes[order] < CANDIDATES]
        own, candidates = cells[number], np.concatenate([cells[each] for each in nearby])
        # This is the squared distance less the entity's own length, which changes no ranking.
        # Its own cell comes first, so the diagonal holds its distance to itself.
        offsets, others = lengths[candidates] + handicaps[candidates], (-2 * points[candidates]).T
        for start in range(0, len(own), STEP_ENTITIES):
            part = own[start : start + STEP_ENTITIES]
            distances = torch.addmm(offsets, points[part], others)
            distances[:, start:].fill_diagonal_(torch.inf)
            values, places = _smallest(distances, count)
            indexes[part] = candidates[places.numpy()]
            squares[part] = values + lengths[part, None] - handicaps[indexes[part]]
    return indexes, np.sqrt(squares.clip(min=0, out=squares), out=squares)


def _smallest(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """A quicker `topk`. A row's smallest values lie in the groups that have the smallest minima."""
    rows, groups = len(values), values.shape[1] // GROUP
    places = torch.arange(values.shape[1]).expand(rows, -1)
    if groups > count:
        minima = values[:, : GROUP * groups].view(rows, GROUP, groups).amin(dim=1)
        firsts = minima.topk(count, largest=False, sorted=False).indices
        members = firsts[:, :, None] + groups * torch.arange(GROUP)
        places = torch.cat([members.view(rows, -1), places[:, GROUP * groups :]], dim=1)
    smallest = values.gather(1, places).topk(count, largest=False)
    return smallest.values, places.gather(1, smallest.indices)
