"""Erases an entity from the store's verdicts and from the database."""

from ringfence_cases.database import actions
from ringfence_cases.database.actions import Action
from ringfence_cases.database.connection import Database
from ringfence_cases.database.erasures import carry_out
from ringfence_core.verdicts.store import VerdictStore


def forget(entity: str, store: VerdictStore, database: Database, author: str | None) -> None:
    """The store comes first, because every database carries out the erasures that it holds."""
    store.erase(entity)
    if database.exists:
        carry_out(database, store.erasures())
        with database.writing() as connection:
            actions.record(connection, Action(author, "forget"))
