"""Reads tables whose cells are already typed: Parquet, .npy and data frames."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ringfence.files.columns import numbered_duplicates
from ringfence.files.grid import Chunk, Grid, check_names, check_width, chunk_rows, positions
from ringfence.files.parquet import parquet_batches
from ringfence.files.times import within_python_times
from ringfence_schemas.decoding.message import SPARK_VECTOR_KEYS, spark_values
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.names import guess_role


def parquet_grid(path: Path) -> Grid:
    """One file, or a folder of parts. A folder such as `server=eu` gives its rows a column."""
    batches = partial(parquet_batches, path)
    first = next(batches(1), None)
    if first is None:
        raise RingfenceError(f"{path.name} has no rows")
    return _arrow_grid(path.name, pa.Table.from_batches([first]), batches, first_row=1)


def frame_grid(frame: Any) -> Grid:
    """Accepts a pandas or polars frame, or any other object that converts to an Arrow table."""
    if hasattr(frame, "iloc"):
        frame = _without_special_columns(frame)
    try:
        table = pa.table(frame)
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise RingfenceError(f"the frame cannot be read: {error}") from error
    return _arrow_grid("the frame", table[:1], lambda rows: iter(table.to_batches(rows)), 0)


def _without_special_columns(frame: Any) -> Any:
    """Arrow takes no sparse column from pandas, and no column of mixed types."""
    frame = frame.copy(deep=False)
    for place, kind in enumerate(frame.dtypes):
        if hasattr(kind, "fill_value"):
            frame.isetitem(place, frame.iloc[:, place].sparse.to_dense())
        elif kind == np.dtype(object):
            kinds = set(map(type, (column := frame.iloc[:, place]).dropna()))
            is_huge = kinds == {int} and column.dropna().abs().max() >= 2**63
            if is_huge or (len(kinds) > 1 and not kinds & {list, dict, np.ndarray}):
                frame.isetitem(place, column.astype("string"))
    return frame


def _arrow_grid(
    name: str,
    first: pa.Table,
    batches: Callable[[int], Iterator[pa.RecordBatch]],
    first_row: int,
) -> Grid:
    """Structs are flattened. A vector of features is spread into a column for each element."""
    columns = dict(
        enumerate(_flattened(first.schema.names, [c.combine_chunks() for c in first.columns]))
    )
    titles = {place: title for place, (title, _) in columns.items()}
    check_names(name, titles.values())
    index = (first.schema.pandas_metadata or {}).get("index_columns", [])
    # As in an event, nothing beside `features` is a feature.
    inside = {
        place
        for place, (title, column) in columns.items()
        if title.lower().startswith("features.")
        or (title.lower() == "features" and _vector_length(column, name))
    }
    candidates = inside or {
        p for p, title in titles.items() if title not in index and not guess_role(title)
    }
    lengths = {place: _vector_length(columns[place][1], name) for place in candidates}
    # Among named numbers, a list is passed over. Its positions would cost them their names.
    lengths = lengths if all(lengths.values()) else {}
    check_width(name, sum(lengths.values()))
    header, others = [], set[str]()
    for place, title in titles.items():
        own = title.partition(".")[2] if place in inside else title
        header += positions(lengths[place]) if place in lengths else [own or title]
        if title in index or (inside and place not in inside):
            others.add(title)

    def chunks() -> Iterator[Chunk]:
        for batch in batches(chunk_rows(len(header))):
            flat = enumerate(_flattened(batch.schema.names, batch.columns))
            yield [
                part for p, (_, column) in flat for part in _spread(column, lengths.get(p), name)
            ]

    plain = [title for title in header if title not in others]
    named = not lengths and plain != positions(len(plain))
    header = numbered_duplicates(header)
    return Grid(name, header, chunks, named, first_row=first_row, others=frozenset(others))


def _flattened(names: list[str], columns: Chunk) -> Iterator[tuple[str, pa.Array]]:
    for name, column in zip(names, columns, strict=True):
        if pa.types.is_struct(column.type) and not _is_spark_vector(column):
            yield from _flattened([f"{name}.{key.name}" for key in column.type], column.flatten())
        else:
            yield name, _plain(column)


def _is_spark_vector(column: pa.Array) -> bool:
    kinds = {key.name: key.type for key in column.type} if pa.types.is_struct(column.type) else {}
    return (
        kinds.keys() == SPARK_VECTOR_KEYS
        and pa.types.is_integer(kinds["type"])
        and (pa.types.is_integer(kinds["size"]) or pa.types.is_null(kinds["size"]))
    )


def _as_lists(column: pa.Array, name: str) -> pa.Array:
    """A sparse vector grows here, so this is only for a column whose values are needed."""
    if not _is_spark_vector(column):
        return column
    if pc.all(pc.equal(column.field("type"), 1)).as_py():
        return pc.struct_field(column, "values")
    try:
        vectors = [each and spark_values(each) for each in column.to_pylist()]
        return pa.array(vectors, pa.list_(pa.float64()))
    except (RingfenceError, TypeError, ValueError) as error:
        raise RingfenceError(f"{name}: {error}") from None


def _plain(column: pa.Array) -> pa.Array:
    """Arrow has several types of text, and not every function takes them all."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _plain(column.dictionary).take(column.indices)
    if isinstance(kind, pa.ExtensionType):
        # Such as the intervals of pandas' `cut`.
        return pa.array([None if e is None else str(e) for e in column.to_pylist()], pa.string())
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        return within_python_times(column)
    is_text = pa.types.is_large_string(kind) or pa.types.is_string_view(kind)
    return column.cast(pa.string()) if is_text else column


def _vector_length(column: pa.Array, name: str) -> int:
    """The length of the first list, if the column holds lists of numbers."""
    column = _as_lists(column, name)
    kind = column.type
    if not (
        isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and len(column)
    ):
        return 0
    is_numeric = pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type)
    return pc.list_value_length(column)[0].as_py() or 0 if is_numeric else 0


def _spread(column: pa.Array, length: int | None, name: str) -> Chunk:
    if not length:
        return [column]
    uneven = RingfenceError(f"{name}: its lists do not all hold {length} values")
    if _is_spark_vector(column) and (pc.max(column.field("size")).as_py() or 0) > length:
        raise uneven
    column = _as_lists(column, name)
    if pc.unique(pc.list_value_length(column)).to_pylist() != [length]:
        raise uneven
    return [pc.list_element(column, position) for position in range(length)]


def npy_grid(path: Path) -> Grid:
    """Images and other rows of several dimensions are flattened."""
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    # The header is Python text, so its parser's errors come through too.
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
        raise RingfenceError(f"{path.name} is not a readable array of numbers: {error}") from error
    if array.ndim < 2 or 0 in array.shape[1:] or array.dtype.kind not in "biuf":
        found = f"{array.dtype} of shape {array.shape}"
        raise RingfenceError(
            f"{path.name} holds {found}, and rows x features of numbers are needed"
        )
    width = math.prod(array.shape[1:])
    check_width(path.name, width)
    step = chunk_rows(width)

    def chunks() -> Iterator[list[pa.Array]]:
        for start in range(0, len(array), step):
            # The file is mapped again for each chunk, which releases the pages already read.
            rows = np.load(path, mmap_mode="r")[start : start + step].reshape(-1, width)
            yield list(map(pa.array, np.array(rows.T, np.float64, order="C")))

    return Grid(path.name, positions(width), chunks, named=False)
