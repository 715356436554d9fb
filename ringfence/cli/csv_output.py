"""CSV for standard output, safe to open in a spreadsheet."""

import csv
import re
import sys
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pcsv

from ringfence.display import printable

HARMLESS = r"^\w[ -~]*$"
FORMULA = re.compile(r"\s*([=+@]|-(?!\d+$))")


def as_text(cells: Iterable[object]) -> pa.Array:
    """Users' text as cells that neither a spreadsheet nor a terminal will run."""
    texts = list(map(str, cells))
    column = pa.array(texts, pa.string())
    if pc.all(pc.match_substring_regex(column, HARMLESS)).as_py():
        return column
    return pa.array(map(_inert, texts), pa.string())


def _inert(text: str) -> str:
    text = text if text.isprintable() else printable(text)
    return f"'{text}" if FORMULA.match(text) else text


def write_csv(header: Sequence[str], tables: Iterable[pa.Table]) -> None:
    """The header is written with the first table, so a file that cannot be read prints nothing."""
    out = sys.stdout.buffer
    heading = f"{','.join(header)}\n".encode()
    for table in tables:
        out.write(heading)
        heading = b""
        pcsv.write_csv(table.select(header), out, pcsv.WriteOptions(include_header=False))
    out.write(heading)
    out.flush()


def write_rows(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A row at a time, as they come."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(header)
    for row in rows:
        writer.writerow(_inert(cell) if isinstance(cell, str) else cell for cell in row)
        sys.stdout.flush()
