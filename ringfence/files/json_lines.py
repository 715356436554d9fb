"""Reads JSON Lines, where each line is either an event or an object of columns."""

import json
from collections.abc import Iterator
from itertools import islice

from ringfence.files.grid import Grid
from ringfence.files.objects import object_grid
from ringfence.files.text_file import TextFile
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.records import Record, Records

# Larger chunks need fewer calls to the decoder, and more memory.
CHUNK_LINES = 4096


def holds_events(text: TextFile) -> bool:
    return any(b'"features"' in line.lower() for _, line in islice(_lines(text), 10))


def read_events(text: TextFile) -> Iterator[Records]:
    """Yield each line as a record, with its line number as the offset."""
    lines = _lines(text)
    while chunk := list(islice(lines, CHUNK_LINES)):
        yield Records.of(text.name, (Record(0, n, 0, None, line, None) for n, line in chunk))


def flat_grid(text: TextFile) -> Grid:
    return object_grid(text.name, lambda: _objects(text), first_row=1)


def _lines(text: TextFile) -> Iterator[tuple[int, bytes]]:
    """A bad byte is kept as it is, so that it costs only its own line."""
    with text.opened(errors="surrogateescape") as file:
        for number, line in enumerate(file, 1):
            if content := line.removeprefix("\ufeff").strip():
                yield number, content.encode(errors="surrogateescape")


def _objects(text: TextFile) -> Iterator[tuple[int, object]]:
    for number, line in _lines(text):
        try:
            yield number, json.loads(line.decode())
        except UnicodeDecodeError:
            raise text.bad_byte() from None
        except (ValueError, RecursionError) as error:
            raise RingfenceError(f"{text.name}, line {number} is not JSON: {error}") from None
