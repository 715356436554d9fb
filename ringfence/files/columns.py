"""Assigns each column of a table its role: id, entity, time, label or feature."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.limits import MAX_WIDTH

ROW_INDEX_PATTERN = r"rowid|index|indexlevel0|unnamed0|"
ROLE_PATTERNS = {
    "id": rf"(event|record)?id|uuid|{ROW_INDEX_PATTERN}",
    "entity": r"(entity|player|user|account|customer|bidder|device)(id|name)?",
    "time": r"(event)?(ts|time|date|datetime)|.*timestamp(ms)?|(created|updated|logged)(at|on)",
    "label": r"label|class|target|y|(is)?(anomaly|anomalous|outlier|bot|fraud|banned|cheater)",
}
# Names such as `session_id`. These columns have no role, but are not features either.
OTHER_ID_PATTERN = re.compile(
    r".*([_ -](id|ID|Id|ts)|[a-z](Id|ID))|(?i:(session|match|game|order|server)id)"
)


@dataclass(frozen=True)
class Columns:
    """The roles that the user gave to columns. Other roles are guessed from the column names."""

    id: str | None = None
    entity: str | None = None
    time: str | None = None
    label: str | None = None
    ignore: Sequence[str] = ()
    feature: Sequence[str] = ()
    mark_row_numbers: bool = False
    """Name a row with no entity "row 7", not 7, so that a verdict on player 7 cannot match it."""


@dataclass(frozen=True)
class ColumnPlan:
    """The positions of the columns that have a role, and of the feature columns."""

    roles: dict[str, int]
    features: list[int]


def plan_columns(
    header: Sequence[str], columns: Columns, model_names: Sequence[str] = ()
) -> ColumnPlan:
    """Assign the roles. A feature named by the user or the model stays one, whatever its name."""
    ignored = set(find_columns(header, columns.ignore))
    role_names = {role: name for role in ROLE_PATTERNS if (name := getattr(columns, role))}
    explicit = dict(zip(role_names, find_columns(header, role_names.values()), strict=True))
    normalised, known = list(map(normalise_name, header)), set(map(normalise_name, model_names))
    # If there is an `x` column, `y` is a coordinate and not a label.
    if "x" in normalised:
        known.add("y")
    named_features = {
        *find_columns(header, columns.feature),
        *(p for p, name in enumerate(normalised) if name in known),
    }
    roles, features = dict(explicit), []
    for position, name in enumerate(header):
        if position in ignored or position in explicit.values():
            continue
        role = None if position in named_features else guess_role(name)
        if role in ROLE_PATTERNS:
            roles.setdefault(role, position)
        elif role is None:
            features.append(position)
    return ColumnPlan(roles, features)


def guess_role(name: str) -> str | None:
    for role, pattern in ROLE_PATTERNS.items():
        if re.fullmatch(pattern, _squeezed(name)):
            return role
    return "another id" if OTHER_ID_PATTERN.fullmatch(name) else None


def is_row_index(name: str) -> bool:
    return re.fullmatch(ROW_INDEX_PATTERN, _squeezed(name)) is not None


def _squeezed(name: str) -> str:
    return re.sub(r"[\s_:-]", "", name.lower())


@lru_cache(maxsize=2 * MAX_WIDTH)
def normalise_name(name: str) -> str:
    """Remove differences of letter case and word separators, so that names can be compared."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def find_columns(header: Sequence[str], names: Iterable[str]) -> list[int]:
    """Return each name's position. An exact match is preferred to a normalised one."""
    exact, normalised = defaultdict(list), defaultdict(list)
    for position, title in enumerate(header):
        exact[title].append(position)
        normalised[normalise_name(title)].append(position)

    def only_position(name: str) -> int:
        matches = exact[name] or normalised[normalise_name(name)]
        if len(matches) != 1:
            among = f"{', '.join(map(repr, header[:5]))[:200]}{'...' if len(header) > 5 else ''}"
            raise RingfenceError(f"{len(matches) or 'no'} columns are named {name!r} among {among}")
        return matches[0]

    return list(map(only_position, names))
