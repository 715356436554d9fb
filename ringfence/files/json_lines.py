"""Reads JSON Lines, where each line is either an event or an object of columns."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice

from ringfence.files.grid import CHUNK_BYTES, Grid, in_chunks
from ringfence.files.objects import grouped_object_grid
from ringfence.files.text_file import TextFile
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.limits import MAX_JSON_BYTES
from ringfence_schemas.records import Record, Records

# Larger chunks need fewer calls to the decoder, and more memory.
CHUNK_LINES = 4096
# The bytes that Python spends on a line, beside its text.
LINE_COST = 128


def holds_events(text: TextFile) -> bool:
    return any(b'"features"' in line.lower() for _, line in islice(_lines(text), 10))


def read_events(text: TextFile) -> Iterator[Records]:
    """Yield each line as a record, with its line number as the offset."""
    least = CHUNK_BYTES // CHUNK_LINES
    for chunk in in_chunks(_lines(text), lambda line: max(len(line[1]), least), CHUNK_BYTES):
        yield Records.of(text.name, (Record(0, n, 0, None, line, None) for n, line in chunk))


def flat_grid(text: TextFile) -> Grid:
    def groups() -> Iterator[Iterator[tuple[int, object]]]:
        for lines in in_chunks(_lines(text), lambda line: len(line[1]) + LINE_COST, CHUNK_BYTES):
            yield _objects(text, lines)

    return grouped_object_grid(text.name, groups, first_row=1)


def _lines(text: TextFile) -> Iterator[tuple[int, bytes]]:
    """A bad byte is kept as it is, so that it costs only its own line."""
    for number, line in enumerate(text.lines(errors="surrogateescape"), 1):
        if content := line.removeprefix("\ufeff").strip():
            yield number, content.encode(errors="surrogateescape")


def _objects(text: TextFile, lines: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, object]]:
    for number, line in lines:
        if len(line) > MAX_JSON_BYTES:
            raise RingfenceError(
                f"{text.name}, line {number} is over {MAX_JSON_BYTES:,} bytes long"
            )
        try:
            fields = json.loads(line.decode())
            if b"\\ud" in line or b"\\uD" in line:
                # Encoding finds half of a surrogate pair, which is no text.
                json.dumps(fields, ensure_ascii=False).encode()
            yield number, fields
        except UnicodeDecodeError:
            raise text.bad_byte() from None
        except (ValueError, RecursionError) as error:
            raise RingfenceError(f"{text.name}, line {number} is not JSON: {error}") from None
