"""One stay in the consumer group. It owns the order: publish, confirm, and only then commit.

After any failure a session is thrown away. The next one starts from the committed offsets, so
recovery has one path, the same as after a crash.
"""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing

import structlog

from ringfence_core.kafka import Client, KafkaError
from ringfence_core.settings import Settings
from ringfence_schemas.records import Outgoing, Records
from ringfence_worker.monitoring.health import Health
from ringfence_worker.pacing import Pace

log = structlog.get_logger()

IDLE_SECONDS = 0.2


class Session(ExitStack):
    def __init__(self, client: Client, settings: Settings, health: Health, worker_id: str) -> None:
        super().__init__()
        self.assignment = object()
        """Replaced whenever this worker's partitions may have changed."""
        self._settings = settings
        self._health = health
        self._transactional = settings.exactly_once
        self.pace = Pace(settings.batch_size)
        self._held: Sequence[Outgoing] = ()
        self._rebalances_seen = 0
        self._membership: object = None
        self._expected: dict[int, int] = {}
        with ExitStack() as opened:
            # The same id in each session, so that a new one aborts what the last one left open.
            producer = client.producer(worker_id if self._transactional else None)
            self._producer = opened.enter_context(closing(producer))
            consumer = client.consumer(settings.input_topic, settings.group_id)
            self._consumer = opened.enter_context(closing(consumer))
            consumer.subscribe()
            self.push(opened.pop_all())

    def next_batch(self) -> Records:
        """Closes on size or on time. The clock starts at the first record."""
        consumer, size = self._consumer, self.pace.batch_records
        records = consumer.poll(size, IDLE_SECONDS)
        deadline = time.monotonic() + self._settings.batch_wait_ms / 1000
        while 0 < len(records) < size and (left := deadline - time.monotonic()) > 0:
            records.extend(consumer.poll(size - len(records), left))
        self._health.loop_turned(consumer.positions)
        if not records:
            return records
        if self._transactional:
            # Taken before the check below, so that any later rebalance fences this batch off.
            self._membership = consumer.membership()
        if consumer.rebalances != self._rebalances_seen:
            self._after_rebalance()
            if self._transactional:
                return Records(records.topic)
        if self._transactional:
            self._producer.begin()
        return records

    def send(self, alerts: Outgoing, results: Sequence[Outgoing]) -> None:
        """A flagged result must never be out without its alert: after a crash, a newer model may
        not flag that event again. So it is held until the next call, when most of the wait is over.
        """
        self._send_held()
        self._send_all([alerts])
        if alerts.values and not self._transactional:
            self._held = results
        else:
            self._send_all(results)

    def confirm(self) -> None:
        self._send_held()
        self._producer.confirm()

    def commit(self, records: Records, state: Outgoing | None = None) -> None:
        """`state` goes out only once all else is confirmed, and before the offsets."""
        self.confirm()
        if state and state.values:
            self._send_all([state])
            self.confirm()
        offsets = records.next_offsets()
        if self._transactional:
            self._producer.commit(records.topic, offsets, self._membership)
        elif not self._consumer.commit(offsets):
            log.warning("the group was rebalanced, so this batch may be scored again")
        self._note_gaps(records, offsets)

    def _send_held(self) -> None:
        if self._held:
            self._producer.confirm()
            self._send_all(self._held)
            self._held = ()

    def _send_all(self, outgoing: Sequence[Outgoing]) -> None:
        try:
            for each in outgoing:
                self._producer.send(each)
        except KafkaError:
            if self._transactional:
                # A failed transaction takes no more, and only an earlier delivery tells why.
                self._producer.confirm()
            raise

    def _after_rebalance(self) -> None:
        consumer = self._consumer
        self.assignment, self._rebalances_seen = object(), consumer.rebalances
        partitions = list(consumer.positions())
        self._expected = consumer.committed(partitions)
        log.info("partitions assigned", partitions=sorted(partitions))
        if self._transactional:
            # The batch may hold records from before the rebalance, which are now another's.
            starts = {p: held.start for p, held in consumer.bounds().items() if p in partitions}
            targets = starts | self._expected
            if len(targets) < len(partitions):
                raise KafkaError("an assigned partition is not in the topic's metadata yet")
            consumer.seek(targets)

    def _note_gaps(self, records: Records, ends: dict[int, int]) -> None:
        """Offsets that were skipped are transaction markers, or records that retention took."""
        if sum(end - self._expected.get(p, 0) for p, end in ends.items()) != len(records):
            for partition, offset in zip(records.partitions, records.offsets, strict=True):
                if offset > (expected := self._expected.get(partition, offset)):
                    self._health.skipped(partition, range(expected, offset))
                self._expected[partition] = offset + 1
        self._expected |= ends
