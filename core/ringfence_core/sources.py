"""Events that can be read more than once: a stretch of a topic, or a file."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from ringfence_core.clock import now_ms
from ringfence_core.sample import Integers
from ringfence_core.survey import LayoutSurvey
from ringfence_schemas.batch import Batch
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.layout import Layout
from ringfence_schemas.records import Records

# How far ahead a producer's clock may run. More tolerates worse clocks, but also more false dates.
CLOCK_SKEW_MS = 600_000


class EventSource(Protocol):
    name: str
    error_hint: str = ""
    """Text for the error message, in case the source gives too few events."""

    def layout(self, current: Layout | None = None) -> Layout | None:
        """The features that the events carry. Those of `current` keep their order."""

    def training_layout(self, current: Layout | None) -> Layout | None:
        """Like `layout`, but the result can read at least as many entities as `current` can."""
        return self.layout(current)

    def batches(self, layout: Layout) -> Iterator[Batch]: ...

    def rounds(self, layout: Layout) -> Iterator[Iterator[Batch]]:
        """Fair samples of the events that do not overlap. The reader stops once it has enough."""
        return iter([self.batches(layout)])

    def anomalies(self, layout: Layout) -> Iterator[Batch]:
        """The events that the source itself labels as anomalies."""
        return iter(())


@dataclass
class RecordSource(EventSource):
    name: str
    read: Callable[[], Iterator[Records]]
    error_hint: str = ""
    decoder: Decoder = field(default_factory=Decoder)
    skips_replays: bool = False

    def layout(self, current: Layout | None = None) -> Layout | None:
        return self.layout_of(self.read(), current)

    def batches(self, layout: Layout) -> Iterator[Batch]:
        return self.decoded(self.read(), layout)

    def layout_of(self, chunks: Iterable[Records], current: Layout | None) -> Layout | None:
        survey = LayoutSurvey(self.decoder)
        for records in map(self.wanted, chunks):
            survey.add(records)
        return survey.layout(current)

    def decoded(self, chunks: Iterable[Records], layout: Layout) -> Iterator[Batch]:
        latest: dict[int, int] = {}
        for records in map(self.wanted, chunks):
            batch = self.decoder.decode(records, layout)
            batch.arrivals = arrival_times(records, latest)
            yield batch

    def wanted(self, records: Records) -> Records:
        if not (self.skips_replays and any(replayed := records.replayed())):
            return records
        self.error_hint = ". Replayed events were skipped: --include-replayed takes them"
        return records.take([index for index, mark in enumerate(replayed) if not mark])


def unless_future(timestamps: Integers) -> Integers:
    """The timestamps, with 0 in place of any that lie in the future."""
    return np.where(timestamps <= now_ms() + CLOCK_SKEW_MS, timestamps, 0)


def arrival_times(records: Records, latest: dict[int, int]) -> Integers:
    """Estimate when each record arrived. `latest` carries each partition's time between calls.

    Producers set timestamps, so any one may be false, but a partition's order is always true. If a
    record is dated in the future, or earlier than the previous record, it gets the previous
    record's time.
    """
    partitions = np.array(records.partitions)
    arrivals = unless_future(np.array(records.timestamps, np.int64))
    for partition in set(records.partitions):
        own = partitions == partition
        arrivals[own] = np.maximum.accumulate(arrivals[own]).clip(latest.get(partition, 0))
        latest[partition] = arrivals[own][-1]
    return arrivals
