"""The tables, as the latest migration leaves them.

An entity's `key` is a hash of its id. Users' text is kept only in binary columns, because
PostgreSQL refuses some characters in text, and long values in an index. Each `message` is
MessagePack. Times are epoch milliseconds.
"""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Double, Index, Integer, LargeBinary, Table, Text

REVISION = "1"

metadata = sa.MetaData()


def _primary(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def _serial() -> sa.Column[int]:
    # SQLite numbers only an INTEGER key by itself, and its integers have 64 bits.
    return sa.Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def _column(name: str, kind: Any, *, nullable: bool = False, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=nullable, **options)


# The evidence.
offsets = Table(
    "offsets",
    metadata,
    _primary("partition", Integer),
    _column("topic", Text),
    _column("next", BigInteger),
    _column("arrival", BigInteger),
    _column("epoch", Integer),
    _column("topic_id", Text),
)
layouts = Table("layouts", metadata, _primary("key", LargeBinary), _column("message", LargeBinary))
profiles = Table(
    "profiles",
    metadata,
    _primary("key", LargeBinary),
    _column("entity", LargeBinary),
    _column("layout", LargeBinary),
    _column("events", BigInteger),
    _column("last_ts", BigInteger),
    _column("written", BigInteger),
    _column("context", LargeBinary, nullable=True),
    _column("moments", LargeBinary),
)
days = Table(
    "days",
    metadata,
    _primary("day", Integer),
    _primary("key", LargeBinary),
    _column("events", BigInteger),
    _column("total_score", Double),
    _column("worst_score", Double),
    _column("layout", LargeBinary),
    _column("worst_event", LargeBinary),
)
alerts = Table(
    "alerts",
    metadata,
    _primary("id", LargeBinary),
    _column("key", LargeBinary),
    _column("written", BigInteger, index=True),
    _column("drift", Boolean),
    _column("message", LargeBinary),
    Index("ix_alerts_key", "key", "written"),
)

# The queue and the cases.
queue = Table("queue", metadata, _primary("rank", Integer), _column("message", LargeBinary))
farms = Table(
    "farms",
    metadata,
    _primary("id", Text),
    _column("rank", Integer, nullable=True),
    # The message as it was when a command last listed the farm.
    _column("shown", LargeBinary, nullable=True),
    _column("written", BigInteger),
    _column("message", LargeBinary),
)
cases = Table("cases", metadata, _primary("key", LargeBinary), _column("message", LargeBinary))
changes = Table(
    "changes",
    metadata,
    _serial(),
    _column("key", LargeBinary, index=True),
    _column("ts", BigInteger),
    _column("opened", Boolean),
    _column("published", Boolean, index=True),
    _column("message", LargeBinary),
    Index("ix_changes_ts", "ts", "opened"),
    sqlite_autoincrement=True,
)
draws = Table(
    "draws",
    metadata,
    _primary("key", LargeBinary),
    _column("chance", Double),
    _column("written", BigInteger),
)
claims = Table(
    "claims",
    metadata,
    _primary("key", LargeBinary),
    _column("holder", LargeBinary),
    _column("name", LargeBinary),
    # A row with no item records that its holder skipped a case.
    _column("item", LargeBinary),
    _column("until", BigInteger),
)

# What people did. Triggers refuse any change to a row of `actions`.
actions = Table(
    "actions",
    metadata,
    _serial(),
    _column("ts", BigInteger),
    _column("key", LargeBinary, nullable=True),
    _column("message", LargeBinary),
    sqlite_autoincrement=True,
)
verdicts = Table(
    "verdicts",
    metadata,
    _serial(),
    _column("identity", LargeBinary, unique=True),
    _column("key", LargeBinary, nullable=True, index=True),
    _column("action", BigInteger, index=True),
    _column("ts", BigInteger, index=True),
    # The entity's standing before this verdict and after it.
    _column("before", Text),
    _column("after", Text),
    _column("in_force", Boolean),
    _column("listed", Boolean),
    # It was given in the console, so `feedback` and the store have yet to get it from here.
    _column("local", Boolean),
    _column("message", LargeBinary),
    sqlite_autoincrement=True,
)
erasures = Table(
    "erasures", metadata, _serial(), _column("key", LargeBinary), _column("ts", BigInteger)
)
outbox = Table(
    "outbox",
    metadata,
    _serial(),
    _column("key", LargeBinary, index=True),
    _column("ts", BigInteger),
    _column("attempts", Integer),
    _column("next_try", BigInteger, index=True),
    _column("fault", Text),
    _column("message", LargeBinary),
    sqlite_autoincrement=True,
)
credentials = Table(
    "credentials",
    metadata,
    _primary("digest", LargeBinary),
    _column("name", LargeBinary),
    _column("role", Text),
    _column("written", BigInteger),
    # A session ends. A program's token lasts until it is revoked.
    _column("until", BigInteger, nullable=True),
)

# How the processes share their work.
leases = Table(
    "leases",
    metadata,
    _primary("name", Text),
    _column("holder", Text),
    _column("until", BigInteger),
)
cursors = Table("cursors", metadata, _primary("name", Text), _column("position", BigInteger))
