"""The tables, as the latest migration leaves them.

An entity's `key` is a hash of its id. Users' text is kept only in binary columns, because
PostgreSQL refuses some characters in text, and long values in an index. Each `message` is
MessagePack. Times are epoch milliseconds.
"""

from hashlib import blake2b

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

from ringfence_schemas.messages import Identifier

REVISION = "1"
# SQLite numbers only an INTEGER key by itself, and its integers have 64 bits.
Serial = BigInteger().with_variant(Integer, "sqlite")

metadata = MetaData()

offsets = Table(
    "offsets",
    metadata,
    Column("partition", Integer, primary_key=True, autoincrement=False),
    Column("topic", Text, nullable=False),
    Column("next", BigInteger, nullable=False),
    Column("arrival", BigInteger, nullable=False),
)
layouts = Table(
    "layouts",
    metadata,
    Column("key", LargeBinary, primary_key=True),
    Column("message", LargeBinary, nullable=False),
)
profiles = Table(
    "profiles",
    metadata,
    Column("key", LargeBinary, primary_key=True),
    Column("entity", LargeBinary, nullable=False),
    Column("layout", LargeBinary, nullable=False),
    Column("events", BigInteger, nullable=False),
    Column("last_ts", BigInteger, nullable=False),
    Column("written", BigInteger, nullable=False),
    Column("moments", LargeBinary, nullable=False),
)
verdicts = Table(
    "verdicts",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("identity", LargeBinary, nullable=False, unique=True),
    Column("key", LargeBinary, index=True),
    Column("ts", BigInteger, nullable=False),
    Column("message", LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)
cases = Table(
    "cases",
    metadata,
    Column("key", LargeBinary, primary_key=True),
    Column("message", LargeBinary, nullable=False),
)
changes = Table(
    "changes",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("key", LargeBinary, nullable=False, index=True),
    Column("ts", BigInteger, nullable=False),
    Column("published", Boolean, nullable=False, index=True),
    Column("message", LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)
queue = Table(
    "queue",
    metadata,
    Column("rank", Integer, primary_key=True, autoincrement=False),
    Column("message", LargeBinary, nullable=False),
)
farms = Table(
    "farms",
    metadata,
    Column("id", Text, primary_key=True),
    Column("rank", Integer),
    Column("written", BigInteger, nullable=False),
    Column("message", LargeBinary, nullable=False),
)
draws = Table(
    "draws",
    metadata,
    Column("key", LargeBinary, primary_key=True),
    Column("chance", Double, nullable=False),
    Column("written", BigInteger, nullable=False),
)
leases = Table(
    "leases",
    metadata,
    Column("name", Text, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("until", BigInteger, nullable=False),
)


def key_of(entity: Identifier) -> bytes:
    return blake2b(str(entity).encode(), digest_size=16).digest()
