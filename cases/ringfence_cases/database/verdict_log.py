"""Every verdict that was ever given, in the order in which the database learned of them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

import msgspec
import sqlalchemy as sa
from msgspec.msgpack import encode

from ringfence_cases.database import actions, outbox
from ringfence_cases.database.actions import Action
from ringfence_cases.database.connection import add, in_chunks, lock
from ringfence_cases.database.erasures import erased
from ringfence_cases.database.outbox import Notice
from ringfence_cases.database.tables import verdicts
from ringfence_core.clock import DAY_MS, now_ms
from ringfence_core.verdicts.erasures import key_of
from ringfence_core.verdicts.ledger import VerdictLedger
from ringfence_schemas.messages import Verdict

# A new database takes in all stored verdicts, but tells the game only of those up to this age.
FIRST_NOTICES_MS = 7 * DAY_MS

_decoder = msgspec.msgpack.Decoder(Verdict)


def unlogged(connection: sa.Connection, given: Iterable[Verdict]) -> list[Verdict]:
    """Those of the verdicts that are neither logged nor erased, once each and oldest first."""
    new = {key_of(verdict.identity): verdict for verdict in erased(connection).spared(given)}
    for chunk in in_chunks(list(new)):
        logged = sa.select(verdicts.c.identity).where(verdicts.c.identity.in_(chunk))
        for identity in connection.scalars(logged):
            del new[identity]
    return sorted(new.values(), key=lambda verdict: verdict.time)


def log_verdicts(connection: sa.Connection, given: Iterable[Verdict]) -> None:
    """Log verdicts from `feedback` or the store. Those that were given together are one action."""
    lock(connection, verdicts)
    is_first = connection.scalar(sa.select(verdicts.c.id).limit(1)) is None
    since = now_ms() - FIRST_NOTICES_MS if is_first else 0
    together = groupby(unlogged(connection, given), lambda v: (v.time, v.author, v.label, v.farm))
    for (time, author, label, farm), same in together:
        action = Action(author, label, farm or "", ts=time)
        log_action(connection, action, list(same), local=False, notifies=time >= since)


def log_action(
    connection: sa.Connection,
    action: Action,
    given: Sequence[Verdict],
    *,
    local: bool,
    notifies: bool = True,
) -> int:
    """Log an action with its verdicts and their webhook messages, and return its id."""
    # Ids must become visible in order, or a reader could pass over one.
    lock(connection, verdicts)
    keys = [None if each.entity is None else key_of(each.entity) for each in given]
    action.count, action.is_on_period = len(given), bool(given[0].period)
    action_id = actions.record(connection, action, keys[0] if len(keys) == 1 else None)
    earlier = histories(connection, {str(each.entity) for each in given})
    rows, notices, in_force = list[dict[str, Any]](), [], {}
    for verdict, key in zip(given, keys, strict=True):
        history = earlier[str(verdict.entity)] if key else []
        before = standing(history)
        history.append(verdict)
        after = standing(history)
        labels = {"before": _label(before), "after": _label(after)}
        own = {"identity": key_of(verdict.identity), "key": key, "ts": verdict.time}
        flags = {"listed": verdict.listed, "local": local, "in_force": False}
        rows.append(own | labels | flags | {"action": action_id, "message": encode(verdict)})
        in_force[key] = after and key_of(after.identity)
        if key and notifies and not verdict.replay and (before or after):
            notices.append(_notice(verdict, **labels))
    add(connection, verdicts, rows)
    for chunk in in_chunks([key for key in in_force if key]):
        holds = verdicts.c.identity.in_([in_force[key] for key in chunk if in_force[key]])
        connection.execute(
            verdicts.update().where(verdicts.c.key.in_(chunk)).values(in_force=holds)
        )
    outbox.enqueue(connection, notices)
    return action_id


def logged_after(
    connection: sa.Connection, last_id: int, *, only_local: bool = False
) -> dict[int, Verdict]:
    """The verdicts with a higher id."""
    query = sa.select(verdicts.c.id, verdicts.c.message).where(verdicts.c.id > last_id)
    query = query.where(verdicts.c.local) if only_local else query
    return {r.id: _decoder.decode(r.message) for r in connection.execute(query.order_by("id"))}


def labels_after(connection: sa.Connection, last_id: int) -> dict[bytes, str]:
    """By its key, the standing of each entity that has a verdict with a higher id."""
    query = sa.select(verdicts.c.key, verdicts.c.after).where(verdicts.c.id > last_id)
    return {row[0]: row[1] for row in connection.execute(query.order_by(verdicts.c.id)).all()}


def of_action(connection: sa.Connection, action_id: int) -> list[Verdict]:
    query = sa.select(verdicts.c.message).where(verdicts.c.action == action_id)
    return list(map(_decoder.decode, connection.scalars(query.order_by(verdicts.c.id))))


def histories(connection: sa.Connection, entities: Iterable[str]) -> dict[str, list[Verdict]]:
    """Each entity's verdicts, oldest first. The list is empty if it has none."""
    found: dict[str, list[Verdict]] = defaultdict(list)
    for chunk in in_chunks(list(map(key_of, entities))):
        query = sa.select(verdicts.c.message).where(verdicts.c.key.in_(chunk))
        for message in connection.scalars(query.order_by(verdicts.c.ts)):
            verdict = _decoder.decode(message)
            found[str(verdict.entity)].append(verdict)
    return found


def last_time(connection: sa.Connection, entities: Iterable[str]) -> int:
    """The time of the latest verdict on any of the entities, or 0."""
    latest, chunks = sa.select(sa.func.max(verdicts.c.ts)), in_chunks(list(map(key_of, entities)))
    return max(connection.scalar(latest.where(verdicts.c.key.in_(each))) or 0 for each in chunks)


def counted(connection: sa.Connection, entities: Iterable[str]) -> int:
    """How many verdicts the entities have had, which tells whether one has come meanwhile."""
    count, chunks = sa.select(sa.func.count()), in_chunks(list(map(key_of, entities)))
    return sum(connection.scalar(count.where(verdicts.c.key.in_(each))) or 0 for each in chunks)


def standing(history: Sequence[Verdict]) -> Verdict | None:
    """The verdict in force, among those on one entity."""
    return next(iter(VerdictLedger(history).on_entities().values()), None) if history else None


def _label(verdict: Verdict | None) -> str:
    return verdict.label if verdict else "undecided"


def _notice(verdict: Verdict, before: str, after: str) -> Notice:
    facts = {name: getattr(verdict, name) for name in ("author", "note", "farm", "alert_id")}
    return Notice(
        key_of(verdict.identity).hex(),
        "verdict.reversed" if before not in ("undecided", after) else "verdict.given",
        verdict.time,
        {"entity": str(verdict.entity), "verdict": after, "previous": before, **facts},
    )
