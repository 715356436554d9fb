"""Reads the rows that the Python API is given."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ringfence.files.arrays import frame_grid
from ringfence.files.columns import Columns
from ringfence.files.grid import Grid
from ringfence.files.objects import is_null, object_grid
from ringfence.files.table import Table
from ringfence_core.field_kinds import with_origins
from ringfence_core.sample import Integers, segment_hashes
from ringfence_schemas.batch import Matrix
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Identifier
from ringfence_schemas.names import Roles
from ringfence_schemas.rows import from_origins
from ringfence_schemas.values import as_identifier, as_number

Rows = Any
"""A matrix, which may be sparse, or a list of rows. A pandas or polars frame, a labelled pandas
row, a dict and a list of dicts are matched to the features by name."""

# A matrix's origins are found from this many rows.
SAMPLED_ROWS = 1000
# A role that is not needed is not read, so a fault in its column stops nothing.
TIMES = "date", "time"
ROLES = *TIMES, "id", "entity"


@dataclass(frozen=True)
class Events:
    """Columns with an entry for each row. One that the rows do not have is None."""

    features: Matrix
    texts: dict[str, list[str | None]] | None = None
    segments: list[str | None] | None = None
    entities: list[Identifier] | None = None
    times: list[int] | None = None

    @property
    def segment_hashes(self) -> Integers | None:
        return segment_hashes(self.segments)


def survey(
    rows: Rows,
    names: Sequence[str] | None = None,
    segment_by: str | Sequence[str] = (),
    *,
    with_times: bool = False,
) -> tuple[Layout, Events]:
    """Choose the features of rows to learn from, and read the rows. A vector is one column."""
    if isinstance(segment_by, str):
        segment_by = [name.strip() for name in segment_by.split(",")]
    roles = Roles(feature=tuple(names or ()), segment_by=tuple(segment_by))
    grid = _grid(_as_column(rows))
    if grid and (grid.named or not names):
        table = _table(grid, roles)
        layout = table.layout(only=names or ())
        return layout, _read_table(table, layout, () if with_times else TIMES)
    if segment_by:
        raise RingfenceError("segment_by names columns, so the rows must be a frame or dicts")
    matrix = _numbers(rows)
    matrix = matrix.reshape(-1, 1) if matrix.ndim < 2 else _flattened(matrix)
    layout = Layout(matrix.shape[1]) if names is None else Layout.named(names)
    _check_width(matrix, layout)
    if matrix.dtype != np.float32:
        layout = with_origins(layout, matrix[:: 1 + len(matrix) // SAMPLED_ROWS].T.astype(float))
    return layout, Events(from_origins(matrix, layout))


def read(rows: Rows, layout: Layout, skipped: Sequence[str] = ROLES) -> Events:
    """A vector is one row, unless the model has one feature."""
    is_one = len(layout.field_columns) == 1
    if grid := _grid(rows, as_row=bool(layout.names) and not (is_one and _is_column(rows, layout))):
        return _read_table(_table(grid, Roles()), layout, skipped)
    matrix = _numbers(rows)
    if not matrix.size:
        return Events(np.empty((0, layout.width), np.float32))
    matrix = (
        matrix.reshape((-1, 1) if is_one else (1, -1)) if matrix.ndim < 2 else _flattened(matrix)
    )
    if layout.categories:
        raise RingfenceError("the model has categories, so give the rows as a frame or as dicts")
    _check_width(matrix, layout)
    return Events(from_origins(matrix, layout))


def identifiers(values: Sequence[Any], count: int) -> list[Identifier]:
    """One object for each entity, however it is spelled. A row with none is its own entity."""
    if len(values) != count:
        raise RingfenceError(f"{len(values):,} entities were given for {count:,} rows")
    first: dict[str, Identifier] = {}
    named: list[Identifier] = []
    for row, value in enumerate(np.array(values, object).tolist()):
        try:
            entity = (
                None
                if is_null(value)
                else as_identifier(value.item() if isinstance(value, np.generic) else value)
            )
        except (ValueError, RingfenceError) as error:
            raise RingfenceError(f"the entity {value!r:.60} {error}") from None
        named.append(f"row {row}" if entity is None else first.setdefault(str(entity), entity))
    return named


def _grid(rows: Rows, *, as_row: bool = True) -> Grid | None:
    """A grid, if the rows have names."""
    if hasattr(rows, "__arrow_c_stream__") and hasattr(rows, "columns"):
        return frame_grid(rows)
    if isinstance(rows, Mapping) and "features" not in rows and _are_columns(rows):
        return frame_grid({str(name): column for name, column in rows.items()})
    objects = rows if isinstance(rows, list | tuple) and not hasattr(rows, "_asdict") else [rows]
    if objects and hasattr(objects[0], "_asdict"):
        objects = [each._asdict() for each in objects]
    if not (objects and all(map(_is_labelled, objects[:1]))) or not (
        as_row or isinstance(objects[0], Mapping)
    ):
        return None
    dicts = [dict(each) if _is_labelled(each) else each for each in objects]
    return object_grid("the input", lambda: enumerate(dicts), first_row=0)


def _is_labelled(row: object) -> bool:
    """A dict, or a pandas row whose labels are names."""
    labels = row.keys() if hasattr(row, "keys") and not hasattr(row, "toarray") else None
    return labels is not None and len(labels) > 0 and all(isinstance(each, str) for each in labels)


def _are_columns(named: Mapping[Any, Any]) -> bool:
    scalars = (isinstance(v, str | bytes | Mapping) or not np.ndim(v) for v in named.values())
    return bool(named) and not any(scalars)


def _is_column(rows: Rows, layout: Layout) -> bool:
    return hasattr(rows, "iloc") and layout.fields[0] not in rows.keys()  # noqa: SIM118


def _as_column(rows: Rows) -> Rows:
    """A series is a frame of one column."""
    return rows.to_frame() if hasattr(rows, "to_frame") else rows


def _table(grid: Grid, roles: Roles) -> Table:
    return Table(grid, Columns(roles, mark_row_numbers=True), warnings.warn)


def _read_table(table: Table, layout: Layout, skipped: Sequence[str]) -> Events:
    batches, roles = list(table.rows(layout, skipped)), table.plan(layout).roles
    texts = {c.name: [t for b in batches for t in b.texts[c.name]] for c in layout.categories}
    has_times = "time" not in skipped and roles.keys() & {"date", "time"}
    has_entities = "entity" not in skipped and table.names_entities(layout)
    return Events(
        np.concatenate([np.empty((0, layout.width), np.float32), *(b.features for b in batches)]),
        texts,
        [segment for batch in batches for segment in batch.segments or ()] or None,
        [entity for batch in batches for entity in batch.entities] if has_entities else None,
        [time for batch in batches for time in batch.ts] if has_times else None,
    )


def _numbers(rows: Rows) -> NDArray[Any]:
    try:
        if hasattr(rows, "toarray"):
            rows = rows.toarray()
        if isinstance(rows, np.ma.MaskedArray):
            rows = np.ma.filled(rows.astype(float), np.nan)
        array = np.asarray(rows)
        if array.dtype.kind in "biuf":
            return array
        return np.fromiter(map(_number, array.flat), float).reshape(array.shape)
    except (TypeError, ValueError) as error:
        raise RingfenceError(f"rows must be numbers, all of one width: {error}") from None


def _number(cell: Any) -> float:
    try:
        return as_number(
            None if is_null(cell) else cell.item() if isinstance(cell, np.generic) else cell
        )
    except ValueError as error:
        raise ValueError(f"{cell!r:.60} {error}. For categories, give a frame or dicts") from None


def _flattened(array: NDArray[Any]) -> NDArray[Any]:
    """Images become rows."""
    return array.reshape(len(array), math.prod(array.shape[1:]))


def _check_width(matrix: NDArray[Any], layout: Layout) -> None:
    if matrix.shape[1] != layout.width:
        found = matrix.shape[1]
        raise RingfenceError(f"the rows have {found} features and the model reads {layout.width}")
