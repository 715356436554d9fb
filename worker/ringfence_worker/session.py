"""One membership of the consumer group: it polls, publishes and commits.

After any failure the worker closes its session and opens a new one, which starts from the committed
offsets. So recovery from an error takes the same path as recovery from a crash.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress

import structlog

from ringfence_core.kafka import Client, KafkaError
from ringfence_core.kafka.assignment import Assignment
from ringfence_core.kafka.interface import RebalanceListener
from ringfence_core.settings import Settings
from ringfence_schemas.records import Outgoing, Records
from ringfence_worker.deliveries import Deliveries, Steps
from ringfence_worker.monitoring.metrics import Metrics
from ringfence_worker.monitoring.retention import RetentionMonitor
from ringfence_worker.offsets import Offsets

log = structlog.get_logger()

# A longer poll wakes less often on a quiet topic, but notices a request to stop later.
IDLE_SECONDS = 0.2
# An idle worker looks for markers to pass this often. More often keeps its lag truer.
MARKER_SECONDS = 1


class Session(ExitStack):
    def __init__(
        self,
        client: Client,
        settings: Settings,
        worker_id: str,
        metrics: Metrics,
        retention: RetentionMonitor,
        partition_states: Sequence[RebalanceListener],
        send_bytes: int,
    ) -> None:
        """`partition_states` are told of rebalances between batches, and of the session's end."""
        super().__init__()
        self._settings = settings
        self._stage = metrics.stage.labels
        self._transactional = settings.exactly_once
        self._assignment = Assignment(partition_states, self._hand_over)
        self._can_defer = False
        """Whether more records are waiting, so that a later commit is sure to follow."""
        self._next_marker_check = 0.0
        self._membership: object = None
        with ExitStack() as opened:
            opened.callback(self._assignment.release)
            # A worker's sessions share one transactional id, so a new session aborts the last one's
            # open transaction.
            producer = client.producer(
                worker_id if self._transactional else None, send_bytes=send_bytes
            )
            self._producer = opened.enter_context(closing(producer))
            consumer = client.consumer(settings.input_topic, settings.group_id)
            self._consumer = opened.enter_context(closing(consumer))
            self.offsets = Offsets(client, consumer, settings.input_topic, retention)
            self._deliveries = Deliveries(self._confirm)
            opened.callback(self._deliveries.abandon)
            consumer.subscribe(self._assignment)
            self.push(opened.pop_all())

    def positions(self) -> dict[int, int] | None:
        """None until the group has given this session its share."""
        return self._consumer.positions() if self._assignment.has_joined else None

    def next_batch(self, size: int) -> Records:
        """A batch closes at `size` records, or `BATCH_WAIT_MS` after its first one."""
        consumer = self._consumer
        records = consumer.poll(size, 0 if self._deliveries else IDLE_SECONDS)
        deadline = time.monotonic() + self._settings.batch_wait_ms / 1000
        while 0 < len(records) < size and (left := deadline - time.monotonic()) > 0:
            records.extend(consumer.poll(size - len(records), left))
        if len(records) < size:
            self.settle()
        self._can_defer = len(records) == size
        if self._transactional:
            # This comes before the check below, so that any later rebalance fails the commit.
            self._membership = consumer.membership() if records else None
        if self._assignment.apply_changes():
            # The batch may hold records of partitions that have moved away. A transaction must
            # not publish those, so it reads the batch again.
            empty = Records(records.topic)
            self.offsets.resume(dropped=records if self._transactional else empty)
            records = empty if self._transactional else records
        self.offsets.check_continues(records)
        if records and self._transactional:
            self._producer.begin()
        if not records and time.monotonic() > self._next_marker_check:
            self._next_marker_check = time.monotonic() + MARKER_SECONDS
            self.finish()
        return records

    def publish(self, alerts: Outgoing, results: Sequence[Outgoing]) -> None:
        """Queue the outputs of one part of a batch. They go out while the next part is scored."""
        self._deliveries.advance()
        self._deliveries.start(self._publishing(alerts, results))

    def commit(self, records: Records, state: Outgoing | None, done: Callable[[], None]) -> None:
        """Make a batch final, and then call `done`. Under a backlog, that happens later."""
        state = state if state and state.values else None
        self._deliveries.start(self._committing(records, state, done))
        # A transaction holds one batch, and a partition's next owner needs its cooldowns.
        if self._transactional or state or not self._can_defer:
            self.settle()

    def settle(self) -> None:
        """Wait until every batch that was given to `commit` is final."""
        self._can_defer = False
        self._deliveries.finish()

    def finish(self) -> None:
        """Settle, and commit past the transactions' markers that follow the last records."""
        self.settle()
        self.offsets.advance_past_markers()
        if offsets := self.offsets.take():
            self._consumer.commit(offsets)

    def _publishing(self, alerts: Outgoing, results: Sequence[Outgoing]) -> Steps:
        self._send(alerts)
        # A flagged result must not be published before its alert is confirmed: after a crash, a
        # newer model might not flag that event again.
        if alerts.values and not self._transactional:
            yield
        self._send(*results)

    def _committing(
        self, records: Records, state: Outgoing | None, done: Callable[[], None]
    ) -> Steps:
        """A crash between any two steps loses nothing. `_publishing` waits once at most."""
        # 1. Wait for the last part's alerts. That lets its results go out.
        yield
        # 2. Wait for all results and dead letters.
        yield
        # 3. Save the cooldowns. They record that the alerts went out, so they come after them.
        if state:
            self._send(state)
            yield
        # 4. Commit the offsets.
        with self._stage("commit").time():
            self._commit_offsets(records)
        done()

    def _commit_offsets(self, records: Records) -> None:
        offsets = self.offsets
        offsets.advance_past(records)
        if self._transactional:
            # Records of a new topic will be read again from its start, and must not go out twice.
            offsets.check_topic(self._consumer.topic_id())
            self._producer.commit(records.topic, offsets.take(), self._membership)
        elif offsets.uncommitted and self._can_defer:
            # If this commit fails, the next one makes up for it.
            self._consumer.commit_later(offsets.uncommitted)
        elif offsets.uncommitted and not self._consumer.commit(offsets.take()):
            log.warning("the group was rebalanced, so this batch may be scored again")

    def _confirm(self) -> None:
        with self._stage("confirm").time():
            self._producer.confirm()

    def _hand_over(self) -> None:
        """Commit before the partitions move, so that their next owner repeats nothing.

        Only confluent-kafka allows this. kafka-python reports a rebalance on a thread of its own.
        """
        # This runs inside the client's callback. The next step raises the failure again.
        with suppress(KafkaError):
            self.settle()

    def _send(self, *outgoing: Outgoing) -> None:
        try:
            for each in outgoing:
                self._producer.send(each)
        except KafkaError:
            if self._transactional:
                # A failed transaction rejects every send. Only `confirm` raises the first cause.
                self._producer.confirm()
            raise
