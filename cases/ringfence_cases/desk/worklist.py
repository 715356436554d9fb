"""The queue as analysts share it: a farm is one case, and each case is with one analyst."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import sqlalchemy as sa
from msgspec.structs import asdict

from ringfence_cases.database import claims, verdict_log
from ringfence_cases.database.board import HEAD_CASES, note_draws
from ringfence_cases.database.claims import Claim, Claims
from ringfence_cases.database.connection import Database
from ringfence_cases.database.erasures import erased_since
from ringfence_cases.ranker import Ranker, Ranking
from ringfence_core.verdicts.erasures import key_of
from ringfence_schemas.messages import Case, CaseKind

NAMED_MEMBERS = 100


class Item(Case, kw_only=True):
    """A case in the queue. If it has `members`, it stands for their farm."""

    members: list[str] | None = None
    """The first hundred undecided members."""
    undecided: int = 1
    claimed_by: str | None = None

    @property
    def name(self) -> str:
        return self.farm if self.members and self.farm else str(self.entity)


@dataclass(frozen=True)
class Filters:
    kind: CaseKind | None = None
    segment: str | None = None
    since: int = 0
    """The earliest time of an entity's last event."""
    farm: str | None = None
    """List this farm's members one by one."""

    def admits(self, case: Case) -> bool:
        is_wanted = self.kind in (None, case.kind) and self.segment in (None, case.segment)
        return is_wanted and case.last_ts >= self.since


class View:
    """A ranking, less the entities that were decided or erased since it was made."""

    def __init__(self, ranking: Ranking, connection: sa.Connection) -> None:
        self.ranking = ranking
        self._newer = verdict_log.labels_after(connection, ranking.last_verdict)
        self._erased = erased_since(connection, ranking.erasure)

    def has(self, entity: str) -> bool:
        return entity in self.ranking.queue and not (
            self._erased and key_of(entity) in self._erased
        )

    def is_waiting(self, entity: str) -> bool:
        if label := self._newer_label(entity):
            return label == "undecided" and self.has(entity)
        return self.ranking.queue.is_waiting(entity) and self.has(entity)

    def label(self, entity: str) -> str:
        if self.is_waiting(entity):
            return "undecided"
        standing = self.ranking.verdicts.get(entity)
        return self._newer_label(entity) or (standing.label if standing else "undecided")

    def _newer_label(self, entity: str) -> str | None:
        return self._newer.get(key_of(entity)) if self._newer else None

    def members(self, farm_id: str) -> list[str]:
        farm = self.ranking.farms.get(farm_id)
        members = list(map(str, farm.entities)) if farm else []
        return list(filter(self.has, members)) if self._erased else members

    def items(self, filters: Filters) -> Iterator[Item]:
        if filters.farm:
            waiting = islice(filter(self.is_waiting, self.members(filters.farm)), HEAD_CASES)
            while some := self.ranking.queue.explain(islice(waiting, NAMED_MEMBERS)):
                yield from (Item(**asdict(case)) for case in some if filters.admits(case))
            return
        listed: set[str] = set()
        # One look can settle a whole farm, however unlike the confirmed cases it is.
        for case in (*self.ranking.new_farms, *self.ranking.head):
            if not (filters.admits(case) and self.is_waiting(str(case.entity))):
                continue
            # An exploring pick was drawn alone, and needs a verdict of its own.
            if not case.farm or case.chance:
                yield Item(**asdict(case))
            elif case.farm not in listed:
                listed.add(case.farm)
                members = list(filter(self.is_waiting, self.members(case.farm)))
                yield Item(**asdict(case), members=members[:NAMED_MEMBERS], undecided=len(members))


class Worklist:
    def __init__(self, database: Database, ranker: Ranker) -> None:
        self._database, self._ranker = database, ranker

    def view(self) -> View | None:
        """None until the first ranking is ready."""
        with self._database.reading() as connection:
            ranking = self._ranker.ranking
            return View(ranking, connection) if ranking else None

    def items(self, filters: Filters, start: int, count: int, holder: bytes) -> list[Item]:
        view = self.view()
        items = list(islice(view.items(filters), start, start + count)) if view else []
        with self._database.reading() as connection:
            taken = claims.standing_claims(connection)
        for item in items:
            claim = taken.get(key_of(item.farm or item.entity))
            if claim and claim.holder != holder:
                item.claimed_by = claim.name
        note_draws(self._database, items)
        return items

    def hand_out(self, filters: Filters, claim: Claim, *, skip: bool = False) -> Item | None:
        """The first case that nobody else has. `skip` passes over the holder's last one."""
        view = self.view()
        with self._database.writing() as connection:
            desk = Claims(connection, claim)
            if skip:
                desk.skip()
            items = (
                each
                for each in (view.items(filters) if view else ())
                if not desk.has_skipped(each.name)
            )
            item = next((each for each in items if not desk.take(each.name, each.farm)), None)
        note_draws(self._database, [item] if item else [])
        return item

    def held_by(self, subject: str, holder: bytes) -> str | None:
        """The name of whoever else has this account or farm."""
        with self._database.reading() as connection:
            claim = claims.standing_claims(connection).get(key_of(subject))
        return claim.name if claim and claim.holder != holder else None

    def claim(self, name: str, farm: str | None, claim: Claim) -> None:
        """Claim a case that the analyst has opened, unless somebody else has it."""
        with self._database.writing() as connection:
            Claims(connection, claim).take(name, farm)
