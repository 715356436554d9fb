"""Converts the rows that the Python API is given to matrices."""

import math
import warnings
from typing import Any

import numpy as np

from ringfence.files.arrays import frame_grid
from ringfence.files.columns import Columns
from ringfence.files.table import Table
from ringfence_schemas.batch import Matrix, as_float32
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Identifier

Rows = Any
"""A matrix, a list of rows, or a pandas or polars frame, whose columns are matched by name."""


def layout_of(rows: Rows) -> Layout:
    return as_table(rows).layout() if is_frame(rows) else Layout(as_numbers(rows).shape[1])


def times_of(rows: Rows, layout: Layout) -> list[int] | None:
    """Each row's time in epoch milliseconds, if the rows are a frame with a time column."""
    return as_table(rows).times(layout.names) if is_frame(rows) else None


def entities_of(rows: Rows, layout: Layout) -> list[Identifier] | None:
    """Each row's entity, if the rows are a frame with a column that names them."""
    if is_frame(rows) and (table := as_table(rows)).names_entities():
        return table.entities(layout.names)
    return None


def is_frame(rows: Rows) -> bool:
    return hasattr(rows, "__arrow_c_stream__") and hasattr(rows, "columns")


def as_table(frame: Rows) -> Table:
    return Table(frame_grid(frame), Columns(mark_row_numbers=True), warnings.warn)


def as_matrix(rows: Rows, layout: Layout) -> Matrix:
    if is_frame(rows):
        return np.concatenate([_no_rows(layout), *as_table(rows).matrices(layout)])
    matrix = as_numbers(rows)
    if not matrix.size:
        return _no_rows(layout)
    if matrix.shape[1] != layout.width:
        found = matrix.shape[1]
        raise RingfenceError(f"the rows have {found} features and the model reads {layout.width}")
    return matrix


def _no_rows(layout: Layout) -> Matrix:
    return np.empty((0, layout.width), np.float32)


def as_numbers(rows: Rows) -> Matrix:
    """Convert rows to a matrix. A vector is one row, and images are flattened."""
    try:
        array = as_float32(rows)
    except (TypeError, ValueError) as error:
        raise RingfenceError(f"rows must be numbers, all of one width: {error}") from None
    if array.ndim <= 2:
        return array if array.ndim == 2 else array.reshape(1, -1)
    return array.reshape(len(array), math.prod(array.shape[1:]))
