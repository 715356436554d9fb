"""Removes an entity from every table, and remembers that it was removed."""

from collections.abc import Iterable

import msgspec
import sqlalchemy as sa

from ringfence_cases.database import tables
from ringfence_cases.database.connection import Database, lock
from ringfence_cases.database.tables import erasures, farms, queue
from ringfence_core.verdicts.erasures import Erased, Erasure, key_of
from ringfence_schemas.messages import Case, Farm

BY_ENTITY = "profiles days alerts cases changes draws claims verdicts outbox"


def erased(connection: sa.Connection) -> Erased:
    rows = connection.execute(sa.select(erasures.c.key, erasures.c.ts))
    return Erased((row.key, row.ts) for row in rows)


def last_erasure(connection: sa.Connection) -> int:
    """A number that rises with each erasure."""
    return int(connection.scalar(sa.select(sa.func.max(erasures.c.id))) or 0)


def erased_since(connection: sa.Connection, number: int) -> set[bytes]:
    return set(connection.scalars(sa.select(erasures.c.key).where(erasures.c.id > number)))


def carry_out(database: Database, wanted: Iterable[Erasure]) -> None:
    """Carry out those of the store's erasures that are new to the database."""
    with database.reading() as connection:
        done = set(map(tuple, connection.execute(sa.select(erasures.c.key, erasures.c.ts))))
    if new := [
        {"key": each.key, "ts": each.ts} for each in wanted if (each.key, each.ts) not in done
    ]:
        with database.writing() as connection:
            # Each writer holds one of these while it checks the erasures and writes.
            for table in (tables.leases, tables.offsets, tables.verdicts, tables.cursors):
                lock(connection, table)
            connection.execute(erasures.insert(), new)
            _delete(connection, {row["key"] for row in new})
        database.drop_deleted()


def _delete(connection: sa.Connection, keys: set[object]) -> None:
    for table in (tables.metadata.tables[name] for name in BY_ENTITY.split()):
        connection.execute(table.delete().where(table.c.key.in_(keys)))
    for rank, message in connection.execute(sa.select(queue)).all():
        if key_of(msgspec.msgpack.decode(message, type=Case).entity) in keys:
            connection.execute(queue.delete().where(queue.c.rank == rank))
    for column in (farms.c.message, farms.c.shown):
        for message in connection.scalars(sa.select(column).where(column.is_not(None))).all():
            farm = msgspec.msgpack.decode(message, type=Farm)
            kept = [entity for entity in farm.entities if key_of(entity) not in keys]
            if len(kept) < len(farm.entities):
                smaller = msgspec.msgpack.encode(msgspec.structs.replace(farm, entities=kept))
                connection.execute(
                    farms.update().where(farms.c.id == farm.id).values({column: smaller})
                )
