"""The store's versions, for people to read and choose between."""

from collections.abc import Callable
from functools import cache

from msgspec import Struct

from ringfence_cases.database import actions, alerts
from ringfence_cases.database.actions import Action
from ringfence_cases.database.connection import Database
from ringfence_cases.desk import NotFoundError
from ringfence_core.appeal import Appeal, reproduce
from ringfence_core.store.documents import Check, Refit
from ringfence_core.store.files import StoreError
from ringfence_core.store.lifecycle import roll_back, version_states
from ringfence_core.store.models import ModelStore


class Version(Struct):
    version: str
    state: str
    created: int | None = None
    source: str = ""
    rows: dict[str, int] = {}
    gate: list[Check] = []


class Fleet(Struct):
    versions: list[Version]
    """Newest first."""
    last_refit: Refit | None
    recent_alerts: int
    drifting_alerts: int
    """How many of the latest alerts of the last hour have the drift mark."""


class Models:
    def __init__(self, store: ModelStore, database: Database) -> None:
        self._store, self._database = store, database
        # A version never changes.
        self._manifest = cache(store.manifest)

    def fleet(self) -> Fleet:
        with self._database.reading() as connection:
            marks = alerts.drift_marks(connection)
        versions = [self._version(*each) for each in reversed(version_states(self._store).items())]
        return Fleet(versions, self._store.last_refit(), len(marks), sum(marks))

    def promote(self, version: str, author: str) -> Action:
        if version not in self._store.versions():
            raise NotFoundError(f"there is no version {version!r}")
        return self._recorded(
            Action(author, "promote", version), lambda: self._store.promote(version)
        )

    def roll_back(self, version: str | None, author: str) -> Action:
        """Go back to a version, by default the one that served before the current one."""
        if version and version not in self._store.versions():
            raise NotFoundError(f"there is no version {version!r}")
        return self._recorded(Action(author, "rollback"), lambda: roll_back(self._store, version))

    def start_trial(self, version: str, author: str) -> Action:
        if version not in self._store.versions():
            raise NotFoundError(f"there is no version {version!r}")
        return self._recorded(
            Action(author, "shadow", version), lambda: self._store.start_trial(version)
        )

    def end_trial(self, author: str) -> Action:
        return self._recorded(Action(author, "end trial"), self._store.end_trial)

    def appeal(self, alert_id: str) -> Appeal:
        with self._database.reading() as connection:
            alert = alerts.alert_by_id(connection, alert_id)
        if not alert:
            raise NotFoundError(f"no alert has the id {alert_id!r}")
        if alert.model not in self._store.versions():
            raise NotFoundError(f"the model {alert.model} that raised this alert has been pruned")
        return reproduce(alert, self._store.load(alert.model))

    def _recorded(self, action: Action, change: Callable[[], str | None]) -> Action:
        # The database is tried first, so that an outage cannot leave a change unrecorded.
        with self._database.reading() as connection:
            actions.latest(connection, 1)
        action.detail = change() or action.detail
        with self._database.writing() as connection:
            return actions.latest(connection, 1, actions.record(connection, action))[0]

    def _version(self, version: str, state: str) -> Version:
        try:
            manifest = self._manifest(version)
        except StoreError:
            return Version(version, "damaged")
        created, training = int(1000 * manifest.created.timestamp()), manifest.training
        return Version(version, state, created, training.source, training.rows, training.gate)
