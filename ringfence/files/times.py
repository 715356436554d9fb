"""Parses a column of times, by the rules that `ringfence_schemas.times` has for one value."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ringfence.files.cells import CellError
from ringfence_schemas.limits import MAX_TIMESTAMP
from ringfence_schemas.times import as_time, from_epochs, joined, puts_day_first, unless_duration

SPREADSHEET_DAY = re.compile(r"[45]\d{4}([.,]\d+)?")


class TimeReader:
    """Reads one column chunk by chunk, and remembers whether its dates put the day first."""

    def __init__(self, *, skips_durations: bool = False) -> None:
        """With `skips_durations`, a number that is too small for a time counts as empty."""
        self._plausible = unless_duration if skips_durations else lambda cell: cell
        self._day_first: bool | None = None

    def read(self, column: pa.Array, dates: pa.Array | None = None) -> list[int]:
        """Return epoch milliseconds, with 0 for an empty cell."""
        if dates is None and (times := _parse_vectorised(column)):
            return times
        for place, cells in enumerate(e.to_pylist() for e in (column, dates) if e is not None):
            if cells and all(SPREADSHEET_DAY.fullmatch(str(cell)) for cell in cells):
                problem = "may count a spreadsheet's days: format it as a date"
                raise CellError(0, f"{cells[0]!r} {problem}", place)
        cells = list(map(self._plausible, column.to_pylist()))
        return self._parse_each_cell(
            cells if dates is None else list(map(joined, dates.to_pylist(), cells))
        )

    def _parse_each_cell(self, cells: Sequence[object]) -> list[int]:
        if self._day_first is None:
            told = (puts_day_first(cell.strip()) for cell in cells if isinstance(cell, str))
            self._day_first = next((each for each in told if each is not None), None)
        times: dict[str, int] = {}
        for row, cell in enumerate(cells):
            if (text := str(cell)) not in times:
                try:
                    times[text] = as_time(cell if cell == cell else None, self._day_first) or 0
                except ValueError as error:
                    raise CellError(row, f"{text[:60]!r} {error}") from None
        return [times[str(cell)] for cell in cells]


def within_python_times(column: pa.Array) -> pa.Array:
    """Arrow holds dates, durations and zones that Python cannot, such as a database's infinity.

    Such dates become text, so that they stop a command only if it reads them.
    """
    kind = column.type
    if pa.types.is_timestamp(kind) and kind.tz:
        try:
            pa.scalar(0, kind).as_py()
        except (ValueError, LookupError):
            # The values count from the epoch in any zone.
            column = column.cast(kind := pa.timestamp(kind.unit, "UTC"))
    if getattr(kind, "unit", None) == "ns":
        return column
    counts = column.view(pa.int32() if kind.bit_width == 32 else pa.int64())
    try:
        pa.array(pc.min_max(counts).as_py().values(), counts.type).view(kind).to_pylist()
    except OverflowError:
        if pa.types.is_duration(kind):
            return pa.array(column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
        in_utc = column.cast(pa.timestamp(kind.unit)) if pa.types.is_timestamp(kind) else column
        return in_utc.cast(pa.string())
    return column


def _parse_vectorised(column: pa.Array) -> list[int] | None:
    """Parse a column that is all ISO 8601, or all whole epoch times. Else return None."""
    if column.null_count or not len(column):
        return None
    is_timestamp = pa.types.is_timestamp(column.type)
    if not is_timestamp:
        with suppress(pa.ArrowException):
            return from_epochs(column.cast(pa.int64()).to_pylist())
    with suppress(pa.ArrowException):
        text = column if is_timestamp else column.cast(pa.string())
        zoned = is_timestamp or re.search(r":.*[-+Z]", text[0].as_py())
        micro = text.cast(pa.timestamp("us", "UTC" if zoned else None), safe=not is_timestamp)
        times = micro.cast(pa.int64()).to_numpy() // 1000
        return times.tolist() if 0 <= times.min() <= times.max() <= MAX_TIMESTAMP else None
    return None
