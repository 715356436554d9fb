"""What the ranker has written down: the head of the queue, the farms, and the exploring picks."""

import time
from collections.abc import Iterable, Sequence

import msgspec
import sqlalchemy as sa

from ringfence_cases.database import tables
from ringfence_cases.database.connection import Database, add, in_chunks, put
from ringfence_cases.database.tables import draws, farms, key_of, queue
from ringfence_schemas.messages import Case, Farm

# A longer head serves longer lists without ranking again, and slows down each verdict.
HEAD_CASES = 1000
RANKER = "ranker"
"""The name of the lease on writing the board and the cases."""


def write_board(connection: sa.Connection, head: Sequence[Case], found: Sequence[Farm]) -> None:
    encode, now = msgspec.msgpack.encode, int(1000 * time.time())
    connection.execute(queue.delete())
    add(connection, queue, [{"rank": n, "message": encode(case)} for n, case in enumerate(head)])
    # A farm that is not found any more keeps its row, so that it gets its id back if it returns.
    connection.execute(farms.update().where(farms.c.rank.is_not(None)).values(rank=None))
    rows = [
        {"id": farm.id, "rank": rank, "written": now, "message": encode(farm)}
        for rank, farm in enumerate(found)
    ]
    put(connection, farms, rows)


class Board:
    def __init__(self, database: Database) -> None:
        self._database = database

    def cases(self, count: int) -> list[Case]:
        query = sa.select(queue.c.message).order_by(queue.c.rank).limit(count)
        with self._database.reading() as connection:
            return [msgspec.msgpack.decode(each, type=Case) for each in connection.scalars(query)]

    def farms(self) -> list[Farm]:
        return self._farms(farms.c.rank.is_not(None), farms.c.rank)

    def farm(self, farm_id: str) -> Farm | None:
        """The farm as it was last found."""
        return next(iter(self._farms(farms.c.id == farm_id, farms.c.id)), None)

    def last_farms(self) -> dict[str, str]:
        """The id of the farm that each entity was last in."""
        found = self._farms(sa.true(), farms.c.written)
        return {str(entity): farm.id for farm in found for entity in farm.entities}

    def note_shown(self, shown: Sequence[Case]) -> None:
        """Remember the exploring picks that an analyst saw, since each verdict draws new ones."""
        now = int(1000 * time.time())
        rows = [{"key": key_of(c.entity), "chance": c.chance, "written": now} for c in shown]
        with self._database.writing() as connection:
            put(connection, draws, [row for row in rows if row["chance"]])
            # An entity that has since come up for its risk is no longer a random pick.
            for chunk in in_chunks([key_of(c.entity) for c in shown if not c.chance]):
                connection.execute(draws.delete().where(draws.c.key.in_(chunk)))

    def chances(self, entities: Iterable[str]) -> dict[str, float]:
        """The chance of each of these entities that was shown as an exploring pick."""
        return self._look_up(draws.c.chance, entities)

    def known(self, entities: Iterable[str]) -> set[str]:
        """Those of the entities that have a profile."""
        return set(self._look_up(tables.profiles.c.events, entities))

    def _look_up(
        self, column: sa.ColumnElement[float], entities: Iterable[str]
    ) -> dict[str, float]:
        names, key = {key_of(entity): entity for entity in entities}, column.table.c.key
        with self._database.reading() as connection:
            queries = (sa.select(key, column).where(key.in_(each)) for each in in_chunks([*names]))
            return {names[row[0]]: row[1] for each in queries for row in connection.execute(each)}

    def _farms(self, condition: sa.ColumnElement[bool], order: sa.ColumnElement[int]) -> list[Farm]:
        query = sa.select(farms.c.message).where(condition).order_by(order)
        with self._database.reading() as connection:
            return [msgspec.msgpack.decode(each, type=Farm) for each in connection.scalars(query)]
