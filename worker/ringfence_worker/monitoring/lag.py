"""Measures how far the worker is behind in each of its partitions."""

import time
from collections.abc import Callable
from typing import NamedTuple

from ringfence_core.kafka import Consumer
from ringfence_worker.monitoring.metrics import Metrics

# Asking for positions in every iteration of the main loop would slow small batches.
POSITION_SECONDS = 0.5


class _Behind(NamedTuple):
    """A partition with lag has been at this offset since this time."""

    offset: int
    since: float


class LagMonitor:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._positions: dict[int, int] = {}
        self._positions_read = time.monotonic()
        self._behind: dict[int, _Behind] = {}

    def update_positions(self, positions: Callable[[], dict[int, int]]) -> None:
        """The main loop calls this, because only its thread may use its consumer."""
        if (now := time.monotonic()) - self._positions_read > POSITION_SECONDS:
            self._positions_read, self._positions = now, positions()

    def check(self, probe: Consumer) -> None:
        positions, bounds = self._positions, probe.bounds()
        committed = probe.committed(p for p, position in positions.items() if position < 0)
        behind, now = {}, time.monotonic()
        self._metrics.lag.clear()
        for partition in positions.keys() & bounds.keys():
            held = bounds[partition]
            offset = max(committed.get(partition, positions[partition]), held.start)
            self._metrics.lag.labels(partition).set(max(held.stop - offset, 0))
            if offset < held.stop:
                earlier = self._behind.get(partition)
                unmoved = earlier and earlier.offset == offset
                behind[partition] = self._behind[partition] if unmoved else _Behind(offset, now)
        self._behind = behind

    def reset(self) -> None:
        """Restart the stall clocks. A partition that waits out an outage is not stuck."""
        self._behind = {}

    def stuck_partitions(self, seconds: float) -> list[int]:
        """The partitions that have had lag and no progress for `seconds`."""
        limit = time.monotonic() - seconds
        return sorted(p for p, behind in self._behind.items() if behind.since < limit)
