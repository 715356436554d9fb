"""Reads JSON Lines, where each line is either an event or a flat object of columns."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from ringfence.files.grid import Grid, chunk_rows
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.records import Record, Records

# Larger chunks need fewer calls to the decoder, and more memory.
CHUNK_LINES = 4096


def holds_events(path: Path) -> bool:
    return any(b'"features"' in line for _, line in islice(_lines(path), 10))


def read_events(path: Path) -> Iterator[Records]:
    """Yield each line as a record, with its line number as the offset."""
    lines = _lines(path)
    while chunk := list(islice(lines, CHUNK_LINES)):
        yield Records.of(path.name, (Record(0, n, 0, None, line, None) for n, line in chunk))


def flat_grid(path: Path) -> Grid:
    header = list(dict.fromkeys(name for row in _objects(path) for name in row))

    def chunks() -> Iterator[list[pa.Array]]:
        objects = _objects(path)
        while rows := list(islice(objects, chunk_rows(len(header)))):
            yield [pa.array([_text(row.get(name)) for row in rows], pa.string()) for name in header]

    return Grid(path.name, header, chunks)


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if content := line.removeprefix(b"\xef\xbb\xbf").strip():
                yield number, content


def _objects(path: Path) -> Iterator[dict[str, Any]]:
    for number, line in _lines(path):
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise RingfenceError(f"{path.name}, line {number} is not JSON: {error}") from None
        if not isinstance(row, dict):
            raise RingfenceError(f"{path.name}, line {number} is not a JSON object")
        yield row


def _text(value: object) -> str | None:
    return None if value is None else str(value)
