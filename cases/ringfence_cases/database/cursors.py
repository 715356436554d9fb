"""How far each reader or sender has come."""

from collections.abc import Mapping

import sqlalchemy as sa

from ringfence_cases.database.connection import put
from ringfence_cases.database.tables import cursors


def positions(connection: sa.Connection) -> dict[str, int]:
    return {row.name: row.position for row in connection.execute(sa.select(cursors))}


def advance(connection: sa.Connection, to: Mapping[str, int]) -> None:
    put(connection, cursors, [{"name": name, "position": each} for name, each in to.items()])
