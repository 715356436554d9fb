"""All that is known of one account, or of one farm."""

import random
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from ringfence_cases.database import alerts, history, verdict_log
from ringfence_cases.database.board import Board
from ringfence_cases.database.connection import Database
from ringfence_cases.database.history import Day
from ringfence_cases.desk import NotFoundError, comparisons
from ringfence_cases.desk.comparisons import Comparison
from ringfence_cases.desk.worklist import View
from ringfence_cases.farm_verdicts import fingerprint
from ringfence_schemas.messages import Alert, Case, Verdict
from ringfence_schemas.values import plain_text

SHOWN_ALERTS, SHOWN_SIMILAR, SHOWN_MEMBERS, DRAWN_MEMBERS = 20, 8, 12, 60


class Peer(Struct):
    """Another account: a similar one, or a member of a farm."""

    entity: str
    risk: float
    events: int
    verdict: str
    values: list[float | None]
    """Its means of the first three of the `features` that it is listed beside."""


class Account(Struct):
    entity: str
    case: Case | None
    """None until a ranking includes the account."""
    is_waiting: bool
    standing: Verdict | None
    features: list[Comparison]
    days: list[Day]
    alerts: list[Alert]
    similar: list[Peer]
    verdicts: list[Verdict]
    """Newest first."""


class FarmDossier(Struct):
    id: str
    reason: str
    risk: float
    members: list[str]
    fingerprint: str
    """This changes whenever the members do. A verdict on the farm must repeat it."""
    verdicts: dict[str, int]
    """How many members are anomalous, normal and undecided."""
    features: list[Comparison]
    sample: list[Peer]
    """Members drawn at random."""


class FarmSummary(Struct):
    id: str
    risk: float
    size: int
    undecided: int
    reason: str


class Found(Struct):
    """What a search found. An alert comes with its entity."""

    entity: str | None = None
    alert: Alert | None = None
    farm: str | None = None


def search(database: Database, view: View | None, text: str) -> Found:
    for sought in dict.fromkeys([text, plain_text(text.strip())]):
        if Board(database).known([sought]):
            return Found(sought)
        if view and view.members(sought):
            return Found(farm=sought)
        with database.reading() as connection:
            if alert := alerts.alert_by_id(connection, sought.lower()):
                return Found(str(alert.entity), alert)
    return Found()


def farms(view: View | None, start: int, count: int) -> list[FarmSummary]:
    """Riskiest first, and those with no undecided member last."""
    by_risk = view.ranking.farms.values() if view else ()
    found = sorted(by_risk, key=lambda farm: not farm.undecided)[start : start + count]
    return [FarmSummary(f.id, f.risk, len(f.entities), f.undecided, f.reason) for f in found]


def account(database: Database, view: View | None, entity: str, alert_id: str = "") -> Account:
    """`alert_id` names an alert to include, however old it is."""
    with database.reading() as connection:
        verdicts = verdict_log.histories(connection, [entity])[entity]
        days = history.histories(connection, [entity])[entity]
        raised = alerts.alerts_of(connection, entity, SHOWN_ALERTS)
        sought = alerts.alert_by_id(connection, alert_id) if alert_id else None
    if sought and str(sought.entity) == entity and sought not in raised:
        raised.append(sought)
    standing = verdict_log.standing(verdicts)
    found = Account(entity, None, not standing, standing, [], days, raised, [], verdicts[::-1])
    if view and view.has(entity):
        queue = view.ranking.queue
        (found.case,), (number,) = queue.explain([entity]), queue.numbers_of([entity])
        changed = queue.signals.own_past.telling[number] if found.case.kind == "changed" else None
        found.features = comparisons.of_entity(queue.profiles, number, changed)
        found.is_waiting = view.is_waiting(entity)
        similar = filter(view.has, map(str, queue.similar(entity, SHOWN_SIMILAR)))
        found.similar = _peers(view, list(similar), found.features)
    elif not (verdicts or days or raised):
        raise NotFoundError(f"no account is named {entity!r}")
    return found


def farm(view: View | None, farm_id: str) -> FarmDossier:
    if not view or not (members := view.members(farm_id)):
        raise NotFoundError(f"there is no farm {farm_id!r} now")
    found, queue = view.ranking.farms[farm_id], view.ranking.queue
    drawn = random.Random(farm_id).sample(sorted(members), min(DRAWN_MEMBERS, len(members)))
    features = comparisons.of_farm(queue.profiles, queue.numbers_of(drawn))
    counts, sample = (
        Counter(map(view.label, members)),
        _peers(view, drawn[:SHOWN_MEMBERS], features),
    )
    facts = found.id, found.reason, found.risk, members, fingerprint(members)
    return FarmDossier(*facts, dict(counts), features, sample)


def _peers(view: View, entities: Sequence[str], features: Sequence[Comparison]) -> list[Peer]:
    queue = view.ranking.queue
    profiles, numbers = queue.profiles, queue.numbers_of(entities)
    places = [profiles.layout.features.index(each.feature) for each in features[:3]]
    return [
        Peer(
            entity,
            risk,
            int(profiles.events[number]),
            view.label(entity),
            [
                None if value != value else value
                for value in (profiles.means[number] + profiles.layout.offsets)[places].tolist()
            ],
        )
        for entity, number, risk in zip(
            entities, numbers, queue.risk(entities).tolist(), strict=True
        )
    ]
