"""Sums up each entity's events, so that everything after this costs by the entity."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from ringfence_cases.moments import Moments
from ringfence_core.clock import DAY_MS
from ringfence_core.sample import Integers, Vector, segment_hashes
from ringfence_schemas.batch import Batch, Matrix
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Identifier
from ringfence_schemas.values import Scalar

# An event counts half as much as one that the same entity sent this much later. A shorter time
# follows a change of habits sooner, on fewer events.
HALF_LIFE_MS = 30 * DAY_MS
# The same for an entity's recent behaviour, which is compared with its past.
RECENT_HALF_LIFE_MS = DAY_MS
# A larger sample gives steadier typical values and histograms, more slowly.
SAMPLE_ENTITIES = 4000


class Context(Struct, array_like=True, gc=False):
    """What an event says about its entity, beside its features."""

    segment: str | None = None
    fields: dict[str, Scalar] | None = None


def contexts_of(batch: Batch) -> NDArray[np.object_] | None:
    if not (batch.segments or batch.carried):
        return None
    events = range(len(batch))
    contexts = map(Context, map(batch.segment_of, events), map(batch.carried_by, events))
    return np.fromiter(contexts, object, len(batch))


@dataclass(frozen=True)
class Profiles:
    """A row for each entity. The moments have a column for each feature, and then the score's."""

    layout: Layout
    entities: list[Identifier]
    events: Integers
    last_times: Integers
    contexts: NDArray[np.object_]
    """The `Context` of each entity's last event, or None."""
    overall: Moments
    recent: Moments

    @classmethod
    def of_events(
        cls,
        layout: Layout,
        rows: Matrix,
        entities: Sequence[Identifier],
        times: Integers,
        scores: Vector,
        contexts: NDArray[np.object_] | None = None,
    ) -> "Profiles":
        """A row for each event. `RunningProfiles` adds up those of one entity."""
        values = Moments.of_values(np.column_stack([rows, scores.astype(np.float32)]))
        own = np.full(len(rows), None) if contexts is None else contexts
        return cls(layout, list(entities), np.ones_like(times), times, own, values, values)

    @classmethod
    def empty(cls, layout: Layout) -> "Profiles":
        rows = np.empty((0, layout.width), np.float32)
        return cls.of_events(layout, rows, [], np.empty(0, np.int64), np.empty(0))

    @classmethod
    def stack(cls, parts: Sequence["Profiles"]) -> Self:
        """Put together parts that have one layout."""
        return cls(
            parts[0].layout,
            [entity for part in parts for entity in part.entities],
            np.concatenate([part.events for part in parts]),
            np.concatenate([part.last_times for part in parts]),
            np.concatenate([part.contexts for part in parts]),
            Moments.stack([part.overall for part in parts]),
            Moments.stack([part.recent for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.entities)

    @cached_property
    def means(self) -> Matrix:
        """NaN where the entity never sent the feature."""
        return self.overall.mean[:, :-1]

    @cached_property
    def sample(self) -> Matrix:
        """The means of some entities, which stand for the population."""
        return np.ascontiguousarray(self.means[:: 1 + len(self) // SAMPLE_ENTITIES])

    def context(self, number: int) -> Context:
        return self.contexts[number] or Context()

    def segments(self, numbers: Iterable[int]) -> Integers | None:
        return segment_hashes([self.context(number).segment for number in numbers])

    def take(self, rows: Sequence[int]) -> "Profiles":
        entities = [self.entities[row] for row in rows]
        facts = self.events[rows], self.last_times[rows], self.contexts[rows]
        return Profiles(self.layout, entities, *facts, self.overall[rows], self.recent[rows])

    def in_layout(self, layout: Layout) -> "Profiles":
        """Keep what is known of the features that are also in another layout."""
        if layout == self.layout:
            return self
        columns = np.append(layout.places_in(self.layout), self.layout.width)
        shifts = np.append(self.layout.offsets[columns[:-1]] - layout.offsets, 0)

        def rearranged(moments: Moments) -> Moments:
            weight, mean, variance = moments[:, columns].arrays
            weight[:, columns < 0] = 0
            mean[:, columns < 0] = variance[:, columns < 0] = np.nan
            return Moments(weight, (mean + shifts).astype(np.float32), variance)

        moments = rearranged(self.overall), rearranged(self.recent)
        return Profiles(
            layout, self.entities, self.events, self.last_times, self.contexts, *moments
        )
