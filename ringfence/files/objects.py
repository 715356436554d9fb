"""Reads objects, such as lines of JSON or Python's dicts, as the rows of a table."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from ringfence.files.grid import Grid, check_width, chunk_rows, positions
from ringfence_schemas.decoding.message import Message
from ringfence_schemas.errors import BadRecordError, Cause, RingfenceError
from ringfence_schemas.limits import MAX_FIELDS
from ringfence_schemas.names import normalise_name

NumberedObjects = Iterable[tuple[int, object]]
ABSENT = object()


def object_grid(name: str, read: Callable[[], NumberedObjects], first_row: int) -> Grid:
    """The objects are unwrapped and flattened as a topic's events are."""
    return grouped_object_grid(name, lambda: [read()], first_row)


def grouped_object_grid(
    name: str, read: Callable[[], Iterable[NumberedObjects]], first_row: int
) -> Grid:
    """No chunk holds objects of two groups, so the groups' sizes limit the memory."""
    spellings, shapes = _Spellings(), set[int]()
    beside, nested, is_vector = set[str](), set[str](), False
    for message, cells in _flattened(name, chain.from_iterable(read())):
        if (shape := hash(tuple(cells))) not in shapes:
            form = message.form
            inside = {form.name(path) for path in message.leaves if form.is_feature(path)}
            beside |= {form.name(path) for path in message.leaves} - inside
            nested |= {key for key, cell in cells.items() if isinstance(cell, list | bytes)}
            is_vector |= form.is_vector
            shapes.add(shape)
            spellings.add(cells)
            if len(spellings.keys) > MAX_FIELDS:
                raise RingfenceError(f"{name} has over {MAX_FIELDS:,} different fields")
    spelling = spellings.columns()
    header = list(dict.fromkeys(spelling.values()))
    is_renamed = len(header) < len(spelling)

    def chunks() -> Iterator[list[pa.Array]]:
        for group in read():
            rows = (cells for _, cells in _flattened(name, group))
            if is_renamed:
                rows = ({spelling[key]: cell for key, cell in row.items()} for row in rows)
            while some := list(islice(rows, chunk_rows(len(header)))):
                yield [_column([row.get(key, ABSENT) for row in some]) for key in header]

    others = frozenset(spelling[key] for key in beside | nested)
    return Grid(name, header, chunks, not is_vector, first_row=first_row, omits=True, others=others)


def _flattened(name: str, objects: NumberedObjects) -> Iterator[tuple[Message, dict[str, Any]]]:
    for number, each in objects:
        try:
            message = Message.of(each, looks_beside_features=True)
        except BadRecordError as error:
            if error.cause is Cause.EMPTY:
                continue
            raise RingfenceError(f"{name}, row {number}: {error}") from None
        form = message.form
        cells = {form.name(path): value for path, value in message.leaves.items()}
        if form.features:
            cells |= {
                form.name(p): value for p, value in message.leaves.items() if form.is_feature(p)
            }
        if form.is_vector:
            vector = cells.pop("")
            vector = list(vector) if hasattr(vector, "__len__") else [vector]
            check_width(name, len(vector))
            cells |= zip(positions(len(vector)), vector, strict=True)
        yield message, cells


class _Spellings:
    """`Gold` in one object and `gold` in another are one column, unless some object has both."""

    def __init__(self) -> None:
        self.keys: dict[str, str] = {}
        self._distinct: set[str] = set()

    def add(self, keys: Iterable[str]) -> None:
        plain = {key: normalise_name(key) for key in keys}
        counts = Counter(plain.values())
        self._distinct.update(key for key, each in plain.items() if counts[each] > 1)
        self.keys |= plain

    def columns(self) -> dict[str, str]:
        first: dict[str, str] = {}
        return {
            key: key if key in self._distinct else first.setdefault(plain, key)
            for key, plain in self.keys.items()
        }


def _column(cells: list[object]) -> pa.Array:
    """An absent field is null, and a null one is empty text."""
    if all(type(cell) is int and abs(cell) < 2**63 for cell in cells):
        return pa.array(cells, pa.int64())
    texts = (None if each is ABSENT else "" if is_null(each) else str(each) for each in cells)
    return pa.array(texts, pa.string(), size=len(cells))


def is_null(cell: object) -> bool:
    """pandas has nulls of its own."""
    if isinstance(cell, float | np.floating):
        return math.isnan(cell)
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")
