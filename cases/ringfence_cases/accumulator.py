"""Adds up any number of parts, in time and memory that grow only with the result."""

from collections.abc import Sequence
from typing import Generic, Protocol, Self, TypeVar


class Sums(Protocol):
    def __len__(self) -> int: ...

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self: ...

    def pooled(self) -> Self:
        """The same sums, with one row for each subject."""


AnySums = TypeVar("AnySums", bound=Sums)


class Accumulator(Generic[AnySums]):
    def __init__(self, first: AnySums) -> None:
        self._parts = [first]

    def __len__(self) -> int:
        """The rows that are held, which is at most about twice as many as `total` has."""
        return sum(map(len, self._parts))

    def add(self, part: AnySums) -> None:
        self._parts.append(part)
        if len(self) > 2 * len(self._parts[0]):
            self.total()

    def total(self) -> AnySums:
        if len(self._parts) > 1:
            # The parts are let go first, or there would be three copies at once.
            self._parts = [self._parts[0].stack(self._parts)]
            self._parts = [self._parts[0].pooled()]
        return self._parts[0]
