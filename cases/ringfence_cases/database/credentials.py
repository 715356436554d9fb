"""Browsers' sessions and programs' tokens. Only a digest of each secret is stored."""

import sqlalchemy as sa
from msgspec import Struct

from ringfence_cases.database.tables import credentials
from ringfence_core.clock import now_ms
from ringfence_core.settings import Role


class Credential(Struct, frozen=True):
    id: str
    """The digest, in hex. It cannot be used to sign in."""
    name: str
    role: Role
    created: int = 0

    @property
    def digest(self) -> bytes:
        return bytes.fromhex(self.id)


def grant(connection: sa.Connection, credential: Credential, until: int | None) -> None:
    own = {"digest": credential.digest, "name": credential.name.encode(), "role": credential.role}
    connection.execute(credentials.insert(), own | {"written": now_ms(), "until": until})


def find(connection: sa.Connection, digest: bytes) -> Credential | None:
    is_valid = credentials.c.until.is_(None) | (credentials.c.until > now_ms())
    return next(iter(_select(connection, is_valid & (credentials.c.digest == digest))), None)


def tokens(connection: sa.Connection) -> list[Credential]:
    return _select(connection, credentials.c.until.is_(None))


def revoke(connection: sa.Connection, digest: bytes) -> None:
    connection.execute(credentials.delete().where(credentials.c.digest == digest))


def _select(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[Credential]:
    rows = connection.execute(sa.select(credentials).where(condition).order_by("written"))
    return [Credential(r.digest.hex(), r.name.decode(), r.role, r.written) for r in rows]
