"""Reads tables whose cells are already typed: Parquet, .npy and data frames."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ringfence.files.columns import numbered_duplicates
from ringfence.files.grid import Chunk, Grid, chunk_rows, positions
from ringfence_schemas.decoding.message import SPARK_VECTOR_KEYS, spark_values
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.names import guess_role


def parquet_grid(path: Path) -> Grid:
    """One file, or a folder of parts. A folder such as `server=eu` gives its rows a column."""

    def batches(rows: int) -> Iterator[pa.RecordBatch]:
        try:
            if path.is_file():
                yield from pq.ParquetFile(path, pre_buffer=False).iter_batches(rows)
                return
            import pyarrow.dataset

            parts = pyarrow.dataset.dataset(path, format="parquet", partitioning="hive")
            # The first part alone would give the schema, and hide the columns of later ones.
            schemas = [parts.schema, *(each.physical_schema for each in parts.get_fragments())]
            schema = pa.unify_schemas(schemas, promote_options="permissive")
            parts = pyarrow.dataset.dataset(path, schema, "parquet", partitioning="hive")
            yield from filter(len, parts.to_batches(batch_size=rows, use_threads=False))
        except (pa.ArrowException, OSError) as error:
            raise RingfenceError(f"{path.name} is not readable Parquet: {error}") from error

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
    index = (first.schema.pandas_metadata or {}).get("index_columns", [])
    # As in an event, nothing beside `features` is a feature.
    inside = {
        place
        for place, (title, column) in columns.items()
        if title.lower().startswith("features.")
        or (title.lower() == "features" and _vector_length(column))
    }
    candidates = inside or {
        p for p, title in titles.items() if title not in index and not guess_role(title)
    }
    lengths = {place: _vector_length(columns[place][1]) for place in candidates}
    # Among named numbers, a list is passed over. Its positions would cost them their names.
    lengths = lengths if all(lengths.values()) else {}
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
        keys = [field.name for field in column.type] if pa.types.is_struct(column.type) else None
        if keys is None:
            yield name, _plain(column)
        elif set(keys) != SPARK_VECTOR_KEYS:
            yield from _flattened([f"{name}.{key}" for key in keys], column.flatten())
        elif pc.all(pc.equal(column.field("type"), 1)).as_py():
            yield name, column.flatten()[keys.index("values")]
        else:
            vectors = [each and spark_values(each) for each in column.to_pylist()]
            yield name, pa.array(vectors, pa.list_(pa.float64()))


def _plain(column: pa.Array) -> pa.Array:
    """Arrow has several types of text, and not every function takes them all."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _plain(column.dictionary).take(column.indices)
    if isinstance(kind, pa.ExtensionType):
        # Such as the intervals of pandas' `cut`.
        return pa.array([None if e is None else str(e) for e in column.to_pylist()], pa.string())
    is_text = pa.types.is_large_string(kind) or pa.types.is_string_view(kind)
    return column.cast(pa.string()) if is_text else column


def _vector_length(column: pa.Array) -> int:
    """The length of the first list, if the column holds lists of numbers."""
    kind = column.type
    if not (
        isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and len(column)
    ):
        return 0
    is_numeric = pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type)
    return len(column[0].as_py() or []) if is_numeric else 0


def _spread(column: pa.Array, length: int | None, name: str) -> Chunk:
    if not length:
        return [column]
    if pc.unique(pc.list_value_length(column)).to_pylist() != [length]:
        raise RingfenceError(f"{name}: its lists do not all hold {length} values")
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
