"""A record's bytes -> its fields, checked against the contract."""

import json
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

# Cells are checked later, one by one, so that a bad one costs a block only its row.
Column = Annotated[list[Any], Meta(max_length=MAX_BLOCK_ROWS)]
FlatColumn = Annotated[list[str | int | float | bool | None], Meta(max_length=MAX_BLOCK_ROWS)]
Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]


class Envelope(Struct, gc=False):
    """The fields of `Event` and `Block` together, so that one pass decodes either."""

    features: FeatureArray | FeatureMap | bytes
    id: Identifier | None = None
    entity: Identifier | None = None
    ts: Timestamp | FractionalTimestamp | Column | None = None
    ids: Column | None = None
    entities: Column | None = None
    names: Annotated[list[Text], Meta(max_length=MAX_WIDTH)] | None = None


class _JsonEnvelope(Envelope):
    """A JSON string is never bin, and an id must fit the MessagePack of its result."""

    features: FeatureArray | FeatureMap
    id: Text | Int64 | None = None
    entity: Text | Int64 | None = None


class _LargeEnvelope(Envelope):
    """No containers in cells: a byte each in the record, they would take gigabytes in memory."""

    ts: Timestamp | FractionalTimestamp | FlatColumn | None = None
    ids: FlatColumn | None = None
    entities: FlatColumn | None = None


_from_msgpack = msgspec.msgpack.Decoder(Envelope).decode
_from_json = msgspec.json.Decoder(_JsonEnvelope).decode


def open_envelope(value: bytes | None) -> Envelope:
    if not value:
        raise BadRecordError(Cause.EMPTY, "the record has no value")
    try:
        if len(value) > MAX_JSON_BYTES:
            return _open_large(value)
        if value[0] not in JSON_OPENERS:
            return _from_msgpack(value)
        try:
            return _from_json(value)
        except msgspec.DecodeError:
            return _from_python_json(value)
    except msgspec.ValidationError as error:
        raise _explain(str(error)) from None
    except RecursionError:
        raise BadRecordError(Cause.OVER_LIMIT, "the record is nested too deeply") from None
    except (msgspec.DecodeError, ValueError) as error:
        raise BadRecordError(Cause.UNDECODABLE, str(error)) from None


def _open_large(value: bytes) -> Envelope:
    if value[0] in JSON_OPENERS:
        raise BadRecordError(Cause.OVER_LIMIT, f"the JSON is over {MAX_JSON_BYTES:,} bytes")
    if len(value) > MAX_RECORD_BYTES:
        raise BadRecordError(Cause.OVER_LIMIT, f"the record is over {MAX_RECORD_BYTES:,} bytes")
    return msgspec.msgpack.decode(value, type=_LargeEnvelope)


def _from_python_json(value: bytes) -> Envelope:
    """The slow path, for what msgspec's JSON refuses: NaN, Infinity and huge numbers."""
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
