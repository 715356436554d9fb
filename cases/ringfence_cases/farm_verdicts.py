"""Turns one verdict on a farm into a verdict on each of its members."""

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from ringfence_core.verdicts.erasures import key_of
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.limits import MAX_TEXT_LENGTH
from ringfence_schemas.messages import Verdict


def on_members(
    template: Verdict,
    farm_id: str,
    members: Sequence[str],
    left_out: Collection[str],
    standing: Mapping[str, Verdict],
    cleared_since: int,
) -> list[Verdict]:
    """A member that was judged on its own keeps that verdict, since somebody looked at it.

    `undecided` takes back what was said of this farm, also of entities that have since left it.
    """

    def is_open(verdict: Verdict | None) -> bool:
        if not verdict or verdict.has_expired(cleared_since):
            return True
        return bool(verdict.farm) and verdict.label != template.label

    if template.label == "undecided":
        covered = [entity for entity, earlier in standing.items() if earlier.farm == farm_id]
    else:
        covered = [each for each in members if is_open(standing.get(each))]
    excepted = set(left_out)
    if strangers := excepted - {*members, *covered}:
        raise RingfenceError(f"{min(strangers)!r} is not a member of {farm_id}")
    return [
        replace(template, entity=entity, farm=farm_id)
        for entity in covered
        if entity not in excepted and len(entity) <= MAX_TEXT_LENGTH
    ]


def fingerprint(members: Collection[str]) -> str:
    return key_of(repr(sorted(members))).hex()
