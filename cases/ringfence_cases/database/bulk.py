"""Inserts many rows at a fraction of the cost of SQLAlchemy's and psycopg's work on each."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite


def insert_many(
    connection: sa.Connection,
    statement: postgresql.Insert | sqlite.Insert,
    rows: Iterable[tuple[Any, ...]],
) -> int:
    """Each row has a value for every column, in order. Returns how many rows were written."""
    if not (listed := list(rows)):
        return 0
    if connection.dialect.name == "sqlite":
        return connection.exec_driver_sql(str(statement.compile(connection)), listed).rowcount
    # COPY is the quick way in, but it has no ON CONFLICT. So the rows go through a second table.
    columns = statement.table.c
    staged = sa.table(f"new_{statement.table.name}", *map(sa.column, columns.keys()))
    connection.exec_driver_sql(f"CREATE TEMP TABLE {staged.name} (LIKE {statement.table.name})")
    _copy(connection, staged.name, [c.type.compile(connection.dialect) for c in columns], listed)
    # Rows are locked in the order of their keys, so two writers never wait for each other.
    keys = [staged.c[column.name] for column in statement.table.primary_key]
    filled = statement.from_select(columns.keys(), sa.select(staged).order_by(*keys))
    count = connection.execute(filled, execution_options={"preserve_rowcount": True}).rowcount
    connection.exec_driver_sql(f"DROP TABLE {staged.name}")
    return count


def _copy(
    connection: sa.Connection, table: str, types: list[str], rows: list[tuple[Any, ...]]
) -> None:
    command = f"COPY {table} FROM STDIN (FORMAT BINARY)"
    cursor: Any = connection.connection.cursor()
    try:
        with cursor, cursor.copy(command) as copy:
            copy.set_types([name.lower() for name in types])
            for row in rows:
                copy.write_row(row)
    except connection.dialect.loaded_dbapi.Error as error:
        raise sa.exc.DBAPIError(command, None, error) from None
