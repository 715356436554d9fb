"""Reads CSV, detecting the separator, the header and the decimal mark from the first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice

import pyarrow as pa
import pyarrow.csv as pcsv

from ringfence.files.columns import numbered_duplicates
from ringfence.files.grid import Grid, check_width, positions
from ringfence.files.text_file import TextFile
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.values import MISSING_WORDS

# The format is detected from this much of the file. More gives better evidence and a slower start.
HEAD_LINES = 200
HEAD_BYTES = 2**20
# Larger blocks hold longer rows and need fewer calls, but take more memory.
BLOCK_BYTES = 2**21
# Arrow fills each empty line with a whole row of cells. A block may unpack to so many.
MAX_BLOCK_CELLS = 2**26
NUMBER = re.compile(r"[-+]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)
RAGGED = re.compile(r"CSV parse error: Row #(\d+): Expected \d+ columns, got (\d+)")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")

# Split by a wrong separator, a whole row is one cell.
csv.field_size_limit(max(csv.field_size_limit(), BLOCK_BYTES))

Line = tuple[int, list[str]]
"""A row's first line in the file, counted from 0, and the row's cells."""


def text_rows(file: TextFile, max_characters: int) -> Iterator[list[str]]:
    """Read a file as text cells. Unlike `csv_grid`, this does not look for a header."""

    def lines() -> Iterator[str]:
        size = 0
        for line in file.lines(longest=BLOCK_BYTES):
            if (size := size + len(line)) > max_characters:
                raise RingfenceError(f"{file.name} has over {max_characters:,} characters")
            yield line

    separator, _ = _detect_separator(file.head(HEAD_BYTES, BLOCK_BYTES), file)
    return (cells for _, cells in _rows(lines(), separator, file))


def csv_grid(file: TextFile) -> Grid:
    text = file.head(HEAD_BYTES, BLOCK_BYTES)
    separator, head = _detect_separator(text, file)
    width = _width(head)
    check_width(file.name, width)
    _check_empty_lines(file, width)
    start = _first_data_row(head, width)
    header = None
    if (index := _header_index(head[:start], width, file)) is not None:
        header, start = head[index][1], index + 1
    skipped = head[start][0] if start < len(head) else len(text)
    return Grid(
        file.name,
        numbered_duplicates(header or positions(width)),
        lambda: _chunks(file, separator, skipped, width),
        named=header not in (None, positions(width)),
        decimal_comma=_has_decimal_commas(head[start:], separator, file),
        has_empty_rows=True,
        first_row=skipped + 1,
    )


def _detect_separator(text: list[str], file: TextFile) -> tuple[str, list[Line]]:
    """Return the separator, and the first rows split by it."""
    heads = {mark: list(islice(_rows(text, mark, file), HEAD_LINES)) for mark in ",;\t|"}
    if not all(heads.values()):
        raise RingfenceError(f"{file.name} has no rows")
    return max(heads.items(), key=lambda candidate: _separator_score(candidate[1]))


def _rows(text: Iterable[str], separator: str, file: TextFile) -> Iterator[Line]:
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    before = 0
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield before, cells
            before = reader.line_num
    except csv.Error as error:
        raise RingfenceError(f"{file.name}, row {before + 1} is not CSV: {error}") from None


def _check_empty_lines(file: TextFile, width: int) -> None:
    most = MAX_BLOCK_CELLS // width
    if most >= BLOCK_BYTES:
        return
    with file.naming_faults(), file.open_bytes() as stream:
        while block := stream.read(BLOCK_BYTES):
            if max(block.count(b"\n"), block.count(b"\r")) > most:
                raise RingfenceError(
                    f"{file.name} has too many empty lines for its {width:,} columns: delete them"
                )


def _width(head: list[Line]) -> int:
    """Return the most common number of cells in a row. A tie goes to the larger number."""
    counts = Counter(len(cells) for _, cells in head)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _separator_score(head: list[Line]) -> tuple[bool, float]:
    """Rank a separator by whether it gives several columns, then by the share of numeric cells."""
    cells = [cell for _, cells in head[-20:] for cell in cells if cell]
    return _width(head) > 1, sum(map(_is_number, cells)) / max(len(cells), 1)


def _is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def _first_data_row(head: list[Line], width: int) -> int:
    """Find where the data starts. Title and header rows have text in the numeric columns."""
    last_rows = [cells for _, cells in head if len(cells) == width][-10:]
    numeric = [
        any(map(_is_number, column)) for column in zip(*last_rows[1:] or last_rows, strict=True)
    ]
    for index, (_, cells) in enumerate(head):
        in_numeric_columns = [
            c for c, is_numeric in zip(cells, numeric, strict=False) if is_numeric
        ]
        numbers = sum(map(_is_number, in_numeric_columns))
        words = sum(cell.lower() not in MISSING_WORDS for cell in in_numeric_columns) - numbers
        # A data frame without column names is saved with the header 0, 1, 2...
        is_numbered_header = (
            index == 0 and width > 2 and positions(width) in (cells, [*cells[1:], f"{width - 1}"])
        )
        follows_header = index and len(head[index - 1][1]) == width and all(head[index - 1][1][1:])
        if not is_numbered_header and (numbers > words or (follows_header and numbers)):
            return index
    return next(index for index, (_, cells) in enumerate(head) if len(cells) == width) + 1


def _header_index(above: list[Line], width: int, file: TextFile) -> int | None:
    """Find the header: the row above the data with the most distinct names, if it has enough."""
    names = [len(set(filter(None, cells))) for _, cells in above]
    if not above or max(names) < width / 2:
        return None
    index = max(range(len(above)), key=lambda i: (names[i], len(above[i][1]) == width, i))
    before, cells = above[index]
    if len(cells) != width:
        raise RingfenceError(
            f"{file.name}, row {before + 1}: the header has {len(cells)} cells, and rows {width}"
        )
    return index


def _has_decimal_commas(data: list[Line], separator: str, file: TextFile) -> bool:
    marked = [(n, c) for n, cells in data for c in cells if _is_number(c) and {".", ","} & set(c)]
    if decimals := [cell for _, cell in marked if not THOUSANDS.fullmatch(cell)]:
        return any("," in cell for cell in decimals)
    # Locales that separate columns with semicolons may write 1250 as 1.250, so this is ambiguous.
    if marked and separator == ";":
        raise RingfenceError(
            f"{file.name}, row {marked[0][0] + 1}: {marked[0][1]!r} could have decimals or"
            " thousands: drop thousands separators, or save with commas between columns"
        )
    return separator == ";"


@cache
def _parse_options(separator: str) -> pcsv.ParseOptions:
    """These are kept: if Arrow's thread frees the handler as Python exits, the process aborts."""
    return pcsv.ParseOptions(
        delimiter=separator,
        newlines_in_values=True,
        ignore_empty_lines=False,
        invalid_row_handler=lambda row: "error" if row.text.strip(f" \t{separator}") else "skip",
    )


def _chunks(file: TextFile, separator: str, skipped: int, width: int) -> Iterator[list[pa.Array]]:
    names = positions(width)

    def batches() -> Iterator[pa.RecordBatch]:
        yield from pcsv.open_csv(
            file.open_bytes(),
            pcsv.ReadOptions(
                use_threads=False,
                block_size=BLOCK_BYTES,
                skip_rows=skipped,
                column_names=names,
                encoding=file.encoding,
            ),
            _parse_options(separator),
            pcsv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    try:
        with file.naming_faults():
            yield from (batch.columns for batch in batches())
    except pa.ArrowInvalid as error:
        if found := RAGGED.match(str(error)):
            raise RingfenceError(
                f"{file.name}: row {found[1]} has {found[2]} cells and the others have {width}"
            ) from None
        if "invalid UTF8" in str(error):
            raise file.bad_byte() from None
        if "straddl" in str(error):
            raise RingfenceError(
                f"{file.name}: a row is over {BLOCK_BYTES:,} bytes long, or a quote is not closed"
            ) from None
        if "Empty CSV file" not in str(error):
            raise RingfenceError(f"{file.name}: {error}") from None
