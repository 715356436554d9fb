"""Finds the event in a decoded record, whatever wraps it, and flattens its nested fields."""

import re
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple, Self

import msgspec

from ringfence_schemas.errors import BadRecordError, Cause
from ringfence_schemas.limits import MAX_DEPTH, MAX_FIELDS, MAX_TEXT_LENGTH, MAX_WIDTH
from ringfence_schemas.names import ACCOUNT

Path = tuple[str, ...]
CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"
# The keys under which Avro's JSON wraps a union's value, and MongoDB's JSON a typed one.
BOXES = {"string", "int", "long", "float", "double", "boolean"}
BOXES |= {"$oid", "$date", "$numberInt", "$numberLong", "$numberDouble", "$numberDecimal"}
SPARK_VECTOR_KEYS = {"type", "size", "indices", "values"}


class Form(NamedTuple):
    """Where a record keeps its event and its features. It says nothing of the other fields."""

    wrappers: Path
    """The keys that lead through Kafka Connect's and Debezium's envelopes to the event."""
    features: str | None
    """The spelling of the key `features`. A flat event has none."""
    is_vector: bool

    def is_feature(self, path: Path) -> bool:
        return self.features in (None, path[0])

    def name(self, path: Path) -> str:
        return ".".join(path[1:] if path[0] == self.features else path)


@dataclass(frozen=True)
class Message:
    form: Form
    leaves: dict[Path, Any]
    """The event's values, by their paths within it."""
    is_literal: bool
    """Whether the leaves are the record's own values, so that a typed parser would find them."""
    wrapper_keys: tuple[Path, ...]
    """The keys of each envelope."""

    @classmethod
    def of(cls, record: object, *, looks_beside_features: bool) -> Self:
        if not isinstance(record, dict) or not all(type(key) is str for key in record):
            raise BadRecordError(Cause.UNDECODABLE, "not a MessagePack map or JSON object")
        event, wrappers, keys, is_literal = record, list[str](), list[Path](), True
        while key := _wrapped_key(event):
            wrappers.append(key)
            keys.append(tuple(event))
            if key == "payload":
                is_literal &= not _decode_decimals(event["schema"], event[key])
            if key == "after" and isinstance(event[key], str):
                # Debezium's MongoDB connector sends the document as JSON text.
                event[key], is_literal = _document(event[key]), False
            if not isinstance(event := event[key], dict):
                raise BadRecordError(Cause.EMPTY, "the record is a deletion, and holds no event")
        features = "features" if "features" in event else _other_spelling(event)
        leaves: dict[Path, Any] = {}
        for key, value in event.items():
            if key == features and is_spark_vector(value):
                leaves[key,], is_literal = spark_values(value), False
            elif features in (None, key) or looks_beside_features or _is_account(key, value):
                _flatten((str(key),), value, leaves)
            else:
                leaves[str(key),] = value
        if len(leaves) > MAX_FIELDS:
            raise BadRecordError(Cause.OVER_LIMIT, f"the event has over {MAX_FIELDS:,} fields")
        # A long key is repeated in the name of each field under it, and is slow to compare.
        if any(len("".join(path[path[0] == features :])) > MAX_TEXT_LENGTH for path in leaves):
            detail = f"a field's name is over {MAX_TEXT_LENGTH:,} characters long"
            raise BadRecordError(Cause.OVER_LIMIT, detail)
        is_vector = features is not None and (features,) in leaves
        return cls(Form(tuple(wrappers), features, is_vector), leaves, is_literal, tuple(keys))

    @property
    def vector(self) -> Any:
        return self.leaves[self.form.features or "",]


def is_spark_vector(value: object) -> bool:
    return (
        isinstance(value, dict)
        and {"type", "values"} <= value.keys() <= SPARK_VECTOR_KEYS
        and isinstance(value["values"], list)
    )


def spark_values(vector: dict[str, Any]) -> list[Any]:
    """A Spark ML vector is dense, or else sparse with zeros at the indices that it leaves out."""
    if vector["type"] == 1:
        return list(vector["values"])
    size, indices, values = vector.get("size"), vector.get("indices"), vector["values"]
    if not (
        isinstance(size, int)
        and size <= MAX_WIDTH
        and isinstance(indices, list)
        and len(indices) == len(values)
        and all(isinstance(index, int) and 0 <= index < size for index in indices)
    ):
        raise BadRecordError(Cause.BAD_FIELD, "the sparse vector's size and indices do not fit")
    return list(map(dict(zip(indices, values, strict=True)).get, range(size), [0] * size))


def _flatten(path: Path, value: object, leaves: dict[Path, Any]) -> None:
    if isinstance(value, dict) and len(value) <= 2:
        value = _unboxed(value)
    if isinstance(value, dict) and len(path) < MAX_DEPTH:
        for key, inner in value.items():
            _flatten((*path, str(key)), inner, leaves)
    else:
        leaves[path] = value


def _unboxed(value: dict[Any, Any]) -> object:
    """Some tools write one value as a small map."""
    if len(value) == 1 and value.keys() <= BOXES:
        inner = next(iter(value.values()))
        return _unboxed(inner) if isinstance(inner, dict) else inner
    if value.keys() == {"scale", "value"} and isinstance(value["value"], str | bytes):
        with suppress(TypeError, ValueError, ArithmeticError):
            return _decimal(value["value"], value["scale"])
    return value


def _decimal(digits: str | bytes, scale: Any) -> Decimal:
    raw = b64decode(digits[:100], validate=True) if isinstance(digits, str) else digits[:100]
    return Decimal(int.from_bytes(raw, signed=True)).scaleb(-int(scale))


def _is_account(key: object, value: object) -> bool:
    return isinstance(value, dict) and bool(re.fullmatch(ACCOUNT, str(key).lower()))


def _other_spelling(event: dict[str, Any]) -> str | None:
    return next((key for key in event if str(key).lower() == "features"), None)


def _wrapped_key(event: dict[str, Any]) -> str | None:
    if len(event) == 2 and event.keys() == {"schema", "payload"}:
        return "payload"
    if "after" not in event or "op" not in event or "features" in event:
        return None
    after = event["after"]
    return "after" if isinstance(after, dict | None) or str(after).startswith("{") else None


def _document(text: str) -> object:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError as error:
        raise BadRecordError(
            Cause.UNDECODABLE, f"Debezium's `after` is not JSON: {error}"
        ) from None


def _decode_decimals(schema: object, values: object) -> bool:
    """Kafka Connect writes a decimal in base64. Decode each in place, and say if there is one."""
    fields = schema.get("fields") if isinstance(schema, dict) else None
    if not (isinstance(fields, list) and isinstance(values, dict)):
        return False
    found = False
    for field in fields:
        try:
            value = values.get(field["field"])
            if field.get("name") == CONNECT_DECIMAL and isinstance(value, str):
                values[field["field"]] = _decimal(value, field["parameters"]["scale"])
                found = True
        except (TypeError, LookupError, ValueError, ArithmeticError):
            raise BadRecordError(Cause.BAD_FIELD, "Kafka Connect's `schema` is damaged") from None
        found |= _decode_decimals(field, value)
    return found
