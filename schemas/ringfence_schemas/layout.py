"""The features that a model reads, and how they become the columns of a matrix."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate, compress
from typing import Self

import numpy as np
from msgspec import Struct, json, structs
from numpy.typing import NDArray

from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.limits import MAX_NAMES_BYTES, MAX_WIDTH
from ringfence_schemas.messages import Feature
from ringfence_schemas.names import Roles


class Category(Struct, frozen=True):
    """A feature whose values are text. It has a column for each known value.

    An event has 1 in its value's column, and 0 in the others. A new or rare value has 0 in all of
    them, and a missing one has NaN.
    """

    name: str
    values: tuple[str, ...]


class Layout(Struct, frozen=True, omit_defaults=True, dict=True):
    """A matrix's columns: the numbers in order, and then each category's."""

    width: int
    names: tuple[str, ...] | None = None
    categories: tuple[Category, ...] = ()
    origins: tuple[float, ...] = ()
    """What is subtracted from each number, so that float32 keeps a large one's small spread."""
    roles: Roles = Roles()
    """How the training events were read, so that later ones are read alike."""

    def __post_init__(self) -> None:
        if not 0 < self.width <= MAX_WIDTH:
            raise RingfenceError(f"rows need 1 to {MAX_WIDTH:,} features, not {self.width:,}")
        if self.names is None:
            return
        if len(self.names) != self.width:
            raise RingfenceError(f"{len(self.names)} names were given for {self.width} features")
        if len(json.encode(self.names)) > MAX_NAMES_BYTES:
            raise RingfenceError(f"the features' names take over {MAX_NAMES_BYTES:,} bytes")
        name, uses = Counter(self.names).most_common(1)[0]
        if uses > 1:
            raise RingfenceError(f"{uses} features are named {name[:100]!r}")

    @classmethod
    def named(cls, numbers: Sequence[str], categories: Sequence[Category] = ()) -> Self:
        columns = [f"{each.name}={value}" for each in categories for value in each.values]
        return cls(len(numbers) + len(columns), (*numbers, *columns), tuple(categories))

    def with_origins(self, origins: Sequence[float]) -> Self:
        return structs.replace(self, origins=tuple(origins) if any(origins) else ())

    @property
    def features(self) -> Sequence[Feature]:
        """A name for each column, or else its position."""
        return self.names or range(self.width)

    @cached_property
    def numbers(self) -> int:
        """How many of the columns are numbers."""
        return self.width - sum(len(each.values) for each in self.categories)

    @cached_property
    def fields(self) -> tuple[str, ...]:
        """The names that events carry: the numbers', and then the categories'. Arrays have none."""
        return (*(self.names or ())[: self.numbers], *(each.name for each in self.categories))

    @property
    def reported(self) -> Sequence[Feature]:
        """What an alert calls each number and category: its name, or else its position."""
        return self.fields or self.features

    @cached_property
    def spans(self) -> list[slice]:
        """The columns of each category."""
        sizes = [len(each.values) for each in self.categories]
        ends = list(accumulate(sizes, initial=self.numbers))
        return list(map(slice, ends, ends[1:]))

    @cached_property
    def field_columns(self) -> list[int]:
        """The first column of each number and category."""
        return [*range(self.numbers), *(span.start for span in self.spans)]

    @cached_property
    def offsets(self) -> NDArray[np.float64]:
        """What to add to each column to get the user's units."""
        return np.append(self.origins, np.zeros(self.width - len(self.origins)))

    def select(self, chosen: Iterable[object]) -> list[Feature]:
        """The numbers and categories that have a column whose entry in a mask is true."""
        if not self.categories:
            return list(compress(self.features, chosen))
        by_field = np.logical_or.reduceat(np.fromiter(chosen, bool), self.field_columns)
        return list(compress(self.fields, by_field))

    def places_in(self, source: "Layout") -> NDArray[np.int64]:
        """Each column's place in another layout, or -1."""
        if self.names and source.names:
            places = {name: place for place, name in enumerate(source.names)}
            return np.array([places.get(name, -1) for name in self.names])
        return np.arange(self.width) if self.width == source.width else np.full(self.width, -1)


def ordered_like(names: Sequence[str], current: Sequence[str]) -> list[str]:
    """Order names as in `current`. New ones take dropped ones' places, or go last."""
    old, kept = set(current), set(names)
    new = (name for name in names if name not in old)
    places = [name if name in kept else next(new, None) for name in current]
    return [*(name for name in places if name is not None), *new]
