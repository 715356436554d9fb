"""Opens the database, migrates it, and runs transactions."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from ringfence_cases.database.tables import REVISION
from ringfence_core.private_files import open_private
from ringfence_core.settings import Settings
from ringfence_schemas.errors import RingfenceError

# A longer wait outlasts another process's large write to SQLite, and reports a stuck one later.
LOCK_SECONDS = 60
# A longer wait tolerates a slower server, and reports a dead one later.
CONNECT_SECONDS = 5
# A statement names at most this many keys. More need fewer statements, up to SQLite's 32,766.
KEYS_AT_ONCE = 10_000
MIGRATION_LOCK = 0x52494E47


class DatabaseError(RingfenceError):
    """The database cannot be reached, or could not do what was asked."""


class Database:
    """Nothing is opened or created until the first transaction."""

    def __init__(self, settings: Settings) -> None:
        url = _parsed(settings.database_url.get_secret_value())
        self._file = Path(url.database or "") if url.drivername == "sqlite" else None
        # The URL may hold a password, in its query too.
        self.name = str(self._file or f"{url.host or 'localhost'}/{url.database}")
        self._engine = _sqlite_engine(url) if self._file else _postgresql_engine(url)
        self._is_migrated = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._engine.dispose()

    @property
    def exists(self) -> bool:
        return not self._file or self._file.exists()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._transaction(writes=False) as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """A transaction that commits at the end of the block, unless it raises."""
        with self._transaction(writes=True) as connection:
            yield connection

    @contextmanager
    def _transaction(self, *, writes: bool) -> Iterator[sa.Connection]:
        try:
            if not self._is_migrated:
                self._migrate()
            with self._engine.execution_options(writes=writes).begin() as connection:
                yield connection
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).partition("\n")[0]
            raise DatabaseError(f"the database {self.name} failed: {cause}") from None

    def _migrate(self) -> None:
        if self._file and not self._file.exists():
            try:
                open_private(self._file, "ab").close()
            except OSError as error:
                raise DatabaseError(f"cannot create the database: {error}") from None
        with self._engine.begin() as connection:
            revision = _revision(connection)
        if int(revision) > int(REVISION):
            raise DatabaseError(f"{self.name} is in format {revision}, which is too new: upgrade")
        if revision != REVISION:
            # Alembic is slow to import, and is seldom needed.
            from alembic import command, config

            with self._engine.execution_options(writes=True).begin() as connection:
                if not self._file:
                    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK)))
                options = config.Config(attributes={"connection": connection})
                options.set_main_option("script_location", f"{__package__}:migrations")
                command.upgrade(options, REVISION)
        self._is_migrated = True


def insert(connection: sa.Connection, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that can have an ON CONFLICT clause."""
    return (sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert)(table)


def add(connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert the rows that the table does not have yet."""
    if rows:
        connection.execute(insert(connection, table).on_conflict_do_nothing(), rows)


def put(connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert the rows, or replace those that have the same primary key."""
    if rows:
        statement, key = insert(connection, table), list(table.primary_key)
        values = {c.name: statement.excluded[c.name] for c in table.c if not c.primary_key}
        connection.execute(statement.on_conflict_do_update(index_elements=key, set_=values), rows)


def in_chunks(keys: Sequence[bytes]) -> Iterator[Sequence[bytes]]:
    return (keys[start : start + KEYS_AT_ONCE] for start in range(0, len(keys), KEYS_AT_ONCE))


def _parsed(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("")
    if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        return url.set(drivername="postgresql+psycopg")
    if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise DatabaseError(
        "write DATABASE_URL as sqlite:///FILE, or postgresql://USER:PASSWORD@HOST/DATABASE"
    )


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    engine = sa.create_engine(url, connect_args={"timeout": LOCK_SECONDS, "isolation_level": None})

    @sa.event.listens_for(engine, "connect")
    def let_readers_run_beside_a_writer(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA journal_mode = WAL")

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        # A transaction that reads first cannot wait for the write lock later: it would just fail.
        writes = connection.get_execution_options().get("writes")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine


def _postgresql_engine(url: sa.URL) -> sa.Engine:
    # Without these, a server that has gone silent blocks a statement for many minutes.
    limits = {"connect_timeout": CONNECT_SECONDS, "keepalives_idle": 10, "tcp_user_timeout": 30_000}
    unset = {name: value for name, value in limits.items() if name not in url.query}
    try:
        return sa.create_engine(url, connect_args=unset, pool_pre_ping=True)
    except ImportError:
        raise RingfenceError.missing_extra("PostgreSQL", "postgres") from None


def _revision(connection: sa.Connection) -> str:
    if not sa.inspect(connection).has_table("alembic_version"):
        return "0"
    return str(connection.scalar(sa.text("SELECT version_num FROM alembic_version")) or 0)
