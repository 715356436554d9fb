"""Finds groups of entities that are more alike than people are, and names them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from hashlib import blake2b

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ringfence_cases.neighbours import Neighbours
from ringfence_core.sample import Integers
from ringfence_schemas.batch import Mask
from ringfence_schemas.messages import Identifier

# An entity is crowded at this multiple of the median crowding. A lower one finds looser farms, and
# more groups of honest look-alikes.
CROWDED = 3
# Crowded entities are joined to so many of their nearest neighbours. More merge nearby farms.
LINKS = 10
MIN_MEMBERS = 10


def is_crowded(neighbours: Neighbours) -> Mask:
    crowding = neighbours.crowding()
    return np.asarray(crowding > CROWDED * np.median(crowding))


def find_farms(neighbours: Neighbours) -> list[Integers]:
    """The indexes of each farm's members."""
    crowded, nearest = is_crowded(neighbours), neighbours.indexes[:, :LINKS]
    sources, columns = np.nonzero(crowded[:, None] & crowded[nearest])
    links = coo_array(
        (np.ones(len(sources)), (sources, nearest[sources, columns])), (len(crowded),) * 2
    )
    _, components = connected_components(links, directed=False)
    members = np.flatnonzero(np.bincount(components)[components] >= MIN_MEMBERS)
    members = members[np.argsort(components[members], kind="stable")]
    return np.split(members, np.flatnonzero(np.diff(components[members])) + 1)[: len(members)]


def farm_ids(farms: Sequence[Sequence[Identifier]], earlier: Mapping[str, str]) -> list[str]:
    """Name the farms. `earlier` gives each entity the farm that it was last in.

    An id passes to the farm that holds most of its members. So after a split the larger part keeps
    it, and after a merger the larger farm's id stays.
    """
    overlaps = Counter(
        (number, earlier[name])
        for number, members in enumerate(farms)
        for name in map(str, members)
        if name in earlier
    )
    ids: dict[int, str] = {}
    inherited: set[str] = set()
    for (number, old_id), shared in overlaps.most_common():
        if shared >= MIN_MEMBERS / 2 and number not in ids and old_id not in inherited:
            ids[number] = old_id
            inherited.add(old_id)
    used = set(earlier.values())
    return [ids.get(number) or _new_id(members, used) for number, members in enumerate(farms)]


def _new_id(members: Sequence[Identifier], used: set[str]) -> str:
    """The lowest hash of a member, which seldom changes as a few members come and go."""
    hashes = sorted(blake2b(str(each).encode(), digest_size=6).hexdigest() for each in members)
    return next(farm_id for each in hashes if (farm_id := f"farm-{each}") not in used)
