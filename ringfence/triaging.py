"""Builds a queue of entities from rows or a file, with no broker and no database."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ringfence.files.cells import CellError
from ringfence.files.times import TimeReader
from ringfence.rows import Rows, identifiers, survey
from ringfence_cases.profiles import Context, Profiles
from ringfence_cases.queue import Queue
from ringfence_cases.running_sums import RunningProfiles
from ringfence_core.clock import now_ms
from ringfence_core.detector.devices import choose_device
from ringfence_core.sample import Integers, Sample, entity_hashes, segment_hashes
from ringfence_schemas.batch import Matrix
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Identifier
from ringfence_trainer import pipeline
from ringfence_trainer.fitting import Options
from ringfence_trainer.sampling import Sampler

# Rows are summed up in chunks of this many values. Larger ones are faster, and take more memory.
CHUNK_VALUES = 2**22


class EntityEvents(NamedTuple):
    rows: Matrix
    entities: Sequence[Identifier]
    times: Integers
    contexts: NDArray[np.object_] | None = None

    @property
    def segments(self) -> Integers | None:
        return None if self.contexts is None else segment_hashes([c.segment for c in self.contexts])


def triage(
    rows: Rows,
    entities: Sequence[Identifier] | None = None,
    times: Sequence[Any] | None = None,
    seed: int = 0,
    *,
    segment_by: str | Sequence[str] = (),
) -> Queue:
    """Rank the entities behind some events, for an analyst to work through.

    Args:
        rows: The events, as for `fit`. They may hold bots, and need no labels.
        entities: The account behind each row. By default a frame's entity column, or else the
            row's number.
        times: Each row's time, in epoch milliseconds or as datetimes. By default a frame's time
            column. An entity's recent events count more than its old ones.
        seed: On one machine, the same rows, verdicts and seed give the same queue.
        segment_by: The columns that name a row's segment, as for `fit`.

    Raises:
        RingfenceError: The rows cannot be read, or there are fewer than 20 entities.

    Example:
        >>> rows = np.random.default_rng(0).normal(size=(5000, 4))
        >>> rows[7] = 30
        >>> queue = triage(rows)
        >>> queue.next(1)
        [7]
        >>> queue.decide({7: "anomalous"})
        >>> 7 in queue.next(20)
        False
    """
    layout, events = survey(rows, segment_by=segment_by, with_times=times is None)
    count = len(events.features)
    given = events.entities if entities is None else entities
    names = list[Identifier](range(count)) if given is None else identifiers(given, count)
    epochs = _epochs(events.times if times is None else times, count)
    if len(epochs) != count:
        raise RingfenceError(f"{len(epochs):,} times were given for {count:,} rows")
    contexts = np.fromiter(map(Context, events.segments), object) if events.segments else None

    def read() -> Iterator[EntityEvents]:
        step = CHUNK_VALUES // layout.width
        for part in (slice(start, start + step) for start in range(0, count, step)):
            own = None if contexts is None else contexts[part]
            yield EntityEvents(events.features[part], names[part], epochs[part], own)

    return queue_of(read, layout, Options(seed=seed, device=choose_device("auto")))


def queue_of(read: Callable[[], Iterator[EntityEvents]], layout: Layout, options: Options) -> Queue:
    """Read the events twice: to fit a detector, and to score them and sum up each entity."""
    sampler = Sampler(layout, options.seed)
    for events in read():
        sampler.add(
            Sample.of_rows(events.rows, entity_hashes(events.entities), segments=events.segments)
        )
    sample = sampler.sample()
    # No threshold is used here, so a small population needs no warning about it.
    unbounded = replace(options, alert_rate=0.5)
    model = pipeline.fit(sample.features, layout, unbounded, None, sample.entities, sample.segments)
    model.alert_rate = options.alert_rate
    # An event that is dated in the future would make all of its entity's other events fade.
    now = now_ms()
    profiles = RunningProfiles(layout)
    for events in read():
        rows, entities, times, contexts = events
        scores = model.score(rows, segments=events.segments).score
        profiles.add(
            Profiles.of_events(layout, rows, entities, times.clip(max=now), scores, contexts)
        )
    return Queue(profiles.total(), model, options.seed)


def _epochs(times: Sequence[Any] | None, count: int) -> Integers:
    if times is None:
        return np.zeros(count, np.int64)
    try:
        return np.array(TimeReader().read(pa.array(times)), np.int64)
    except (CellError, pa.ArrowException) as error:
        raise RingfenceError(f"the times cannot be read: {error}") from None
