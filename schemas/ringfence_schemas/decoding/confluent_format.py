"""Confluent's wire format: a zero, a schema's id, and then Avro, Protobuf or JSON."""

import time
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from ringfence_schemas.decoding.json_format import Json
from ringfence_schemas.decoding.wire_format import HEADER_BYTES, BodyReader, Parser, WireFormat
from ringfence_schemas.errors import BadRecordError, Cause
from ringfence_schemas.limits import MAX_JSON_BYTES

# A schema that could not be used is asked for again after this long. A shorter time notices a new
# schema sooner, and lets a broken producer send the registry more requests.
RETRY_SECONDS = 5
# More schemas cover more producers and versions, and take more memory.
MAX_SCHEMAS = 1000


class Schema(NamedTuple):
    kind: str
    """AVRO, PROTOBUF or JSON."""
    text: str
    """For Protobuf, a file's descriptor in base64."""
    references: dict[str, str]
    """The text of each schema that it needs, by name, with each after those that it needs."""


class Registry(Protocol):
    """Any other error than an unknown id must not be a `BadRecordError`, or a `ValueError`."""

    def schema(self, schema_id: int) -> Schema | None: ...

    def register(self, subject: str, avro_schema: str) -> int: ...


class Confluent(WireFormat):
    def __init__(self, registry: Registry | None) -> None:
        self._registry = registry
        self._readers: dict[bytes, BodyReader] = {}
        self._faults: dict[bytes, tuple[float, str]] = {}

    def fields(self, value: bytes) -> Any:
        if len(value) > MAX_JSON_BYTES:
            raise BadRecordError(Cause.OVER_LIMIT, f"the record is over {MAX_JSON_BYTES:,} bytes")
        return self._reader_for(value[:HEADER_BYTES]).fields(value)

    def parser(self, kind: type[Struct]) -> Parser:
        parsers: dict[bytes, Parser] = {}

        def parse(values: Sequence[bytes]) -> list[Any]:
            events = []
            for header, group in groupby(values, itemgetter(slice(HEADER_BYTES))):
                alike = list(group)
                if header not in parsers:
                    parsers[header] = self._reader_for(header).parser(kind, alike[0])
                events += parsers[header](alike)
            return events

        return parse

    def _reader_for(self, header: bytes) -> BodyReader:
        if header in self._readers:
            return self._readers[header]
        if len(header) < HEADER_BYTES or header[0]:
            raise ValueError("not a MessagePack map or JSON object")
        schema_id = int.from_bytes(header)
        until, fault = self._faults.get(header, (0, ""))
        if time.monotonic() >= until:
            if len(self._readers) + len(self._faults) > MAX_SCHEMAS:
                self._readers, self._faults = {}, {}
            try:
                self._readers[header] = self._reader(schema_id)
                return self._readers[header]
            except ValueError as error:
                self._faults[header] = time.monotonic() + RETRY_SECONDS, (fault := str(error))
        form = (
            f"Avro, Protobuf or JSON Schema in the Confluent wire format, with schema {schema_id}"
        )
        raise BadRecordError(Cause.UNKNOWN_SCHEMA, f"the record is {form}: {fault}")

    def _reader(self, schema_id: int) -> BodyReader:
        if not self._registry:
            raise ValueError("set RINGFENCE_SCHEMA_REGISTRY_URL")
        if not (schema := self._registry.schema(schema_id)):
            raise ValueError("the schema registry has no such schema")
        # These two modules need the extra `registry`, as the registry's client does.
        if schema.kind == "AVRO":
            from ringfence_schemas.decoding.avro_format import AvroReader

            return AvroReader(schema.text, schema.references)
        if schema.kind == "PROTOBUF":
            from ringfence_schemas.decoding.protobuf_format import ProtobufReader

            return ProtobufReader(schema.text, schema.references)
        return _JsonReader()


class _JsonReader(BodyReader):
    """JSON describes itself, so its schema is not needed."""

    def fields(self, value: bytes) -> Any:
        return Json().fields(value[HEADER_BYTES:])

    def parser(self, struct: type[Struct], example: bytes) -> Parser:
        parse = Json().parser(struct)
        return lambda values: parse([value[HEADER_BYTES:] for value in values])
