"""Avro. Each record is read with the schema that wrote it, so schemas may evolve freely."""

import json
from collections.abc import Mapping
from io import BytesIO
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

from ringfence_schemas.decoding.wire_format import HEADER_BYTES, BodyReader

# This holds over 2,000 digits. The time to read a decimal grows with the square of its length.
MAX_DECIMAL_BYTES = 1024
_read_decimal = LOGICAL_READERS["bytes-decimal"]


def _short_decimal(data: bytes, *schemas: Any) -> Any:
    if len(data) > MAX_DECIMAL_BYTES:
        raise ValueError(f"a decimal is over {MAX_DECIMAL_BYTES:,} bytes long")
    return _read_decimal(data, *schemas)


LOGICAL_READERS["bytes-decimal"] = _short_decimal


class AvroReader(BodyReader):
    def __init__(self, text: str, references: Mapping[str, str]) -> None:
        named: dict[str, Any] = {}
        try:
            for each in (*references.values(), text):
                self._schema = fastavro.parse_schema(json.loads(each), named)
            _refuse_empty_items(self._schema, named, set())
        except Exception as error:
            raise ValueError(f"the schema cannot be used: {error}") from None

    def fields(self, value: bytes) -> Any:
        body = BytesIO(value)
        body.seek(HEADER_BYTES)
        try:
            fields = fastavro.schemaless_reader(body, self._schema)
        # fastavro has no error of its own for damaged input.
        except Exception as error:
            raise ValueError(f"the Avro does not fit its schema: {error!r}") from None
        if body.tell() != len(value):
            raise ValueError("the Avro does not fit its schema: bytes are left over")
        return fields


def _refuse_empty_items(schema: Any, named: Mapping[str, Any], seen: set[str]) -> bool:
    """Return whether a value takes no bytes. A few bytes could declare billions of such items."""
    if isinstance(schema, str):
        is_new = schema in named and schema not in seen
        return (
            _refuse_empty_items(named[schema], named, seen | {schema})
            if is_new
            else schema == "null"
        )
    if isinstance(schema, list):
        for branch in schema:
            _refuse_empty_items(branch, named, seen)
        return False
    if schema["type"] == "record":
        return all([_refuse_empty_items(each["type"], named, seen) for each in schema["fields"]])  # noqa: C419
    if "values" in schema:
        _refuse_empty_items(schema["values"], named, seen)
    if "items" in schema and _refuse_empty_items(schema["items"], named, seen):
        raise ValueError("it has an array whose items take no bytes")
    return bool(schema["type"] == "null" or schema.get("size") == 0)
