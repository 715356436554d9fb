"""Writes CSV to standard output, escaped so that it is safe to open in a spreadsheet."""

import csv
import io
import sys
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pcsv

from ringfence_schemas.text import spreadsheet_text

HARMLESS = r"^\w[ -~]*$"


def as_text(cells: Iterable[object]) -> pa.Array:
    """Return a text column with spreadsheet formulas and terminal control characters escaped."""
    texts = list(map(str, cells))
    column = pa.array(texts, pa.string())
    if pc.all(pc.match_substring_regex(column, HARMLESS)).as_py():
        return column
    return pa.array(map(spreadsheet_text, texts), pa.string())


def write_csv(header: Sequence[str], tables: Iterable[pa.Table]) -> None:
    """Write the tables. The header waits for the first one, so unreadable input prints nothing."""
    out = sys.stdout.buffer
    titles = io.StringIO()
    csv.writer(titles, lineterminator="\n").writerow(map(spreadsheet_text, header))
    heading = titles.getvalue().encode()
    for table in tables:
        out.write(heading)
        heading = b""
        pcsv.write_csv(table.select(header), out, pcsv.WriteOptions(include_header=False))
    out.write(heading)
    out.flush()


def write_rows(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write and flush each row as it arrives."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(header)
    for row in rows:
        writer.writerow(spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row)
        sys.stdout.flush()
