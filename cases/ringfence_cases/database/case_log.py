"""Each case's present state, and the changes that led to it. The changes are also an outbox."""

from collections.abc import Sequence

import msgspec
import sqlalchemy as sa

from ringfence_cases.database.connection import add, in_chunks, put
from ringfence_cases.database.tables import cases, changes, key_of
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


def log_changes(connection: sa.Connection, made: Sequence[CaseChange]) -> None:
    rows = [{"key": key_of(each.entity), "message": msgspec.msgpack.encode(each)} for each in made]
    pairs = list(zip(rows, made, strict=True))
    add(connection, changes, [row | {"ts": each.ts, "published": False} for row, each in pairs])
    put(connection, cases, [row for row, each in pairs if each.state != "closed"])
    for chunk in in_chunks([row["key"] for row, each in pairs if each.state == "closed"]):
        connection.execute(cases.delete().where(cases.c.key.in_(chunk)))


def unpublished(connection: sa.Connection) -> list[CaseChange]:
    """The oldest changes that have not reached the topic."""
    query = sa.select(changes.c.id, changes.c.message).where(changes.c.published == sa.false())
    rows = connection.execute(query.order_by(changes.c.id).limit(PUBLISHED_AT_ONCE))
    return [msgspec.structs.replace(_decoder.decode(row.message), sequence=row.id) for row in rows]


def mark_published(connection: sa.Connection, last: CaseChange) -> None:
    sent = changes.c.published == sa.false(), changes.c.id <= last.sequence
    connection.execute(changes.update().where(*sent).values(published=True))
