"""Keeps a session's place in each partition, and checks that it is a place in the same log."""

from collections.abc import Iterable
from contextlib import closing

import structlog

from ringfence_core.kafka import Client, Consumer, KafkaError
from ringfence_core.kafka.bookmarks import bookmarks_after, check_topic, first_unread, is_same_topic
from ringfence_core.kafka.interface import Bookmark
from ringfence_schemas.records import Records
from ringfence_worker.monitoring.retention import RetentionMonitor

log = structlog.get_logger()


class Offsets:
    """If the log has changed, it commits where to go on, and ends the session with an error."""

    def __init__(
        self, client: Client, consumer: Consumer, topic: str, retention: RetentionMonitor
    ) -> None:
        self._client, self._consumer, self._topic = client, consumer, topic
        self._retention = retention
        self._topic_id = consumer.topic_id()
        self._owned: set[int] = set()
        self._rewound: set[int] = set()
        """For these partitions, a client may still report the position from before a seek."""
        self._read: dict[int, Bookmark] = {}
        self.uncommitted: dict[int, Bookmark] = {}
        """What is ready to be committed, and is not yet known to be."""

    def check_topic(self, topic_id: str) -> None:
        check_topic(self._topic, self._topic_id, topic_id)

    def check_continues(self, records: Records) -> None:
        """A log can be truncated only when its leader changes, and that raises the epoch."""
        read = self._read
        self._check_for_cuts(
            p for p, e in records.epochs.items() if p in read and read[p].epoch < e
        )

    def resume(self, dropped: Records) -> None:
        """Start from the group's offsets after a rebalance. The `dropped` records come again."""
        consumer = self._consumer
        self.check_topic(consumer.topic_id())
        self._owned, self.uncommitted = set(consumer.positions()), {}
        if not self._owned:
            return
        log.info("partitions assigned", partitions=sorted(self._owned))
        read = self._read = consumer.committed(self._owned)
        bounds = consumer.bounds()
        if self._owned - bounds.keys():
            raise KafkaError("an assigned partition is not in the topic's metadata yet")
        # A worker may have committed an old topic's offset under the new one's name.
        if stale := [p for p in read if not is_same_topic(read[p].topic_id, self._topic_id)]:
            consumer.commit({p: Bookmark(bounds[p].start, -1, self._topic_id) for p in stale})
            raise KafkaError(f"{self._topic} was made again, so it is read from its start")
        self._check_for_cuts(p for p in read if read[p].offset > bounds[p].stop)
        self._retention.resume_from({p: each.offset for p, each in read.items()})
        self._rewound = self._owned.intersection(dropped.partitions)
        consumer.seek({p: read[p].offset if p in read else bounds[p].start for p in self._rewound})

    def advance_past(self, records: Records) -> None:
        """Call this once the records' outputs are confirmed."""
        bookmarks = bookmarks_after(records, self._topic_id)
        self._retention.observe(records, {p: each.offset for p, each in bookmarks.items()})
        # A batch may span a rebalance, and another member's offsets must be left alone.
        bookmarks = {p: each for p, each in bookmarks.items() if p in self._owned}
        self._rewound -= bookmarks.keys()
        self._read |= bookmarks
        self.uncommitted |= bookmarks

    def advance_past_markers(self) -> None:
        """Call this only when every record that was polled is final.

        If a transaction's marker were left unread, its deletion would look like a lost record.
        """
        for partition, position in self._consumer.positions().items():
            read = self._read.get(partition)
            if read and position > read.offset and partition not in self._rewound:
                self._retention.observe_gap(partition, position)
                bookmark = Bookmark(position, read.epoch, self._topic_id)
                self._read[partition] = self.uncommitted[partition] = bookmark

    def take(self) -> dict[int, Bookmark]:
        offsets, self.uncommitted = self.uncommitted, {}
        return offsets

    def _check_for_cuts(self, partitions: Iterable[int]) -> None:
        if not (suspects := {p: self._read[p] for p in partitions if self._read[p].epoch >= 0}):
            return
        # Open transactions must not make the log look shorter than it is.
        with closing(self._client.consumer(self._topic, uncommitted=True)) as probe:
            bounds = probe.bounds()
            found = {p: first_unread(probe, p, each, bounds[p]) for p, each in suspects.items()}
        if cuts := {p: offset for p, offset in found.items() if offset < suspects[p].offset}:
            self._consumer.commit({p: suspects[p]._replace(offset=at) for p, at in cuts.items()})
            places = ", ".join(f"partition {p} at offset {at}" for p, at in cuts.items())
            raise KafkaError(f"{self._topic} was truncated, so it is read on from there: {places}")
