"""Reads the rows of a block, which carries many events in one record."""

from typing import Any

import msgspec
import numpy as np

from ringfence_schemas.batch import Batch, Matrix, Rejection, rearranged
from ringfence_schemas.decoding.envelope import CheckedEnvelope, Envelope
from ringfence_schemas.errors import BadRecordError, Cause, RingfenceError
from ringfence_schemas.layout import Layout
from ringfence_schemas.limits import MAX_BLOCK_ROWS
from ringfence_schemas.messages import FractionalTimestamp, Identifier, Timestamp

_CELL_TYPES: dict[str, Any] = {
    "ids": Identifier | None,
    "entities": Identifier | None,
    "ts": Timestamp | FractionalTimestamp | None,
}


def is_block(envelope: Envelope, layout: Layout) -> bool:
    """A block has names or columns. Bare bin features are a block too, unless they are one row."""
    if envelope.names is not None or envelope.column_lengths():
        return True
    features, event_fields = envelope.features, (envelope.id, envelope.entity, envelope.ts)
    return (
        isinstance(features, bytes)
        and len(features) != 4 * layout.width
        and event_fields == (None, None, None)
    )


def read_block(envelope: Envelope, record: int, layout: Layout) -> Batch:
    """The block's good rows, with None where an id, entity or time is left to its default."""
    features = _matrix(envelope, layout)
    count = len(features)
    given: tuple[Any, ...] = envelope.ids, envelope.entities or envelope.entity, envelope.ts
    ids, entities, ts = (each if isinstance(each, list) else [each] * count for each in given)
    faults: dict[int, str] = {}
    if not isinstance(envelope, CheckedEnvelope):
        faults = _faults("ids", ids) | _faults("entities", entities) | _faults("ts", ts)
        ts = [int(t) if type(t) is float and row not in faults else t for row, t in enumerate(ts)]
    rejections = [Rejection(record, row, Cause.BAD_FIELD, fault) for row, fault in faults.items()]
    block = Batch(features, ids, entities, ts, [record] * count, list(range(count)), rejections)
    return block.take([row for row in range(count) if row not in faults]) if faults else block


def require_names(layout: Layout) -> tuple[str, ...]:
    if layout.names is None:
        raise BadRecordError(
            Cause.MODEL_HAS_NO_NAMES,
            "the features are named but the model has no names: send arrays, or train on names",
        )
    return layout.names


def _matrix(envelope: Envelope, layout: Layout) -> Matrix:
    if not isinstance(envelope.features, bytes):
        raise BadRecordError(Cause.BAD_FIELD, "a block's features must be MessagePack bin")
    size = len(envelope.features)
    if not size:
        raise BadRecordError(Cause.EMPTY, "the features are empty")
    width = len(envelope.names) if envelope.names else layout.width
    count, spare = divmod(size, 4 * width)
    if spare:
        raise BadRecordError(
            Cause.WRONG_WIDTH, f"{size} bytes are not whole rows of {width} float32 values"
        )
    if count > MAX_BLOCK_ROWS:
        raise BadRecordError(Cause.OVER_LIMIT, f"the block has over {MAX_BLOCK_ROWS:,} rows")
    for length in envelope.column_lengths():
        if length != count:
            detail = f"a column has {length} entries, for {count} rows of {width} features"
            raise BadRecordError(Cause.WRONG_WIDTH, detail)
    matrix = np.frombuffer(envelope.features, "<f4").reshape(count, width)
    return _in_model_order(matrix, envelope.names, layout) if envelope.names else matrix


def _in_model_order(matrix: Matrix, names: list[str], layout: Layout) -> Matrix:
    require_names(layout)
    try:
        rows = rearranged(matrix, Layout.named(names), layout)
    except RingfenceError as error:
        raise BadRecordError(Cause.BAD_FIELD, str(error)) from None
    if rows is None:
        detail = f"the block names under half of the model's {layout.width} features"
        raise BadRecordError(Cause.MOSTLY_MISSING, detail)
    return rows


def _faults(name: str, column: list[Any]) -> dict[int, str]:
    """What is wrong with each bad cell, by its row."""
    cell_type, faults = _CELL_TYPES[name], {}
    try:
        msgspec.convert(column, list[cell_type])  # type: ignore[valid-type]
    except msgspec.ValidationError:
        for row, cell in enumerate(column):
            try:
                msgspec.convert(cell, cell_type)
            except msgspec.ValidationError as error:
                faults[row] = f"in `{name}`: {error}"
    return faults
