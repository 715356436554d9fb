"""The cooldowns that all workers have saved, as their topic holds them."""

import time
from collections import OrderedDict
from collections.abc import Collection
from contextlib import closing
from datetime import timedelta

import msgspec
import structlog
from msgspec import Struct

from ringfence_core.kafka import Client
from ringfence_core.kafka.reading import offsets_since, read_to_end
from ringfence_core.kafka.topics import ensure_topics
from ringfence_core.settings import Settings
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


class States(OrderedDict[str, State]):
    """By entity. Past `MAX_ENTITIES`, the stalest is forgotten."""

    def remember(self, state: State) -> None:
        self[state.entity] = state
        self.move_to_end(state.entity)
        if len(self) > MAX_ENTITIES:
            self.popitem(last=False)


class SavedCooldowns:
    """Other workers' states are read too, since new partitions move entities between them."""

    def __init__(self, client: Client, settings: Settings, period: timedelta) -> None:
        self._client, self._topic, self._group = client, settings.cooldown_topic, settings.group_id
        self._lookback_ms = int(1000 * max(2 * period, MIN_LOOKBACK).total_seconds())
        self._topic_id, self._read_up_to = "", dict[int, int]()
        self.states = States()

    def ensure_topic(self) -> None:
        config = {"cleanup.policy": "compact,delete", "retention.ms": str(2 * self._lookback_ms)}
        ensure_topics(self._client, [self._topic], config)

    def outgoing(self, states: Collection[State]) -> Outgoing:
        # Compaction keeps one record for each key, and groups may share the topic.
        keys = [f"{state.group} {state.entity}".encode() for state in states]
        return Outgoing(self._topic, keys, list(map(msgspec.msgpack.encode, states)))

    def catch_up(self) -> None:
        """Read what is new. An open transaction hides all after it, so this waits for its end."""
        since = max(int(1000 * time.time()) - self._lookback_ms, 0)
        with closing(self._client.consumer(self._topic, uncommitted=True)) as probe:
            topic_id, window = probe.topic_id(), offsets_since(probe, since)
        read = self._read_up_to if topic_id == self._topic_id else {}
        starts = {
            p: read[p] if read.get(p, -1) in range(each.start, each.stop + 1) else each.start
            for p, each in window.items()
        }
        with closing(self._client.consumer(self._topic)) as consumer:
            for records in read_to_end(consumer, starts, window):
                for value in filter(None, records.values):
                    self._add(value)
        self._topic_id, self._read_up_to = topic_id, {p: each.stop for p, each in window.items()}

    def _add(self, value: bytes) -> None:
        try:
            state = msgspec.msgpack.decode(value, type=State)
        except msgspec.DecodeError as error:
            log.warning("not a cooldown", cause=str(error))
            return
        # An entity's states may lie in several partitions, so their order tells nothing.
        known = self.states.get(state.entity, state)
        is_newest = (state.alerted_ts, state.folded) >= (known.alerted_ts, known.folded)
        if state.group == self._group and is_newest:
            self.states.remember(state)
