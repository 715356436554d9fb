"""Reads a window once: it samples the events, counts them, and keeps the newest for the gate."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from ringfence_core.sample import Sample, entity_hashes, occurrence_numbers, segment_hashes
from ringfence_core.sources import unless_future
from ringfence_core.verdicts.ledger import Exclusions
from ringfence_schemas.batch import Batch
from ringfence_schemas.layout import Layout
from ringfence_trainer.sampling import Sampler

# The gate checks this many of the most recently active entities. A farm is less able to dominate a
# larger number, but a larger number includes older events.
NEWEST_ENTITIES = 1000


@dataclass
class ReadStats:
    """What became of the events that were read."""

    events: int = 0
    excluded: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    last_detail: str = ""

    @property
    def causes(self) -> str:
        """Text to append to a message about unreadable or too few events."""
        counts = ", ".join(f"{count:,} {cause}" for cause, count in self.rejected.most_common())
        return f". Unreadable records: {counts} (the last: {self.last_detail})" if counts else ""


@dataclass(frozen=True)
class Window:
    sample: Sample
    newest: Sample
    """The last events of the most recently active entities. An unreadable one is all NaN."""
    stats: ReadStats


def read_window(
    rounds: Iterable[Iterable[Batch]], layout: Layout, seed: int, exclusions: Exclusions
) -> Window:
    sampler, stats = Sampler(layout, seed), ReadStats()
    newest = Sample.of_rows(np.empty((0, layout.width), np.float32))
    for batch in _until(lambda: sampler.is_full, rounds):
        events, rejected = _as_samples(batch, stats.events + stats.rejected.total())
        allowed = exclusions.filter(events)
        sampler.add(allowed)
        newest = _newest(Sample.join([newest, allowed, exclusions.filter(rejected)]))
        stats.events += len(batch)
        stats.excluded += len(events) - len(allowed)
        stats.rejected.update(str(rejection.cause) for rejection in batch.rejections)
        if batch.rejections:
            stats.last_detail = batch.rejections[-1].detail
    return Window(sampler.sample(), newest, stats)


def _until(is_enough: Callable[[], bool], rounds: Iterable[Iterable[Batch]]) -> Iterator[Batch]:
    """Only whole rounds are fair samples."""
    for batches in rounds:
        yield from batches
        if is_enough():
            return


def _as_samples(batch: Batch, first_position: int) -> tuple[Sample, Sample]:
    """The batch's events, and its rejections as rows of NaN."""
    rejected = batch.rejections
    records = np.array([*batch.records, *(each.record for each in rejected)], np.int64)
    # A record that names no sender counts as an entity of its own.
    senders = [
        f"unknown {first_position + n}" if each.entity is None else each.entity
        for n, each in enumerate(rejected)
    ]
    ts = np.array([*batch.ts, *[0] * len(rejected)], np.int64)
    arrived = unless_future(ts)
    if batch.arrivals is not None:
        arrived = np.where(batch.arrivals[records] > 0, batch.arrivals[records], arrived)
    if rejected and len(batch):
        # A rejected row has no time of its own, so it takes that of the next readable one.
        following = np.searchsorted(records[: len(batch)], records[len(batch) :])
        following = following.clip(max=len(batch) - 1)
        ts[len(batch) :] = ts[following]
        own = arrived[len(batch) :]
        arrived[len(batch) :] = np.where(own > 0, own, arrived[following])
    unreadable = np.full((len(rejected), batch.features.shape[1]), np.nan, np.float32)
    both = Sample(
        np.concatenate([batch.features, unreadable]),
        entity_hashes([*batch.entities, *senders]),
        ts,
        arrived,
        first_position + np.argsort(np.argsort(records, kind="stable")),
        *np.zeros((3, len(ts)), np.int64),
    )
    if (segments := segment_hashes(batch.segments)) is not None:
        both.segments[: len(batch)] = segments
    return both[: len(batch)], both[len(batch) :]


def _newest(events: Sample) -> Sample:
    """Take each entity's last event first, and its earlier events only if there is room."""
    latest_first = np.lexsort([events.positions, events.ts, events.arrived])[::-1]
    by_turns = np.argsort(occurrence_numbers(events.entities[latest_first]), kind="stable")
    return events[latest_first[by_turns[:NEWEST_ENTITIES]]]
