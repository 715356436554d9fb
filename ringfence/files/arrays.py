"""Reads tables whose cells are already typed: Parquet, .npy and data frames."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ringfence.files.grid import Grid, chunk_rows, positions
from ringfence_schemas.errors import RingfenceError


def parquet_grid(path: Path) -> Grid:
    """A column of lists, such as `features`, is expanded into one column for each element."""

    def batches(rows: int) -> Iterator[pa.RecordBatch]:
        try:
            yield from pq.ParquetFile(path, pre_buffer=False).iter_batches(rows)
        except (pa.ArrowException, OSError) as error:
            raise RingfenceError(f"{path.name} is not readable Parquet: {error}") from error

    first = next(batches(1), None)
    if first is None:
        raise RingfenceError(f"{path.name} has no rows")
    lengths = [len(c[0].as_py() or []) if _is_list(c) else None for c in first.columns]
    header = [
        title
        for name, length in zip(first.schema.names, lengths, strict=True)
        for title in ([name] if length is None else positions(length))
    ]

    def chunks() -> Iterator[list[pa.Array]]:
        for batch in batches(chunk_rows(len(header))):
            pairs = zip(batch.columns, lengths, strict=True)
            yield [part for column, length in pairs for part in _expand_lists(column, length, path)]

    return Grid(path.name, header, chunks, named=not any(lengths))


def _is_list(column: pa.Array) -> bool:
    return isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _expand_lists(column: pa.Array, length: int | None, path: Path) -> list[pa.Array]:
    if length is None:
        return [column]
    if pc.unique(pc.list_value_length(column)).to_pylist() != [length]:
        raise RingfenceError(f"{path.name}: its lists do not all hold {length} values")
    return [pc.list_element(column, position) for position in range(length)]


def npy_grid(path: Path) -> Grid:
    """Images and other rows of several dimensions are flattened."""
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except ValueError as error:
        raise RingfenceError(f"{path.name} is not a readable array of numbers: {error}") from error
    if array.ndim < 2 or array.dtype.kind not in "biuf":
        found = f"{array.dtype} of shape {array.shape}"
        raise RingfenceError(
            f"{path.name} holds {found}, and rows x features of numbers are needed"
        )
    width = math.prod(array.shape[1:])
    step = chunk_rows(width)

    def chunks() -> Iterator[list[pa.Array]]:
        for start in range(0, len(array), step):
            # The file is mapped again for each chunk, which releases the pages already read.
            rows = np.load(path, mmap_mode="r")[start : start + step].reshape(-1, width)
            yield list(map(pa.array, np.array(rows.T, np.float64, order="C")))

    return Grid(path.name, positions(width), chunks, named=False)


def frame_grid(frame: object) -> Grid:
    """Accepts a pandas or polars frame, or any other object that converts to an Arrow table."""
    try:
        table = pa.table(frame)
    except (pa.ArrowException, ValueError) as error:
        raise RingfenceError(f"the frame cannot be read: {error}") from error
    header = table.column_names
    batches = table.to_batches(chunk_rows(len(header)))
    named = header != positions(len(header))
    return Grid("the frame", header, lambda: (b.columns for b in batches), named, first_row=0)
