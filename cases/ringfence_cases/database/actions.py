"""The list of who did what. Rows are only ever added, and they name no entity."""

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from ringfence_cases.database.tables import actions, verdicts
from ringfence_core.clock import now_ms
from ringfence_schemas.messages import Verdict


class Action(Struct, omit_defaults=True):
    author: str | None
    kind: str
    """A verdict's label, or what else was done, such as `promote`."""
    detail: str = ""
    """The farm, model version or token that it was about."""
    count: int = 0
    """How many verdicts it holds."""
    undoes: int | None = None
    is_on_period: bool = False
    id: int = 0
    ts: int = 0
    entity: str | None = None
    """For a verdict on one entity that has not been erased."""


def record(connection: sa.Connection, action: Action, key: bytes | None = None) -> int:
    """Add an action, and return its id."""
    row = {"ts": action.ts or now_ms(), "key": key, "message": msgspec.msgpack.encode(action)}
    return int(connection.execute(actions.insert().returning(actions.c.id), row).scalar_one())


def latest(connection: sa.Connection, count: int, up_to: int | None = None) -> list[Action]:
    """The newest actions, or those up to an id."""
    verdict = sa.select(verdicts.c.message).where(verdicts.c.key == actions.c.key)
    own = verdict.where(verdicts.c.action == actions.c.id).limit(1).scalar_subquery()
    query = sa.select(actions, own.label("verdict")).order_by(actions.c.id.desc()).limit(count)
    found = []
    for row in connection.execute(query if up_to is None else query.where(actions.c.id <= up_to)):
        action = msgspec.msgpack.decode(row.message, type=Action)
        action.id, action.ts = row.id, row.ts
        if row.verdict:
            action.entity = str(msgspec.msgpack.decode(row.verdict, type=Verdict).entity)
        found.append(action)
    return found
