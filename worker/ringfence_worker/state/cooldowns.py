"""Folds an entity's repeated alerts into a count on its next one.

The state lives in a topic, so that it survives restarts and follows partitions between workers.
It is written only after the alerts are confirmed, so an event that the state has seen needs no
alert when it is delivered again.
"""

import time
from collections import OrderedDict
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

MOST_ENTITIES = 200_000
LEAST_MEMORY = timedelta(days=1)


class State(Struct, gc=False):
    format: int
    group: str
    entity: str
    alerted_ts: int
    folded: int
    seen: tuple[int, int, int]
    """The partition, offset and row of the last flagged event."""
    seen_ts: int


class Cooldowns:
    def __init__(self, client: Client, settings: Settings, period: timedelta) -> None:
        self._client = client
        self._settings = settings
        self._period = period
        self._states: OrderedDict[str, State] = OrderedDict()
        self._changed: dict[str, State] = {}
        self._loaded_for: object = None

    def fold(self, alerts: list[Alert], assignment: object) -> list[Alert]:
        """The alerts to publish. The state is read again whenever `assignment` has changed."""
        if assignment != self._loaded_for:
            # What is left is of a batch that failed, whose alerts may never have gone out.
            self._changed.clear()
            if alerts:
                self._load()
                self._loaded_for = assignment
        exempt = not self._settings.cooldown_replays
        return [alert for alert in alerts if (alert.replay and exempt) or self._admit(alert)]

    def changes(self) -> Outgoing:
        changed, self._changed = self._changed, {}
        values = list(map(msgspec.msgpack.encode, changed.values()))
        return Outgoing(
            self._settings.cooldown_topic, [entity.encode() for entity in changed], values
        )

    def _admit(self, alert: Alert) -> bool:
        entity, source = str(alert.entity), alert.source
        place = source.partition, source.offset, source.row or 0
        before = self._states.get(entity)
        state = State(1, self._settings.group_id, entity, alert.ts, 0, place, alert.ts)
        if before:
            if before.seen[0] == place[0] and place <= before.seen and alert.ts <= before.seen_ts:
                return False
            state.seen_ts = max(alert.ts, before.seen_ts)
            # In either direction, so that one event from the far future cannot mute an entity.
            if abs(alert.ts - before.alerted_ts) < 1000 * self._period.total_seconds():
                state.alerted_ts, state.folded = before.alerted_ts, before.folded + 1
            alert.repeats = before.folded
        self._changed[entity] = state
        self._remember(state)
        return not state.folded

    def _remember(self, state: State) -> None:
        self._states[state.entity] = state
        self._states.move_to_end(state.entity)
        if len(self._states) > MOST_ENTITIES:
            self._states.popitem(last=False)

    def _load(self) -> None:
        self._states.clear()
        since = time.time() - max(2 * self._period, LEAST_MEMORY).total_seconds()
        for records in read_topic(
            self._client, self._settings.cooldown_topic, max(int(1000 * since), 0)
        ):
            for value in filter(None, records.values):
                try:
                    state = msgspec.msgpack.decode(value, type=State)
                except msgspec.DecodeError as error:
                    log.warning("not a cooldown", cause=str(error))
                    continue
                if state.group == self._settings.group_id:
                    self._remember(state)
