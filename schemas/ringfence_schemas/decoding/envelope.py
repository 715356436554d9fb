"""An envelope holds the fields of an event or a block, before they are matched to a model."""

from collections.abc import Iterable
from typing import Annotated, Any

from msgspec import Meta, Struct

from ringfence_schemas.errors import BadRecordError, Cause
from ringfence_schemas.limits import MAX_BLOCK_ROWS, MAX_TEXT_LENGTH, MAX_WIDTH
from ringfence_schemas.messages import (
    FeatureArray,
    FeatureMap,
    FractionalTimestamp,
    Identifier,
    Timestamp,
)

ROW_LIMIT = Meta(max_length=MAX_BLOCK_ROWS)
UncheckedColumn = Annotated[list[Any], ROW_LIMIT]
"""Its cells are checked later, one by one, so that a bad cell costs a block only that row."""
UncheckedMap = Annotated[dict[str, Any], Meta(max_length=MAX_WIDTH)]
"""Its values are checked later, since a name that the model lacks may hold anything."""
FlatColumn = Annotated[list[str | int | float | bool | None], ROW_LIMIT]


class Envelope(Struct, gc=False):
    """The fields of `Event` and `Block` together, so that one pass decodes either."""

    features: FeatureArray | UncheckedMap | bytes
    id: str | int | None = None
    entity: str | int | None = None
    ts: Timestamp | FractionalTimestamp | UncheckedColumn | None = None
    ids: UncheckedColumn | None = None
    entities: UncheckedColumn | None = None
    names: Annotated[list[str], Meta(max_length=MAX_WIDTH)] | None = None

    def __post_init__(self) -> None:
        for text in (self.id, self.entity, *(self.names or ())):
            if type(text) is str and len(text) > MAX_TEXT_LENGTH:
                detail = f"an id, an entity or a name is over {MAX_TEXT_LENGTH:,} characters long"
                raise BadRecordError(Cause.OVER_LIMIT, detail)

    def column_lengths(self) -> list[int]:
        """The lengths of a block's per-row columns. An event has none."""
        columns = (self.ids, self.entities, self.ts)
        return [len(column) for column in columns if isinstance(column, list)]


class CheckedEnvelope(Envelope):
    """An envelope whose cells were checked while it was decoded. Nearly all records fit it."""

    features: FeatureArray | FeatureMap | bytes
    ts: Timestamp | Annotated[list[Timestamp | None], ROW_LIMIT] | None = None
    ids: Annotated[list[Identifier | None], ROW_LIMIT] | None = None
    entities: Annotated[list[Identifier | None], ROW_LIMIT] | None = None


class FlatEnvelope(Envelope):
    """Forbids containers in cells. In a large record, one-byte containers could take gigabytes."""

    features: FeatureArray | FeatureMap | bytes
    ts: Timestamp | FractionalTimestamp | FlatColumn | None = None
    ids: FlatColumn | None = None
    entities: FlatColumn | None = None


def named_numbers(features: dict[str, Any], names: Iterable[str]) -> list[float | None]:
    """The values under these names, with None for each that is absent."""
    values = []
    for name in names:
        values.append(value := features.get(name))
        if value is not None and type(value) not in (int, float):
            raise BadRecordError(Cause.NOT_NUMBERS, f"the feature {name[:100]!r} is not a number")
    return values
