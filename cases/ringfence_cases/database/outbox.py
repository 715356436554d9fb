"""Webhook messages that wait to be delivered. Each is written with the change that it tells of."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from ringfence_cases.database.connection import add
from ringfence_cases.database.tables import outbox
from ringfence_core.clock import now_ms
from ringfence_core.verdicts.erasures import key_of

WEBHOOKS = "webhooks"
"""The name of the lease on delivering them."""


class Notice(Struct):
    id: str
    """The same for each delivery of one notice."""
    type: Literal["case.opened", "verdict.given", "verdict.reversed"]
    ts: int
    data: dict[str, Any]


class Waiting(Struct):
    id: int
    notice: Notice
    attempts: int
    next_try: int
    fault: str


def enqueue(connection: sa.Connection, notices: Sequence[Notice]) -> None:
    unsent = {"ts": now_ms(), "attempts": 0, "next_try": 0, "fault": ""}
    rows = [
        {"key": key_of(each.data["entity"]), "message": msgspec.msgpack.encode(each), **unsent}
        for each in notices
    ]
    add(connection, outbox, rows)


def due(connection: sa.Connection, count: int) -> list[Waiting]:
    """The messages whose time has come, and that no earlier one on their entity holds up."""
    earlier = outbox.alias()
    is_held_up = sa.exists().where(earlier.c.key == outbox.c.key, earlier.c.id < outbox.c.id)
    query = sa.select(outbox).where(outbox.c.next_try <= now_ms(), ~is_held_up)
    return _read(connection, query.order_by(outbox.c.id).limit(count))


def stuck(connection: sa.Connection, count: int) -> list[Waiting]:
    query = sa.select(outbox).where(outbox.c.next_try > 0).order_by(outbox.c.id)
    return _read(connection, query.limit(count))


def size(connection: sa.Connection) -> int:
    return int(connection.scalar(sa.select(sa.func.count()).select_from(outbox)) or 0)


def postpone(connection: sa.Connection, failed: Waiting, until: int, fault: str) -> None:
    values = {"attempts": failed.attempts + 1, "next_try": until, "fault": fault}
    connection.execute(outbox.update().where(outbox.c.id == failed.id).values(values))


def retry_now(connection: sa.Connection) -> None:
    connection.execute(outbox.update().where(outbox.c.next_try > 0).values(next_try=1))


def remove(connection: sa.Connection, ids: Sequence[int]) -> int:
    return connection.execute(outbox.delete().where(outbox.c.id.in_(ids))).rowcount


def _read(connection: sa.Connection, query: sa.Select[Any]) -> list[Waiting]:
    decode = msgspec.msgpack.Decoder(Notice).decode
    rows = connection.execute(query)
    return [Waiting(r.id, decode(r.message), r.attempts, r.next_try, r.fault) for r in rows]
