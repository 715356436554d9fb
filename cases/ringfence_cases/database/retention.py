"""Deletes what is older than `RETENTION`. Verdicts stay, and so do their entities' profiles."""

import time
from datetime import timedelta

import sqlalchemy as sa

from ringfence_cases.database.connection import Database
from ringfence_cases.database.tables import changes, draws, farms, profiles, verdicts


def prune(database: Database, retention: timedelta) -> None:
    cutoff = int(1000 * (time.time() - retention.total_seconds()))
    has_verdict = sa.exists().where(verdicts.c.key == profiles.c.key)
    with database.writing() as connection:
        connection.execute(profiles.delete().where(profiles.c.written < cutoff, ~has_verdict))
        connection.execute(changes.delete().where(changes.c.ts < cutoff, changes.c.published))
        for table in (draws, farms):
            connection.execute(table.delete().where(table.c.written < cutoff))
