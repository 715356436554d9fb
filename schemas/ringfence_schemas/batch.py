"""The columnar batch that the worker, the trainer and file scoring all share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ringfence_schemas.errors import Cause
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import FeatureArray, FeatureMap, Identifier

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

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def join(cls, parts: Sequence["Batch"]) -> "Batch":
        if len(parts) == 1:
            return parts[0]
        whole = cls(np.concatenate([part.features for part in parts]), [], [], [], [], [])
        for part in parts:
            whole.ids += part.ids
            whole.entities += part.entities
            whole.ts += part.ts
            whole.records += part.records
            whole.rows += part.rows
            whole.rejections += part.rejections
        return whole

    def take(self, indexes: Sequence[int]) -> "Batch":
        return Batch(
            self.features[indexes],
            [self.ids[i] for i in indexes],
            [self.entities[i] for i in indexes],
            [self.ts[i] for i in indexes],
            [self.records[i] for i in indexes],
            [self.rows[i] for i in indexes],
            self.rejections,
            self.arrivals,
        )

    def readable(self) -> "Batch":
        """Return this batch with the events that lack most of their values rejected."""
        unreadable = mostly_missing(self.features)
        if not unreadable.any():
            return self
        kept = self.take(np.flatnonzero(~unreadable).tolist())
        detail = f"more than half of the {self.features.shape[1]} features are missing"
        kept.rejections = self.rejections + [
            Rejection(self.records[i], self.rows[i], Cause.MOSTLY_MISSING, detail, self.entities[i])
            for i in np.flatnonzero(unreadable).tolist()
        ]
        return kept


def has_missing(features: Matrix) -> bool:
    # NaN spreads to the minimum, and finding that needs no mask as large as the matrix.
    return math.isnan(features.min(initial=0))


def mostly_missing(features: Matrix) -> Mask:
    if not has_missing(features):
        return np.zeros(len(features), bool)
    return np.asarray(np.isnan(features).sum(axis=1) > features.shape[1] / 2)


@np.errstate(over="ignore")
def as_float32(values: ArrayLike | Sequence[float | None]) -> Matrix:
    """None becomes NaN, and what is too large for float32 becomes infinity."""
    return np.asarray(values, "<f4")


def as_features(row: Matrix, layout: Layout) -> FeatureArray | FeatureMap:
    """Convert a row to an event's features. JSON has no infinity, so it is clipped to float32."""
    values = row.tolist()
    if not math.isfinite(sum(values)):
        values = [None if v != v else v for v in row.clip(-FLOAT32_MAX, FLOAT32_MAX).tolist()]
    return dict(zip(layout.names, values, strict=True)) if layout.names else values


def rearranged(rows: Matrix, source: Layout, target: Layout) -> Matrix | None:
    """Reorder rows' columns to `target`. Returns None if they lack most of its features."""
    if not (source.names and target.names) or source == target:
        return rows if source.width == target.width else None
    places = {name: place for place, name in enumerate(source.names)}
    order = np.array([places.get(name, -1) for name in target.names])
    if (order < 0).sum() > target.width / 2:
        return None
    return np.where(order < 0, np.float32("nan"), rows[:, order])
