"""Reads users' files: recordings, CSV, workbooks, Parquet, JSON Lines and .npy."""

import re
from collections.abc import Iterator
from pathlib import Path

from ringfence.files import arrays, delimited, json_lines, recording
from ringfence.files.columns import Columns
from ringfence.files.record_file import RecordFile
from ringfence.files.table import Table
from ringfence.files.table_records import table_records
from ringfence.files.text_file import open_text
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Layout
from ringfence_schemas.records import Records

__all__ = ["Columns", "EventFile", "as_records", "open_file"]

EventFile = Table | RecordFile


def open_file(path: Path, columns: Columns | None = None) -> EventFile:
    """Open a file of events. Its first bytes tell its format, and its name its compression."""
    columns = columns or Columns()
    if path.is_dir():
        return Table(arrays.parquet_grid(path), columns)
    if not path.is_file():
        raise RingfenceError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    with path.open("rb") as file:
        start = file.read(64)
    if recording.is_recording(path):
        return RecordFile(path.name, lambda: recording.read_recording(path), columns)
    if start.startswith(b"PAR1"):
        return Table(arrays.parquet_grid(path), columns)
    if start.startswith(b"\x93NUMPY"):
        return Table(arrays.npy_grid(path), columns)
    text = open_text(path, columns.encoding)
    lines = [line.strip() for line in text.head(2**16) if line.strip()][:5]
    if re.match(r"\[\s*[\[{]", "".join(line[:64] for line in lines)):
        raise RingfenceError(f"{path.name} is one JSON array: write one object a line")
    # If a comment stands above the objects, the reader of JSON names its line.
    if not any(re.match(r'{\s*("|}|$)', line) for line in lines):
        return Table(delimited.csv_grid(text), columns)
    if json_lines.holds_events(text):
        return RecordFile(path.name, lambda: json_lines.read_events(text), columns)
    return Table(json_lines.flat_grid(text), columns)


def as_records(file: EventFile, current: Layout | None) -> Iterator[Records]:
    """The file's events, as they would be on a topic."""
    return table_records(file, current) if isinstance(file, Table) else file.read()
