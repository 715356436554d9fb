"""Sorts a ban list by what is known already, so that the same list can be given every day."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ringfence_core.clock import now_ms
from ringfence_core.settings import Settings
from ringfence_core.verdicts.standing import given_verdicts, in_force
from ringfence_schemas.messages import Label, Verdict


@dataclass
class SortedList:
    new: list[str] = field(default_factory=list)
    repeated: list[str] = field(default_factory=list)
    lacking_examples: list[str] = field(default_factory=list)
    """Those of the repeated entities of which no event has been found yet."""
    overruled: list[str] = field(default_factory=list)
    """A list gave them this verdict before, and a person has changed it since."""


def sort_list(
    entities: Sequence[str], label: Label, settings: Settings, *, has_broker: bool
) -> SortedList:
    found = SortedList()
    if not entities:
        return found
    listed_at: dict[str, int] = {}
    changed_at: dict[str, int] = {}
    with_examples: set[str] = set()

    def noted() -> Iterator[Verdict]:
        for verdict in given_verdicts(settings, has_broker=has_broker):
            entity, agrees = str(verdict.entity), verdict.label == label
            if agrees and verdict.examples:
                with_examples.add(entity)
            if agrees == verdict.listed and not verdict.alert_id:
                times = listed_at if agrees else changed_at
                times[entity] = max(times.get(entity, 0), verdict.time)
            yield verdict

    standing = in_force(noted(), settings)
    # A clearance is renewed halfway through.
    halfway = (settings.cleared_since + now_ms()) // 2
    for entity in dict.fromkeys(entities):
        own = standing.get(entity)
        if own and own.label == label and not (own.alert_id or own.has_expired(halfway)):
            found.repeated.append(entity)
            if own.listed and entity not in with_examples:
                found.lacking_examples.append(entity)
        elif entity in listed_at and changed_at.get(entity, 0) > listed_at[entity]:
            found.overruled.append(entity)
        else:
            found.new.append(entity)
    return found
