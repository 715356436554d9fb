"""Each entity's scores by day, and each day's most unusual event."""

from dataclasses import dataclass

from ringfence_core.sample import Integers, Vector
from ringfence_schemas.batch import Matrix


@dataclass(frozen=True)
class Days:
    """A row for each pair of entity and day."""

    entities: list[str]
    days: Integers
    """Counted from 1970-01-01."""
    events: Integers
    total_scores: Vector
    worst_scores: Vector
    worst_rows: Matrix
