"""Suppresses an entity's repeated alerts, and gives their count on its next alert.

The state is saved in a topic, so it survives restarts and moves with partitions between workers.
It is saved only after the alerts are confirmed. So if an event that the state already covers is
delivered again, it needs no second alert.
"""

import time
from collections import OrderedDict
from collections.abc import Iterator, Set
from datetime import timedelta

import msgspec
import structlog
from msgspec import Struct

from ringfence_core.kafka import Client
from ringfence_core.kafka.reading import read_topic
from ringfence_core.settings import Settings
from ringfence_schemas.messages import Alert
from ringfence_schemas.records import Outgoing

log = structlog.get_logger()

# Remembering more entities suppresses more repeats, and takes more memory.
MAX_ENTITIES = 200_000
# Saved states are read at least this far back. Further keeps older counts, but loads more slowly.
MIN_LOOKBACK = timedelta(days=1)


class State(Struct, gc=False):
    """One entity's cooldown. It belongs to the partition of the entity's last flagged event."""

    format: int
    group: str
    entity: str
    alerted_ts: int
    """When the last alert was raised. This is a worker's time, since a sender can fake `ts`."""
    folded: int
    seen: tuple[int, int, int]
    """The partition, offset and row of the last flagged event."""
    seen_ts: int

    @property
    def partition(self) -> int:
        return self.seen[0]


class Cooldowns:
    """A partition's state is dropped in a rebalance, and loaded at that partition's next alert."""

    def __init__(self, client: Client, settings: Settings, period: timedelta) -> None:
        self._client = client
        self._settings = settings
        self._period = period
        self._assigned: set[int] = set()
        self._loaded: set[int] = set()
        self._states: OrderedDict[str, State] = OrderedDict()
        self._unsaved: dict[str, State] = {}

    def on_assign(self, partitions: Set[int]) -> None:
        self._assigned |= partitions
        self._unload(partitions)

    def on_revoke(self, partitions: Set[int]) -> None:
        self._assigned -= partitions
        self._unload(partitions)

    def fold(self, alerts: list[Alert]) -> list[Alert]:
        """Return the alerts to publish, and count the others as repeats."""
        if needed := {alert.source.partition for alert in alerts} - self._loaded:
            self._load()
            self._loaded |= needed | self._assigned
        exempt = not self._settings.cooldown_replays
        return [alert for alert in alerts if (alert.replay and exempt) or self._admit(alert)]

    def take_changes(self) -> Outgoing:
        """The state to save with the current batch."""
        unsaved, self._unsaved = self._unsaved, {}
        values = list(map(msgspec.msgpack.encode, unsaved.values()))
        return Outgoing(
            self._settings.cooldown_topic, [entity.encode() for entity in unsaved], values
        )

    def _admit(self, alert: Alert) -> bool:
        entity, source = str(alert.entity), alert.source
        place = source.partition, source.offset, source.row or 0
        before, now = self._states.get(entity), int(1000 * time.time())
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
        self._remember(state)
        return not state.folded

    def _remember(self, state: State) -> None:
        self._states[state.entity] = state
        self._states.move_to_end(state.entity)
        if len(self._states) > MAX_ENTITIES:
            self._states.popitem(last=False)

    def _unload(self, partitions: Set[int]) -> None:
        self._loaded = (self._loaded & self._assigned) - partitions
        kept = (pair for pair in self._states.items() if pair[1].partition in self._loaded)
        self._states = OrderedDict(kept)
        # Only a failed batch leaves changes unsaved, and its alerts may never have gone out.
        self._unsaved.clear()

    def _load(self) -> None:
        """Other workers' states are read too, since new partitions move entities between them."""
        current = {e for e, state in self._states.items() if state.partition in self._loaded}
        for state in self._saved_states():
            if state.group == self._settings.group_id and state.entity not in current:
                self._remember(state)

    def _saved_states(self) -> Iterator[State]:
        since = time.time() - max(2 * self._period, MIN_LOOKBACK).total_seconds()
        topic = self._settings.cooldown_topic
        for records in read_topic(self._client, topic, max(int(1000 * since), 0)):
            for value in filter(None, records.values):
                try:
                    yield msgspec.msgpack.decode(value, type=State)
                except msgspec.DecodeError as error:
                    log.warning("not a cooldown", cause=str(error))
