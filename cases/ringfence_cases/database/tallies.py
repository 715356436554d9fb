"""Counts the cases and the verdicts of each week."""

import sqlalchemy as sa
from msgspec import Struct

from ringfence_cases.database.tables import changes, verdicts
from ringfence_core.clock import DAY_MS, now_ms

WEEK_MS = 7 * DAY_MS
FIRST_MONDAY_MS = 4 * DAY_MS


class Tally(Struct):
    since: int
    cases: int
    """How many opened."""
    verdicts: int
    bans: int
    reversals: int
    """Bans that were taken back."""
    precision: float | None
    """The share of bans among the verdicts that still stand, other than those from ban lists."""


def weeks(connection: sa.Connection, count: int) -> list[Tally]:
    """This week and those before it, newest first. A week starts on Monday, in UTC."""
    monday = now_ms() - (now_ms() - FIRST_MONDAY_MS) % WEEK_MS
    starts = range(monday, monday - count * WEEK_MS, -WEEK_MS)
    return [tally(connection, start, start + WEEK_MS) for start in starts]


def tally(connection: sa.Connection, since: int, until: int) -> Tally:
    count, verdict = sa.func.count(), verdicts.c
    in_time = changes.c.ts >= since, changes.c.ts < until
    cases = connection.scalar(sa.select(count).where(*in_time, changes.c.opened)) or 0
    was_banned, is_banned = verdict.before == "anomalous", verdict.after == "anomalous"
    is_examined = verdict.in_force & ~verdict.listed
    kinds = (
        verdict.before != verdict.after,
        is_banned & ~was_banned,
        was_banned & ~is_banned,
        is_examined,
        is_examined & is_banned,
    )
    query = sa.select(*map(count.filter, kinds)).where(verdict.ts >= since, verdict.ts < until)
    given, bans, reversals, examined, confirmed = map(int, connection.execute(query).one())
    return Tally(since, cases, given, bans, reversals, confirmed / examined if examined else None)
