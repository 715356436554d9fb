"""Events whose numbers are read, and whose other fields are still as they were sent."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from ringfence_schemas.batch import Matrix
from ringfence_schemas.decoding.plan import Cell


@dataclass
class Part:
    numbers: Matrix
    cells: dict[Cell, list[Any]]
    records: list[int]
    """For each event, the index of the record that carried it."""
    rows: list[int | None]
    """For each event, its row if that record is a block."""

    def __len__(self) -> int:
        return len(self.records)

    @classmethod
    def join(cls, parts: Sequence["Part"], width: int) -> "Part":
        """Put parts together, in the order of their records."""
        if len(parts) == 1:
            return parts[0]
        cells: dict[Cell, list[Any]] = {cell: [] for part in parts for cell in part.cells}
        for cell, column in cells.items():
            for part in parts:
                column += part.cells.get(cell) or [None] * len(part)
        whole = cls(
            np.concatenate([np.empty((0, width), np.float32), *(part.numbers for part in parts)]),
            cells,
            list(chain.from_iterable(part.records for part in parts)),
            list(chain.from_iterable(part.rows for part in parts)),
        )
        ends = [end for part in parts for end in (*part.records[:1], *part.records[-1:])]
        return whole if ends == sorted(ends) else whole.take(np.argsort(whole.records, stable=True))

    def take(self, indexes: Any) -> "Part":
        chosen = indexes.tolist()
        return Part(
            self.numbers[indexes],
            {cell: [column[i] for i in chosen] for cell, column in self.cells.items()},
            [self.records[i] for i in chosen],
            [self.rows[i] for i in chosen],
        )

    def column(self, cell: Cell) -> list[Any]:
        return self.cells.get(cell) or [None] * len(self)
