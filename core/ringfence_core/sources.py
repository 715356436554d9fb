"""Events that can be read more than once: a stretch of a topic, or a file."""

from collections.abc import Callable, Iterator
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

    def anomalies(self, layout: Layout) -> Iterator[Batch]:
        """The events that the source itself labels as anomalies."""
        return iter(())


@dataclass
class RecordSource(EventSource):
    name: str
    read: Callable[[], Iterator[Records]]
    error_hint: str = ""
    decoder: Decoder = field(default_factory=Decoder)

    def layout(self, current: Layout | None = None) -> Layout | None:
        survey = LayoutSurvey(self.decoder)
        for records in self.read():
            survey.add(records)
        return survey.layout(current)

    def batches(self, layout: Layout) -> Iterator[Batch]:
        latest: dict[int, int] = {}
        for records in self.read():
            batch = self.decoder.decode(records, layout)
            batch.arrivals = arrival_times(records, latest)
            yield batch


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
