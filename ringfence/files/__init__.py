"""Reads users' files: recordings, CSV, Parquet, JSON Lines and .npy."""

import re
from pathlib import Path

from ringfence.files import arrays, delimited, json_lines, recording
from ringfence.files.columns import Columns
from ringfence.files.record_file import RecordFile
from ringfence.files.table import Table
from ringfence_schemas.errors import RingfenceError

__all__ = ["Columns", "EventFile", "open_file"]

EventFile = Table | RecordFile


def open_file(path: Path, columns: Columns | None = None) -> EventFile:
    """Open a file of events. The format is detected from its first bytes, not from its name."""
    columns = columns or Columns()
    if not path.is_file():
        raise RingfenceError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(recording.MAGIC):
        return RecordFile(path.name, lambda: recording.read_recording(path), columns)
    if start.startswith(b"PAR1"):
        return Table(arrays.parquet_grid(path), columns)
    if start.startswith(b"\x93NUMPY"):
        return Table(arrays.npy_grid(path), columns)
    if start.startswith(b"PK"):
        raise RingfenceError(f"{path.name} is a workbook or an archive: save it as CSV or .npy")
    if re.match(rb"[\s\xef\xbb\xbf]*\[\s*[\[{]", start):
        raise RingfenceError(f"{path.name} is one JSON array: write one object a line")
    if not re.match(rb"[\s\xef\xbb\xbf]*{", start):
        return Table(delimited.csv_grid(path), columns)
    if json_lines.holds_events(path):
        return RecordFile(path.name, lambda: json_lines.read_events(path), columns)
    return Table(json_lines.flat_grid(path), columns)
