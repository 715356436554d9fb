"""The features of each model that has scored evidence. A row of evidence names its own."""

import msgspec
import sqlalchemy as sa

from ringfence_cases.database.connection import add
from ringfence_cases.database.tables import layouts
from ringfence_core.verdicts.erasures import key_of
from ringfence_schemas.layout import Layout


def store_layout(connection: sa.Connection, layout: Layout) -> bytes:
    message = msgspec.msgpack.encode(layout)
    add(connection, layouts, [{"key": (key := key_of(message.hex())), "message": message}])
    return key


def stored_layout(connection: sa.Connection, key: bytes) -> Layout:
    query = sa.select(layouts.c.message).where(layouts.c.key == key)
    return msgspec.msgpack.decode(connection.execute(query).scalar_one(), type=Layout)
