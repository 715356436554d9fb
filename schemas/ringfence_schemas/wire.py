"""The two wire formats, and the readers of Ringfence's output."""

from collections.abc import Callable
from enum import StrEnum
from typing import Any

import msgspec

from ringfence_schemas.limits import MAX_TIMESTAMP
from ringfence_schemas.messages import SCHEMA_VERSION, Alert, Result, ResultBlock, Verdict
from ringfence_schemas.records import Headers, Record

# What a JSON object can start with: a brace, white space or a byte-order mark. No MessagePack map
# starts with any of these.
JSON_OPENERS = frozenset(b"{ \t\r\n\xef")


class Format(StrEnum):
    MSGPACK = "msgpack"
    JSON = "json"

    @property
    def encoder(self) -> Callable[[object], bytes]:
        codec = msgspec.json if self is Format.JSON else msgspec.msgpack
        encoder: msgspec.json.Encoder | msgspec.msgpack.Encoder = codec.Encoder()
        return encoder.encode

    @property
    def headers(self) -> Headers:
        return [
            ("content-type", f"application/{self}".encode()),
            ("schema-version", str(SCHEMA_VERSION).encode()),
        ]


def decode_any(value: bytes) -> Any:
    """A message in either format, as plain Python values."""
    if value and value[0] in JSON_OPENERS:
        return msgspec.json.decode(value)
    return msgspec.msgpack.decode(value)


def decode_alert(value: bytes) -> Alert:
    """The alert in a record of `anomalies`."""
    return msgspec.convert(decode_any(value), Alert)


def decode_results(value: bytes) -> list[Result]:
    """The results in a record of `scores`: one, or a block's worth."""
    message = decode_any(value)
    if "ids" in message:
        return msgspec.convert(message, ResultBlock).results()
    return [msgspec.convert(message, Result)]


def decode_verdict(record: Record) -> Verdict:
    """The verdict in a record of `feedback`. Its entity and time default to the record's."""
    verdict = msgspec.convert(decode_any(record.value or b""), Verdict)
    if verdict.ts is None:
        verdict.ts = min(max(record.timestamp, 0), MAX_TIMESTAMP)
    if verdict.entity is None and record.key:
        verdict = msgspec.structs.replace(verdict, entity=record.key.decode())
    if verdict.entity is None and not (verdict.alert_id or verdict.period):
        raise ValueError("a verdict needs an `alert_id`, an `entity` or a `period`")
    return verdict
