"""Each entity's scores by day, and each day's most unusual event."""

from collections.abc import Iterable
from functools import cache, partial
from itertools import repeat
from typing import Any

import numpy as np
import sqlalchemy as sa
from msgspec import Struct

from ringfence_cases.database.bulk import insert_many
from ringfence_cases.database.connection import in_chunks, insert
from ringfence_cases.database.layouts import stored_layout
from ringfence_cases.database.tables import days
from ringfence_cases.days import Days
from ringfence_core.clock import DAY_MS, now_ms
from ringfence_core.verdicts.erasures import key_of
from ringfence_schemas.messages import FeatureArray, FeatureMap
from ringfence_schemas.rows import as_features

# More days show a longer history, and take a row each for every entity that played.
KEPT_DAYS = 30


class Day(Struct):
    ts: int
    """The day's start, in UTC."""
    events: int
    mean_score: float
    worst_score: float
    worst_event: FeatureArray | FeatureMap


def kept_days() -> range:
    today = now_ms() // DAY_MS
    # A producer's clock may run past midnight a little early.
    return range(today - KEPT_DAYS, today + 2)


def add_days(connection: sa.Connection, new: Days, layout_key: bytes) -> None:
    sums = (each.tolist() for each in (new.days, new.events, new.total_scores, new.worst_scores))
    day, *others = sums
    keys, events = map(key_of, new.entities), map(np.ndarray.tobytes, new.worst_rows.astype("<f4"))
    rows = sorted(zip(day, keys, *others, repeat(layout_key), events, strict=False))
    statement = insert(connection, days)
    old, added = days.c, statement.excluded
    merged: dict[str, Any] = {name: old[name] + added[name] for name in ("events", "total_score")}
    for name in ("worst_score", "layout", "worst_event"):
        merged[name] = sa.case((added.worst_score > old.worst_score, added[name]), else_=old[name])
    upsert = statement.on_conflict_do_update(index_elements=["day", "key"], set_=merged)
    insert_many(connection, upsert, rows)


def histories(connection: sa.Connection, entities: Iterable[str]) -> dict[str, list[Day]]:
    """Each entity's days, oldest first."""
    names = {key_of(entity): entity for entity in entities}
    found: dict[str, list[Day]] = {entity: [] for entity in names.values()}
    layout_of = cache(partial(stored_layout, connection))
    query = sa.select(days).where(days.c.day.in_(kept_days())).order_by(days.c.day)
    queries = (query.where(days.c.key.in_(chunk)) for chunk in in_chunks(list(names)))
    for row in (row for each in queries for row in connection.execute(each)):
        event = as_features(np.frombuffer(row.worst_event, "<f4"), layout_of(row.layout))
        scores = row.total_score / row.events, row.worst_score
        found[names[row.key]].append(Day(row.day * DAY_MS, row.events, *scores, event))
    return found
