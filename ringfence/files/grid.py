"""The common form that each table format is read into."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.limits import MAX_FIELDS, MAX_TEXT_LENGTH

# Larger chunks spread the overhead for each column over more rows, but take more memory.
CHUNK_CELLS = 2**20
CHUNK_BYTES = 2**24

Chunk = list[pa.Array]
T = TypeVar("T")


@dataclass(frozen=True)
class Grid:
    """A table's raw cells, read in chunks, before its columns are given roles."""

    name: str
    header: list[str]
    """The column names. Unnamed columns are called "0", "1" and so on."""
    chunks: Callable[[], Iterator[Chunk]]
    named: bool = True
    """Whether the features can be matched to a model's by name. If not, their order is used."""
    decimal_comma: bool = False
    has_empty_rows: bool = False
    """If True, a row of empty cells is skipped. Otherwise it is an event with no values."""
    first_row: int = 1
    """The number of the first row of data, as an editor or a spreadsheet shows it."""
    omits: bool = False
    """Whether the rows are objects. Then a null cell is a field that its object left out."""
    others: frozenset[str] = frozenset()
    """Columns that may have a role, but are not learned as features, such as a frame's index."""

    def __post_init__(self) -> None:
        check_width(self.name, len(self.header))
        check_names(self.name, self.header)

    def non_empty_chunks(self) -> Iterator[tuple[Chunk, Sequence[int]]]:
        """Yield each chunk without its empty rows, and the remaining rows' numbers in the file."""
        first = self.first_row
        for chunk in self.chunks():
            row_numbers: Sequence[int] = range(first, first + len(chunk[0]) if chunk else first)
            first += len(row_numbers)
            if self.has_empty_rows and all(column.null_count for column in chunk):
                filled = reduce(pc.or_, map(pc.is_valid, chunk))
                chunk = [column.filter(filled) for column in chunk]
                row_numbers = pa.array(row_numbers).filter(filled).to_pylist()
            if row_numbers:
                yield chunk, row_numbers


def check_width(name: str, width: int) -> None:
    if width > MAX_FIELDS:
        raise RingfenceError(f"{name} has over {MAX_FIELDS:,} columns")


def check_names(name: str, header: Iterable[str]) -> None:
    if len(title := max(header, key=len, default="")) > MAX_TEXT_LENGTH:
        raise RingfenceError(
            f"{name}: a column's name is over {MAX_TEXT_LENGTH:,} characters long: {title[:60]!r}"
        )


def in_chunks(items: Iterable[T], size: Callable[[T], int], limit: int) -> Iterator[list[T]]:
    """Each chunk ends with the item that brings its size to the limit."""
    chunk, total = [], 0
    for item in items:
        chunk.append(item)
        if (total := total + size(item)) >= limit:
            yield chunk
            chunk, total = [], 0
    if chunk:
        yield chunk


def positions(width: int) -> list[str]:
    return [str(position) for position in range(width)]


def chunk_rows(width: int) -> int:
    return min(max(CHUNK_CELLS // max(width, 1), 64), 65_536)
