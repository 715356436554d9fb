"""Reads the input topic, scores it as a worker does, and adds it to each entity's profile.

The profiles and the offsets are written in one transaction, and only if the stored offsets have not
moved meanwhile. So a crash, a rebalance or a second collector neither loses nor doubles evidence.
Nothing is committed to Kafka: the consumer group only shares out the partitions.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import compress

import numpy as np
import structlog

from ringfence_cases.current_model import CurrentModel
from ringfence_cases.database.connection import Database
from ringfence_cases.database.erasures import carry_out
from ringfence_cases.database.evidence import Evidence, OvertakenError, Position
from ringfence_cases.database.history import kept_days
from ringfence_cases.profiles import HALF_LIFE_MS, Profiles, contexts_of
from ringfence_cases.running_sums import RunningDays, RunningProfiles
from ringfence_core.clock import now_ms
from ringfence_core.codecs import decoder_for
from ringfence_core.kafka import Consumer, KafkaError, connect
from ringfence_core.kafka.assignment import Assignment
from ringfence_core.kafka.bookmarks import bookmarks_after, check_topic, first_unread, is_same_topic
from ringfence_core.kafka.reading import POLL_SECONDS, read_to_end
from ringfence_core.scoring import StreamScorer
from ringfence_core.settings import Settings
from ringfence_core.sources import arrival_times
from ringfence_core.verdicts.erasures import Erased
from ringfence_core.verdicts.store import VerdictStore
from ringfence_schemas.records import Records

log = structlog.get_logger()

# Larger polls spread the cost of each step over more events, and take more memory.
POLL_RECORDS, PART_BYTES = 20_000, 2**23
# Evidence is written after this long, or after so many times as long as the last write took. Longer
# waits write a busy entity's profile less often, and leave more to read again after a crash.
WRITE_SECONDS, WAIT_PER_WRITE = 1, 8
# A write to SQLite holds up every verdict, so it comes early once it would be this large.
SQLITE_WRITE_ENTITIES = 20_000
# Any write comes once the entities times their features reach this, which takes about 2.5 GB.
MAX_WRITE_VALUES = 2**26


class Collector:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._evidence = Evidence(database, settings.input_topic)
        self._store = VerdictStore(settings.store)
        self._client, self._models = connect(settings.connection), CurrentModel(settings)
        self._scorer: StreamScorer | None = None
        self._stored: dict[int, Position] = {}
        self._expected: dict[int, int] = {}
        """The next offset to read in each partition."""
        self._topic_id = ""
        self._write_seconds = 0.0
        self.events = 0
        """How many events this collector has written."""

    def catch_up(self) -> None:
        """Collect what the topic holds now. If another collector is at work, leave it to that."""
        topic = self._settings.input_topic
        self._models.get()
        if topic not in self._client.topics():
            raise KafkaError(f"the topic {topic} does not exist")
        with closing(self._client.consumer(topic)) as consumer:
            starts = self._resume(consumer)
            chunks = read_to_end(consumer, starts, consumer.bounds())
            try:
                while self._collect(chunks, consumer):
                    pass
            except OvertakenError:
                log.info("another process is collecting the evidence")

    def follow(self, stopping: threading.Event, on_progress: Callable[[], object]) -> None:
        """Collect until told to stop, sharing the partitions with other collectors."""
        settings, assignment = self._settings, Assignment([])
        self._models.get()
        with closing(self._client.consumer(settings.input_topic, settings.cases_group)) as consumer:
            consumer.subscribe(assignment)
            while not stopping.is_set():
                chunks = self._until_rebalance(consumer, assignment, stopping)
                try:
                    while self._collect(chunks, consumer):
                        on_progress()
                except OvertakenError:
                    log.info("another process collected the same records first")
                if not stopping.is_set():
                    starts = self._resume(consumer)
                    consumer.seek(
                        {partition: starts[partition] for partition in consumer.positions()}
                    )

    def _until_rebalance(
        self, consumer: Consumer, assignment: Assignment, stopping: threading.Event
    ) -> Iterator[Records]:
        """Yield polls, and stop at the first that may not continue what was read before."""
        while not stopping.is_set():
            records = consumer.poll(POLL_RECORDS, POLL_SECONDS)
            if records and (assignment.apply_changes() or self._goes_back(records)):
                return
            yield records

    def _goes_back(self, records: Records) -> bool:
        firsts = records.first_offsets()
        return any(first < self._expected.get(p, first + 1) for p, first in firsts.items())

    def _resume(self, consumer: Consumer) -> dict[int, int]:
        """Forget what was not written, and return the offsets to read from."""
        carry_out(self._database, self._store.erasures())
        # In the other order, another collector's progress could look like an emptied partition.
        stored, self._topic_id = self._evidence.positions(), consumer.topic_id()
        bounds = consumer.bounds()
        self._stored = {partition: stored.get(partition, Position()) for partition in bounds}
        with closing(self._client.consumer(self._settings.input_topic)) as probe:
            self._expected = {p: self._first_unread(probe, p, held) for p, held in bounds.items()}
        return dict(self._expected)

    def _first_unread(self, probe: Consumer, partition: int, held: range) -> int:
        bookmark = self._stored[partition].bookmark
        is_same = is_same_topic(bookmark.topic_id, self._topic_id)
        offset = first_unread(probe, partition, bookmark, held) if is_same else held.start
        if offset < bookmark.offset or not is_same:
            log.warning("the log was replaced or truncated", partition=partition, at=offset)
        elif 0 < bookmark.offset < offset:
            lost = offset - bookmark.offset
            log.warning("records were deleted unread", partition=partition, count=lost)
        return offset

    def _collect(self, chunks: Iterator[Records], consumer: Consumer) -> bool:
        """Read until a write is due, and write. Returns False once the chunks have ended."""
        began = time.monotonic()
        wait = max(WRITE_SECONDS, WAIT_PER_WRITE * self._write_seconds)
        model, has_more = self._models.get(), False
        if not self._scorer or self._scorer.model is not model:
            self._scorer = StreamScorer(model, decoder_for(self._settings))
        erased, erasure = self._evidence.erasures()
        sums = _Sums(self._scorer, self._stored, erased, self._topic_id)
        limit = MAX_WRITE_VALUES // model.layout.width
        if self._database.has_one_writer:
            limit = min(limit, SQLITE_WRITE_ENTITIES)
        for records in chunks:
            self._expected |= records.next_offsets()
            sums.add(records)
            # When the topic falls quiet, a write holds nothing up.
            due = began + (wait if records else WRITE_SECONDS)
            if has_more := time.monotonic() > due or len(sums.profiles) > limit:
                break
        check_topic(self._settings.input_topic, self._topic_id, consumer.topic_id())
        if sums.ends:
            started, profiles = time.monotonic(), sums.profiles.total()
            days = sums.days.total(profiles.entities)
            self._evidence.add(profiles, days, self._stored, sums.ends, erasure)
            self._write_seconds = time.monotonic() - started
            self._stored |= sums.ends
            self.events += int(profiles.events.sum())
        return has_more


class _Sums:
    """What has been read since the last write. The offsets are never kept without their sums."""

    def __init__(
        self, scorer: StreamScorer, starts: dict[int, Position], erased: Erased, topic_id: str
    ) -> None:
        self._topic_id = topic_id
        self._scorer, self._erased, layout = scorer, erased, scorer.model.layout
        self._latest = {partition: start.arrival for partition, start in starts.items()}
        self.ends: dict[int, Position] = {}
        self.profiles = RunningProfiles(layout)
        self.days = RunningDays(layout.width, kept_days())

    def add(self, records: Records) -> None:
        for part in records.parts(records.count_in(PART_BYTES)):
            self._add_part(part)
        for partition, mark in bookmarks_after(records, self._topic_id).items():
            arrival = int(self._latest[partition])
            self.ends[partition] = Position(mark.offset, arrival, mark.epoch, mark.topic_id)

    def _add_part(self, records: Records) -> None:
        scored = self._scorer.score(records)
        batch, entities = scored.batch, list(map(str, scored.batch.entities))
        arrived = arrival_times(records, self._latest)[batch.records]
        arrived[arrived <= 0] = now_ms()
        # Within these bounds, a false `ts` at most halves an event's weight.
        times = np.clip(np.array(batch.ts, np.int64), arrived - HALF_LIFE_MS, arrived)
        kept = ~scored.replayed
        if self._erased:
            kept &= ~np.array(list(map(self._erased.covers, entities, arrived.tolist())), bool)
        rows, names = batch.features[kept], list(compress(entities, kept))
        times, scores = times[kept], scored.scores.score[kept]
        contexts = contexts_of(batch)
        contexts = None if contexts is None else contexts[kept]
        events = Profiles.of_events(scored.model.layout, rows, names, times, scores, contexts)
        self.days.add(self.profiles.add(events), rows, times, scores)
