"""Each case's present state, and the changes that led to it. The changes are also an outbox."""

from collections.abc import Sequence, Set

import msgspec
import sqlalchemy as sa

from ringfence_cases.database import outbox
from ringfence_cases.database.connection import add, in_chunks, put
from ringfence_cases.database.outbox import Notice
from ringfence_cases.database.tables import cases, changes
from ringfence_core.verdicts.erasures import key_of
from ringfence_schemas.messages import CaseChange

# More changes at a time need fewer requests, and more are sent twice after a crash.
PUBLISHED_AT_ONCE = 5000

_decoder = msgspec.msgpack.Decoder(CaseChange)


def present_cases(connection: sa.Connection) -> dict[str, CaseChange]:
    """The last change of each case that is open or decided."""
    found = map(_decoder.decode, connection.scalars(sa.select(cases.c.message)))
    return {str(case.entity): case for case in found}


def last_id(connection: sa.Connection) -> int:
    return int(connection.scalar(sa.select(sa.func.max(changes.c.id))) or 0)


def log_changes(connection: sa.Connection, made: Sequence[CaseChange], opened: Set[str]) -> None:
    """`opened` holds the entities that had no case until now."""
    rows = [{"key": key_of(each.entity), "message": msgspec.msgpack.encode(each)} for each in made]
    pairs = list(zip(rows, made, strict=True))
    marks = ({"ts": each.ts, "opened": each.entity in opened, "published": False} for each in made)
    add(connection, changes, [row | mark for row, mark in zip(rows, marks, strict=True)])
    outbox.enqueue(connection, [_notice(each) for each in made if each.entity in opened])
    put(connection, cases, [row for row, each in pairs if each.state != "closed"])
    for chunk in in_chunks([row["key"] for row, each in pairs if each.state == "closed"]):
        connection.execute(cases.delete().where(cases.c.key.in_(chunk)))


def unpublished(connection: sa.Connection) -> dict[int, CaseChange]:
    """The oldest changes that have not reached the topic, by their ids."""
    query = sa.select(changes.c.id, changes.c.message).where(changes.c.published == sa.false())
    rows = connection.execute(query.order_by(changes.c.id).limit(PUBLISHED_AT_ONCE))
    return {row.id: _decoder.decode(row.message) for row in rows}


def mark_published(connection: sa.Connection, up_to: int) -> None:
    sent = changes.c.published == sa.false(), changes.c.id <= up_to
    connection.execute(changes.update().where(*sent).values(published=True))


def opened_since(connection: sa.Connection, ts: int) -> list[CaseChange]:
    query = sa.select(changes.c.message).where(changes.c.ts > ts, changes.c.opened)
    return list(map(_decoder.decode, connection.scalars(query)))


def _notice(case: CaseChange) -> Notice:
    facts = {name: getattr(case, name) for name in ("entity", "risk", "kind", "reason", "farm")}
    return Notice(key_of(f"{case.ts} {case.entity}").hex(), "case.opened", case.ts, facts)
