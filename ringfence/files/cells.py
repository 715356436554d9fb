"""Cells -> numbers, times and labels."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser as dates

from ringfence_schemas.batch import Matrix, as_float32
from ringfence_schemas.limits import MAX_TIMESTAMP

MISSING = ("", "-", "?", "na", "n/a", "#n/a", "nan", "none", "null", r"\n")
ANOMALOUS = {"1", "1.0", "1,0", "true", "yes", "y", "anomaly", "anomalous", "bot", "outlier"}
NORMAL = {"0", "0.0", "0,0", "false", "no", "n", "normal", "inlier"}
NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)$"
DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d{2,4}\b")
SPREADSHEET_DAY = re.compile(r"[45]\d{4}([.,]\d+)?")
EPOCH_SECONDS = range(10**8, 10**11)


class CellError(Exception):
    def __init__(self, row: int, problem: str, column: int = 0) -> None:
        super().__init__(problem)
        self.row = row
        self.column = column


def numbers(columns: Sequence[pa.Array], decimal_comma: bool) -> Matrix:
    """The columns as a matrix, with NaN for empty cells."""
    rows = len(columns[0])
    if not all(pa.types.is_string(column.type) for column in columns):
        return np.column_stack([_typed_numbers(*pair) for pair in enumerate(columns)])
    try:
        # As one long column, because a wide table would pay for each call thousands of times.
        values = _parse_numbers(pa.concat_arrays(columns), decimal_comma)
    except CellError as error:
        raise CellError(error.row % rows, str(error), error.row // rows) from None
    return np.ascontiguousarray(values.reshape(-1, rows).T)


def _typed_numbers(place: int, column: pa.Array) -> Matrix:
    kind = column.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return as_float32(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    try:
        return _parse_numbers(pa.array(texts(column), pa.string()), decimal_comma=False)
    except CellError as error:
        raise CellError(error.row, str(error), place) from None


def _parse_numbers(cells: pa.Array, decimal_comma: bool) -> Matrix:
    if not decimal_comma:
        try:
            return as_float32(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))
        except pa.ArrowInvalid:
            pass
    text = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    text = pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text)
    for spelling, plain in [("true", "1"), ("false", "0"), ("\N{MINUS SIGN}", "-")]:
        text = pc.replace_substring(text, spelling, plain)
    if decimal_comma:
        grouped = pc.match_substring_regex(text, r"^[-+]?[1-9]\d{0,2}\.\d{3}$")
        _refuse(cells, grouped, "is ambiguous beside decimal commas: drop thousands separators")
        text = pc.replace_substring(text, ",", ".")
    _refuse(cells, pc.invert(pc.match_substring_regex(text, NUMBER)), "is not a plain number")
    return as_float32(text.cast(pa.float64()).to_numpy(zero_copy_only=False))


def _refuse(cells: pa.Array, faulty: pa.Array, problem: str) -> None:
    if (row := pc.index(faulty, True).as_py()) >= 0:
        raise CellError(row, f"{cells[row].as_py()[:60]!r} {problem}")


def texts(column: pa.Array) -> list[str | None]:
    return [None if cell is None else str(cell).strip() or None for cell in column.to_pylist()]


def labels(cells: Sequence[object]) -> list[bool]:
    """True for an anomaly."""
    words = [str(cell).strip().lower() for cell in cells]
    for row, word in enumerate(words):
        if word not in ANOMALOUS and word not in NORMAL:
            raise CellError(row, f"{cells[row] or ''!r} is not a label: use 1 (anomaly) or 0")
    return [word in ANOMALOUS for word in words]


class TimeReader:
    """Reads one column of times. It remembers which of day and month comes first."""

    def __init__(self) -> None:
        self._day_first: bool | None = None

    def read(self, cells: Sequence[str | None]) -> list[int]:
        """Epoch milliseconds, with 0 for an empty cell. A time with no zone is UTC."""
        if self._day_first is None:
            self._day_first = _day_first(cells)
        if all(cell and SPREADSHEET_DAY.fullmatch(cell) for cell in cells):
            raise CellError(0, f"{cells[0]!r} may count a spreadsheet's days: format it as a date")
        times: dict[str | None, int] = {None: 0}
        for row, cell in enumerate(cells):
            if cell and cell not in times:
                try:
                    times[cell] = self.milliseconds(cell)
                except ValueError as error:
                    raise CellError(row, f"{cell[:60]!r} {error}") from None
        return [times[cell] for cell in cells]

    def milliseconds(self, text: str) -> int:
        if re.fullmatch(r"\d+(\.\d*)?", text) and not re.fullmatch(
            r"20\d\d[01]\d[0-3]\d(\d{6})?", text
        ):
            epoch = float(text) * (1000 if int(float(text[:20])) in EPOCH_SECONDS else 1)
        else:
            moment = self._moment(text)
            epoch = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000
        if not 0 <= epoch <= MAX_TIMESTAMP:
            raise ValueError("is not a time between the years 1970 and 9999")
        return round(epoch)

    def _moment(self, text: str) -> datetime:
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
        match = DAY_AND_MONTH.match(text)
        if match and self._day_first is None and int(match[1]) != int(match[3]):
            raise ValueError("could have its day or its month first: write dates as 2027-01-31")
        try:
            return dates.parse(text, dayfirst=bool(match and self._day_first), tzinfos=_zone)
        except (ValueError, OverflowError):
            raise ValueError("is not a time, or its zone is not an offset such as +01:00") from None


def _zone(name: str | None, offset: int | None) -> int:
    """A name such as CST stands for several zones."""
    if name and offset is None:
        raise ValueError(name)
    return offset or 0


def _day_first(cells: Sequence[str | None]) -> bool | None:
    for match in filter(None, map(DAY_AND_MONTH.match, filter(None, cells))):
        if match[2] == "." or int(match[1]) > 12:
            return True
        if int(match[3]) > 12:
            return False
    return None
