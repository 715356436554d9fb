"""Reads Parquet in batches that fit in memory, however well the file is packed."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ringfence.files.grid import check_width
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.limits import MAX_RECORD_BYTES

# A batch is cut to about this size. Larger ones need fewer calls, and more memory.
BATCH_BYTES = 2**25
# Past the free bytes, a file may unpack to this many times its size.
FREE_BYTES = 2**28
MAX_EXPANSION = 10_000


def parquet_batches(path: Path, rows: int) -> Iterator[pa.RecordBatch]:
    """One file, or a folder of parts, in batches of at most so many rows."""
    files = [path] if path.is_file() else filter(Path.is_file, path.rglob("*"))
    room = FREE_BYTES + MAX_EXPANSION * sum(each.stat().st_size for each in files)
    try:
        for batch in filter(len, (_of_file if path.is_file() else _of_folder)(path, rows)):
            # Rows of nulls take no bytes, and still take time.
            if (room := room - batch.get_total_buffer_size() - len(batch)) < 0:
                raise RingfenceError(
                    f"{path.name} unpacks to over {MAX_EXPANSION:,} times its size:"
                    " drop the columns that repeat long values"
                )
            # Arrow's reader does not check that text is UTF-8.
            batch.validate(full=True)
            yield batch
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise RingfenceError(f"{path.name} is not readable Parquet: {error}") from error


def _of_file(path: Path, rows: int) -> Iterator[pa.RecordBatch]:
    file = pq.ParquetFile(path, pre_buffer=False)
    yield from file.iter_batches(min(rows, _rows_that_fit(path, file.metadata)))


def _of_folder(path: Path, rows: int) -> Iterator[pa.RecordBatch]:
    import pyarrow.dataset

    folder = pyarrow.dataset.dataset(path, format="parquet", partitioning="hive")
    parts = list(folder.get_fragments())
    # The first part alone would give the schema, and hide the columns of later ones.
    schemas = [folder.schema, *(part.physical_schema for part in parts)]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    for part in parts:
        keys = pyarrow.dataset.get_partition_keys(part.partition_expression)
        # Arrow's scanner would unpack batches ahead of their use, with no limit.
        for batch in _of_file(Path(part.path), rows):
            own = dict(zip(batch.schema.names, batch.columns, strict=True))
            own |= {name: pa.repeat(key, len(batch)) for name, key in keys.items()}
            columns = [own.get(each.name, pa.nulls(len(batch))).cast(each.type) for each in schema]
            yield pa.record_batch(columns, schema=schema)


def _rows_that_fit(path: Path, metadata: Any) -> int:
    check_width(path.name, metadata.num_columns)
    longest = 1
    for index in range(metadata.num_row_groups):
        group = metadata.row_group(index)
        if group.num_rows <= 0:
            continue
        columns = list(map(group.column, range(group.num_columns)))
        size = sum(
            max(each.total_uncompressed_size, each.num_values * max(8, kind.length or 0))
            for each, kind in zip(columns, metadata.schema, strict=True)
        )
        size //= group.num_rows
        # A dictionary's text is stored once, and unpacked for each row.
        texts = {
            each.path_in_schema: -(-each.num_values // group.num_rows)
            for each in columns
            if each.physical_type == "BYTE_ARRAY" and "DICTIONARY" in str(each.encodings)
        }
        if texts and size <= MAX_RECORD_BYTES:
            size += _text_bytes(path, metadata, index, texts)
        if size > MAX_RECORD_BYTES:
            raise RingfenceError(f"{path.name} has a row of over {MAX_RECORD_BYTES:,} bytes")
        longest = max(longest, size)
    return BATCH_BYTES // longest


def _text_bytes(path: Path, metadata: Any, group: int, counts: dict[str, int]) -> int:
    """The size of a row with these columns' longest texts, as many of each as `counts` says."""
    names = list(counts)
    file = pq.ParquetFile(path, metadata=metadata, read_dictionary=names, pre_buffer=False)
    # Even one row comes with its whole dictionaries.
    first = next(file.iter_batches(1, [group], names, use_threads=False), None)
    longest = (size for column in (first.columns if first else ()) for size in _longest(column))
    return sum(size * count for size, count in zip(longest, counts.values(), strict=False))


def _longest(column: pa.Array) -> Iterator[int]:
    """The longest entry of each dictionary in the column."""
    if pa.types.is_struct(column.type):
        for field in column.flatten():
            yield from _longest(field)
    elif pa.types.is_nested(column.type):
        yield from _longest(column.values)
    elif pa.types.is_dictionary(column.type):
        yield pc.max(pc.binary_length(column.dictionary)).as_py() or 0
    else:
        yield column.nbytes
