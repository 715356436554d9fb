"""Encodes and decodes the messages other than events: results, alerts and verdicts."""

from collections.abc import Callable
from enum import StrEnum
from typing import Any

import msgspec

from ringfence_schemas.decoding import Decoder
from ringfence_schemas.errors import BadRecordError
from ringfence_schemas.limits import MAX_TEXT_LENGTH, MAX_TIMESTAMP
from ringfence_schemas.messages import SCHEMA_VERSION, Alert, Result, ResultBlock, Verdict
from ringfence_schemas.records import Headers, Record
from ringfence_schemas.times import as_time
from ringfence_schemas.values import as_identifier

# A broker may stamp a record by its own clock, which may be this far behind the sender's.
CLOCK_SLACK_MS = 60_000

_decoder = Decoder()


class OutputFormat(StrEnum):
    MSGPACK = "msgpack"
    JSON = "json"
    AVRO = "avro"

    @property
    def encoder(self) -> Callable[[object], bytes]:
        """An encoder that needs no registry. In place of Avro it writes JSON."""
        codec = msgspec.msgpack if self is OutputFormat.MSGPACK else msgspec.json
        encoder: msgspec.json.Encoder | msgspec.msgpack.Encoder = codec.Encoder()
        return encoder.encode

    @property
    def headers(self) -> Headers:
        return [
            ("content-type", f"application/{self}".encode()),
            ("schema-version", str(SCHEMA_VERSION).encode()),
        ]


def decode_alert(value: bytes) -> Alert:
    """Decode a record of the topic `anomalies`.

    Args:
        value: The record's value, in MessagePack or JSON.

    Example:
        ```python
        for record in KafkaConsumer("anomalies"):
            alert = decode_alert(record.value)
            print(alert.entity, alert.score, alert.reasons[0].feature)
        ```
    """
    return msgspec.convert(_fields(value), Alert)


def decode_results(value: bytes) -> list[Result]:
    """Decode a record of the topic `scores`, which holds one result or a block of them.

    Args:
        value: The record's value, in MessagePack or JSON.

    Example:
        ```python
        for record in KafkaConsumer("scores"):
            for result in decode_results(record.value):
                print(result.id, result.p_value)
        ```
    """
    message = _fields(value)
    if "ids" in message:
        return msgspec.convert(message, ResultBlock).results()
    return [msgspec.convert(message, Result)]


def decode_verdict(record: Record) -> Verdict:
    """The verdict in a record of `feedback`. Its entity and time default to the record's."""
    fields = _fields(record.value)
    fields["ts"], fields["entity"] = as_time(fields.get("ts")), as_identifier(fields.get("entity"))
    if isinstance(period := fields.get("period"), list):
        fields["period"] = list(map(as_time, period))
    verdict = msgspec.convert(fields, Verdict)
    sent = min(max(record.timestamp, 0), MAX_TIMESTAMP)
    # A verdict that is dated in the future could not be taken back until then.
    if verdict.ts is None or 0 < sent < verdict.ts - CLOCK_SLACK_MS:
        verdict.ts = sent
    if verdict.entity is None and record.key:
        # An event's key is cut at the limit, but a verdict must not reach another entity.
        if len(record.key.decode(errors="replace")) > MAX_TEXT_LENGTH:
            raise ValueError(f"the key is over {MAX_TEXT_LENGTH:,} characters long")
        verdict = msgspec.structs.replace(verdict, entity=_decoder.key(record))
    if verdict.entity is None and not (verdict.alert_id or verdict.period):
        raise ValueError("a verdict needs an `alert_id`, an `entity` or a `period`")
    return verdict


def _fields(value: bytes | None) -> dict[str, Any]:
    try:
        return msgspec.convert(_decoder.fields(value), dict[str, Any])
    except BadRecordError as error:
        raise msgspec.DecodeError(str(error)) from None
