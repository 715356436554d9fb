"""The webhook messages that have not got through."""

from msgspec import Struct

from ringfence_cases.database import actions, outbox
from ringfence_cases.database.actions import Action
from ringfence_cases.database.connection import Database
from ringfence_cases.database.outbox import Waiting
from ringfence_cases.desk import NotFoundError

SHOWN = 100


class Deliveries(Struct):
    waiting: int
    stuck: list[Waiting]
    """The oldest of those that have failed."""


def deliveries(database: Database) -> Deliveries:
    with database.reading() as connection:
        return Deliveries(outbox.size(connection), outbox.stuck(connection, SHOWN))


def discard(database: Database, delivery_id: int, author: str) -> None:
    with database.writing() as connection:
        if not outbox.remove(connection, [delivery_id]):
            raise NotFoundError("that message is no longer waiting")
        actions.record(connection, Action(author, "discard message"))
