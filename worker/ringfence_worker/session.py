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

log = structlog.get_logger()

# A longer poll wakes less often on a quiet topic, but notices a request to stop later.
IDLE_SECONDS = 0.2


class Session(ExitStack):
    def __init__(
        self,
        client: Client,
        settings: Settings,
        worker_id: str,
        metrics: Metrics,
        retention: RetentionMonitor,
        partition_states: Sequence[RebalanceListener],
    ) -> None:
        """`partition_states` are told of rebalances between batches, and of the session's end."""
        super().__init__()
        self._settings = settings
        self._stage = metrics.stage.labels
        self._retention = retention
        self._transactional = settings.exactly_once
        self._assignment = Assignment(partition_states, self._hand_over)
        self._is_behind = False
        self._uncommitted: dict[int, int] = {}
        """The offsets that are ready, and whose commit has not been waited for."""
        self._membership: object = None
        with ExitStack() as opened:
            opened.callback(self._assignment.release)
            # A worker's sessions share one transactional id, so a new session aborts the last one's
            # open transaction.
            producer = client.producer(worker_id if self._transactional else None)
            self._producer = opened.enter_context(closing(producer))
            consumer = client.consumer(settings.input_topic, settings.group_id)
            self._consumer = opened.enter_context(closing(consumer))
            self._deliveries = Deliveries(self._confirm)
            opened.callback(self._deliveries.abandon)
            consumer.subscribe(self._assignment)
            self.push(opened.pop_all())

    def positions(self) -> dict[int, int]:
        return self._consumer.positions()

    def next_batch(self, size: int) -> Records:
        """A batch closes at `size` records, or `BATCH_WAIT_MS` after its first one."""
        consumer = self._consumer
        records = consumer.poll(size, 0 if self._deliveries else IDLE_SECONDS)
        deadline = time.monotonic() + self._settings.batch_wait_ms / 1000
        while 0 < len(records) < size and (left := deadline - time.monotonic()) > 0:
            records.extend(consumer.poll(size - len(records), left))
        if len(records) < size:
            self.settle()
        self._is_behind = len(records) == size
        if not records:
            return records
        if self._transactional:
            # This comes before the check below, so that any later rebalance fails the commit.
            self._membership = consumer.membership()
        if self._assignment.apply_changes():
            self._resume_after_rebalance()
            if self._transactional:
                return Records(records.topic)
        if self._transactional:
            self._producer.begin()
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
        if self._transactional or state or not self._is_behind:
            self.settle()

    def settle(self) -> None:
        """Wait until every batch that was given to `commit` is final."""
        self._is_behind = False
        self._deliveries.finish()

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
        """A crash between any two steps loses nothing."""
        # 1. Wait for the last part's alerts. That lets its results go out.
        yield
        # 2. Wait for all results and dead letters.
        yield
        # 3. Save the cooldowns. They record that the alerts went out, so they come after them.
        if state:
            self._send(state)
            yield
        # 4. Commit the offsets.
        offsets = records.next_offsets()
        self._uncommitted |= offsets
        with self._stage("commit").time():
            self._commit_offsets()
        self._retention.observe(records, offsets)
        done()

    def _commit_offsets(self) -> None:
        if self._is_behind:
            # If this commit fails, the next one makes up for it.
            self._consumer.commit_later(self._uncommitted)
            return
        offsets, self._uncommitted = self._uncommitted, {}
        if self._transactional:
            self._producer.commit(self._settings.input_topic, offsets, self._membership)
        elif not self._consumer.commit(offsets):
            log.warning("the group was rebalanced, so this batch may be scored again")

    def _confirm(self) -> None:
        with self._stage("confirm").time():
            self._producer.confirm()

    def _hand_over(self) -> None:
        """Commit before the partitions move, so that their next owner repeats nothing."""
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

    def _resume_after_rebalance(self) -> None:
        consumer, self._uncommitted = self._consumer, {}
        partitions = list(consumer.positions())
        committed = consumer.committed(partitions)
        self._retention.resume_from(committed)
        log.info("partitions assigned", partitions=sorted(partitions))
        if self._transactional:
            # The batch may hold records of partitions that have moved away, so read it again.
            starts = {p: held.start for p, held in consumer.bounds().items() if p in partitions}
            targets = starts | committed
            if len(targets) < len(partitions):
                raise KafkaError("an assigned partition is not in the topic's metadata yet")
            consumer.seek(targets)
