"""Deletes what is older than `RETENTION`. Verdicts stay, and so do their entities' profiles."""

from datetime import timedelta

import sqlalchemy as sa

from ringfence_cases.database.connection import KEYS_AT_ONCE, Database, in_chunks
from ringfence_cases.database.history import kept_days
from ringfence_cases.database.outbox import WEBHOOKS
from ringfence_cases.database.tables import (
    alerts,
    changes,
    claims,
    credentials,
    days,
    draws,
    farms,
    leases,
    outbox,
    profiles,
    verdicts,
)
from ringfence_cases.database.verdict_log import FIRST_NOTICES_MS
from ringfence_core.clock import DAY_MS, now_ms


def prune(database: Database, retention: timedelta) -> None:
    now = now_ms()
    cutoff = now - int(1000 * retention.total_seconds())
    _prune_profiles(database, cutoff)
    has_had_a_webhook = sa.exists().where(leases.c.name == WEBHOOKS)
    expired = {
        days: days.c.day < max(kept_days().start, cutoff // DAY_MS),
        alerts: alerts.c.written < cutoff,
        changes: (changes.c.ts < cutoff) & changes.c.published,
        draws: draws.c.written < cutoff,
        farms: farms.c.written < cutoff,
        claims: claims.c.until < now,
        credentials: credentials.c.until < now,
        outbox: (outbox.c.ts < now - FIRST_NOTICES_MS) & ~has_had_a_webhook,
    }
    for table, condition in expired.items():
        # Short transactions let verdicts through in between.
        some = sa.select(*table.primary_key).where(condition).limit(KEYS_AT_ONCE).correlate(None)
        deletion, deleted = table.delete().where(sa.tuple_(*table.primary_key).in_(some)), 1
        while deleted:
            with database.writing() as connection:
                deleted = connection.execute(deletion).rowcount


def _prune_profiles(database: Database, cutoff: int) -> None:
    """An index on `written` would slow down every write, so this reads them all without a lock."""
    expired = profiles.c.written < cutoff, ~sa.exists().where(verdicts.c.key == profiles.c.key)
    with database.reading() as connection:
        keys = connection.scalars(sa.select(profiles.c.key).where(*expired)).all()
    for chunk in in_chunks(keys):
        with database.writing() as connection:
            connection.execute(profiles.delete().where(profiles.c.key.in_(chunk), *expired))
