"""Measures how far the worker is behind in each of its partitions."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ringfence_core.kafka import Consumer
from ringfence_worker.monitoring.metrics import Metrics

# Asking for positions in every iteration of the main loop would slow small batches.
POSITION_SECONDS = 0.5


class _Behind(NamedTuple):
    """A partition with lag has got no further than this offset since this time."""

    offset: int
    since: float


class LagMonitor:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._positions: dict[int, int] | None = None
        """Until the worker joins its group, it reports the group's lag in every partition."""
        self._positions_read = 0.0
        self._behind: dict[int, _Behind] = {}
        self._committed_at: dict[int, float] = {}

    def update_positions(self, positions: Callable[[], dict[int, int] | None]) -> None:
        """The main loop calls this, because only its thread may use its consumer.

        A session that has no assignment yet gives None. The last one's partitions then stand, so
        that reconnecting again and again does not hide one that is stuck.
        """
        if (now := time.monotonic()) - self._positions_read > POSITION_SECONDS:
            self._positions_read, found = now, positions()
            self._positions = dict.fromkeys(self._positions or (), -1) if found is None else found

    def committed(self, partitions: Iterable[int]) -> None:
        self._committed_at |= dict.fromkeys(partitions, time.monotonic())

    def check(self, probe: Consumer) -> None:
        own, bounds = self._positions, probe.bounds()
        positions = dict.fromkeys(bounds, -1) if own is None else own
        committed = probe.committed(p for p, position in positions.items() if position < 0)
        positions = positions | {p: bookmark.offset for p, bookmark in committed.items()}
        behind, now = {}, time.monotonic()
        self._metrics.lag.clear()
        for partition in positions.keys() & bounds.keys():
            held = bounds[partition]
            offset = max(positions[partition], held.start)
            self._metrics.lag.labels(partition).set(max(held.stop - offset, 0))
            if own and offset < held.stop:
                earlier = self._behind.get(partition)
                unmoved = earlier and offset <= earlier.offset
                behind[partition] = self._behind[partition] if unmoved else _Behind(offset, now)
        self._behind = behind

    def reset(self) -> None:
        """Restart the stall clocks. A partition that waits out an outage is not stuck."""
        self._behind = {}

    def stuck_partitions(self, seconds: float) -> list[int]:
        """The partitions that have had lag and no progress for `seconds`."""
        limit = time.monotonic() - seconds
        waiting = (p for p, behind in self._behind.items() if behind.since < limit)
        return sorted(p for p in waiting if self._committed_at.get(p, limit) <= limit)
