"""What each column of a table is for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ringfence_schemas.errors import RingfenceError

USUAL_NAMES = {
    "id": r"(event|record|row)?id|uuid|index|indexlevel0|unnamed0|",
    "entity": r"(entity|player|user|account|customer|bidder|device)(id|name)?",
    "time": r"(event)?(ts|time|date|datetime)|.*timestamp(ms)?|(created|updated|logged)(at|on)",
    "label": r"label|class|target|y|(is)?(anomaly|anomalous|outlier|bot|fraud|banned|cheater)",
}
ANOTHER_ID = re.compile(
    r".*([_ -](id|ID|Id|ts)|[a-z](Id|ID))|(?i:(session|match|game|order|server)id)"
)


@dataclass(frozen=True)
class Columns:
    """What the user says of a table's columns. The others go by their names."""

    id: str | None = None
    entity: str | None = None
    time: str | None = None
    label: str | None = None
    ignore: Sequence[str] = ()
    feature: Sequence[str] = ()


@dataclass(frozen=True)
class Plan:
    """Columns by position."""

    roles: dict[str, int]
    features: list[int]


def plan(header: Sequence[str], columns: Columns, model_names: Sequence[str] = ()) -> Plan:
    """A column that the user or the model calls a feature is one, whatever its name."""
    ignored = {find(header, name) for name in columns.ignore}
    said = {role: find(header, name) for role in USUAL_NAMES if (name := getattr(columns, role))}
    known = set(map(fold, model_names))
    certain = {find(header, name) for name in columns.feature}
    certain |= {place for place, name in enumerate(header) if fold(name) in known}
    # Beside x, y is a coordinate.
    if "x" in map(fold, header):
        certain |= {place for place, name in enumerate(header) if fold(name) == "y"}
    roles, features = dict(said), []
    for place, name in enumerate(header):
        if place in ignored or place in said.values():
            continue
        role = None if place in certain else usual_role(name)
        if role in USUAL_NAMES:
            roles.setdefault(role, place)
        elif role is None:
            features.append(place)
    return Plan(roles, features)


def usual_role(name: str) -> str | None:
    for role, pattern in USUAL_NAMES.items():
        if re.fullmatch(pattern, re.sub(r"[\s_:-]", "", name.lower())):
            return role
    return "another id" if ANOTHER_ID.fullmatch(name) else None


def fold(name: str) -> str:
    """Names match whatever their letter case and spacing."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def find(header: Sequence[str], name: str) -> int:
    places = [place for place, title in enumerate(header) if title == name] or [
        place for place, title in enumerate(header) if fold(title) == fold(name)
    ]
    if len(places) != 1:
        among = f"{', '.join(map(repr, header[:5]))[:200]}{'...' if len(header) > 5 else ''}"
        raise RingfenceError(f"{len(places) or 'no'} columns are named {name!r} among {among}")
    return places[0]
