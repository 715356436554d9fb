"""What the ranker has written down: the head of the queue, the farms, and the exploring picks."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import msgspec
import sqlalchemy as sa

from ringfence_cases.database import tables
from ringfence_cases.database.connection import Database, add, in_chunks, put
from ringfence_cases.database.tables import draws, farms, queue
from ringfence_core.clock import now_ms
from ringfence_core.verdicts.erasures import key_of
from ringfence_schemas.messages import Case, Farm

# A longer head serves longer lists without ranking again, and slows down each verdict.
HEAD_CASES = 1000
RANKER = "ranker"
"""The name of the lease on writing the board and the cases."""


def write_board(connection: sa.Connection, head: Sequence[Case], found: Sequence[Farm]) -> None:
    encode, now = msgspec.msgpack.encode, now_ms()
    connection.execute(queue.delete())
    add(connection, queue, [{"rank": n, "message": encode(case)} for n, case in enumerate(head)])
    # A farm that is not found any more keeps its row, so that it gets its id back if it returns.
    connection.execute(farms.update().where(farms.c.rank.is_not(None)).values(rank=None))
    rows = [
        {"id": farm.id, "rank": rank, "written": now, "message": encode(farm)}
        for rank, farm in enumerate(found)
    ]
    put(connection, farms, rows)


def note_draws(database: Database, shown: Sequence[Case]) -> None:
    """Remember the exploring picks that an analyst saw, since each verdict draws new ones."""
    noted = Board(database).chances(str(case.entity) for case in shown)
    changed = [case for case in shown if case.chance != noted.get(str(case.entity))]
    if changed:
        rows = [{"key": key_of(c.entity), "chance": c.chance, "written": now_ms()} for c in changed]
        with database.writing() as connection:
            put(connection, draws, [row for row in rows if row["chance"]])
            # An entity that has since come up for its risk is no longer a random pick.
            for chunk in in_chunks([key_of(case.entity) for case in changed if not case.chance]):
                connection.execute(draws.delete().where(draws.c.key.in_(chunk)))


class Board:
    def __init__(self, database: Database) -> None:
        self._database = database

    def cases(self, count: int) -> list[Case]:
        query = sa.select(queue.c.message).order_by(queue.c.rank).limit(count)
        with self._database.reading() as connection:
            return [msgspec.msgpack.decode(each, type=Case) for each in connection.scalars(query)]

    def farms(self) -> list[Farm]:
        return self._farms(farms.c.rank.is_not(None), farms.c.rank)

    def members_as_shown(self, farm_id: str) -> list[str] | None:
        """The members of a farm that were in it when it was last listed, and still are."""
        query = sa.select(farms.c.message, farms.c.shown, farms.c.rank).where(farms.c.id == farm_id)
        with self._database.reading() as connection:
            row = connection.execute(query.where(farms.c.shown.is_not(None))).first()
        if not row:
            return None
        now, shown = (msgspec.msgpack.decode(each, type=Farm).entities for each in row[:2])
        still = set(now) if row.rank is not None else set()
        return [str(entity) for entity in shown if entity in still]

    def note_farms(self, shown: Iterable[str]) -> None:
        """Remember these farms' members, so that a verdict covers none that join later."""
        with self._database.writing() as connection:
            for farm_id in shown:
                copying = farms.update().where(farms.c.id == farm_id)
                connection.execute(copying.values(shown=farms.c.message))

    def last_farms(self) -> dict[str, str]:
        """The id of the farm that each entity was last in."""
        found = self._farms(sa.true(), farms.c.written)
        return {str(entity): farm.id for farm in found for entity in farm.entities}

    def chances(self, entities: Iterable[str]) -> dict[str, float]:
        """The chance of each of these entities that was shown as an exploring pick."""
        return self._look_up(draws.c.chance, entities)

    def known(self, entities: Collection[str]) -> set[str]:
        """Those of the entities that have a profile, an alert or a verdict."""
        found: set[str] = set()
        for table in (tables.profiles, tables.verdicts, tables.alerts):
            found |= self._look_up(table.c.key, set(entities) - found).keys()
        return found

    def _look_up(self, column: sa.ColumnElement[Any], entities: Iterable[str]) -> dict[str, Any]:
        names, key = {key_of(entity): entity for entity in entities}, column.table.c.key
        with self._database.reading() as connection:
            queries = (sa.select(key, column).where(key.in_(each)) for each in in_chunks([*names]))
            return {names[row[0]]: row[1] for each in queries for row in connection.execute(each)}

    def _farms(self, condition: sa.ColumnElement[bool], order: sa.ColumnElement[int]) -> list[Farm]:
        query = sa.select(farms.c.message).where(condition).order_by(order)
        with self._database.reading() as connection:
            return [msgspec.msgpack.decode(each, type=Farm) for each in connection.scalars(query)]
