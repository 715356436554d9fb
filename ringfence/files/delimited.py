"""CSV as people save it. The first lines tell the separator, the header and the decimal mark."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv as pcsv

from ringfence.files.cells import MISSING
from ringfence.files.grid import Grid, positions
from ringfence_schemas.errors import RingfenceError

HEAD_LINES = 200
HEAD_BYTES = 2**20
BLOCK_BYTES = 2**21
NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")

Line = tuple[int, list[str]]
"""The number of lines before a row, and its cells."""


def text_rows(path: Path) -> list[list[str]]:
    """All rows of a small file that may hold no numbers."""
    text = _lines(path)
    return [cells for _, cells in _rows(text, _head(text, path)[0])]


def csv_grid(path: Path) -> Grid:
    text = _lines(path, HEAD_BYTES)
    separator, head = _head(text, path)
    width = _width(head)
    start = _first_data_row(head, width)
    header = None
    if (index := _header(head[:start], width, path)) is not None:
        header, start = head[index][1], index + 1
    skipped = head[start][0] if start < len(head) else len(text)
    return Grid(
        path.name,
        header or positions(width),
        lambda: _chunks(path, separator, skipped, width),
        named=header not in (None, positions(width)),
        decimal_comma=_has_decimal_commas(head[start:], separator, path),
        has_empty_rows=True,
        first_row=skipped + 1,
    )


def _lines(path: Path, most_bytes: int = -1) -> list[str]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return file.readlines(most_bytes)
    except UnicodeDecodeError:
        raise RingfenceError(f"{path.name} is not UTF-8 text: save it as CSV UTF-8") from None


def _head(text: list[str], path: Path) -> tuple[str, list[Line]]:
    """The separator, and the first rows as it splits them."""
    try:
        heads = {mark: list(islice(_rows(text, mark), HEAD_LINES)) for mark in ",;\t|"}
    except csv.Error as error:
        raise RingfenceError(f"{path.name} is not CSV: {error}") from None
    if not heads[","]:
        raise RingfenceError(f"{path.name} has no rows")
    return max(heads.items(), key=lambda candidate: _fit(candidate[1]))


def _rows(text: list[str], separator: str) -> Iterator[Line]:
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    before = 0
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield before, cells
        before = reader.line_num


def _width(head: list[Line]) -> int:
    """The commonest number of cells, and of those the largest."""
    counts = Counter(len(cells) for _, cells in head)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _fit(head: list[Line]) -> tuple[bool, float]:
    """The right separator makes several columns, and the most of them numbers."""
    cells = [cell for _, cells in head[-20:] for cell in cells if cell]
    return _width(head) > 1, sum(map(_is_number, cells)) / max(len(cells), 1)


def _is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def _first_data_row(head: list[Line], width: int) -> int:
    """Titles and headers hold text in the columns where data holds numbers."""
    last_rows = [cells for _, cells in head if len(cells) == width][-10:]
    numeric = [
        any(map(_is_number, column)) for column in zip(*last_rows[1:] or last_rows, strict=True)
    ]
    for index, (_, cells) in enumerate(head):
        under_numbers = [c for c, is_numeric in zip(cells, numeric, strict=False) if is_numeric]
        numbers = sum(map(_is_number, under_numbers))
        words = sum(cell.lower() not in MISSING for cell in under_numbers) - numbers
        # A frame with no names is saved under the header 0, 1, 2...
        counts_up = (
            index == 0 and width > 2 and positions(width) in (cells, [*cells[1:], f"{width - 1}"])
        )
        follows_header = index and len(head[index - 1][1]) == width and all(head[index - 1][1][1:])
        if not counts_up and (numbers > words or (follows_header and numbers)):
            return index
    return next(index for index, (_, cells) in enumerate(head) if len(cells) == width) + 1


def _header(above: list[Line], width: int, path: Path) -> int | None:
    """Which row above the data names the most columns. The rows above that one are titles."""
    names = [len(set(filter(None, cells))) for _, cells in above]
    if not above or max(names) < width / 2:
        return None
    index = max(range(len(above)), key=lambda i: (names[i], len(above[i][1]) == width, i))
    before, cells = above[index]
    if len(cells) != width:
        raise RingfenceError(
            f"{path.name}, row {before + 1}: the header has {len(cells)} cells, and rows {width}"
        )
    return index


def _has_decimal_commas(data: list[Line], separator: str, path: Path) -> bool:
    marked = [(n, c) for n, cells in data for c in cells if _is_number(c) and {".", ","} & set(c)]
    if decimals := [cell for _, cell in marked if not THOUSANDS.fullmatch(cell)]:
        return any("," in cell for cell in decimals)
    # Semicolons come from places that write 1.250 for a thousand and a quarter.
    if marked and separator == ";":
        raise RingfenceError(
            f"{path.name}, row {marked[0][0] + 1}: {marked[0][1]!r} could have decimals or"
            " thousands: drop thousands separators, or save with commas between columns"
        )
    return separator == ";"


def _chunks(path: Path, separator: str, skipped: int, width: int) -> Iterator[list[pa.Array]]:
    names = positions(width)
    ragged: list[str] = []

    def judge(row: pcsv.InvalidRow) -> str:
        if not row.text.strip(f" \t{separator}"):
            return "skip"
        ragged.append(
            f"row {row.number} has {row.actual_columns} cells and the others have {width}"
        )
        return "error"

    try:
        for batch in pcsv.open_csv(
            path,
            pcsv.ReadOptions(
                use_threads=False, block_size=BLOCK_BYTES, skip_rows=skipped, column_names=names
            ),
            pcsv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=judge,
            ),
            pcsv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        ):
            yield batch.columns
    except pa.ArrowInvalid as error:
        if "Empty CSV file" not in str(error):
            raise RingfenceError(f"{path.name}: {ragged[0] if ragged else error}") from None
