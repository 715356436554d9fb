"""Parses whole columns of cells, by the rules that `ringfence_schemas.values` has for one value."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ringfence_core.sample import Vector
from ringfence_schemas.batch import Mask
from ringfence_schemas.errors import BadRecordError
from ringfence_schemas.messages import Identifier
from ringfence_schemas.rows import as_texts
from ringfence_schemas.values import (
    HEXADECIMAL,
    MISSING_WORDS,
    NUMBER,
    SPELLINGS,
    are_plain_identifiers,
    as_identifier,
    as_text,
)

ANOMALOUS = {"1", "1,0", "true", "yes", "y", "anomaly", "anomalous", "bot", "outlier"}
NORMAL = {"0", "0,0", "false", "no", "n", "normal", "inlier"}
GROUPED = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"


class CellError(Exception):
    """An invalid cell. `row` and `column` are indices into the cells that were being parsed."""

    def __init__(self, row: int, problem: str, column: int = 0) -> None:
        super().__init__(problem)
        self.row = row
        self.column = column


def numbers(columns: Sequence[pa.Array], decimal_comma: bool) -> Vector:
    """Parse the columns into a matrix, with NaN for missing values.

    Raises a group with the first error of each faulty column.
    """
    values, faulty = leniently(columns, decimal_comma)
    if faulty is not None and faulty.any():
        errors = []
        for position in np.flatnonzero(faulty.any(axis=0)).tolist():
            row = int(faulty[:, position].argmax())
            cell, problem = columns[position][row : row + 1], "is not a plain number"
            if decimal_comma and pc.match_substring_regex(_as_strings(cell), GROUPED)[0].as_py():
                problem = "is ambiguous beside decimal commas: drop thousands separators"
            errors.append(CellError(row, f"{str(cell[0].as_py())[:60]!r} {problem}", position))
        raise ExceptionGroup("faulty columns", errors)
    return values


def leniently(columns: Sequence[pa.Array], decimal_comma: bool) -> tuple[Vector, Mask | None]:
    """A matrix with NaN for whatever is no number, and a mask of such cells if there may be any."""
    if all(pa.types.is_string(column.type) for column in columns):
        # Parse all columns in one call, because a call for each is slow on a wide table.
        values, faulty = _parse(pa.concat_arrays(columns), decimal_comma)
        shape = len(columns), len(columns[0])
        return values.reshape(shape).T, None if faulty is None else faulty.reshape(shape).T
    parsed = [_parse(column, decimal_comma=False) for column in columns]
    matrix = np.array([values for values, _ in parsed]).T
    if all(faulty is None for _, faulty in parsed):
        return matrix, None
    return matrix, np.array([np.zeros(len(v), bool) if f is None else f for v, f in parsed]).T


def _parse(cells: pa.Array, decimal_comma: bool) -> tuple[Vector, Mask | None]:
    kind = cells.type
    if pa.types.is_duration(kind):
        return cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"), None
    if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False), None
    cells = _as_strings(cells)
    if not decimal_comma:
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.float64()).to_numpy(zero_copy_only=False), None
    text = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    text = pc.if_else(pc.is_in(text, pa.array(MISSING_WORDS)), None, text)
    for word, plain in SPELLINGS.items():
        text = pc.if_else(pc.equal(text, word), plain, text)
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    if decimal_comma:
        text = pc.if_else(pc.match_substring_regex(text, GROUPED), "ambiguous", text)
        text = pc.replace_substring(text, ",", ".")
    faulty = pc.invert(pc.match_substring_regex(text, NUMBER)).fill_null(False)
    values = pc.if_else(faulty, None, text).cast(pa.float64())
    if pc.any(faulty).as_py():
        is_hex = pc.match_substring_regex(text, HEXADECIMAL).fill_null(False)
        as_hex = pc.if_else(is_hex, text, None).cast(pa.int64()).cast(pa.float64())
        values, faulty = pc.coalesce(values, as_hex), pc.and_not(faulty, is_hex)
    return values.to_numpy(zero_copy_only=False), faulty.to_numpy(zero_copy_only=False)


def _as_strings(column: pa.Array) -> pa.Array:
    with suppress(pa.ArrowException):
        return column.cast(pa.string())
    return pa.array([each and str(each) for each in column.to_pylist()], pa.string())


def texts(column: pa.Array) -> list[str | None]:
    return as_texts(column.to_pylist())


def identifiers(column: pa.Array) -> list[Identifier | None]:
    cells = column.to_pylist()
    if are_plain_identifiers(cells):
        return list(cells)
    for row, cell in enumerate(cells):
        try:
            cells[row] = (
                as_identifier(cell)
                if isinstance(cell, str | float | int | bytes)
                else as_text(cell)
            )
        except (ValueError, BadRecordError) as error:
            raise CellError(row, f"{cell!r:.60} {error}") from None
    return list(cells)


def labels(cells: Sequence[object], normal: Sequence[str] = ()) -> list[bool]:
    """Parse labels, where True means an anomaly. With `normal`, any other label is one."""
    words = [(text or "").casefold() for text in as_texts(cells)]
    usual = {(as_text(each) or "").casefold() for each in normal} or NORMAL
    for row, word in enumerate(words):
        if word not in usual and not (word if normal else word in ANOMALOUS):
            advice = "use 1 (anomaly) or 0, or name the normal label with --normal"
            raise CellError(row, f"{cells[row] or ''!r} is not a label: {advice}")
    return [word not in usual for word in words]
