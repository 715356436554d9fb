"""Lets one process at a time do a job, such as writing the queue."""

import uuid
from contextlib import suppress

import sqlalchemy as sa

from ringfence_cases.database.connection import Database, DatabaseError, add
from ringfence_cases.database.tables import leases
from ringfence_core.clock import now_ms

# A longer lease needs fewer renewals, and leaves the job undone for longer after a crash.
LEASE_MS = 15_000


class Lease:
    def __init__(self, database: Database, name: str) -> None:
        self._database, self._name, self._holder = database, name, uuid.uuid4().hex
        self.was_taken = False

    def take(self, connection: sa.Connection) -> bool:
        """Take or renew the lease. If that succeeds, nobody else can until the transaction ends."""
        now = now_ms()
        add(connection, leases, [{"name": self._name, "holder": "", "until": 0}])
        is_free = (leases.c.holder == self._holder) | (leases.c.until < now)
        renewal = leases.update().where(leases.c.name == self._name, is_free)
        values = {"holder": self._holder, "until": now + LEASE_MS}
        self.was_taken = bool(connection.execute(renewal.values(values)).rowcount)
        return self.was_taken

    def is_held(self) -> bool:
        query = sa.select(leases.c.until).where(leases.c.name == self._name)
        with self._database.reading() as connection:
            return bool((connection.scalar(query) or 0) > now_ms())

    def release(self) -> None:
        # It runs out by itself if the database is away.
        with suppress(DatabaseError):
            if self.was_taken:
                with self._database.writing() as connection:
                    mine = leases.update().where(leases.c.holder == self._holder)
                    connection.execute(mine.values(until=0))
