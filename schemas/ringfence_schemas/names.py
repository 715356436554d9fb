"""Compares the names of fields and columns, and guesses their roles."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Self
from unicodedata import normalize

from msgspec import Struct, structs

from ringfence_schemas.limits import MAX_WIDTH

ROW_INDEX_PATTERN = r"rowid|index|indexlevel\d|unnamed0|"
ACCOUNT = "(entity|player|user|account|customer|bidder)"
ROLE_PATTERNS = {
    "id": ["id", "(event|record)id|uuid", ROW_INDEX_PATTERN],
    "entity": ["entity", f"{ACCOUNT}id", f"{ACCOUNT}(name)?", "device(id|name)?"],
    "date": ["(event)?date"],
    "time": [
        "ts",
        "timestamp(ms)?|event(ts|time|datetime)|datetime",
        ".*timestamp(ms)?",
        "time",
        "(created|updated|logged)(at|on)",
    ],
    "label": ["label", "class|target|y|(is)?(anomaly|anomalous|outlier|bot|fraud|banned|cheater)"],
}
"""The usual names of each role, from the most telling to the least."""
# These have no role, but their names show that they are not features either.
OTHER_PATTERNS = {
    "another id": r".*([_ .-](id|ID|Id|ts|TS)|[a-z](Id|ID))"
    r"|(?i:(session|match|game|order|server|steam|guild|clan|char(acter)?|item)id)",
    "another label": r"(?i:attack[_ ]?(cat|category|type)|.*[_ ]label)",
    "a tool's own field": r"__.*|(?i:window(start|end)|rowtime)",
}


class Roles(Struct, frozen=True, omit_defaults=True):
    """What the user has said about fields or columns. The other roles are guessed."""

    id: str | None = None
    entity: str | None = None
    time: str | None = None
    """One name, or a date's and a time's with a comma between them."""
    label: str | None = None
    ignore: tuple[str, ...] = ()
    feature: tuple[str, ...] = ()
    carry: tuple[str, ...] = ()
    segment_by: tuple[str, ...] = ()
    absent_is_zero: bool | None = None

    def for_training(self, remembered: "Roles") -> Self:
        """Add what the current model remembers. Segments last only while they are asked for."""
        wanted = set(map(normalise_name, [*self.feature, *self.named.values()]))
        ignored = (name for name in remembered.ignore if normalise_name(name) not in wanted)
        own = {name: each for name, each in structs.asdict(self).items() if each is not None}
        kept = {r: n for r, n in remembered.named.items() if normalise_name(n) not in wanted}
        own["ignore"] = tuple(dict.fromkeys([*self.ignore, *ignored]))
        return type(self)(**{"absent_is_zero": remembered.absent_is_zero, **kept, **own})

    def for_scoring(self, remembered: "Roles") -> Self:
        """Add what the model remembers. It knows its segments only by its own fields."""
        segment_by = remembered.segment_by or self.segment_by
        return structs.replace(self.for_training(remembered), segment_by=segment_by)

    def to_remember(self) -> Self:
        return structs.replace(self, label=None, feature=(), carry=())

    @property
    def named(self) -> dict[str, str]:
        """The name that was given for each of the roles id, entity, time and label."""
        return {r: name for r in ("id", "entity", "time", "label") if (name := getattr(self, r))}

    @property
    def places(self) -> dict[str, str]:
        """Like `named`, with a date's name apart from its time's."""
        date, _, time = (self.time or "").rpartition(",")
        return self.named | ({"date": date, "time": time} if date else {})


@lru_cache(maxsize=4 * MAX_WIDTH)
def normalise_name(name: str) -> str:
    """Remove differences of letter case and word separators, so that names can be compared."""
    return re.sub(r"[\s_:.-]", "", normalize("NFC", name).casefold())


def guess_role(name: str) -> str | None:
    if found := _role_and_rank(name):
        return found[0]
    return next((use for use, each in OTHER_PATTERNS.items() if re.fullmatch(each, name)), None)


def best_guesses(names: Sequence[str], among: Iterable[int]) -> dict[str, int]:
    """For each role, the position of the name that tells it best. Of equal ones, the first."""
    guesses = {place: found for place in among if (found := _role_and_rank(names[place]))}
    by_rank = sorted(guesses, key=lambda place: (guesses[place][1], place), reverse=True)
    return {guesses[place][0]: place for place in by_rank}


def _role_and_rank(name: str) -> tuple[str, int] | None:
    # A second column of the same name has a number after it.
    name = re.sub(r"\.\d+$", "", name) or name
    for role, patterns in ROLE_PATTERNS.items():
        for rank, pattern in enumerate(patterns):
            if re.fullmatch(pattern, normalise_name(name)):
                return role, rank
    # `meta.user_id` may be the entity, but `cpu.user` is not.
    is_nested_entity = re.fullmatch(f"{ACCOUNT}(id|name)", _last_part(name))
    return ("entity", len(ROLE_PATTERNS["entity"])) if is_nested_entity else None


def guess_roles(names: Iterable[str]) -> list[str | None]:
    """Like `guess_role`, but beside an `x`, a `y` is a coordinate and not a label."""
    names = list(names)
    coordinate = "y" if "x" in map(normalise_name, names) else None
    return [None if normalise_name(name) == coordinate else guess_role(name) for name in names]


def is_row_index(name: str) -> bool:
    return re.fullmatch(ROW_INDEX_PATTERN, normalise_name(name)) is not None


def match_names(wanted: Sequence[str], present: Sequence[str]) -> list[list[int]]:
    """For each wanted name, the positions that match it best. More than one is ambiguous.

    The same spelling is preferred to another. If most names are still not found, `gold` and
    `stats.gold` match too.
    """
    matches: list[list[int]] = [[] for _ in wanted]
    for spelling in (str, normalise_name, _last_part):
        lacking = [number for number, found in enumerate(matches) if not found]
        if not lacking or (spelling is _last_part and 2 * len(lacking) < len(wanted)):
            break
        taken = {position for found in matches for position in found}
        positions = defaultdict(list)
        for position, name in enumerate(present):
            if position not in taken:
                positions[spelling(name)].append(position)
        for number in lacking:
            name = wanted[number]
            matches[number] = [
                position
                for position in positions.get(spelling(name), ())
                # `home.gold` is not `guild.gold`.
                if spelling is not _last_part or "." not in name or "." not in present[position]
            ]
    return matches


def _last_part(name: str) -> str:
    return normalise_name(name.rpartition(".")[2])
