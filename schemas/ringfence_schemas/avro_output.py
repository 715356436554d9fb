"""Encodes results, alerts and cases as Avro in Confluent's wire format."""

import json
from collections.abc import Callable
from io import BytesIO
from typing import Any

import fastavro
import msgspec
from msgspec import inspect

from ringfence_schemas.decoding.confluent_format import Registry
from ringfence_schemas.decoding.wire_format import HEADER_BYTES

PRIMITIVES: dict[type, str] = {
    inspect.NoneType: "null",
    inspect.BoolType: "boolean",
    inspect.IntType: "long",
    inspect.FloatType: "double",
    inspect.StrType: "string",
    inspect.LiteralType: "string",
}


def avro_encoder(kind: type, topic: str, registry: Registry) -> Callable[[object], bytes]:
    """Registers the message's schema under the topic's usual subject."""
    schema = _schema(inspect.type_info(kind))
    header = registry.register(f"{topic}-value", json.dumps(schema)).to_bytes(HEADER_BYTES)
    parsed = fastavro.parse_schema(schema)

    def write(fields: Any) -> bytes:
        body = BytesIO()
        fastavro.schemaless_writer(body, parsed, fields)
        return header + body.getvalue()

    def encode(message: object) -> bytes:
        fields = msgspec.to_builtins(message)
        try:
            return write(fields)
        except (ValueError, OverflowError):
            return write(_large_ids_as_text(fields))

    return encode


def _schema(kind: inspect.Type) -> Any:
    match kind:
        case inspect.StructType():
            fields = list(map(_field, kind.fields))
            return {"type": "record", "name": f"ringfence.{kind.cls.__name__}", "fields": fields}
        case inspect.UnionType():
            # A union's default must be of its first type.
            return sorted(map(_schema, kind.types), key=lambda branch: branch != "null")
        case inspect.ListType():
            return {"type": "array", "items": _schema(kind.item_type)}
        case inspect.DictType():
            return {"type": "map", "values": _schema(kind.value_type)}
    return PRIMITIVES[type(kind)]


def _field(field: inspect.Field) -> dict[str, Any]:
    described = {"name": field.name, "type": _schema(field.type)}
    if field.required:
        return described
    return described | {"default": [] if field.default is msgspec.NODEFAULT else field.default}


def _large_ids_as_text(value: Any) -> Any:
    """Avro has no unsigned long."""
    if isinstance(value, dict):
        return {name: _large_ids_as_text(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_large_ids_as_text, value))
    return str(value) if isinstance(value, int) and value >= 2**63 else value
