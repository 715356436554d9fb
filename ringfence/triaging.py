"""Builds a queue of entities from rows or a file, with no broker and no database."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ringfence.files.cells import CellError
from ringfence.files.times import TimeReader
from ringfence.rows import Rows, as_matrix, entities_of, layout_of, times_of
from ringfence_cases.accumulator import Accumulator
from ringfence_cases.profiles import Profiles
from ringfence_cases.queue import Queue
from ringfence_core.clock import now_ms
from ringfence_core.detector.devices import choose_device
from ringfence_core.sample import Integers, Sample, entity_hashes
from ringfence_schemas.batch import Matrix
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Identifier
from ringfence_trainer import pipeline
from ringfence_trainer.fitting import Options
from ringfence_trainer.sampling import Sampler

# Rows are summed up in chunks of this many values. Larger ones are faster, and take more memory.
CHUNK_VALUES = 2**22


class Events(NamedTuple):
    rows: Matrix
    entities: Sequence[Identifier]
    times: Integers


def triage(
    rows: Rows,
    entities: Sequence[Identifier] | None = None,
    times: Sequence[Any] | None = None,
    seed: int = 0,
) -> Queue:
    """Rank the entities behind some events, for an analyst to work through.

    Args:
        rows: The events, as for `fit`. They may hold bots, and need no labels.
        entities: The account behind each row. By default a frame's entity column, or else the
            row's number.
        times: Each row's time, in epoch milliseconds or as datetimes. By default a frame's time
            column. An entity's recent events count more than its old ones.
        seed: On one machine, the same rows, verdicts and seed give the same queue.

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
    layout = layout_of(rows)
    matrix = as_matrix(rows, layout)
    if entities is None:
        entities = entities_of(rows, layout) or range(len(matrix))
    if times is None:
        times = times_of(rows, layout)
    names, epochs = np.array(entities, object).tolist(), _epochs(times, len(matrix))
    for what, given in (("entities", names), ("times", epochs)):
        if len(given) != len(matrix):
            raise RingfenceError(f"{len(given):,} {what} were given for {len(matrix):,} rows")
    step = CHUNK_VALUES // layout.width
    chunks = [slice(start, start + step) for start in range(0, len(matrix), step)]
    options = Options(seed=seed, device=choose_device("auto"))
    return queue_of(
        lambda: (Events(matrix[c], names[c], epochs[c]) for c in chunks), layout, options
    )


def queue_of(read: Callable[[], Iterator[Events]], layout: Layout, options: Options) -> Queue:
    """Read the events twice: to fit a detector, and to score them and sum up each entity."""
    sampler = Sampler(layout.width, options.seed)
    for events in read():
        sampler.add(Sample.of_rows(events.rows, entity_hashes(events.entities)))
    sample = sampler.sample()
    # No threshold is used here, so a small population needs no warning about it.
    unbounded = replace(options, alert_rate=0.5)
    model = pipeline.fit(sample.features, layout, unbounded, entities=sample.entities)
    model.alert_rate = options.alert_rate
    # An event that is dated in the future would make all of its entity's other events fade.
    now = now_ms()
    profiles = Accumulator(Profiles.empty(layout))
    for rows, entities, times in read():
        scores = model.score(rows).score
        profiles.add(Profiles.of(layout, rows, entities, times.clip(max=now), scores))
    return Queue(profiles.total(), model, options.seed)


def _epochs(times: Sequence[Any] | None, count: int) -> Integers:
    if times is None:
        return np.zeros(count, np.int64)
    try:
        return np.array(TimeReader().read(pa.array(times)), np.int64)
    except (CellError, pa.ArrowException) as error:
        raise RingfenceError(f"the times cannot be read: {error}") from None
