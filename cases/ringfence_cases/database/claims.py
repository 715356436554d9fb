"""Which analyst has which case, so that no two are handed the same one."""

from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from ringfence_cases.database.connection import lock, put
from ringfence_cases.database.tables import claims
from ringfence_core.clock import now_ms
from ringfence_core.verdicts.erasures import key_of

# A longer claim lets an analyst think for longer, and holds a case back after they have left.
CLAIM_MS = 15 * 60_000


class Claim(NamedTuple):
    holder: bytes
    name: str
    skipped: bool = False


def standing_claims(connection: sa.Connection) -> dict[bytes, Claim]:
    rows = connection.execute(sa.select(claims).where(claims.c.until > now_ms()))
    return {row.key: Claim(row.holder, row.name.decode(), row.skipped) for row in rows}


def claim_first(connection: sa.Connection, subjects: Iterable[str], claim: Claim) -> str | None:
    """Claim the first subject that is free, in place of the holder's last one."""
    lock(connection, claims)
    taken = standing_claims(connection)
    for subject in subjects:
        other = taken.get(key_of(subject))
        # A skipped case is free for everybody else.
        if not other or (other.holder == claim.holder) != other.skipped:
            connection.execute(
                claims.delete().where(claims.c.holder == claim.holder, ~claims.c.skipped)
            )
            own = {
                "key": key_of(subject),
                "until": now_ms() + CLAIM_MS,
                "name": claim.name.encode(),
            }
            put(connection, claims, [claim._asdict() | own])
            return subject
    return None


def skip(connection: sa.Connection, holder: bytes) -> None:
    connection.execute(claims.update().where(claims.c.holder == holder).values(skipped=True))
