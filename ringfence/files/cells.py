"""Parses table cells as numbers, text and labels."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ringfence_schemas.batch import Matrix, as_float32

MISSING = ("", "-", "?", "na", "n/a", "#n/a", "nan", "none", "null", r"\n")
ANOMALOUS = {"1", "1.0", "1,0", "true", "yes", "y", "anomaly", "anomalous", "bot", "outlier"}
NORMAL = {"0", "0.0", "0,0", "false", "no", "n", "normal", "inlier"}
NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)$"


class CellError(Exception):
    """An invalid cell. `row` and `column` are indices into the cells that were being parsed."""

    def __init__(self, row: int, problem: str, column: int = 0) -> None:
        super().__init__(problem)
        self.row = row
        self.column = column


def numbers(columns: Sequence[pa.Array], decimal_comma: bool) -> Matrix:
    """Parse the columns into a matrix, with NaN for missing values."""
    rows = len(columns[0])
    if not all(pa.types.is_string(column.type) for column in columns):
        return np.column_stack([_typed_numbers(*pair) for pair in enumerate(columns)])
    try:
        # Parse all columns in one call, because a call for each is slow on a wide table.
        values = _parse_numbers(pa.concat_arrays(columns), decimal_comma)
    except CellError as error:
        raise CellError(error.row % rows, str(error), error.row // rows) from None
    return np.ascontiguousarray(values.reshape(-1, rows).T)


def _typed_numbers(position: int, column: pa.Array) -> Matrix:
    kind = column.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return as_float32(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    try:
        return _parse_numbers(pa.array(texts(column), pa.string()), decimal_comma=False)
    except CellError as error:
        raise CellError(error.row, str(error), position) from None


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
        _raise_on_first(
            cells, grouped, "is ambiguous beside decimal commas: drop thousands separators"
        )
        text = pc.replace_substring(text, ",", ".")
    _raise_on_first(
        cells, pc.invert(pc.match_substring_regex(text, NUMBER)), "is not a plain number"
    )
    return as_float32(text.cast(pa.float64()).to_numpy(zero_copy_only=False))


def _raise_on_first(cells: pa.Array, faulty: pa.Array, problem: str) -> None:
    if (row := pc.index(faulty, True).as_py()) >= 0:
        raise CellError(row, f"{cells[row].as_py()[:60]!r} {problem}")


def texts(column: pa.Array) -> list[str | None]:
    return [None if cell is None else str(cell).strip() or None for cell in column.to_pylist()]


def labels(cells: Sequence[object]) -> list[bool]:
    """Parse labels, where True means an anomaly."""
    words = [str(cell).strip().lower() for cell in cells]
    for row, word in enumerate(words):
        if word not in ANOMALOUS and word not in NORMAL:
            raise CellError(row, f"{cells[row] or ''!r} is not a label: use 1 (anomaly) or 0")
    return [word in ANOMALOUS for word in words]
