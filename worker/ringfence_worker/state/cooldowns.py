"""Suppresses an entity's repeated alerts, and gives their count on its next alert.

The state is saved in a topic, so it survives restarts and moves with partitions between workers.
It is saved only after the alerts are confirmed. So if an event that the state already covers is
delivered again, it needs no second alert.
"""

import time
from collections.abc import Set
from datetime import timedelta

from ringfence_core.kafka import Client
from ringfence_core.settings import Settings
from ringfence_schemas.messages import Alert
from ringfence_schemas.records import Outgoing
from ringfence_worker.state.saved_cooldowns import SavedCooldowns, State, States


class Cooldowns:
    """A rebalance drops this worker's own states. The next alert reads what was saved meanwhile."""

    def __init__(self, client: Client, settings: Settings, period: timedelta) -> None:
        self._settings = settings
        self._period = period
        self.saved = SavedCooldowns(client, settings, period)
        self._is_caught_up = False
        self._own = States()
        self._unsaved: dict[str, State] = {}

    def on_assign(self, partitions: Set[int]) -> None:
        self._forget()

    def on_revoke(self, partitions: Set[int]) -> None:
        self._forget()

    def fold(self, alerts: list[Alert]) -> list[Alert]:
        """Return the alerts to publish, and count the others as repeats."""
        if alerts and not self._is_caught_up:
            self.saved.catch_up()
            self._is_caught_up = True
        exempt = not self._settings.cooldown_replays
        return [alert for alert in alerts if (alert.replay and exempt) or self._admit(alert)]

    def take_changes(self) -> Outgoing:
        """The state to save with the current batch."""
        unsaved, self._unsaved = self._unsaved, {}
        return self.saved.outgoing(unsaved.values())

    def _admit(self, alert: Alert) -> bool:
        entity, source = str(alert.entity), alert.source
        place = source.partition, source.offset, source.row or 0
        before = self._own.get(entity) or self.saved.states.get(entity)
        now = int(1000 * time.time())
        state = State(1, self._settings.group_id, entity, now, 0, place, alert.ts)
        if before:
            if before.partition == place[0] and place <= before.seen and alert.ts <= before.seen_ts:
                return False
            state.seen_ts = max(alert.ts, before.seen_ts)
            # The difference is absolute, so a wrong clock cannot mute an entity.
            if abs(now - before.alerted_ts) < 1000 * self._period.total_seconds():
                state.alerted_ts, state.folded = before.alerted_ts, before.folded + 1
            alert.repeats = before.folded
        self._unsaved[entity] = state
        self._own.remember(state)
        return not state.folded

    def _forget(self) -> None:
        self._is_caught_up = False
        self._own.clear()
        # Only a failed batch leaves changes unsaved, and its alerts may never have gone out.
        self._unsaved.clear()
