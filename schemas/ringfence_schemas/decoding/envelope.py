"""A record's bytes -> its fields, checked against the contract."""

import json
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from ringfence_schemas.errors import BadRecordError, Cause
from ringfence_schemas.limits import MAX_BLOCK_ROWS, MAX_JSON_BYTES, MAX_RECORD_BYTES, MAX_WIDTH
from ringfence_schemas.messages import (
    FeatureArray,
    FeatureMap,
    FractionalTimestamp,
    Identifier,
    Text,
    Timestamp,
)
from ringfence_schemas.wire import JSON_OPENERS

MOST_ROWS = Meta(max_length=MAX_BLOCK_ROWS)
# Cells are checked later, one by one, so that a bad one costs a block only its row.
Column = Annotated[list[Any], MOST_ROWS]
# And a name that the model lacks may hold anything.
LooseMap = Annotated[dict[str, Any], Meta(max_length=MAX_WIDTH)]
FlatColumn = Annotated[list[str | int | float | bool | None], MOST_ROWS]
JsonIdentifier = Text | Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
"""It must fit the MessagePack of its result."""


class Envelope(Struct, gc=False):
    """The fields of `Event` and `Block` together, so that one pass decodes either."""

    features: FeatureArray | LooseMap | bytes
    id: Identifier | None = None
    entity: Identifier | None = None
    ts: Timestamp | FractionalTimestamp | Column | None = None
    ids: Column | None = None
    entities: Column | None = None
    names: Annotated[list[Text], Meta(max_length=MAX_WIDTH)] | None = None


class CheckedEnvelope(Envelope):
    """One whose cells were all found good as they were decoded, as nearly all are."""

    features: FeatureArray | FeatureMap | bytes
    ts: Timestamp | Annotated[list[Timestamp | None], MOST_ROWS] | None = None
    ids: Annotated[list[Identifier | None], MOST_ROWS] | None = None
    entities: Annotated[list[Identifier | None], MOST_ROWS] | None = None


class _JsonEnvelope(Envelope):
    """A JSON string is never bin."""

    features: FeatureArray | LooseMap
    id: JsonIdentifier | None = None
    entity: JsonIdentifier | None = None


class _LargeEnvelope(Envelope):
    """No containers in cells: a byte each in the record, they would take gigabytes in memory."""

    features: FeatureArray | FeatureMap | bytes
    ts: Timestamp | FractionalTimestamp | FlatColumn | None = None
    ids: FlatColumn | None = None
    entities: FlatColumn | None = None


_from_checked = msgspec.msgpack.Decoder(CheckedEnvelope).decode
_from_msgpack = msgspec.msgpack.Decoder(Envelope).decode
_from_large = msgspec.msgpack.Decoder(_LargeEnvelope).decode
_from_json = msgspec.json.Decoder(_JsonEnvelope).decode


def open_envelope(value: bytes | None) -> Envelope:
    if not value:
        raise BadRecordError(Cause.EMPTY, "the record has no value")
    try:
        return _open_json(value) if value[0] in JSON_OPENERS else _open_msgpack(value)
    except msgspec.ValidationError as error:
        raise _explain(str(error)) from None
    except RecursionError:
        raise BadRecordError(Cause.OVER_LIMIT, "the record is nested too deeply") from None
    except (msgspec.DecodeError, ValueError) as error:
        raise BadRecordError(Cause.UNDECODABLE, str(error)) from None


def named_numbers(features: dict[str, Any], names: Iterable[str]) -> list[float | None]:
    values = []
    for name in names:
        values.append(value := features.get(name))
        if value is not None and type(value) not in (int, float):
            raise BadRecordError(Cause.NOT_NUMBERS, f"the feature {name[:100]!r} is not a number")
    return values


def _open_msgpack(value: bytes) -> Envelope:
    if len(value) > MAX_RECORD_BYTES:
        raise BadRecordError(Cause.OVER_LIMIT, f"the record is over {MAX_RECORD_BYTES:,} bytes")
    try:
        return _from_checked(value)
    except msgspec.ValidationError:
        return _from_large(value) if len(value) > MAX_JSON_BYTES else _from_msgpack(value)


def _open_json(value: bytes) -> Envelope:
    if len(value) > MAX_JSON_BYTES:
        raise BadRecordError(Cause.OVER_LIMIT, f"the JSON is over {MAX_JSON_BYTES:,} bytes")
    try:
        return _from_json(value)
    except msgspec.DecodeError:
        # The slow path, for what msgspec's JSON refuses: NaN, Infinity and huge numbers.
        return _from_msgpack(msgspec.msgpack.encode(json.loads(value, parse_int=_integer_or_float)))


def _integer_or_float(digits: str) -> int | float:
    rough = float(digits)
    return int(digits) if abs(rough) <= 2**64 and -(2**63) <= int(digits) < 2**64 else rough


def _explain(violation: str) -> BadRecordError:
    """msgspec says what it expected and where. That gives the cause."""
    if "of length <=" in violation:
        return BadRecordError(Cause.OVER_LIMIT, violation)
    if "`$.features" in violation:
        return BadRecordError(Cause.NOT_NUMBERS, violation)
    if "`$.ts`" in violation:
        return BadRecordError(Cause.BAD_FIELD, f"`ts` must be epoch milliseconds: {violation}")
    if "`$." in violation or "required field" in violation:
        return BadRecordError(Cause.BAD_FIELD, violation)
    return BadRecordError(Cause.UNDECODABLE, f"not a MessagePack map or JSON object: {violation}")
