"""The Python API's queue of entities, which needs no broker and no database."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ringfence.api import fit
from ringfence.files.cells import CellError
from ringfence.files.times import TimeReader
from ringfence.rows import Rows, as_matrix, entities_of
from ringfence_cases.profiles import Profiles
from ringfence_cases.queue import Queue
from ringfence_core.sample import Integers
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.messages import Identifier

MIN_ENTITIES = 20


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
        times: Each row's time, in epoch milliseconds or as datetimes. An entity's recent events
            count more than its old ones.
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
    model = fit(rows, seed=seed, entities=entities, alert_rate=0.5).model
    matrix = as_matrix(rows, model.layout)
    names = (
        entities_of(rows, model.layout) if entities is None else np.array(entities, object).tolist()
    )
    scores = model.score(matrix).score
    profiles = Profiles.of(matrix, names or range(len(matrix)), _epochs(times, len(matrix)), scores)
    if len(profiles) < MIN_ENTITIES:
        raise RingfenceError(
            f"{len(profiles)} entities are too few to rank: {MIN_ENTITIES} are needed"
        )
    return Queue(profiles, model.layout, seed)


def _epochs(times: Sequence[Any] | None, count: int) -> Integers:
    if times is None:
        return np.zeros(count, np.int64)
    if len(times) != count:
        raise RingfenceError(f"{len(times):,} times were given for {count:,} rows")
    try:
        return np.array(TimeReader().read(pa.array(times)), np.int64)
    except (CellError, pa.ArrowException) as error:
        raise RingfenceError(f"the times cannot be read: {error}") from None
