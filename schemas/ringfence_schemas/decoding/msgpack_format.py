"""MessagePack: events whose features may also be bin, and blocks."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Raw
from numpy.typing import NDArray

from ringfence_schemas.decoding.vectorised import FLOAT_MARKERS, MessagePackArrays
from ringfence_schemas.decoding.wire_format import Getter, Parser, VectorReader, WireFormat, each
from ringfence_schemas.errors import BadRecordError, Cause
from ringfence_schemas.limits import MAX_BLOCK_ROWS, MAX_FIELDS, MAX_JSON_BYTES, MAX_RECORD_BYTES
from ringfence_schemas.values import Scalar

# From this width on, a memoryview of a bin row is cheaper than a copy of it.
MIN_VIEWED_WIDTH = 128
# A record that is larger than JSON may be can hold so many columns. Each can take 15 MB as a list.
MAX_LARGE_FIELDS = 12

_split = msgspec.msgpack.Decoder(Annotated[dict[str, Raw], Meta(max_length=8 * MAX_FIELDS)]).decode
_column = msgspec.msgpack.Decoder(Annotated[list[Scalar], Meta(max_length=MAX_BLOCK_ROWS)]).decode
_bin = msgspec.msgpack.Decoder(bytes).decode
BIN_MARKERS = b"\xc4\xc5\xc6"


class MessagePack(WireFormat):
    SKIPPED = Raw

    def fields(self, value: bytes) -> Any:
        if len(value) > MAX_RECORD_BYTES:
            raise BadRecordError(Cause.OVER_LIMIT, f"the record is over {MAX_RECORD_BYTES:,} bytes")
        try:
            # This also shows that each container is as long as it says, before room is made for it.
            fields = _split(value)
        except msgspec.ValidationError as error:
            raise msgspec.DecodeError(f"not a MessagePack map or JSON object: {error}") from None
        # One-byte containers take a hundred times their size, so a large record may hold none.
        is_large = len(value) > MAX_JSON_BYTES
        least = MAX_JSON_BYTES // len(fields) if is_large else MAX_JSON_BYTES
        if sum(len(raw) > least for raw in fields.values()) > MAX_LARGE_FIELDS:
            raise BadRecordError(Cause.OVER_LIMIT, "the record has too many large fields")
        return {name: _field(raw, is_flat=len(raw) > least) for name, raw in fields.items()}

    def parser(self, kind: type) -> Parser:
        return each(msgspec.msgpack.Decoder(kind, strict=False).decode)

    def vector_reader(
        self, parser_for: Callable[[Any], Parser], vector_of: Getter, width: int
    ) -> VectorReader:
        size = Meta(min_length=4 * width, max_length=4 * width)
        parse_bin = parser_for(Annotated[bytes if width < MIN_VIEWED_WIDTH else memoryview, size])
        parse_raw = parser_for(Raw)
        readers = [MessagePackArrays(width, dtype) for dtype in FLOAT_MARKERS]
        reader_by_size = {reader.array_bytes: reader for reader in readers}

        def read(values: Sequence[bytes]) -> tuple[list[Any], NDArray[Any]]:
            if reader := reader_by_size.get(len(vector_of(parse_raw(values[:1])[0]))):
                events = parse_raw(values)
                return events, reader.matrix(list(map(vector_of, events)))
            events = parse_bin(values)
            rows = bytearray().join(map(vector_of, events))
            return events, np.frombuffer(rows, "<f4").reshape(-1, width)

        return read


def _field(raw: Raw, *, is_flat: bool) -> Any:
    """A field that cannot be decoded costs the record only if something reads it."""
    try:
        if is_flat:
            return _bin(raw) if memoryview(raw)[0] in BIN_MARKERS else _column(raw)
        return msgspec.msgpack.decode(raw)
    except (msgspec.DecodeError, ValueError, TypeError, OverflowError) as error:
        return BadRecordError(Cause.OVER_LIMIT if is_flat else Cause.UNDECODABLE, str(error))
