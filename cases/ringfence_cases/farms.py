"""Finds groups of entities that are more alike than people are, and names them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ringfence_cases.neighbours import Neighbours
from ringfence_core.sample import Integers, Vector
from ringfence_schemas.batch import Mask
from ringfence_schemas.messages import Identifier

# An entity is crowded at this multiple of the median crowding. A lower one finds looser farms, and
# more groups of honest look-alikes.
CROWDED = 3
# Crowded entities are joined to so many of their nearest neighbours. More merge nearby farms.
LINKS = 10
MIN_MEMBERS = 10
# A member must not be this many times less crowded than its farm. A lower factor spares more
# strangers, and more of the members at a farm's edge.
STRAY = 2.5
# An island's entities have at least this tail score, at least this share of their links stays on
# the island, and their crowding is at least this multiple of the median. Lower values find farms
# that imitate people more closely, and more rare kinds of honest player.
ISLAND_UNUSUALNESS, ISLAND_LINKS, ISLAND_CROWDED = 1, 0.8, 1.5
# An island grows from entities with this share of unusual neighbours, and takes in those with this
# share of neighbours among them. Lower shares complete an island, and join it to ordinary players.
CORE_LINKS, EDGE_LINKS = 0.9, 0.7


def too_alike(neighbours: Neighbours, unusualness: Vector) -> Mask:
    """The entities that are very crowded, or are somewhat crowded on an island of unusual ones."""
    crowding, nearest = neighbours.crowding(), neighbours.indexes[:, :LINKS]
    crowding /= np.median(crowding)
    is_alike, is_unusual = crowding > CROWDED, unusualness > ISLAND_UNUSUALNESS
    is_core = is_unusual & (is_unusual[nearest].mean(axis=1) >= CORE_LINKS)
    unusual = np.flatnonzero(is_unusual)
    for core in _linked_groups(nearest, is_core, mutual=True):
        edge = unusual[np.isin(nearest[unusual], core).mean(axis=1) >= EDGE_LINKS]
        island = np.union1d(core, edge)
        # The tail of an ordinary kind of player has many neighbours in its bulk.
        is_apart = np.isin(nearest[island], island).mean() >= ISLAND_LINKS
        is_alike[island] |= is_apart and np.median(crowding[island]) > ISLAND_CROWDED
    # A stranger can have a tight farm for its nearest neighbours without being like them.
    for group in _linked_groups(nearest, is_alike):
        is_alike[group] = crowding[group] > np.median(crowding[group]) / STRAY
    return np.asarray(is_alike)


def find_farms(neighbours: Neighbours, is_alike: Mask) -> list[Integers]:
    """The indexes of each farm's members."""
    return _linked_groups(neighbours.indexes[:, :LINKS], is_alike)


def _linked_groups(
    nearest: NDArray[np.int32], chosen: Mask, *, mutual: bool = False
) -> list[Integers]:
    """The large groups that the chosen entities form, when each is linked to its nearest."""
    sources, columns = np.nonzero(chosen[:, None] & chosen[nearest])
    links = csr_array(
        (np.ones(len(sources)), (sources, nearest[sources, columns])), (len(chosen),) * 2
    )
    _, components = connected_components(links * links.T if mutual else links, directed=False)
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
