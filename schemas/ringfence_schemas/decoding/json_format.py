"""JSON, also with the NaN and Infinity that Python writes."""

import json
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from itertools import repeat
from typing import Any

import msgspec
from msgspec import Raw
from numpy.typing import NDArray

from ringfence_schemas.decoding.vectorised import JsonArrays
from ringfence_schemas.decoding.wire_format import Getter, Parser, VectorReader, WireFormat, each
from ringfence_schemas.errors import BadRecordError, Cause
from ringfence_schemas.limits import MAX_JSON_BYTES

HAS_SIMDJSON = find_spec("simdjson") is not None


class Json(WireFormat):
    # A brace, white space or a byte-order mark. No MessagePack map starts with one of these.
    FIRST_BYTES = b"{ \t\r\n\xef"
    SKIPPED = Raw

    def fields(self, value: bytes) -> Any:
        if len(value) > MAX_JSON_BYTES:
            raise BadRecordError(Cause.OVER_LIMIT, f"the JSON is over {MAX_JSON_BYTES:,} bytes")
        try:
            return msgspec.json.decode(value)
        except UnicodeDecodeError:
            fields = msgspec.json.decode(value, type=dict[str, Raw])
            return {name: _field(raw) for name, raw in fields.items()}
        except msgspec.DecodeError:
            # The slow path is for NaN, Infinity and huge numbers. Encoding finds broken surrogates.
            parsed = json.loads(value, parse_int=_integer_or_float)
            return msgspec.msgpack.decode(msgspec.msgpack.encode(parsed))

    def parser(self, kind: type) -> Parser:
        return each(msgspec.json.Decoder(kind, strict=False).decode)

    def vector_reader(
        self, parser_for: Callable[[Any], Parser], vector_of: Getter, width: int
    ) -> VectorReader | None:
        if not HAS_SIMDJSON:
            return None
        parse_other_fields, reader = parser_for(tuple[()]), JsonArrays(width)

        def read(values: Sequence[bytes]) -> tuple[list[Any], NDArray[Any]]:
            """Cut each record's array out, and parse all the arrays together."""
            heads, _, rests = zip(*map(bytes.partition, values, repeat(b"[")), strict=True)
            arrays, _, tails = zip(*map(bytes.partition, rests, repeat(b"]")), strict=True)
            events = parse_other_fields(list(map(b"[]".join, zip(heads, tails, strict=True))))
            # If a record has a second array, its first one may not be the features.
            if b"[" in b"".join(tails):
                raise ValueError
            return events, reader.matrix(arrays)

        return read


def _field(raw: Raw) -> Any:
    """A field that cannot be decoded costs the record only if something reads it."""
    try:
        return msgspec.json.decode(raw)
    except UnicodeDecodeError as error:
        return BadRecordError(Cause.UNDECODABLE, str(error))


def _integer_or_float(digits: str) -> int | float:
    rough = float(digits)
    return int(digits) if abs(rough) <= 2**64 and -(2**63) <= int(digits) < 2**64 else rough
