"""Which analyst has which case, so that no two are handed the same one."""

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
    item: bytes = b""
    """The key of the account or farm that the analyst has open."""


def standing_claims(connection: sa.Connection) -> dict[bytes, Claim]:
    rows = connection.execute(sa.select(claims).where(claims.c.until > now_ms()))
    return {row.key: Claim(row.holder, row.name.decode(), row.item) for row in rows}


class Claims:
    """One analyst's claim, within a transaction. A claim on a member holds its whole farm."""

    def __init__(self, connection: sa.Connection, own: Claim) -> None:
        lock(connection, claims)
        self._connection, self._own, self._taken = connection, own, standing_claims(connection)

    def take(self, name: str, farm: str | None) -> str | None:
        """Claim a case in place of the last one, or return the name of whoever has it."""
        key = key_of(farm or name)
        if (other := self._taken.get(key)) and other.holder != self._own.holder:
            return other.name
        self._release()
        self._put(key, key_of(name))
        return None

    def skip(self) -> None:
        """Give the open case up, and remember not to hand it to this analyst again."""
        for claim in list(self._taken.values()):
            if claim.holder == self._own.holder and claim.item:
                self._put(self._skip_key(claim.item), b"")
        self._release()

    def has_skipped(self, name: str) -> bool:
        return self._skip_key(key_of(name)) in self._taken

    def _skip_key(self, item: bytes) -> bytes:
        return self._own.holder + item

    def _release(self) -> None:
        is_mine = claims.c.holder == self._own.holder, claims.c.item != b""
        self._connection.execute(claims.delete().where(*is_mine))

    def _put(self, key: bytes, item: bytes) -> None:
        self._taken[key] = self._own._replace(item=item)
        row = {
            "key": key,
            "holder": self._own.holder,
            "name": self._own.name.encode(),
            "item": item,
        }
        put(self._connection, claims, [row | {"until": now_ms() + CLAIM_MS}])
