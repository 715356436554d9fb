"""Opens the database, migrates it, and runs transactions."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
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
# This many connections stay open. More spare busy threads a new one, and take more of the server.
POOL = 10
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
        # SQLite has one writer at a time, and its own way of waiting is to sleep.
        self._turn = threading.Lock() if self._file else nullcontext()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._engine.dispose()

    @property
    def exists(self) -> bool:
        return not self._file or self._file.exists()

    @property
    def has_one_writer(self) -> bool:
        return bool(self._file)

    def drop_deleted(self) -> None:
        """Take deleted rows out of SQLite's journal. PostgreSQL's own vacuum sees to its files."""
        if self._file:
            with self._turn, closing(self._engine.raw_connection()) as connection:
                connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._transaction(writes=False) as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """A transaction that commits at the end of the block, unless it raises."""
        with self._turn, self._transaction(writes=True) as connection:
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
    """Insert the rows, or update those that have the same primary key."""
    if rows:
        connection.execute(upsert(connection, table, rows[0]), rows)


def upsert(
    connection: sa.Connection, table: sa.Table, columns: Iterable[str]
) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that updates these columns of a row that has the same primary key."""
    statement = insert(connection, table)
    values = {name: statement.excluded[name] for name in columns if name not in table.primary_key}
    return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=values)


def lock(connection: sa.Connection, table: sa.Table) -> None:
    """Keep other writers out of a table until the transaction ends, as SQLite always does."""
    if connection.dialect.name == "postgresql":
        connection.execute(sa.text(f"LOCK TABLE {table.name} IN EXCLUSIVE MODE"))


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
    options = {"timeout": LOCK_SECONDS, "isolation_level": None}
    engine = sa.create_engine(url, connect_args=options, pool_size=POOL, max_overflow=-1)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        # Readers run beside a writer, and an erased entity is overwritten.
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA secure_delete = ON")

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
        return sa.create_engine(
            url, connect_args=unset, pool_pre_ping=True, pool_size=POOL, max_overflow=-1
        )
    except ImportError:
        raise RingfenceError.missing_extra("PostgreSQL", "postgres") from None


def _revision(connection: sa.Connection) -> str:
    if not sa.inspect(connection).has_table("alembic_version"):
        return "0"
    return str(connection.scalar(sa.text("SELECT version_num FROM alembic_version")) or 0)
