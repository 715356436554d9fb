"""Reservoir sampling: a uniform sample of any number of rows, in bounded memory."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Column = NDArray[Any]
Filter = Callable[[Sequence[Column]], NDArray[np.bool_]]


class Reservoir:
    """Each row gets a random rank, and the rows with the lowest ranks are kept."""

    def __init__(self, size: int, seed: int, keep: Filter | None = None) -> None:
        """`keep` gets the columns in random order, and says which rows may stay."""
        self._size = size
        self._rng = np.random.default_rng(seed)
        self._keep = keep
        self._parts: list[Sequence[Column]] = []
        self._unsorted_rows = 0

    def add(self, *columns: Column) -> None:
        count = len(columns[0])
        self._parts.append([self._rng.random(count), *columns])
        self._unsorted_rows += count
        if self._unsorted_rows > self._size // 2:
            self._compact()

    def columns(self) -> Sequence[Column]:
        """The sample so far, in random order. `add` must have been called."""
        self._compact()
        return self._parts[0][1:]

    def _compact(self) -> None:
        merged = [np.concatenate(pieces) for pieces in zip(*self._parts, strict=True)]
        self._parts.clear()
        order = np.argsort(merged[0])
        if self._keep and len(order):
            order = order[self._keep([column[order] for column in merged[1:]])]
        self._parts, self._unsorted_rows = [[column[order[: self._size]] for column in merged]], 0
