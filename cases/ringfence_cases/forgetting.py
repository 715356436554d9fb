"""Erases an entity from the store's verdicts and from the database."""

from ringfence_cases.database import actions
from ringfence_cases.database.actions import Action
from ringfence_cases.database.board import Board
from ringfence_cases.database.connection import Database
from ringfence_cases.database.erasures import carry_out
from ringfence_core.verdicts.store import VerdictStore


def forget(entity: str, store: VerdictStore, database: Database, author: str | None) -> bool:
    """Returns whether anything was held. Either way, its old events are ignored from now on."""
    was_known = database.exists and bool(Board(database).known([entity]))
    # The store comes first, because every database carries out the erasures that it holds.
    was_known |= bool(store.erase(entity))
    if database.exists:
        carry_out(database, store.erasures())
        with database.writing() as connection:
            actions.record(connection, Action(author, "forget"))
    return was_known
