"""What each column of a table is for."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.limits import MAX_WIDTH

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
    ignored = set(find(header, columns.ignore))
    titles = {role: name for role in USUAL_NAMES if (name := getattr(columns, role))}
    said = dict(zip(titles, find(header, titles.values()), strict=True))
    folded, known = list(map(fold, header)), set(map(fold, model_names))
    # Beside x, y is a coordinate.
    if "x" in folded:
        known.add("y")
    certain = {
        *find(header, columns.feature),
        *(p for p, name in enumerate(folded) if name in known),
    }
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


@lru_cache(maxsize=2 * MAX_WIDTH)
def fold(name: str) -> str:
    """Names match whatever their letter case and spacing."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def find(header: Sequence[str], names: Iterable[str]) -> list[int]:
    """The place of each name. An exact match goes before one of another case or spacing."""
    exact, folded = defaultdict(list), defaultdict(list)
    for place, title in enumerate(header):
        exact[title].append(place)
        folded[fold(title)].append(place)

    def only_place(name: str) -> int:
        places = exact[name] or folded[fold(name)]
        if len(places) != 1:
            among = f"{', '.join(map(repr, header[:5]))[:200]}{'...' if len(header) > 5 else ''}"
            raise RingfenceError(f"{len(places) or 'no'} columns are named {name!r} among {among}")
        return places[0]

    return list(map(only_place, names))
