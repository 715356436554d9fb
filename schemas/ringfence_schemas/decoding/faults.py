"""Finds the cause for a MessagePack record that does not match its envelope's types."""

from contextlib import suppress
from functools import cache
from io import BytesIO
from typing import Any

import msgpack
import msgspec

from ringfence_schemas.decoding.envelope import Envelope
from ringfence_schemas.errors import BadRecordError, Cause
from ringfence_schemas.limits import MAX_BLOCK_ROWS, MAX_WIDTH

MAX_ENTRIES = {
    "features": MAX_WIDTH,
    "names": MAX_WIDTH,
    "ids": MAX_BLOCK_ROWS,
    "entities": MAX_BLOCK_ROWS,
    "ts": MAX_BLOCK_ROWS,
}
MAX_HEADER_BYTES = 5


def find_fault(value: bytes, kind: type[Envelope], detail: str) -> BadRecordError:
    """The first field that fails gives the cause. `detail` is only shown to the user."""
    try:
        cause, field = _first_fault(value, kind)
    except (msgpack.UnpackException, ValueError):
        cause, detail = Cause.UNDECODABLE, f"not a MessagePack map or JSON object: {detail}"
    else:
        if (cause, field) == (Cause.BAD_FIELD, "ts"):
            detail = f"`ts` must be epoch milliseconds: {detail}"
    return BadRecordError(cause, detail)


def _first_fault(value: bytes, kind: type[Envelope]) -> tuple[Cause, str]:
    # Only keys are unpacked, and the limits keep a key from being a large container.
    reader = msgpack.Unpacker(BytesIO(value), max_array_len=0, max_map_len=0)
    for _ in range(reader.read_map_header()):
        field, start = reader.unpack(), reader.tell()
        if not isinstance(field, str):
            raise ValueError
        header = value[start : start + MAX_HEADER_BYTES]
        if field in MAX_ENTRIES and _entry_count(header) > MAX_ENTRIES[field]:
            return Cause.OVER_LIMIT, field
        reader.skip()
        if field in _field_types(kind):
            try:
                msgspec.msgpack.decode(value[start : reader.tell()], type=_field_types(kind)[field])
            except msgspec.ValidationError:
                return Cause.NOT_NUMBERS if field == "features" else Cause.BAD_FIELD, field
    # All the fields present are valid, so the fault must be that `features` is absent.
    return Cause.BAD_FIELD, "features"


def _entry_count(header: bytes) -> int:
    """The length that an array or a map declares, or 0 for any other value."""
    reader = msgpack.Unpacker(BytesIO(header))
    for read_length in (reader.read_array_header, reader.read_map_header):
        with suppress(ValueError):
            return int(read_length())
    return 0


@cache
def _field_types(kind: type[Envelope]) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(kind)}
