"""The load: single events, blocks and malformed records, with a ledger of what was acknowledged."""

import threading
from functools import partial
from itertools import count

import msgpack
import numpy as np
from confluent_kafka import Producer

from benchmarks.audit.checker import Input

WIDTH = 8
ENTITIES = 500
BLOCK_ROWS = 10
TICK_SECONDS = 0.5


def normal_rows(rows, rng):
    return rng.normal(size=(rows, WIDTH)).astype("<f4")


class Feed:
    def __init__(self, servers, topic, rate, seed):
        self.acknowledged: list[Input] = []
        self.ends: dict[int, int] = {}
        """For each partition, the offset after its last acknowledged record."""
        self.sent = 0
        self.partitions = 4
        self._topic = topic
        self._rate = rate
        self._rng = np.random.default_rng(seed)
        self._numbers = count()
        self._config = {"bootstrap.servers": servers, "log_level": 0}
        # Delivery has no time limit, so the feed always learns whether a record was written.
        patient = {"enable.idempotence": True, "delivery.timeout.ms": 0}
        limits = {"reconnect.backoff.max.ms": 1000, "queue.buffering.max.messages": 0}
        self._producer = Producer(self._config | patient | limits)
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._flow, daemon=True)

    def start(self):
        self._thread.start()

    def stop(self):
        self._stopped.set()
        self._thread.join()

    def send(self, events):
        with self._lock:
            goal = self.sent + events
            while self.sent < goal:
                entity = int(self._rng.integers(ENTITIES))
                ids, value = self._record()
                self._producer.produce(
                    self._topic,
                    value,
                    b"%d" % entity,
                    entity % self.partitions,
                    on_delivery=partial(self._note, ids),
                )
                self.sent += len(ids)

    def flush(self, seconds):
        """Whether all that was sent is acknowledged."""
        with self._lock:
            return not self._producer.flush(seconds)

    def widen(self):
        """Start sending to a partition that was just added. Returns whether there was one."""
        known = self._producer.list_topics(self._topic, 60).topics[self._topic].partitions
        added, self.partitions = len(known) > self.partitions, max(len(known), self.partitions)
        return added

    def send_and_abort(self, records):
        producer = Producer(self._config | {"transactional.id": f"{self._topic}-aborter"})
        producer.init_transactions(120)
        producer.begin_transaction()
        with self._lock:
            for n in range(records):
                producer.produce(self._topic, self._record()[1], partition=n % self.partitions)
        producer.flush()
        producer.abort_transaction(120)

    def _flow(self):
        while not self._stopped.wait(TICK_SECONDS):
            self.send(self._rate * TICK_SECONDS)
            self.flush(0)

    def _record(self):
        kind = self._rng.random()
        if kind < 0.005:
            return (), b"malformed"
        rows = normal_rows(BLOCK_ROWS if kind > 0.99 else 1, self._rng)
        if kind < 0.015:
            rows *= 20
        ids = tuple(f"e-{next(self._numbers)}" for _ in rows)
        if len(ids) > 1:
            return ids, msgpack.packb({"ids": ids, "features": rows.tobytes()})
        return ids, msgpack.packb({"id": ids[0], "features": rows[0].tolist()})

    def _note(self, ids, error, message):
        if not error:
            self.acknowledged.append(Input(message.partition(), message.offset(), ids))
            self.ends[message.partition()] = message.offset() + 1
