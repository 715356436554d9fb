"""Parses a column of times into epoch milliseconds."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser as dates
from numpy.typing import NDArray

from ringfence.files.cells import CellError, texts
from ringfence_schemas.limits import MAX_TIMESTAMP

DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d{2,4}\b")
SPREADSHEET_DAY = re.compile(r"[45]\d{4}([.,]\d+)?")
EPOCH = r"^[1-9]\d{9}(\d{3})?$"
EPOCH_SECONDS = range(10**8, 10**11)


class TimeReader:
    """Reads one column chunk by chunk, and remembers whether its dates put the day first."""

    def __init__(self) -> None:
        self._day_first: bool | None = None

    def read(self, column: pa.Array) -> list[int]:
        """Return epoch milliseconds, with 0 for an empty cell. A time with no zone is UTC."""
        times = _parse_vectorised(column)
        if times is not None and 0 <= times.min() <= times.max() <= MAX_TIMESTAMP:
            return list(times.tolist())
        return self._parse_each_cell(texts(column))

    def _parse_each_cell(self, cells: Sequence[str | None]) -> list[int]:
        if self._day_first is None:
            self._day_first = _day_first(cells)
        if all(cell and SPREADSHEET_DAY.fullmatch(cell) for cell in cells):
            raise CellError(0, f"{cells[0]!r} may count a spreadsheet's days: format it as a date")
        times: dict[str | None, int] = {None: 0}
        for row, cell in enumerate(cells):
            if cell and cell not in times:
                try:
                    times[cell] = self._milliseconds(cell)
                except ValueError as error:
                    raise CellError(row, f"{cell[:60]!r} {error}") from None
        return [times[cell] for cell in cells]

    def _milliseconds(self, text: str) -> int:
        if re.fullmatch(r"\d+(\.\d*)?", text) and not re.fullmatch(
            r"20\d\d[01]\d[0-3]\d(\d{6})?", text
        ):
            epoch = float(text) * (1000 if int(float(text[:20])) in EPOCH_SECONDS else 1)
        else:
            moment = self._parse_datetime(text)
            epoch = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000
        if not 0 <= epoch <= MAX_TIMESTAMP:
            raise ValueError("is not a time between the years 1970 and 9999")
        return round(epoch)

    def _parse_datetime(self, text: str) -> datetime:
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
        match = DAY_AND_MONTH.match(text)
        if match and self._day_first is None and int(match[1]) != int(match[3]):
            raise ValueError("could have its day or its month first: write dates as 2027-01-31")
        try:
            return dates.parse(text, dayfirst=bool(match and self._day_first), tzinfos=_utc_offset)
        except (ValueError, OverflowError):
            raise ValueError("is not a time, or its zone is not an offset such as +01:00") from None


def _parse_vectorised(column: pa.Array) -> NDArray[np.int64] | None:
    """Parse a column that is all ISO 8601, or all 10- or 13-digit epoch times. Else return None."""
    if column.null_count:
        return None
    with suppress(pa.ArrowException):
        text = column if pa.types.is_timestamp(column.type) else column.cast(pa.string())
        if text.type == pa.string() and pc.all(pc.match_substring_regex(text, EPOCH)).as_py():
            epochs: NDArray[np.int64] = text.cast(pa.int64()).to_numpy()
            return np.where(epochs < EPOCH_SECONDS.stop, 1000 * epochs, epochs)
        zoned = text.type != pa.string() or re.search(r":.*[-+Z]", text[0].as_py())
        micro = text.cast(pa.timestamp("us", "UTC" if zoned else None)).cast(pa.int64())
        return np.asarray((micro.to_numpy() + 500) // 1000)
    return None


def _utc_offset(name: str | None, offset: int | None) -> int:
    """Reject a zone that is given only by name, because names such as CST are ambiguous."""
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
