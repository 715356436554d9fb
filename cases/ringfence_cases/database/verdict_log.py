"""Every verdict that was ever given, in the order in which the database learned of them."""

from collections.abc import Sequence

import msgspec
import sqlalchemy as sa

from ringfence_cases.database.connection import Database, add, in_chunks
from ringfence_cases.database.tables import key_of, verdicts
from ringfence_schemas.messages import Verdict

_decoder = msgspec.msgpack.Decoder(Verdict)


class VerdictLog:
    def __init__(self, database: Database) -> None:
        self._database = database

    def unlogged(self, given: Sequence[Verdict]) -> list[Verdict]:
        """Those of the verdicts that are not in the log, once each and oldest first."""
        new = {_identity(verdict): verdict for verdict in given}
        with self._database.reading() as connection:
            for chunk in in_chunks(list(new)):
                logged = sa.select(verdicts.c.identity).where(verdicts.c.identity.in_(chunk))
                for identity in connection.scalars(logged):
                    del new[identity]
        return sorted(new.values(), key=lambda verdict: verdict.time)

    def add(self, given: Sequence[Verdict]) -> None:
        rows = [
            {
                "identity": _identity(verdict),
                "key": None if verdict.entity is None else key_of(verdict.entity),
                "ts": verdict.time,
                "message": msgspec.msgpack.encode(verdict),
            }
            for verdict in given
        ]
        with self._database.writing() as connection:
            if connection.dialect.name == "postgresql":
                # Ids must become visible in order, or a reader could pass over one.
                connection.execute(sa.text("LOCK TABLE verdicts IN EXCLUSIVE MODE"))
            add(connection, verdicts, rows)

    def after(self, last_id: int) -> dict[int, Verdict]:
        """The verdicts with a higher id."""
        query = sa.select(verdicts.c.id, verdicts.c.message).where(verdicts.c.id > last_id)
        with self._database.reading() as connection:
            rows = connection.execute(query.order_by(verdicts.c.id))
            return {row.id: _decoder.decode(row.message) for row in rows}


def _identity(verdict: Verdict) -> bytes:
    return key_of(verdict.identity)
