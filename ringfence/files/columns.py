"""Assigns each column of a table its role: id, entity, time, label or feature."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from msgspec.structs import replace

from ringfence_core.codecs import registry_for
from ringfence_core.field_choice import Uses, uses_by_name
from ringfence_core.settings import Settings
from ringfence_schemas.decoding.confluent_format import Registry
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Layout
from ringfence_schemas.names import (
    ROLE_PATTERNS,
    Roles,
    best_guesses,
    match_names,
)

# An error names at most this many faults.
MAX_LISTED = 50


@dataclass(frozen=True)
class Columns:
    """What the user has said about a file. Other roles are guessed."""

    given: Roles = field(default_factory=Roles)
    """These were named for this file, so it must have them."""
    standing: Roles = field(default_factory=Roles)
    """These come from the settings, and count where a file has them."""
    normal: Sequence[str] = ()
    """The labels of normal rows. If there are any, all other labels are anomalies."""
    encoding: str | None = None
    registry: Registry | None = None
    mark_row_numbers: bool = False
    """Name a row with no entity "row 7", not 7, so that a verdict on player 7 cannot match it."""

    @classmethod
    def of(cls, settings: Settings, options: dict[str, Any], *, mark: bool = False) -> Self:
        """`options` are those of the command line."""
        named = {role: options[role] for role in ("id", "entity", "time", "label")}
        given = Roles(**named, ignore=tuple(options["ignore"]), feature=tuple(options["feature"]))
        rest = options["normal"], options["encoding"], registry_for(settings)
        return cls(given, settings.roles, *rest, mark_row_numbers=mark)

    @property
    def roles(self) -> Roles:
        given, standing = self.given, self.standing
        return replace(
            given.for_scoring(standing),
            feature=(*given.feature, *standing.feature),
            carry=given.carry or standing.carry,
        )


@dataclass(frozen=True)
class ColumnPlan:
    by_name: Uses
    roles: dict[str, int]
    labels: list[int]
    """All the columns that could be the label."""
    segment_by: list[int | None]
    carried: dict[str, int | None]

    @property
    def uses(self) -> dict[int, str]:
        """The use of each column that is not a feature, by its position."""
        return self.by_name.guessed | self.by_name.certain

    def label(self, header: Sequence[str]) -> int | None:
        if len(self.labels) > 1:
            names = " or ".join(repr(header[each]) for each in self.labels[:5])
            raise RingfenceError(f"the label could be {names}: say which with --label")
        return next(iter(self.labels), None)


def plan_columns(
    header: Sequence[str], given: Roles, roles: Roles, layout: Layout | None = None
) -> ColumnPlan:
    """`roles` includes the `given` ones, which must be in the header."""
    find_columns(header, [*given.places.values(), *given.ignore, *given.feature], together=False)
    uses, places = uses_by_name(header, roles, layout), roles.places

    def position(name: str) -> int | None:
        (found,) = match_names([name], header)
        return find_columns(header, [name])[0] if found else None

    named = {role: p for role, name in places.items() if (p := position(name)) is not None}
    usual = [p for p, use in (uses.guessed | uses.certain).items() if use in ROLE_PATTERNS]
    found = best_guesses(header, set(usual) - set(named.values()))
    if "time" in named:
        found.pop("date", None)
    labels = (
        [named["label"]]
        if "label" in named
        else [p for p, use in uses.guessed.items() if use == "label"]
    )
    return ColumnPlan(
        uses,
        found | named,
        labels,
        list(map(position, roles.segment_by)),
        {name: position(name) for name in roles.carry},
    )


def find_columns(
    header: Sequence[str], names: Iterable[str], *, together: bool = True
) -> list[int]:
    """Return each name's position, or raise one error for all that have none or several."""
    names = list(names)
    matches = (
        match_names(names, header) if together else [match_names([n], header)[0] for n in names]
    )
    faults = [
        f"{len(found) or 'no'} columns are named {name!r}"
        for name, found in zip(names, matches, strict=True)
        if len(found) != 1
    ]
    if faults:
        among = f"{', '.join(map(repr, header[:5]))[:200]}{'...' if len(header) > 5 else ''}"
        raise RingfenceError(f"{listed(faults, ', ')} among {among}")
    return [found[0] for found in matches]


def numbered_duplicates(header: Sequence[str]) -> list[str]:
    """The second `gold` becomes `gold.1`, as in pandas."""
    seen: Counter[str] = Counter()
    names = []
    for name in header:
        names.append(f"{name}.{seen[name]}" if name and seen[name] else name)
        seen[name] += 1
    return names


def listed(faults: Sequence[str], separator: str) -> str:
    """All the faults, unless there are so many that nobody would read them."""
    more = [f"and {len(faults) - MAX_LISTED:,} more"] if len(faults) > MAX_LISTED else []
    return separator.join([*faults[:MAX_LISTED], *more])
