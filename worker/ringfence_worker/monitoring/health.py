"""Watches the loop and the broker from a thread of its own, so that no stall is silent."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from typing import Self

import structlog

from ringfence_core.kafka import Client, Consumer, KafkaError
from ringfence_core.settings import Settings
from ringfence_worker.monitoring.metrics import Metrics

log = structlog.get_logger()

CHECK_SECONDS = 2
REMEMBERED_GAPS = 10_000


class Health:
    def __init__(self, client: Client, settings: Settings, metrics: Metrics) -> None:
        self.outage: KafkaError | None = None
        """Why the broker did not answer the last check."""
        self._client = client
        self._settings = settings
        self._metrics = metrics
        # One batch may rightly wait a whole delivery timeout, and the group a session timeout.
        self.patience = 2 * (settings.delivery_timeout + settings.session_timeout).total_seconds()
        self._turned = self._reported = self._asked = time.monotonic()
        self._fatal_stall: str | None = None
        self._positions: dict[int, int] = {}
        self._waiting: dict[int, tuple[int, float]] = {}
        """For each partition with lag: its offset, and since when it has stood there."""
        self._gaps: deque[tuple[int, range]] = deque(maxlen=REMEMBERED_GAPS)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="health", daemon=True)
        metrics.stalled.set_function(lambda: self.stall is not None)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._thread.join(2 * CHECK_SECONDS)

    def loop_turned(self, positions: Callable[[], dict[int, int]] = dict) -> None:
        self._turned = time.monotonic()
        if self._turned - self._reported > CHECK_SECONDS / 4:
            self._reported, self._positions = self._turned, positions()

    def skipped(self, partition: int, offsets: range) -> None:
        self._gaps.append((partition, offsets))

    @property
    def stall(self) -> str | None:
        return self._stood_still(self.patience)

    def raise_outage(self, since: float) -> None:
        """For an idle loop, whose client would wait for a broker in silence for ever."""
        if (outage := self.outage) and self._asked > since:
            raise outage

    def _stood_still(self, seconds: float) -> str | None:
        limit = time.monotonic() - seconds
        if self._turned < limit:
            return f"the loop has not turned for {seconds:.0f} seconds"
        if stuck := sorted(p for p, (_, since) in self._waiting.items() if since < limit):
            return f"the partitions {stuck} have had lag and no progress for {seconds:.0f} seconds"
        return None

    def _watch(self) -> None:
        topic, group = self._settings.input_topic, self._settings.group_id
        while not self._closed.is_set():
            asked = time.monotonic()
            try:
                with closing(self._client.consumer(topic, group)) as probe:
                    while not self._closed.is_set() or self._gaps:
                        asked = time.monotonic()
                        self._check(probe)
                        self._rest()
            except KafkaError as error:
                self._asked, self.outage, self._waiting = asked, error, {}
                self._rest()

    def _rest(self) -> None:
        limit = max(self._settings.give_up_after.total_seconds(), self.patience)
        # Twice in a row, since a process that was suspended has had no chance to move.
        earlier, self._fatal_stall = self._fatal_stall, self._stood_still(limit)
        if earlier and self._fatal_stall and not self._closed.is_set():
            log.critical("giving up", cause=earlier)
            # The loop may be inside a call that will never return.
            os._exit(1)
        self._closed.wait(CHECK_SECONDS)

    def _check(self, probe: Consumer) -> None:
        positions, gaps = self._positions, len(self._gaps)
        bounds = probe.bounds()
        committed = probe.committed(p for p, position in positions.items() if position < 0)
        self.outage = None
        waiting, now = {}, time.monotonic()
        self._metrics.lag.clear()
        for partition in positions.keys() & bounds.keys():
            held = bounds[partition]
            offset = max(committed.get(partition, positions[partition]), held.start)
            self._metrics.lag.labels(partition).set(max(held.stop - offset, 0))
            if offset < held.stop:
                earlier = self._waiting.get(partition, (-1, now))
                waiting[partition] = earlier if earlier[0] == offset else (offset, now)
        self._waiting = waiting
        for partition, gap in (self._gaps.popleft() for _ in range(gaps)):
            if lost := range(gap.start, min(gap.stop, bounds.get(partition, range(0)).start)):
                self._metrics.lost.inc(len(lost))
                offsets = f"{lost.start}-{lost.stop - 1}"
                log.error("records were lost to retention", partition=partition, offsets=offsets)
