"""Reads the rows of a block, which carries many events in one record."""

from typing import Any

import numpy as np
from msgspec.msgpack import Ext

from ringfence_schemas.batch import Matrix
from ringfence_schemas.decoding.message import Message
from ringfence_schemas.decoding.plan import Cell, Plan, Role
from ringfence_schemas.errors import BadRecordError, Cause
from ringfence_schemas.layout import Layout
from ringfence_schemas.limits import MAX_BLOCK_ROWS, MAX_BLOCK_VALUES, MAX_TEXT_LENGTH, MAX_WIDTH
from ringfence_schemas.names import match_names

COLUMNS = {"ids": Role.ID, "entities": Role.ENTITY}


class Block:
    """Raises `BadRecordError` unless its features are whole rows, and its columns fit them."""

    def __init__(self, message: Message, plan: Plan, width: int | None) -> None:
        """`width` is for a block that has no names. Without it, its columns must tell."""
        if not (message.form.is_vector and isinstance(features := message.vector, bytes)):
            raise BadRecordError(Cause.BAD_FIELD, "a block's features must be MessagePack bin")
        if not features:
            raise BadRecordError(Cause.EMPTY, "the features are empty")
        self.names = _names(message.leaves.get(("names",)))
        given = {cell: message.leaves[path] for cell, path in plan.cells.items()}
        given.pop(Role.ID, None)
        for key, role in COLUMNS.items():
            if isinstance(column := message.leaves.get((key,)), BadRecordError):
                raise column
            if not isinstance(column, list | None):
                raise BadRecordError(Cause.BAD_FIELD, f"a block's `{key}` must be an array")
            given[role] = given.get(role) if column is None else column
        lengths = [len(column) for column in given.values() if isinstance(column, list)]
        width = len(self.names) or width or len(features) // 4 // max([1, *lengths[:1]]) or 1
        count, spare = divmod(len(features), 4 * width)
        if spare:
            detail = f"{len(features)} bytes are not whole rows of {width} float32 values"
            raise BadRecordError(Cause.WRONG_WIDTH, detail)
        if max([count, *lengths]) > MAX_BLOCK_ROWS:
            raise BadRecordError(Cause.OVER_LIMIT, f"the block has over {MAX_BLOCK_ROWS:,} rows")
        for length in set(lengths) - {count}:
            detail = f"a column has {length} entries, for {count} rows of {width} features"
            raise BadRecordError(Cause.WRONG_WIDTH, detail)
        self.matrix: Matrix = np.frombuffer(features, "<f4").reshape(count, width)
        self.cells: dict[Cell, list[Any]] = {
            cell: each if isinstance(each, list) else [_brief(each)] * count
            for cell, each in given.items()
        }

    def numbers(self, layout: Layout, absent: float) -> Matrix:
        """The matrix in the model's order."""
        if len(self.matrix) * layout.width > MAX_BLOCK_VALUES:
            detail = f"the block's rows hold over {MAX_BLOCK_VALUES:,} of the model's values"
            raise BadRecordError(Cause.OVER_LIMIT, detail)
        wanted = layout.fields[: layout.numbers]
        if not self.names or self.names == wanted:
            return self.matrix
        require_names(layout)
        matches = match_names(wanted, self.names)
        for name, found in zip(wanted, matches, strict=True):
            if len(found) > 1:
                raise BadRecordError(Cause.BAD_FIELD, f"{len(found)} features are named {name!r}")
        places = np.array([found[0] if found else -1 for found in matches], int)
        if (places < 0).sum() > len(layout.fields) / 2 and np.isnan(absent):
            detail = f"the block names under half of the model's {len(layout.fields)} features"
            raise BadRecordError(Cause.MOSTLY_MISSING, detail)
        return np.where(places < 0, np.float32(absent), self.matrix[:, places])


def is_block(message: Message, width: int | None) -> bool:
    """A block has names or columns. Bare bin features are a block too, unless they are one row."""
    leaves = message.leaves
    if not message.form.features:
        return False
    if any(leaves.get((key,)) is not None for key in ("names", *COLUMNS)):
        return True
    if isinstance(leaves.get(("ts",)), list):
        return True
    features = message.vector if message.form.is_vector else None
    is_bare = all(leaves.get((key,)) is None for key in ("id", "entity", "ts"))
    return bool(width and is_bare and isinstance(features, bytes) and len(features) != 4 * width)


def require_names(layout: Layout) -> None:
    if layout.names is None:
        raise BadRecordError(
            Cause.MODEL_HAS_NO_NAMES,
            "the features are named but the model has no names: send arrays, or train on names",
        )


def _brief(shared: object) -> object:
    """Each row reads a shared value again. A short one is read, or refused, as the long one is."""
    if isinstance(shared, str | bytes):
        return shared[: MAX_TEXT_LENGTH + 1]
    return {} if isinstance(shared, dict | Ext) else shared


def _names(names: object) -> tuple[str, ...]:
    if names is None:
        return ()
    if not isinstance(names, list) or not set(map(type, names)) <= {str}:
        raise BadRecordError(Cause.BAD_FIELD, "a block's `names` must be an array of text")
    if len(names) > MAX_WIDTH or max(map(len, names), default=0) > MAX_TEXT_LENGTH:
        raise BadRecordError(Cause.OVER_LIMIT, "the block's names are too many or too long")
    return tuple(names)
