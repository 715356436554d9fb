"""Reads the entity from a record's key."""

from ringfence_schemas.decoding.formats import Formats
from ringfence_schemas.limits import MAX_TEXT_LENGTH
from ringfence_schemas.values import are_plain_identifiers, as_text

# A window's start or end is a time between 2001 and 2109, as eight bytes. No text looks like that.
WINDOW_TIMES = range(10**12, 2**42)


def plain_keys(keys: list[bytes | None]) -> list[str | None] | None:
    """A quick way for keys that are all ordinary text, or absent. It gives None for any others."""
    if not b"".join(filter(None, keys)).decode("latin-1").isprintable():
        return None
    texts = [key.decode("latin-1") if key else None for key in keys]
    return texts if are_plain_identifiers(list(filter(None, texts))) else None


def key_text(key: bytes | None, value: bytes | None, formats: Formats) -> str | None:
    """Text is itself. A window's times are cut off, and Java's integers are written as digits."""
    if not key:
        return None
    # A session window has two times, and the other kinds one.
    for _ in range(2):
        if len(key) > 8 and int.from_bytes(key[-8:]) in WINDOW_TIMES:
            key = key[:-8]
    # A key may have a schema if its value has one.
    if key[0] == 0 and value and value[0] == 0 and (named := _registered(key, formats)):
        return named
    text = key.decode(errors="backslashreplace")
    is_text = text.isprintable() and text.encode() == key
    if len(key) in (4, 8) and not is_text:
        return str(int.from_bytes(key, signed=True))
    return text[:MAX_TEXT_LENGTH]


def _registered(key: bytes, formats: Formats) -> str | None:
    """The key's value, or the values of its fields."""
    fields = formats.key_fields(key)
    parts = map(as_text, fields.values() if isinstance(fields, dict) else [fields])
    return ", ".join(filter(None, parts))[:MAX_TEXT_LENGTH] or None
