from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa

CHUNK_CELLS = 2**20


@dataclass(frozen=True)
class Grid:
    """A table as its format gives it: columns of cells that have no meaning yet."""

    name: str
    header: list[str]
    """Positions stand in for the names of columns that have none."""
    chunks: Callable[[], Iterator[list[pa.Array]]]
    named: bool = True
    decimal_comma: bool = False
    has_empty_rows: bool = False
    """Whether a row of empty cells is spacing, and not an event that lacks every value."""
    first_row: int = 1
    """The number of the first row of data, as an editor or a spreadsheet shows it."""


def positions(width: int) -> list[str]:
    return [str(position) for position in range(width)]


def chunk_rows(width: int) -> int:
    return min(max(CHUNK_CELLS // max(width, 1), 64), 65_536)
