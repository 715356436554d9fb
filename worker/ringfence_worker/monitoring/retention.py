"""Reports records that retention deleted before the group had read them."""

from collections import deque
from collections.abc import Mapping

import structlog

from ringfence_core.kafka import Consumer
from ringfence_schemas.records import Records
from ringfence_worker.monitoring.metrics import Metrics

log = structlog.get_logger()

# Past this many gaps between two checks, the oldest are dropped. More take more memory.
MAX_UNCHECKED_GAPS = 10_000


class RetentionMonitor:
    """A gap in the offsets read is a loss only if it lies before the partition's first offset.

    Any other gap is a transaction's marker or an aborted record.
    """

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._next_offsets: dict[int, int] = {}
        self.unchecked_gaps: deque[tuple[int, range]] = deque(maxlen=MAX_UNCHECKED_GAPS)

    def resume_from(self, committed: Mapping[int, int]) -> None:
        self._next_offsets = dict(committed)

    def observe(self, records: Records, ends: Mapping[int, int]) -> None:
        """Note the gaps in a batch. `ends` holds the offset that follows it in each partition."""
        expected = self._next_offsets
        if sum(end - expected.get(p, 0) for p, end in ends.items()) != len(records):
            for partition, offset in zip(records.partitions, records.offsets, strict=True):
                if gap := range(expected.get(partition, offset), offset):
                    self.unchecked_gaps.append((partition, gap))
                expected[partition] = offset + 1
        expected.update(ends)

    def observe_gap(self, partition: int, end: int) -> None:
        """Note that the consumer has moved on to `end` with no record."""
        self.unchecked_gaps.append((partition, range(self._next_offsets.get(partition, end), end)))
        self._next_offsets[partition] = end

    def check(self, probe: Consumer) -> None:
        # Count the gaps before reading the bounds, so that the bounds are newer than every gap.
        if count := len(self.unchecked_gaps):
            bounds = probe.bounds()
            for partition, gap in (self.unchecked_gaps.popleft() for _ in range(count)):
                if lost := range(gap.start, min(gap.stop, bounds.get(partition, range(0)).start)):
                    self._report(partition, lost)

    def _report(self, partition: int, lost: range) -> None:
        self._metrics.lost.inc(len(lost))
        offsets = f"{lost.start}-{lost.stop - 1}"
        log.error("records were lost to retention", partition=partition, offsets=offsets)
