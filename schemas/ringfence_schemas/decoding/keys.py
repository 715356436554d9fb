"""Reads the entity from a record's key."""

import re
from contextlib import suppress

from ringfence_schemas.decoding.formats import Formats
from ringfence_schemas.decoding.wire_format import HEADER_BYTES
from ringfence_schemas.errors import BadRecordError
from ringfence_schemas.limits import MAX_TEXT_LENGTH
from ringfence_schemas.values import are_plain_identifiers, as_text

# A window's start or end is a time between 2001 and 2109, as eight bytes. No text looks like that.
WINDOW_TIMES = range(10**12, 2**42)
CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f]")
# Kafka Connect's StringConverter writes a key of one field like this.
STRUCT = re.compile(r"Struct\{\w+=([^,]*)\}")


def plain_keys(keys: list[bytes | None]) -> list[str | None] | None:
    """A quick way for keys that are all ordinary text, or absent. It gives None for any others."""
    together = b"".join(filter(None, keys)).decode("latin-1")
    if not together.isprintable() or "{" in together or '"' in together:
        return None
    texts = [key.decode("latin-1") if key else None for key in keys]
    return texts if are_plain_identifiers(list(filter(None, texts))) else None


def key_text(key: bytes | None, formats: Formats) -> str | None:
    """Text is itself. A window's times are cut off, and Java's integers are written as digits."""
    if not key:
        return None
    # A session window has two times, and the other kinds one.
    for _ in range(2):
        if len(key) > 8 and int.from_bytes(key[-8:]) in WINDOW_TIMES:
            key = key[:-8]
    if named := _decoded(key, formats):
        return named[:MAX_TEXT_LENGTH]
    text = key.decode(errors="backslashreplace")
    if len(key) in (4, 8) and (CONTROL.search(key) or text.encode() != key):
        return str(int.from_bytes(key, signed=True))
    return (found[1] if (found := STRUCT.fullmatch(text)) else text)[:MAX_TEXT_LENGTH]


def _decoded(key: bytes, formats: Formats) -> str | None:
    """The value of a key in JSON or in a registry's format, or the values of its fields."""
    # No schema has the id 0, and a small Java long starts with those bytes.
    has_schema = key[0] == 0 and len(key) > HEADER_BYTES and any(key[:HEADER_BYTES])
    if not has_schema and key[0] not in b'{"':
        return None
    with suppress(BadRecordError):
        fields = formats.fields(key if has_schema else b" " + key)
        if isinstance(fields, dict) and fields.keys() == {"schema", "payload"}:
            fields = fields["payload"]
        parts = map(as_text, fields.values() if isinstance(fields, dict) else [fields])
        return ", ".join(filter(None, parts))
    return None
