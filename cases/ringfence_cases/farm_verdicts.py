"""Turns one verdict on a farm into a verdict on each of its members."""

from collections.abc import Collection, Mapping

import msgspec

from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.messages import Farm, Verdict


def on_members(
    verdict: Verdict, farm: Farm, left_out: Collection[str], standing: Mapping[str, Verdict]
) -> list[Verdict]:
    """A member that was judged on its own keeps that verdict, since somebody looked at it.

    `undecided` takes back what was said of this farm, also of entities that have since left it.
    """
    members = list(map(str, farm.entities))
    if verdict.label == "undecided":
        covered = [entity for entity, earlier in standing.items() if earlier.farm == farm.id]
    else:
        covered = [each for each in members if each not in standing or standing[each].farm]
    if strangers := set(left_out) - {*members, *covered}:
        raise RingfenceError(f"{min(strangers)!r} is not a member of {farm.id}")
    excepted = set(left_out)
    return [
        msgspec.structs.replace(verdict, entity=entity, farm=farm.id)
        for entity in covered
        if entity not in excepted
    ]
