"""The common form that each table format is read into."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa

# Larger chunks spread the overhead for each column over more rows, but take more memory.
CHUNK_CELLS = 2**20


@dataclass(frozen=True)
class Grid:
    """A table's raw cells, read in chunks, before its columns are given roles."""

    name: str
    header: list[str]
    """The column names. Unnamed columns are called "0", "1" and so on."""
    chunks: Callable[[], Iterator[list[pa.Array]]]
    named: bool = True
    """Whether the features can be matched to a model's by name. If not, their order is used."""
    decimal_comma: bool = False
    has_empty_rows: bool = False
    """If True, a row of empty cells is skipped. Otherwise it is an event with no values."""
    first_row: int = 1
    """The number of the first row of data, as an editor or a spreadsheet shows it."""


def positions(width: int) -> list[str]:
    return [str(position) for position in range(width)]


def chunk_rows(width: int) -> int:
    return min(max(CHUNK_CELLS // max(width, 1), 64), 65_536)
