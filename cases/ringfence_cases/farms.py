"""Finds groups of entities that are more alike than people are."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ringfence_cases.neighbours import Neighbours
from ringfence_core.sample import Integers
from ringfence_schemas.batch import Mask
from ringfence_schemas.messages import Feature, Identifier

# An entity is crowded at this multiple of the median crowding. A lower one finds looser farms, and
# more groups of honest look-alikes.
CROWDED = 3
# Crowded entities are joined to so many of their nearest neighbours. More merge nearby farms.
LINKS = 10
MIN_MEMBERS = 10


@dataclass(frozen=True)
class Farm:
    entities: list[Identifier]
    """The members, with the highest risk first."""
    risk: float
    """The members' mean risk."""
    shared: dict[Feature, float]
    """The features in which the members are most alike, each with their median value."""


def is_crowded(neighbours: Neighbours) -> Mask:
    crowding = neighbours.crowding()
    return np.asarray(crowding > CROWDED * np.median(crowding))


def find_groups(neighbours: Neighbours) -> list[Integers]:
    """The indexes of each farm's members."""
    crowded, nearest = is_crowded(neighbours), neighbours.indexes[:, :LINKS]
    sources, columns = np.nonzero(crowded[:, None] & crowded[nearest])
    links = coo_array(
        (np.ones(len(sources)), (sources, nearest[sources, columns])), (len(crowded),) * 2
    )
    _, components = connected_components(links, directed=False)
    large = np.flatnonzero(np.bincount(components) >= MIN_MEMBERS)
    return [np.flatnonzero(components == component) for component in large]
