"""The columnar batch that the worker, the trainer and file scoring all share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ringfence_schemas.errors import Cause
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Identifier
from ringfence_schemas.values import Scalar

Matrix = NDArray[np.float32]
Mask = NDArray[np.bool_]

FLOAT32_MAX = float(np.finfo(np.float32).max)


class Rejection(NamedTuple):
    """Input that was not scored: a whole record, or one row of a block."""

    record: int
    row: int | None
    cause: Cause
    detail: str
    entity: Identifier | None = None
    """Who sent it, if that is known."""


@dataclass
class Batch:
    """Events as columns. NaN in `features` is a missing value."""

    features: Matrix
    ids: list[Identifier]
    entities: list[Identifier]
    ts: list[int]
    records: list[int]
    """For each event, the index of the record or table row that carried it."""
    rows: list[int | None]
    """For each event, its row if that record is a block."""
    rejections: list[Rejection] = field(default_factory=list)
    arrivals: NDArray[np.int64] | None = None
    """When each record reached its topic, by its index, if the source can tell."""
    texts: dict[str, list[str | None]] = field(default_factory=dict)
    """Each category's values, as they were sent."""
    carried: dict[str, list[Scalar]] = field(default_factory=dict)
    segments: list[str | None] | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, indexes: Sequence[int]) -> "Batch":
        def taken(column: list[Any]) -> list[Any]:
            return [column[i] for i in indexes]

        return Batch(
            self.features[indexes],
            taken(self.ids),
            taken(self.entities),
            taken(self.ts),
            taken(self.records),
            taken(self.rows),
            self.rejections,
            self.arrivals,
            {name: taken(column) for name, column in self.texts.items()},
            {name: taken(column) for name, column in self.carried.items()},
            self.segments and taken(self.segments),
        )

    def texts_of(self, event: int) -> dict[str, str | None]:
        return {name: column[event] for name, column in self.texts.items()}

    def carried_by(self, event: int) -> dict[str, Scalar] | None:
        return {name: column[event] for name, column in self.carried.items()} or None

    def segment_of(self, event: int) -> str | None:
        return self.segments[event] if self.segments else None

    def readable(self, layout: Layout) -> "Batch":
        """Return this batch with the events that lack most of their values rejected."""
        unreadable = mostly_missing(self.features, layout)
        if not unreadable.any():
            return self
        kept = self.take(np.flatnonzero(~unreadable).tolist())
        detail = f"more than half of the {len(layout.field_columns)} features are missing"
        kept.rejections = self.rejections + [
            Rejection(self.records[i], self.rows[i], Cause.MOSTLY_MISSING, detail, self.entities[i])
            for i in np.flatnonzero(unreadable).tolist()
        ]
        return kept


def has_missing(features: Matrix) -> bool:
    # NaN spreads to the minimum, and finding that needs no mask as large as the matrix.
    return math.isnan(features.min(initial=0))


def mostly_missing(features: Matrix, layout: Layout) -> Mask:
    if not has_missing(features):
        return np.zeros(len(features), bool)
    missing = np.isnan(features[:, layout.field_columns] if layout.categories else features)
    return np.asarray(missing.sum(axis=1) > missing.shape[1] / 2)


@np.errstate(over="ignore")
def as_float32(values: ArrayLike | Sequence[float | None]) -> Matrix:
    """None becomes NaN, and what is too large for float32 becomes infinity."""
    return np.asarray(values, "<f4")
