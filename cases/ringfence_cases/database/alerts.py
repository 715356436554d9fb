"""A copy of the topic `anomalies` that can be searched by entity and by alert id."""

from collections.abc import Sequence

import msgspec
import sqlalchemy as sa

from ringfence_cases.database.connection import add, lock
from ringfence_cases.database.erasures import erased
from ringfence_cases.database.tables import alerts, cursors
from ringfence_core.clock import HOUR_MS, now_ms
from ringfence_core.verdicts.erasures import key_of
from ringfence_schemas.messages import Alert

# Drift is judged on this many of the last hour's alerts. More are steadier, and react later.
DRIFT_ALERTS = 200

_decoder = msgspec.msgpack.Decoder(Alert)


def add_alerts(connection: sa.Connection, published: Sequence[tuple[Alert, int]]) -> None:
    """Each alert comes with the time at which it was published. Replayed ones are left out."""
    lock(connection, cursors)
    gone = erased(connection)
    rows = [
        {
            "id": key_of(alert.alert_id),
            "key": key_of(alert.entity),
            "written": time,
            "drift": alert.drift,
            "message": msgspec.msgpack.encode(alert),
        }
        for alert, time in published
        if not alert.replay and not gone.covers(alert.entity, min(time, alert.ts))
    ]
    add(connection, alerts, rows)


def alert_by_id(connection: sa.Connection, alert_id: str) -> Alert | None:
    found = connection.scalar(sa.select(alerts.c.message).where(alerts.c.id == key_of(alert_id)))
    return _decoder.decode(found) if found else None


def alerts_of(connection: sa.Connection, entity: str, count: int) -> list[Alert]:
    """The entity's last alerts, newest first."""
    query = sa.select(alerts.c.message).where(alerts.c.key == key_of(entity))
    newest = query.order_by(alerts.c.written.desc()).limit(count)
    return list(map(_decoder.decode, connection.scalars(newest)))


def drift_marks(connection: sa.Connection) -> list[bool]:
    """Whether each of the latest alerts has the drift mark."""
    query = sa.select(alerts.c.drift).where(alerts.c.written > now_ms() - HOUR_MS)
    return list(connection.scalars(query.order_by(alerts.c.written.desc()).limit(DRIFT_ALERTS)))
